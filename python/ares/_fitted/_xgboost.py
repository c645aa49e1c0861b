"""Reads XGBoost's trees from its JSON form."""

from __future__ import annotations

import json
import math

import numpy as np

from .._features import Foreign, booster_of
from ._trees import Fitted, Split, Tree, above, below, outside, refusal, whole_parts

EXPONENTIAL = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
LOGISTIC = ("reg:logistic", "binary:logistic")


def _last_below(limit: float) -> float:
    """The greatest value that is below the limit once it is rounded to single precision."""
    middle = (float(np.nextafter(np.float32(limit), np.float32(-np.inf))) + limit) / 2
    return middle if np.float32(middle) < np.float32(limit) else below(middle)


def _tree(own: Foreign, weight: float, missing: float, fitted: Fitted) -> Tree:
    numbers = np.array(own["split_conditions"], np.float32).tolist()
    segments = zip(own["categories_nodes"], own["categories_segments"], own["categories_sizes"], strict=True)
    going_right = {node: own["categories"][start : start + size] for node, start, size in segments}

    def split(at: int) -> Split:
        feature, missing_goes_left = own["split_indices"][at], bool(own["default_left"][at])
        if at in going_right and feature in fitted.categories:
            left = set(range(len(fitted.categories[feature]))) - set(going_right[at])
            return fitted.split_on_categories(feature, missing_goes_left, left)
        if at in going_right:
            return Split(feature, missing_goes_left, ranges=outside(whole_parts(going_right[at])))
        if math.isfinite(missing):
            gap = (above(_last_below(missing)), below(-_last_below(-missing)))
            return Split.with_gap(feature, missing_goes_left, _last_below(numbers[at]), gap)
        return Split(feature, missing_goes_left, numbers[at])

    def visit(at: int) -> float | tuple[Split, int, int]:
        left, right = own["left_children"][at], own["right_children"][at]
        return float(numbers[at]) * weight if left < 0 else (split(at), left, right)

    return Tree.walk(0, visit)


def read(estimator: Foreign, fitted: Fitted) -> None:
    booster = booster_of(estimator)
    learner = json.loads(booster.save_raw("json"))["learner"]
    parameters, method = learner["learner_model_param"], learner["gradient_booster"]
    if method["name"] == "gblinear":
        raise refusal(estimator, "is a linear model")
    if max(int(parameters["num_class"]), int(parameters.get("num_target", 1))) > 1:
        raise refusal(estimator, "predicts more than one number for each row")
    model = method.get("gbtree", method)["model"]
    trees = model["trees"]
    # An estimator's `predict` stops at the best iteration, and that of a bare booster does not.
    if estimator is not booster and "best_iteration" in learner["attributes"]:
        trees = trees[: model["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]]

    fitted.base = float(np.float32(parameters["base_score"].strip("[]")))
    if learner["objective"]["name"] in EXPONENTIAL:
        fitted.function, fitted.base = "exponential", math.log(fitted.base)
    elif learner["objective"]["name"] in LOGISTIC:
        fitted.function, fitted.base = "logistic", math.log(fitted.base / (1 - fitted.base))
    # XGBoost adds its leaves in single precision.
    fitted.is_strict, fitted.is_single, fitted.tolerance = True, True, 2e-5
    missing = getattr(estimator, "missing", None)
    missing = math.nan if missing is None else float(np.float32(missing))
    weights = method.get("weight_drop", [1.0] * len(trees))
    fitted.trees = [_tree(own, weight, missing, fitted) for own, weight in zip(trees, weights, strict=False)]
