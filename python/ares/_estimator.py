"""The forest as a scikit-learn estimator."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Literal

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from . import _native
from ._errors import AresError


class ForestRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Ares's random forest, on any matrix of finite numbers.

    The parameters mean what they do in scikit-learn's ``RandomForestRegressor``, and the defaults are those of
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
        monotonic_cst: ArrayLike | None = None,
        random_state: int | np.random.RandomState | None = _native.DEFAULT_SEED,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.bootstrap = bootstrap
        self.monotonic_cst = monotonic_cst
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> ForestRegressor:
        """Grows the trees."""
        records, targets = validate_data(self, X, y, dtype=np.float64, order="C", y_numeric=True)
        state = self.random_state
        params = {
            "trees": self._count("n_estimators"),
            "max_features": self._share_of_features(),
            "max_depth": None if self.max_depth is None else self._count("max_depth"),
            "min_leaf": self._count("min_samples_leaf"),
            "bootstrap": bool(self.bootstrap),
            "seed": int(state) % 2**64 if isinstance(state, Integral) else check_random_state(state).randint(2**31),
            "directions": self._directions(),
        }
        targets = np.ascontiguousarray(targets, dtype=np.float64)
        self.forest_ = _native.Forest.fit(records, targets, params, effective_n_jobs(self.n_jobs))
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """The mean of the trees' predictions for each row."""
        check_is_fitted(self)
        records = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return self.forest_.predict(records, effective_n_jobs(self.n_jobs))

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
            # A quarter more, so that rounding the share's product gives this count.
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
        return [int(sign) for sign in signs]
