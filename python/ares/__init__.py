"""Learn job priorities, simulate a cluster's jobs under them, and compare the result with the current scheduler.

    result = ares.replay("jobs.csv", quotas="tree.csv", policies=["quota", lambda queue: queue["estimate"]])
    result.runs[1]["delay_min"]["mean"]

A table can be a path, or a pandas, polars or Arrow frame. The options of the ``ares`` command are keyword arguments.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._calls import (
    audit,
    calibrate,
    compare,
    explain,
    export,
    forecast,
    generate,
    import_,
    inspect,
    label,
    predict,
    read,
    replay,
    report,
    run,
    split,
    sweep,
    tasks,
    train,
    tune,
    validate,
    whatif,
)
from ._errors import AresError, AresWarning
from ._model import Model
from ._native import Cluster, Queue, __version__
from ._policies import Policy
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
from ._service import Service

if TYPE_CHECKING:
    from ._environment import SchedulingEnv as SchedulingEnv
    from ._estimator import ForestRegressor as ForestRegressor

# The names that need an optional dependency are left out, so that `from ares import *` works without it.
__all__ = [
    "AresError",
    "AresWarning",
    "Audit",
    "Calibration",
    "Cluster",
    "Comparison",
    "Forecast",
    "Labelling",
    "Model",
    "Policy",
    "Queue",
    "Replay",
    "Result",
    "Scenario",
    "Service",
    "Sweep",
    "Training",
    "Tuning",
    "Validation",
    "WhatIf",
    "__version__",
    "audit",
    "calibrate",
    "compare",
    "explain",
    "export",
    "forecast",
    "generate",
    "import_",
    "inspect",
    "label",
    "predict",
    "read",
    "replay",
    "report",
    "run",
    "split",
    "sweep",
    "tasks",
    "train",
    "tune",
    "validate",
    "whatif",
]

_OPTIONAL = {"ForestRegressor": ("._estimator", "scikit-learn>=1.6"), "SchedulingEnv": ("._environment", "gymnasium")}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        if name not in _OPTIONAL:
            raise AttributeError(f"module 'ares' has no attribute {name!r}")
        module, package = _OPTIONAL[name]
        try:
            return getattr(import_module(module, __name__), name)
        except ImportError as error:
            raise ImportError(f"ares.{name} needs another package; run: pip install '{package}'") from error
