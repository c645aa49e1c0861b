"""The commands as calls. Each releases the GIL while it works, and Ctrl-C stops it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from . import _native
from ._errors import warn
from ._model import Model, native
from ._options import Path, ReadOptions, ReplayOptions, Table, TableOptions, TrainOptions, TuneOptions
from ._policies import Order, Policy, entries
from ._results import Audit, Comparison, Replay, Result, Training, Tuning, Validation
from ._settings import Call, given, with_capacity

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import Unpack


def read(file: Table, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Reads any file that Ares can: CSV, Excel, Parquet, an SWF log, a ``sacct`` dump.

    A trace comes with a row for each job, its times in seconds, under headers that ``replay`` knows. Any other table
    keeps its own columns. ``attrs["read"]`` accounts for every row, and ``attrs["capacity"]`` is the cluster's size if
    the file gives it.
    """
    from . import _frames

    lists, capacity, account, warnings = _native.read(given(file, "file"), Call("read", [file], options))
    warn(warnings)
    frame = _frames.frame(lists)
    frame.attrs.update(read=json.loads(account), capacity=capacity)
    return frame


def train(
    labelled: Table, *, seed: int | None = None, threads: int | None = None, **options: Unpack[TrainOptions]
) -> Training:
    """Learns a priority from labelled jobs. The result's ``model`` is the model."""
    return Training(_native.train(given(labelled, "labelled"), Call("train", [labelled], options, seed, threads)))


def predict(
    model: Model | Path,
    jobs: Table,
    *,
    explain: bool = False,
    threads: int | None = None,
    **options: Unpack[TableOptions],
) -> pd.DataFrame:
    """The jobs with their ``predicted_priority``; the lowest goes first. ``explain`` adds each feature's part in it.

    A pandas frame keeps its index, so that the scores can be assigned to it.
    """
    from . import _frames

    call = Call("predict", [], options, threads=threads)
    lists, warnings = _native.predict(native(model), given(jobs, "jobs"), explain, call)
    scored, index = _frames.frame(lists), _frames.index(jobs)
    if index is not None and len(index) == len(scored):
        scored.index = index
    elif index is not None:
        warnings.append("rows were left out, so the result has an index of its own; join it to the jobs by a column")
    warn(warnings)
    return scored


def compare(
    model: Model | Path, snapshot: Table, *, threads: int | None = None, **options: Unpack[TableOptions]
) -> Comparison:
    """Sets the model's order of a queue beside the scheduler's own."""
    call = Call("compare", [_named(model), snapshot], options, threads=threads)
    return Comparison(_native.compare(native(model), given(snapshot, "snapshot"), call))


def audit(
    model: Model | Path | None = None,
    jobs: Table | None = None,
    *,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[TableOptions],
) -> Audit:
    """Looks for a priority that goes the wrong way: in a model, in labelled ``jobs``, or in a model on those jobs."""
    if model is None and jobs is None:
        raise TypeError("audit needs a model, or jobs=, or both")
    call = Call("audit", [_named(model), jobs], options, seed, threads)
    return Audit(
        _native.audit(None if model is None else native(model), None if jobs is None else given(jobs, "jobs"), call)
    )


def replay(
    trace: Table,
    policies: Order | Policy | Sequence[Order | Policy] | Mapping[str, Order | Policy] = (),
    *,
    check: bool = False,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[ReplayOptions],
) -> Replay:
    """Replays a trace or a site under each policy, and compares the others with the first.

    ``ares.Policy`` says what a policy can be. A dict gives each its name. ``check`` verifies every schedule.
    """
    listed = entries(policies)
    call = Call("replay", [trace, [own.title for own in listed]], with_capacity(trace, options), seed, threads)
    return Replay(_native.replay(given(trace, "trace"), listed, check, call))


def tune(
    trace: Table,
    *,
    around: Model | Path | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[TuneOptions],
) -> Tuning:
    """Learns a priority from replays alone, and judges it on jobs that it has not seen.

    With ``around`` it keeps that model's scores, and learns only what protects the longest waits.
    """
    known = [(str(_named(around)), around._native)] if isinstance(around, Model) else []
    call = Call("tune", [trace], {**with_capacity(trace, options), "around": _named(around)}, seed, threads)
    return Tuning(_native.tune(given(trace, "trace"), known, call))


def validate(
    trace: Table, policy: str | None = None, *, threads: int | None = None, **options: Unpack[ReplayOptions]
) -> Validation:
    """Sets the replayed waits of a site or a trace beside the recorded ones."""
    call = Call("validate", [trace, policy], with_capacity(trace, options), threads=threads)
    return Validation(_native.validate(given(trace, "trace"), policy, call))


def report(result: Result, path: Path | None = None) -> str:
    """Any result as one HTML page, which is also written to ``path`` if there is one."""
    return result.report(path)


def _named(model: Model | Path | None) -> Path | None:
    return "<model>" if isinstance(model, Model) else model
