"""The types of the keyword arguments. Each keyword is an option of the ``ares`` command, with ``_`` for ``-``."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from os import PathLike
from typing import Any, Literal, Protocol, TypedDict


class Frame(Protocol):
    """A pandas, polars or Arrow frame."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Path = str | PathLike[str]
Table = Path | Frame | Mapping[str, Any]
Names = str | Sequence[str]
Pairs = Names | Mapping[str, Any]
Span = str | float | timedelta
Moment = Span | datetime


class TableOptions(TypedDict, total=False):
    column: Pairs
    header: str
    unit: Pairs
    where: Pairs
    format: str
    delimiter: str
    decimal: str
    date_order: str
    timezone: str
    encoding: str
    sheet: str
    skip_bad_rows: bool


class CalibrateOptions(TableOptions, total=False):
    tokens: str
    from_: Moment
    until: Moment


class ReadOptions(TableOptions, total=False):
    cluster: Path
    quotas: Table
    capacity: int
    tokens: str
    importance: Pairs
    pools: Pairs


class SiteOptions(TypedDict, total=False):
    slurm_conf: Path
    shares: Table
    qos: Table
    assoc: Table
    events: Table
    reservations: Path


class ReplayOptions(ReadOptions, SiteOptions, total=False):
    round: Span
    yield_limit: int
    yield_cost: Span
    from_: Moment
    until: Moment
    warmup: Span
    set: Pairs
    capacity_conf: Path
    depth: int
    estimates: Literal["declared", "history", "history-rank"]
    guard: Span
    repeats: int


class SampleOptions(TypedDict, total=False):
    sample: str
    sample_at: Sequence[int]


class SampledReplayOptions(ReplayOptions, SampleOptions, total=False):
    pass


class LabelOptions(ReplayOptions, total=False):
    rules: Path
    weight: Pairs
    samples: int
    at: Moment
    policy: str


class WhatIfOptions(ReplayOptions, total=False):
    price: Pairs
    budget: float


class ForecastOptions(TableOptions, SiteOptions, total=False):
    cluster: Path
    job: Names
    user: str
    at: Moment
    now: Moment
    history: Path
    since: Span
    draws: int
    time: str
    cpus: int
    nodes: int
    gpus: str
    mem: str
    constraint: str
    exclusive: bool
    partition: Names
    account: str
    job_qos: str


class SplitOptions(TableOptions, total=False):
    tasks: Sequence[int]
    slots: Sequence[int]
    overhead: float


class TaskOptions(TableOptions, total=False):
    policy: Names
    slots: int
    nodes: int
    slots_per_node: int
    overhead: float
    remote_penalty: float
    locality_wait: int
    nodes_per_job: int


class TrainOptions(TableOptions, total=False):
    learner: Literal["forest", "boosted"]
    trees: int
    max_features: float
    max_depth: int
    min_leaf: int
    no_bootstrap: bool
    learning_rate: float
    monotone: bool
    cv: int
    search: bool
    drop: Names
    add_numeric: Names
    add_categorical: Names
    add_ratio: Names


class TuneOptions(ReplayOptions, total=False):
    for_: Literal["ares", "onnx", "slurm"]
    baseline: str
    rule: Path
    learner: Literal["best", "formula", "forest", "weights"]
    fill: bool
    evaluations: int
    time: Span
    holdback: float
    holdback_from: Moment
    objective: str
    max_delay_ratio: float
    important_ratio: float
    allow: Pairs
    site_range: int


class ServeOptions(TypedDict, total=False):
    quotas: Table
    capacity: int
    yield_limit: int
    round: Span
    state: Path
