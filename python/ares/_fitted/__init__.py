"""Copies the trees of scikit-learn, LightGBM and XGBoost from the libraries' fitted objects.

One module for each library reads its trees into the common form of ``_trees``, and ``_probes`` checks the copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module

from .._errors import AresError
from .._features import Foreign, categories_in, coded_categories, feature_names, library
from .._model import Model
from .._native import Model as NativeModel
from ._probes import check
from ._trees import Fitted, refusal


def copy(estimator: Foreign, given: Sequence[str], higher_is_urgent: bool, fitted_on: object) -> Model:
    """Returns a model that gives the same scores as the estimator, and verifies that on synthetic probe rows."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if hasattr(estimator, "predict_proba"):
        raise refusal(estimator, "is a classifier, whose predictions are classes and not priorities")
    source = next((name for name in ("lightgbm", "xgboost", "sklearn") if name in library(estimator)), None)
    if source is None:
        raise refusal(estimator, "is not from scikit-learn, LightGBM or XGBoost")
    if hasattr(estimator, "fit") and not hasattr(estimator, "n_features_in_"):
        raise AresError(f"this {type(estimator).__name__} is not fitted; call its fit first")
    fitted = Fitted(type(estimator).__name__, feature_names(estimator, given))
    if source != "sklearn":
        fitted.categories = coded_categories(estimator, categories_in(fitted_on, fitted.features))
    # The reader is imported here, so that only the library in use has to be installed.
    import_module(f"._{source}", __name__).read(estimator, fitted)
    if higher_is_urgent:
        fitted.negate()
    model = Model._of(NativeModel.from_fitted(fitted))
    check(model, estimator, fitted)
    return model
