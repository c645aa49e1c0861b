"""The Ares random forest as a scikit-learn estimator."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, check_random_state, validate_data

from . import _native, _nodes
from ._errors import AresError, AresWarning

# In the matrix, a missing value is replaced by a number beyond all real values, with either sign.
BEYOND_ALL = 1e300
# Whole weights act as repeated rows up to this mean. Above it, every tree would draw nearly all rows, and the trees
# would be nearly identical.
MOST_REPEATS = 5
# All other weights are scaled and rounded to whole numbers that add up to about this sum.
SUM_OF_WEIGHTS = 2**30


def _whole_weights(weights: NDArray[np.float64]) -> tuple[NDArray[np.uint32], int]:
    """Returns the weights as whole numbers, and the number of rows that each tree draws."""
    total, rows = weights.sum(), len(weights)
    if (weights % 1 == 0).all() and total <= MOST_REPEATS * rows:
        return weights.astype(np.uint32), int(total)
    return np.ceil(weights / total * SUM_OF_WEIGHTS).astype(np.uint32), int(np.count_nonzero(weights))


class ForestRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Ares's random forest, on any matrix of numbers. A missing value is NaN.

    The parameters have the same meanings as in scikit-learn's ``RandomForestRegressor``, and the same defaults as
    ``ares train``. ``random_state`` has a fixed default, and ``n_jobs`` never changes a result.
    """

    __module__ = "ares"

    def __init__(
        self,
        n_estimators: int = 225,
        *,
        max_features: float | Literal["sqrt", "log2"] | None = 0.75,
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        bootstrap: bool = True,
        oob_score: bool | Callable[[ArrayLike, ArrayLike], float] = False,
        monotonic_cst: ArrayLike | None = None,
        random_state: int | np.random.RandomState | None = _native.DEFAULT_SEED,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> ForestRegressor:
        """Fits the trees. A row's weight sets its chance of being drawn for a tree."""
        records, targets = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_all_finite="allow-nan")
        weights = _check_sample_weight(sample_weight, records, dtype=np.float64, ensure_non_negative=True)
        if not weights.any():
            raise AresError("all sample weights are zero; at least one must be above zero")
        if self.oob_score and not self.bootstrap:
            raise AresError("oob_score needs bootstrap=True, since otherwise no tree leaves a row out")
        whole_weights, draws = _whole_weights(weights)
        # The rows are sorted, so that the forest does not depend on their order.
        order = np.lexsort([targets, *records.T])
        order = order[weights[order] > 0]
        self._learn_gaps(records[order])
        state = self.random_state
        params = {
            "trees": self._count("n_estimators"),
            "max_features": self._share_of_features(),
            "max_depth": None if self.max_depth is None else self._count("max_depth"),
            "min_leaf": self._count("min_samples_leaf"),
            "bootstrap": bool(self.bootstrap),
            "seed": int(state) % 2**64 if isinstance(state, Integral) else check_random_state(state).randint(2**31),
            "directions": self._directions(),
            "draws": draws,
            "out_of_bag": bool(self.oob_score),
        }
        targets, threads = targets.astype(np.float64), effective_n_jobs(self.n_jobs)
        self.forest_, left_out = _native.Forest.fit(
            self._columns(records[order]), targets[order], whole_weights[order], params, threads
        )
        for stale in ("oob_prediction_", "oob_score_"):
            self.__dict__.pop(stale, None)
        if left_out is not None:
            # Rows with zero weight are out of bag for every tree, so the whole forest predicts them.
            self.oob_prediction_ = np.empty(len(targets))
            self.oob_prediction_[weights == 0] = self.forest_.predict(self._columns(records[weights == 0]), threads)
            self.oob_prediction_[order] = left_out
            self.oob_score_ = self._out_of_bag_score(targets)
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Returns the mean of the trees' predictions for each row."""
        check_is_fitted(self)
        records = validate_data(self, X, dtype=np.float64, reset=False, ensure_all_finite="allow-nan")
        return self.forest_.predict(self._columns(records), effective_n_jobs(self.n_jobs))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's share of the squared error that the splits remove."""
        check_is_fitted(self)
        nodes = self.forest_.nodes()
        return _nodes.importances(nodes, self._feature_of_column[nodes["column"]], self.n_features_in_)

    def shap_model(self) -> dict[str, Any]:
        """Returns the trees in a form that SHAP accepts: ``shap.TreeExplainer(forest.shap_model())(X)``."""
        check_is_fitted(self)
        nodes = self.forest_.nodes()
        columns = nodes["column"]
        return _nodes.shap_model(nodes, self._feature_of_column[columns], self._fill[columns] <= nodes["threshold"])

    def _learn_gaps(self, records: NDArray[np.float64]) -> None:
        """Decides how missing values are filled in.

        A feature with missing values gets two columns, so that a split can send those values to either side. For a
        feature that has none in training, later missing values are replaced by its median.
        """
        has_gaps = np.isnan(records).any(axis=0)
        self._feature_of_column = np.concatenate([np.arange(records.shape[1]), np.flatnonzero(has_gaps)])
        first_columns = np.where(has_gaps, -BEYOND_ALL, np.median(records, axis=0))
        self._fill = np.concatenate([first_columns, np.full(has_gaps.sum(), BEYOND_ALL)])

    def _columns(self, records: NDArray[np.float64]) -> NDArray[np.float64]:
        columns = records[:, self._feature_of_column]
        return np.ascontiguousarray(np.where(np.isnan(columns), self._fill, columns))

    def _out_of_bag_score(self, targets: NDArray[np.float64]) -> float:
        is_known = ~np.isnan(self.oob_prediction_)
        if not is_known.all():
            message = f"every tree drew {np.sum(~is_known)} of the rows, so oob_score_ leaves those out; use more trees"
            warnings.warn(message, AresWarning, stacklevel=3)
        score = self.oob_score if callable(self.oob_score) else r2_score
        return float(score(targets[is_known], self.oob_prediction_[is_known])) if is_known.any() else math.nan

    def _count(self, name: str) -> int:
        value = getattr(self, name)
        if not isinstance(value, Integral) or int(value) < 1:
            raise AresError(f"{name} must be a whole number from 1, and is {value!r}")
        return int(value)

    def _share_of_features(self) -> float:
        wanted: object = 1.0 if self.max_features is None else self.max_features
        width: int = self.n_features_in_
        if wanted in ("sqrt", "log2"):
            wanted = max(1, int(math.sqrt(width) if wanted == "sqrt" else math.log2(width)))
        if isinstance(wanted, Integral) and int(wanted) >= 1:
            # The extra quarter ensures that the fraction times the width rounds to exactly this count.
            return min(1.0, (int(wanted) + 0.25) / width)
        if isinstance(wanted, Real) and 0 < float(wanted) <= 1:
            return float(wanted)
        raise AresError(f"max_features must be a share up to 1.0, a count, 'sqrt', 'log2' or None, and is {wanted!r}")

    def _directions(self) -> list[int]:
        if self.monotonic_cst is None:
            return []
        signs = np.asarray(self.monotonic_cst)
        if signs.shape != (self.n_features_in_,) or not np.isin(signs, (-1, 0, 1)).all():
            raise AresError(f"monotonic_cst must be -1, 0 or 1 for each of the {self.n_features_in_} features")
        return [int(sign) for sign in signs[self._feature_of_column]]
