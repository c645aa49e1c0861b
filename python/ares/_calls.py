"""The commands as calls. Each releases the GIL while it works, and Ctrl-C stops it."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from . import _native
from ._errors import warn
from ._model import Model, OnnxModel, native
from ._options import (
    CalibrateOptions,
    ForecastOptions,
    LabelOptions,
    Moment,
    Names,
    Path,
    ReadOptions,
    ReplayOptions,
    SampledReplayOptions,
    SampleOptions,
    SplitOptions,
    Table,
    TableOptions,
    TaskOptions,
    TrainOptions,
    TuneOptions,
    WhatIfOptions,
)
from ._policies import Order, Policies, Policy, entries
from ._results import (
    Audit,
    Calibration,
    Comparison,
    Forecast,
    Labelling,
    Replay,
    Result,
    Scenario,
    Sweep,
    Training,
    Tuning,
    Validation,
    WhatIf,
)
from ._settings import Call, given, given_whole, with_capacity, word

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
    size, is_peak = capacity or (None, False)
    frame.attrs.update(read=json.loads(account), capacity=size, capacity_is_peak=is_peak)
    return frame


def inspect(file: Table, *, threads: int | None = None, **options: Unpack[ReadOptions]) -> Result:
    """Shows what Ares understands of a trace, a site, a table or a model file."""
    return Result(_native.inspect(given(file, "file"), Call("inspect", [file], options, threads=threads)))


def label(
    jobs: Table, *, seed: int | None = None, threads: int | None = None, **options: Unpack[LabelOptions]
) -> Labelling:
    """Labels a table of jobs, or queues that are sampled from a trace, by rule. The result's ``jobs`` has the labels."""
    call = Call("label", [jobs], with_capacity(jobs, options), seed, threads)
    result = Labelling(_native.label(given(jobs, "jobs"), call))
    result._align(None if options.keys() & {"samples", "at"} else jobs)
    return result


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
    lists, warnings = _native.predict(native(model), given_whole(jobs, "jobs"), explain, call)
    scored = _frames.frame(lists)
    if not _frames.restore_index_and_zones(scored, jobs):
        warnings.append("rows were left out, so the result has an index of its own; join it to the jobs by a column")
    warn(warnings)
    return scored


def compare(
    model: Order | Policy,
    snapshot: Table | None = None,
    *,
    baseline: Order | Policy | None = None,
    trace: Table | None = None,
    at: Moment | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[ReplayOptions],
) -> Comparison:
    """Sets a policy's order of a queue beside that of the ``baseline``, or else beside the scheduler's own.

    The queue is a ``snapshot``, or it is the one that a ``trace`` has ``at`` some time.
    """
    queue = trace if snapshot is None else snapshot
    if queue is None or (trace is None) != (at is None) or (snapshot is not None and trace is not None):
        raise TypeError("compare needs either a snapshot, or both trace= and at=")
    if isinstance(model, Model) and isinstance(baseline, Model):
        baseline = Policy(baseline, name="baseline")
    own, *other = entries([model] if baseline is None else [model, baseline], queue)
    arguments = [own.title, queue, *(entry.title for entry in other)]
    call = Call("compare", arguments, with_capacity(trace, options), seed, threads)
    table = given(queue, "snapshot" if trace is None else "trace")
    result = Comparison(_native.compare(table, own, next(iter(other), None), None if at is None else word(at), call))
    result._align(snapshot)
    return result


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
    policies: Policies = (),
    *,
    check: bool = False,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[SampledReplayOptions],
) -> Replay:
    """Replays a trace or a site under each policy, and compares the others with the first.

    ``ares.Policy`` says what a policy can be. A dict gives each its name. ``check`` verifies every schedule.
    """
    listed = entries(policies, trace)
    call = Call("replay", [trace, [own.title for own in listed]], with_capacity(trace, options), seed, threads)
    return Replay(_native.replay(given(trace, "trace"), listed, check, call))


def explain(
    trace: Table,
    job: str | int,
    policies: Policies = (),
    *,
    at: Moment | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[ReplayOptions],
) -> Result:
    """Says why a job waited under each policy, and when it could have been expected to start."""
    settings = {**with_capacity(trace, options), "job": str(job), "at": None if at is None else word(at)}
    call = Call("explain", [trace], settings, seed, threads)
    return Result(_native.explain(given(trace, "trace"), entries(policies, trace), call))


def run(scenario: Path, output: Path | None = None, *, seed: int | None = None, threads: int | None = None) -> Scenario:
    """Trains, replays and compares as a scenario file says, and writes the files that it names.

    ``output`` is the path of a workbook.
    """
    return Scenario(_native.run(scenario, output, seed, Call("run", [scenario], {}, seed, threads)))


def sweep(
    sweep: Path,
    *,
    cells: Path | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[SampleOptions],
) -> Sweep:
    """Replays the grid of a sweep file. Finished replays are kept in the folder ``cells``, and are not made again."""
    return Sweep(_native.sweep(sweep, cells, Call("sweep", [sweep], options, seed, threads)))


def tune(
    trace: Table,
    *,
    around: Model | Table | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[TuneOptions],
) -> Tuning:
    """Learns a priority from replays alone, and judges it on jobs that it has not seen.

    With ``around`` it keeps the scores of that model, or of a forest that it trains on that labelled table, and learns
    only what protects the longest waits.
    """
    if hasattr(around, "predict") and not isinstance(around, Model):
        raise TypeError("around takes an ares.Model or a labelled table; ares.Model.from_estimator reads other trees")
    if around is not None and not isinstance(around, Model | str | os.PathLike):
        around = train(around, seed=seed, threads=threads).model
    known = [(str(_named(around)), around._native)] if isinstance(around, Model) else []
    call = Call("tune", [trace], {**with_capacity(trace, options), "around": _named(around)}, seed, threads)
    return Tuning(_native.tune(given(trace, "trace"), known, call))


def calibrate(trace: Table, *, threads: int | None = None, **options: Unpack[CalibrateOptions]) -> Calibration:
    """Works out a cluster from a job log with starts. Save the result, and pass that file as ``cluster``."""
    return Calibration(_native.calibrate(given(trace, "trace"), Call("calibrate", [trace], options, threads=threads)))


def validate(
    trace: Table, policy: str | None = None, *, threads: int | None = None, **options: Unpack[ReplayOptions]
) -> Validation:
    """Sets the replayed waits of a site or a trace beside the recorded ones."""
    call = Call("validate", [trace, policy], with_capacity(trace, options), threads=threads)
    return Validation(_native.validate(given(trace, "trace"), policy, call))


def whatif(
    site: Table,
    try_: Names | Path | Mapping[str, object] = (),
    *,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[WhatIfOptions],
) -> WhatIf:
    """Tries each change on a site, such as ``"PriorityWeightAge=5000"`` or the path of a slurm.conf.

    With no change, it finds what holds the site's jobs back. With ``price`` and ``budget``, it also finds what to buy.
    """
    if isinstance(try_, Mapping):
        try_ = [f"{key}={word(value)}" for key, value in try_.items()]
    changes = [word(change) for change in ([try_] if isinstance(try_, str | os.PathLike) else try_)]
    return WhatIf(_native.whatif(given(site, "site"), changes, Call("whatif", [site, changes], options, seed, threads)))


def forecast(
    site: Path | None = None,
    *,
    top: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[ForecastOptions],
) -> Forecast:
    """Says when each pending job of a site will start. Without a site, it asks the Slurm of this machine."""
    return Forecast(_native.forecast(top, Call("forecast", [], {"site": site, **options}, seed, threads)))


def split(keys: Table, *, threads: int | None = None, **options: Unpack[SplitOptions]) -> Result:
    """Finds how many tasks a job should be split into, given the work of each of its keys."""
    return Result(_native.split(given(keys, "keys"), Call("split", [keys], options, threads=threads)))


def tasks(
    tasks: Table, *, queues: Path | None = None, threads: int | None = None, **options: Unpack[TaskOptions]
) -> Result:
    """Schedules the tasks of jobs on slots under each policy."""
    return Result(_native.tasks(given(tasks, "tasks"), queues, Call("tasks", [tasks], options, threads=threads)))


def generate(
    jobs: int | None = None, *, load: float | None = None, seed: int | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A synthetic trace, and its tree of quotas."""
    from . import _frames

    trace, quotas = _native.generate(Call("generate", [], {"jobs": jobs, "load": load}, seed))
    return _frames.frame(trace), _frames.frame(quotas)


def export(model: Model | Path, path: Path, *, vectors: Path | None = None, seed: int | None = None) -> None:
    """The same as ``Model.export``."""
    Model._of(native(model)).export(path, vectors=vectors, seed=seed)


def import_(
    file: Path | bytes | OnnxModel,
    features: Sequence[str] = (),
    *,
    higher_is_urgent: bool = False,
    check: Table | None = None,
) -> Model:
    """The same as ``Model.from_onnx``."""
    return Model.from_onnx(file, features, higher_is_urgent=higher_is_urgent, check=check)


def report(result: Result, path: Path | None = None) -> str:
    """Any result as one HTML page, which is also written to ``path`` if there is one."""
    return result.report(path)


def _named(model: Model | Path | None) -> Path | None:
    return "<model>" if isinstance(model, Model) else model
