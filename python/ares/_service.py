"""A policy as a service, for a scheduler that is written in Python."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from . import _native
from ._errors import AresError, warn
from ._model import Model
from ._options import Path, ServeOptions
from ._policies import Policy, entries
from ._settings import Call, plain

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

JobId = str | int


class JobFields(TypedDict, total=False):
    """The optional fields of a submitted job. ``columns`` holds the extra features that a model was trained with."""

    au: str | None
    user: str | None
    name: str | None
    x: int | None
    y: int | None
    sla: bool | None
    may_yield_others: bool | None
    may_be_yielded: bool | None
    estimate_s: float | None
    limit_s: float | None
    columns: Mapping[str, object] | None


class Decision(NamedTuple):
    """The running jobs to pause, and the waiting jobs to start once they are paused."""

    yields: list[JobId]
    starts: list[JobId]


class QueuedJob(NamedTuple):
    """A waiting job's place in the ranking. A lower ``score`` is more urgent."""

    id: JobId
    score: float | None
    overdue: bool


def _without_nan(value: object) -> object:
    """Replaces NaN, which a frame uses for a missing value, by ``None``, which becomes null in JSON."""
    if isinstance(value, Mapping):
        return {key: _without_nan(item) for key, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value


class Service:
    """Runs a policy for your scheduler, as ``ares serve`` does.

    You report what happens on the cluster, and the service says which jobs to start or pause. Every method takes the
    time in seconds from any origin, and the time must never decrease. A call that is refused raises ``AresError`` and
    changes nothing. ``close``, or the end of a ``with`` block, releases the state file.
    """

    __module__ = "ares"

    def __init__(
        self, policy: Path | Model | Policy, *, seed: int | None = None, **options: Unpack[ServeOptions]
    ) -> None:
        """Starts a service with no jobs, or resumes from the file that ``state`` names."""
        (entry,) = entries([policy])
        if entry.score is not None:
            raise TypeError("a service runs a built-in order, a rule or an ares.Model, and no Python code")
        self._native = _native.Service(entry, Call("Service", [entry.title], options, seed))
        warn(self._native.warnings)

    def send(self, message: Mapping[str, object]) -> dict[str, Any]:
        """Sends one message of the protocol of ``ares serve``, and returns its reply."""
        line = json.dumps(_without_nan(message), default=plain)
        reply: dict[str, Any] = json.loads(self._native.reply(line))
        if "error" in reply:
            raise AresError(reply["error"])
        return reply

    def submitted(self, time_s: float, job: JobId, tokens: int, **fields: Unpack[JobFields]) -> None:
        """Reports that a job has joined the queue."""
        self.send({**fields, "time_s": time_s, "event": "submit", "id": job, "tokens": tokens})

    def started(self, time_s: float, job: JobId) -> None:
        """Reports that a job has started, or has resumed after a yield."""
        self.send({"time_s": time_s, "event": "start", "id": job})

    def yielded(self, time_s: float, job: JobId) -> None:
        """Reports that a job has been paused. The job keeps its progress and waits again."""
        self.send({"time_s": time_s, "event": "yield", "id": job})

    def finished(self, time_s: float, job: JobId) -> None:
        """Reports that a job has finished. The run-time estimates learn from it."""
        self.send({"time_s": time_s, "event": "finish", "id": job})

    def cancelled(self, time_s: float, job: JobId) -> None:
        """Reports that a waiting or running job was cancelled. The estimates learn nothing from it."""
        self.send({"time_s": time_s, "event": "cancel", "id": job})

    def resized(self, time_s: float, tokens: int) -> None:
        """Reports that the cluster has this many tokens from now on."""
        self.send({"time_s": time_s, "event": "capacity", "tokens": tokens})

    def decide(self, time_s: float, *, between_rounds: bool = False) -> Decision:
        """Returns what the policy would do now, in a round or between rounds.

        This call starts and pauses no job, so report what you then do.
        """
        reply = self.send({"time_s": time_s, "ask": "decide", "between_rounds": between_rounds})
        return Decision(reply["yield"], reply["start"])

    def rank(self, time_s: float) -> list[QueuedJob]:
        """Returns the waiting jobs, the most urgent first."""
        return [QueuedJob(**place) for place in self.send({"time_s": time_s, "ask": "rank"})["order"]]

    def close(self) -> None:
        """Ends the service."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
