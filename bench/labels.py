"""Converts labelled jobs to the same matrices that `ares train` builds, so that other libraries get equal input."""

from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[np.float64]

FLAGS = ["IsYieldForEnabled", "IsYieldedEnabled", "IsQuotaFullyLoad", "WhetherHasSLA"]
SIZES = ["TokenAllocation", "QuotaTokens", "TotalWaitingTimeInMins", "EstimatedRemainingRunningTimeInMins"]


def encoded(table: pd.DataFrame) -> tuple[Matrix, Matrix]:
    """Returns the feature matrix (8 one-hot columns, 4 flags and 4 logarithms) and the labels."""
    levels = [table[f"YieldScopePriority_{axis}"].clip(upper=2).fillna(3) for axis in "XY"]
    columns = [level == value for level in levels for value in range(4)]
    columns += [table[name] for name in FLAGS] + [np.log1p(table[name]) for name in SIZES]
    return np.column_stack(columns).astype(float), table["Priority"].to_numpy(float)


def noisy(real: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Returns distinct synthetic jobs: real jobs drawn at random, with noise added to the four sizes and the label."""
    random = np.random.default_rng(seed)
    table = real.iloc[random.integers(len(real), size=count)].reset_index(drop=True)
    table[SIZES] = table[SIZES] * np.exp(random.normal(0, 0.3, (count, len(SIZES))))
    table[SIZES[:2]] = np.ceil(table[SIZES[:2]])
    table["Priority"] = table["Priority"] + random.normal(0, 5, count)
    return table


def rmse(predictions: Matrix, labels: Matrix) -> float:
    return float(np.sqrt(np.mean((predictions - labels) ** 2)))
