"""Finds the names and the types of the features that another library's model was fitted on."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from ._errors import AresError
from ._model import names
from ._native import fields_of

# An object of another library. The libraries share no interface, and Ares does not depend on any of them.
Foreign = Any


def library(model: object) -> set[str]:
    """Returns the packages that define a model's class and its base classes."""
    return {base.__module__.partition(".")[0] for base in type(model).__mro__}


def stored_names(model: object) -> list[str]:
    """Returns the feature names that the model stores, or an empty list if it was fitted on a plain matrix."""
    # These are the attributes that scikit-learn, LightGBM, XGBoost and CatBoost use.
    for attribute in ("feature_names_in_", "feature_name", "feature_names", "feature_names_"):
        found = getattr(model, attribute, None)
        stored = names(found() if callable(found) else () if found is None else found)
        # LightGBM invents names such as Column_0 for a plain matrix.
        if stored and stored[0] != "Column_0":
            return stored
    return []


def feature_names(model: object, given: Sequence[str]) -> list[str]:
    """Returns the job field or column behind each feature: the ``given`` names, or else those that the model stores."""
    kind, stored = type(model).__name__, stored_names(model)
    features = names(given) or stored
    if not features:
        raise AresError(
            f"this {kind} does not name its features; fit it on a data frame, or name them: features=['tokens', 'wait']"
        )
    counters = (getattr(model, name) for name in ("num_feature", "num_features") if hasattr(model, name))
    count = len(stored) or next((counter() for counter in counters), getattr(model, "n_features_in_", len(features)))
    if count != len(features):
        raise AresError(f"this {kind} has {count} features, and {len(features)} are named")
    if features != stored and sorted(features) == sorted(stored):
        raise AresError(f"`features` has this {kind}'s own names in another order; leave it out")
    fields = fields_of(features)
    if "submit" in fields:
        raise AresError(
            f"the feature {features[fields.index('submit')]!r} is the time of submission, which a replay counts from "
            "its first job; copy it into a column with another name, and fit on that"
        )
    return features


def are_numbers(categories: pd.Index) -> bool:
    return categories.inferred_type in ("integer", "floating", "mixed-integer-float", "boolean")


def categories_in(frame: object, features: Sequence[str]) -> dict[int, pd.Index]:
    """Returns the categories of each feature that a pandas frame holds as a categorical, by the feature's index."""
    types = frame.dtypes.to_dict() if isinstance(frame, pd.DataFrame) else {}
    found = {index: types.get(name) for index, name in enumerate(features)}
    return {index: dtype.categories for index, dtype in found.items() if isinstance(dtype, pd.CategoricalDtype)}


def _lightgbm_categories(booster: Foreign, known: dict[int, pd.Index]) -> dict[int, pd.Index]:
    """Matches LightGBM's lists of pandas categories to features. LightGBM stores the lists, but not their columns."""
    lists = [pd.Index(categories) for categories in booster.pandas_categorical or []]
    header = booster.model_to_string(num_iteration=1)
    stated = header.partition("[categorical_feature: ")[2].partition("]")[0]
    positions = sorted(int(text) for text in stated.split(",") if text.isdigit())
    if len(known) == len(lists):
        positions = sorted(known)
    if lists and len(lists) != len(positions):
        raise AresError(
            "this LightGBM model does not say which of its features are pandas categories, because some are ordered "
            "or are plain numbers; import it with ares.Model.from_estimator(model, fitted_on=frame)"
        )
    return dict(zip(positions, lists, strict=False))


def _xgboost_categories(booster: Foreign, known: dict[int, pd.Index]) -> dict[int, pd.Index]:
    positions = [index for index, kind in enumerate(booster.feature_types or []) if kind == "c"]
    kept = booster.get_categories(export_to_arrow=True) if positions and hasattr(booster, "get_categories") else None
    if kept is not None and not kept.empty():
        # XGBoost 3.2 returns non-ASCII text with the wrong lengths.
        with suppress(ValueError):
            arrays = {index: array for index, (_, array) in enumerate(kept.to_arrow()) if array is not None}
            for array in arrays.values():
                array.validate(full=True)
            categories = {index: pd.Index(array.to_pandas()) for index, array in arrays.items()}
            if all(str(name).isascii() for labels in categories.values() for name in labels):
                return categories
    if booster.feature_names and not set(positions) <= set(known):
        raise AresError(
            "this XGBoost model does not give its categories; "
            "import it with ares.Model.from_estimator(model, fitted_on=frame)"
        )
    return {index: known[index] for index in positions if index in known}


def booster_of(model: Foreign) -> Foreign:
    """Returns the booster inside a LightGBM or XGBoost estimator."""
    return model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)


def predict_method(model: Foreign) -> Foreign:
    """Returns the method that predicts from a frame. An XGBoost booster's ``predict`` accepts only a ``DMatrix``."""
    return getattr(model, "inplace_predict", model.predict)


def coded_categories(model: Foreign, known: dict[int, pd.Index]) -> dict[int, pd.Index]:
    """Returns the categories of each feature that a model takes as a pandas categorical.

    Categories that the model stores take precedence over the ``known`` ones.
    """
    if "lightgbm" in library(model):
        return _lightgbm_categories(booster_of(model), known)
    if "xgboost" in library(model):
        return _xgboost_categories(booster_of(model), known)
    return known
