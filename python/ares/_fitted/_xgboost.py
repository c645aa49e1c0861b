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
    """Returns the greatest value that is still below the limit after it is rounded to single precision."""
    middle = (float(np.nextafter(np.float32(limit), np.float32(-np.inf))) + limit) / 2
    return middle if np.float32(middle) < np.float32(limit) else below(middle)


def _tree(tree: Foreign, weight: float, missing: float, fitted: Fitted) -> Tree:
    numbers = np.array(tree["split_conditions"], np.float32).tolist()
    segments = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    going_right = {node: tree["categories"][start : start + size] for node, start, size in segments}

    def split(index: int) -> Split:
        feature, missing_goes_left = tree["split_indices"][index], bool(tree["default_left"][index])
        if index in going_right and feature in fitted.categories:
            left = set(range(len(fitted.categories[feature]))) - set(going_right[index])
            return fitted.split_on_categories(feature, missing_goes_left, left)
        if index in going_right:
            return Split(feature, missing_goes_left, ranges=outside(whole_parts(going_right[index])))
        if math.isfinite(missing):
            gap = (above(_last_below(missing)), below(-_last_below(-missing)))
            return Split.with_gap(feature, missing_goes_left, _last_below(numbers[index]), gap)
        return Split(feature, missing_goes_left, numbers[index])

    def visit(index: int) -> float | tuple[Split, int, int]:
        left, right = tree["left_children"][index], tree["right_children"][index]
        return float(numbers[index]) * weight if left < 0 else (split(index), left, right)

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
    # An estimator's `predict` stops at the best iteration, but a plain booster's does not.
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
    fitted.trees = [_tree(tree, weight, missing, fitted) for tree, weight in zip(trees, weights, strict=False)]
