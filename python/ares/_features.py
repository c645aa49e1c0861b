"""The names and the types of the features that another library's model was fitted on."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from ._errors import AresError
from ._model import names
from ._native import fields_of

# The libraries share no interface, and Ares depends on none of them.
Foreign = Any


def library(model: object) -> set[str]:
    """The packages that define a model's class and its base classes."""
    return {base.__module__.partition(".")[0] for base in type(model).__mro__}


def own_names(model: object) -> list[str]:
    """The names that the model keeps. There are none if it was fitted on a bare matrix."""
    # As scikit-learn, LightGBM, XGBoost and CatBoost keep them.
    for attribute in ("feature_names_in_", "feature_name", "feature_names", "feature_names_"):
        found = getattr(model, attribute, None)
        own = names(found() if callable(found) else () if found is None else found)
        # LightGBM makes these up for a bare matrix.
        if own and own[0] != "Column_0":
            return own
    return []


def feature_names(model: object, given: Sequence[str]) -> list[str]:
    """The fields or columns that the features stand for: the given ones, or else the model's own."""
    kind, own = type(model).__name__, own_names(model)
    features = names(given) or own
    if not features:
        raise AresError(
            f"this {kind} does not name its features; fit it on a data frame, or name them: features=['tokens', 'wait']"
        )
    counters = (getattr(model, name) for name in ("num_feature", "num_features") if hasattr(model, name))
    count = len(own) or next((counter() for counter in counters), getattr(model, "n_features_in_", len(features)))
    if count != len(features):
        raise AresError(f"this {kind} has {count} features, and {len(features)} are named")
    if features != own and sorted(features) == sorted(own):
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
    """The categories of those features that a pandas frame holds as categories, by position."""
    types = frame.dtypes.to_dict() if isinstance(frame, pd.DataFrame) else {}
    found = {at: types.get(name) for at, name in enumerate(features)}
    return {at: own.categories for at, own in found.items() if isinstance(own, pd.CategoricalDtype)}


def _lightgbm_categories(booster: Foreign, known: dict[int, pd.Index]) -> dict[int, pd.Index]:
    """LightGBM keeps the categories of a pandas frame, but not the columns that they belong to."""
    lists = [pd.Index(own) for own in booster.pandas_categorical or []]
    header = booster.model_to_string(num_iteration=1)
    stated = header.partition("[categorical_feature: ")[2].partition("]")[0]
    positions = sorted(int(own) for own in stated.split(",") if own.isdigit())
    if len(known) == len(lists):
        positions = sorted(known)
    if lists and len(lists) != len(positions):
        raise AresError(
            "this LightGBM model does not say which of its features are pandas categories, because some are ordered "
            "or are plain numbers; import it with ares.Model.from_estimator(model, fitted_on=frame)"
        )
    return dict(zip(positions, lists, strict=False))


def _xgboost_categories(booster: Foreign, known: dict[int, pd.Index]) -> dict[int, pd.Index]:
    positions = [at for at, kind in enumerate(booster.feature_types or []) if kind == "c"]
    kept = booster.get_categories(export_to_arrow=True) if positions and hasattr(booster, "get_categories") else None
    if kept is not None and not kept.empty():
        # XGBoost 3.2 hands out text that is not ASCII with the wrong lengths.
        with suppress(ValueError):
            arrays = {at: own for at, (_, own) in enumerate(kept.to_arrow()) if own is not None}
            for own in arrays.values():
                own.validate(full=True)
            categories = {at: pd.Index(own.to_pandas()) for at, own in arrays.items()}
            if all(str(name).isascii() for own in categories.values() for name in own):
                return categories
    if booster.feature_names and not set(positions) <= set(known):
        raise AresError(
            "this XGBoost model does not give its categories; "
            "import it with ares.Model.from_estimator(model, fitted_on=frame)"
        )
    return {at: known[at] for at in positions if at in known}


def booster_of(model: Foreign) -> Foreign:
    """The booster within a LightGBM or XGBoost estimator."""
    return model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)


def predict_method(model: Foreign) -> Foreign:
    """XGBoost's bare booster has ``predict`` only for its own kind of matrix."""
    return getattr(model, "inplace_predict", model.predict)


def coded_categories(model: Foreign, known: dict[int, pd.Index]) -> dict[int, pd.Index]:
    """The features that a model takes as pandas categories. What the model keeps overrules what is ``known``."""
    if "lightgbm" in library(model):
        return _lightgbm_categories(booster_of(model), known)
    if "xgboost" in library(model):
        return _xgboost_categories(booster_of(model), known)
    return known
