"""The public functions, one for each command. Each releases the GIL while it works, and Ctrl-C stops it."""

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
    """Reads any file that Ares supports, such as CSV, Excel, Parquet, an SWF log or the output of ``sacct``.

    A trace is returned with one row for each job, with times in seconds and with headers that ``replay`` knows. Any
    other table keeps its columns. ``attrs["read"]`` counts the rows that were used and skipped, and
    ``attrs["capacity"]`` is the cluster's size if the file gives it.
    """
    from . import _frames

    lists, capacity, summary, warnings = _native.read(given(file, "file"), Call("read", [file], options))
    warn(warnings)
    frame = _frames.frame(lists)
    size, is_peak = capacity or (None, False)
    frame.attrs.update(read=json.loads(summary), capacity=size, capacity_is_peak=is_peak)
    return frame


def inspect(file: Table, *, threads: int | None = None, **options: Unpack[ReadOptions]) -> Result:
    """Shows how Ares understands a trace, a site, a table or a model file."""
    return Result(_native.inspect(given(file, "file"), Call("inspect", [file], options, threads=threads)))


def label(
    jobs: Table, *, seed: int | None = None, threads: int | None = None, **options: Unpack[LabelOptions]
) -> Labelling:
    """Labels a table of jobs, or waiting jobs sampled from a trace, by rule. The result's ``jobs`` has the labels."""
    call = Call("label", [jobs], with_capacity(jobs, options), seed, threads)
    result = Labelling(_native.label(given(jobs, "jobs"), call))
    result._align(None if options.keys() & {"samples", "at"} else jobs)
    return result


def train(
    labelled: Table, *, seed: int | None = None, threads: int | None = None, **options: Unpack[TrainOptions]
) -> Training:
    """Trains a priority model on labelled jobs. The model is the result's ``model`` attribute."""
    return Training(_native.train(given(labelled, "labelled"), Call("train", [labelled], options, seed, threads)))


def predict(
    model: Model | Path,
    jobs: Table,
    *,
    explain: bool = False,
    threads: int | None = None,
    **options: Unpack[TableOptions],
) -> pd.DataFrame:
    """Returns the jobs with a ``predicted_priority`` column, in which the lowest value goes first.

    ``explain`` adds each feature's contribution. A pandas frame keeps its index, so the scores can be assigned to it.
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
    """Compares a policy's ranking of a queue with that of ``baseline``, or by default with the scheduler's ranking.

    The queue is either a ``snapshot`` (a table of waiting jobs), or the queue of a replayed ``trace`` at time ``at``.
    """
    queue = trace if snapshot is None else snapshot
    if queue is None or (trace is None) != (at is None) or (snapshot is not None and trace is not None):
        raise TypeError("compare needs either a snapshot, or both trace= and at=")
    if isinstance(model, Model) and isinstance(baseline, Model):
        baseline = Policy(baseline, name="baseline")
    candidate, *other = entries([model] if baseline is None else [model, baseline], queue)
    arguments = [candidate.title, queue, *(entry.title for entry in other)]
    call = Call("compare", arguments, with_capacity(trace, options), seed, threads)
    table = given(queue, "snapshot" if trace is None else "trace")
    result = Comparison(
        _native.compare(table, candidate, next(iter(other), None), None if at is None else word(at), call)
    )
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
    """Checks that each feature moves the priority in its expected direction.

    The check applies to a model, to the labels of ``jobs``, or, if both are given, to the model on those jobs.
    """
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
    """Simulates a trace or a site under each policy, and compares each policy with the first.

    See ``ares.Policy`` for what a policy can be. Pass a dict to name the policies. ``check`` verifies every schedule.
    """
    listed = entries(policies, trace)
    call = Call("replay", [trace, [entry.title for entry in listed]], with_capacity(trace, options), seed, threads)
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
    """Explains why a job waited under each policy. With ``at``, also forecasts its start from what was known then."""
    settings = {**with_capacity(trace, options), "job": str(job), "at": None if at is None else word(at)}
    call = Call("explain", [trace], settings, seed, threads)
    return Result(_native.explain(given(trace, "trace"), entries(policies, trace), call))


def run(scenario: Path, output: Path | None = None, *, seed: int | None = None, threads: int | None = None) -> Scenario:
    """Runs the steps of a scenario file, and writes the files that the scenario names.

    ``output`` is the path of an Excel workbook to write.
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
    """Replays every combination of the settings in a sweep file.

    Finished replays are stored in the folder ``cells``, and are not run again.
    """
    return Sweep(_native.sweep(sweep, cells, Call("sweep", [sweep], options, seed, threads)))


def tune(
    trace: Table,
    *,
    around: Model | Table | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **options: Unpack[TuneOptions],
) -> Tuning:
    """Learns a policy from replays of a trace, without labels, and tests it on jobs that the search has not seen.

    ``around`` is a model, or a labelled table on which a forest is trained first. That model's scores are kept, and
    only its guard against starvation and its source of run-time estimates are chosen.
    """
    if hasattr(around, "predict") and not isinstance(around, Model):
        raise TypeError("around takes an ares.Model or a labelled table; ares.Model.from_estimator reads other trees")
    if around is not None and not isinstance(around, Model | str | os.PathLike):
        around = train(around, seed=seed, threads=threads).model
    known = [(str(_named(around)), around._native)] if isinstance(around, Model) else []
    call = Call("tune", [trace], {**with_capacity(trace, options), "around": _named(around)}, seed, threads)
    return Tuning(_native.tune(given(trace, "trace"), known, call))


def calibrate(trace: Table, *, threads: int | None = None, **options: Unpack[CalibrateOptions]) -> Calibration:
    """Infers a cluster's settings from a trace with start times. Save the result, and pass the file as ``cluster``."""
    return Calibration(_native.calibrate(given(trace, "trace"), Call("calibrate", [trace], options, threads=threads)))


def validate(
    trace: Table, policy: str | None = None, *, threads: int | None = None, **options: Unpack[ReplayOptions]
) -> Validation:
    """Compares the simulated waits of a site or a trace with the recorded waits."""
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
    """Simulates each change on a site. A change is text such as ``"PriorityWeightAge=5000"``, or a slurm.conf's path.

    Without a change, it finds what delays the site's jobs. With ``price`` and ``budget``, it also finds nodes to buy.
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
    """Forecasts when each pending job of a site will start. Without a site, it queries this machine's Slurm cluster."""
    return Forecast(_native.forecast(top, Call("forecast", [], {"site": site, **options}, seed, threads)))


def split(keys: Table, *, threads: int | None = None, **options: Unpack[SplitOptions]) -> Result:
    """Finds how many tasks a job should be split into, given the work of each of its keys."""
    return Result(_native.split(given(keys, "keys"), Call("split", [keys], options, threads=threads)))


def tasks(
    tasks: Table, *, queues: Path | None = None, threads: int | None = None, **options: Unpack[TaskOptions]
) -> Result:
    """Simulates how the tasks of several jobs share a cluster's slots under each policy."""
    return Result(_native.tasks(given(tasks, "tasks"), queues, Call("tasks", [tasks], options, threads=threads)))


def generate(
    jobs: int | None = None, *, load: float | None = None, seed: int | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns a synthetic trace and its quota tree."""
    from . import _frames

    trace, quotas = _native.generate(Call("generate", [], {"jobs": jobs, "load": load}, seed))
    return _frames.frame(trace), _frames.frame(quotas)


def export(model: Model | Path, path: Path, *, vectors: Path | None = None, seed: int | None = None) -> None:
    """Writes a model as ONNX. See ``Model.export``."""
    Model._of(native(model)).export(path, vectors=vectors, seed=seed)


def import_(
    file: Path | bytes | OnnxModel,
    features: Sequence[str] = (),
    *,
    higher_is_urgent: bool = False,
    check: Table | None = None,
) -> Model:
    """Imports a tree ensemble from ONNX. See ``Model.from_onnx``."""
    return Model.from_onnx(file, features, higher_is_urgent=higher_is_urgent, check=check)


def report(result: Result, path: Path | None = None) -> str:
    """Returns any result as one HTML page, and also writes the page to ``path`` if that is given."""
    return result.report(path)


def _named(model: Model | Path | None) -> Path | None:
    return "<model>" if isinstance(model, Model) else model
