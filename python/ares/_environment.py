"""The simulated cluster as a Gymnasium environment, for reinforcement learning."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from . import _native
from ._errors import AresError, warn
from ._model import names
from ._options import ReplayOptions, Table
from ._settings import Call, given, with_capacity

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import Unpack

Observation = dict[str, NDArray[Any]]
LARGEST = float(np.finfo(np.float32).max)


class SchedulingEnv(gymnasium.Env[Observation, np.int64]):
    """An environment in which the agent picks the next job from the ``places`` oldest waiting jobs.

    An episode is ``jobs`` consecutive jobs on an empty cluster, or the whole trace with ``jobs=None``. The seed of
    ``reset`` picks the first job, unless you pass ``options={"first": n}``. The rewards of an episode add up to the
    negative of its mean delay in minutes.

    An observation has three keys: ``jobs`` holds the ``features`` of the job in each place, ``cluster`` holds the free
    and the total tokens, and ``action_mask`` marks the places that hold a job. Picking an empty place picks the oldest
    job. The ``info`` of the last step has the episode's metrics under the key ``figures``.
    """

    __module__ = "ares"

    def __init__(
        self,
        trace: Table,
        *,
        jobs: int | None = 1024,
        places: int = 128,
        features: Sequence[str] = ("wait", "estimate", "tokens", "x"),
        admission: str | None = None,
        render_mode: None = None,
        **options: Unpack[ReplayOptions],
    ) -> None:
        self.features, self.places = names(features), places
        if not 1 <= places <= 1_000_000 or (jobs is not None and jobs < 1) or not self.features:
            raise AresError("an environment needs a job, a feature, and from 1 to 1,000,000 places")
        call = Call("SchedulingEnv", [trace], with_capacity(trace, options))
        self._arguments = (given(trace, "trace"), f"fcfs+{admission}" if admission else "fcfs", self.features, call)
        self._episodes = _native.Episodes(*self._arguments)
        # The episode's first job and the picks so far. Unpickling repeats them to restore the episode.
        self._first: int | None = None
        self._picks: list[int] = []
        warn(self._episodes.warnings)
        self._all_jobs, self._capacity = self._episodes.size()
        self._jobs = min(jobs or self._all_jobs, self._all_jobs)
        self._waiting = 0
        self.action_space = spaces.Discrete(places)
        self.observation_space = spaces.Dict(  # type: ignore[assignment]
            jobs=spaces.Box(0, LARGEST, (places, len(self.features))),
            cluster=spaces.Box(0, self._capacity, (2,)),
            action_mask=spaces.MultiBinary(places),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts an episode. The ``info`` has the key ``first``, the index in the trace of the episode's first job."""
        super().reset(seed=seed)
        last = self._all_jobs - self._jobs
        first = int(options["first"] if options and "first" in options else self.np_random.integers(last + 1))
        if not 0 <= first <= last:
            raise AresError(f"an episode of {self._jobs} jobs can begin from 0 to {last}, and not at {first}")
        self._episodes.reset(first, self._jobs)
        self._first, self._picks = first, []
        return self._observe(), {"first": first}

    def step(self, action: int | np.int64) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Ranks the job in the given place next, and simulates until the agent has another choice to make."""
        if not 0 <= action < self.places:
            raise AresError(f"an action is a place from 0 to {self.places - 1}, and not {action}")
        place = int(action) if action < self._waiting else 0
        added_delay = self._episodes.pick(place)
        self._picks.append(place)
        observation = self._observe()
        is_over = self._waiting == 0
        info = {"figures": json.loads(self._episodes.figures())} if is_over else {}
        return observation, -added_delay, is_over, False, info

    def action_masks(self) -> NDArray[np.bool_]:
        """Returns which places hold a job, in the form that sb3-contrib's ``MaskablePPO`` expects."""
        return np.arange(self.places) < self._waiting

    def schedule(self) -> pd.DataFrame:
        """Returns the schedule of a finished episode, with the same columns as a replay's ``jobs``."""
        from . import _frames

        return _frames.frame(self._episodes.jobs())

    def __copy__(self) -> SchedulingEnv:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> SchedulingEnv:
        """The copy shares the trace, which never changes."""
        twin = type(self).__new__(type(self))
        memo |= {id(self): twin, id(self._episodes): self._episodes.fork(), id(self._arguments): self._arguments}
        memo[id(self._picks)] = list(self._picks)
        twin.__dict__ = copy.deepcopy(self.__dict__, memo)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_episodes"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        self._episodes = _native.Episodes(*self._arguments)
        if self._episodes.size() != (self._all_jobs, self._capacity):
            raise AresError("the trace has changed since this environment was pickled; make a new environment")
        if self._first is not None:
            self._episodes.reset(self._first, self._jobs)
        for place in self._picks:
            self._episodes.pick(place)

    def _observe(self) -> Observation:
        values, free, self._waiting = self._episodes.observe(self.places)
        return {
            "jobs": values.reshape(self.places, -1),
            "cluster": np.array([free, self._capacity], np.float32),
            "action_mask": self.action_masks().view(np.int8),
        }
