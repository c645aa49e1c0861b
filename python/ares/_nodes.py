"""Derives feature importances and SHAP's input from the nodes of trees that Ares has trained."""

from __future__ import annotations

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray


class Nodes(TypedDict):
    """The nodes of all trees, one tree after another. `src/fronts/python/forest.rs` describes the fields."""

    roots: NDArray[np.int64]
    left: NDArray[np.int64]
    column: NDArray[np.int64]
    threshold: NDArray[np.float64]
    mean: NDArray[np.float64]
    weight: NDArray[np.float64]
    base: float | None


def importances(nodes: Nodes, features: NDArray[np.int64], width: int) -> NDArray[np.float64]:
    """Returns each feature's share of the squared error that splits remove, averaged over the trees.

    ``features`` gives the feature that each node tests.
    """
    splits = np.flatnonzero(nodes["left"] >= 0)
    mean, weight, left = nodes["mean"], nodes["weight"], nodes["left"][splits]
    gains = weight[left] * weight[left + 1] / weight[splits] * (mean[left] - mean[left + 1]) ** 2
    trees = np.searchsorted(nodes["roots"], splits, side="right") - 1
    of_tree = np.bincount(trees, gains)[trees]
    shares = np.bincount(features[splits], gains / np.where(of_tree > 0, of_tree, 1), width).astype(np.float64)
    return shares / shares.sum() if shares.any() else shares


def shap_model(nodes: Nodes, features: NDArray[np.int64], missing_goes_left: NDArray[np.bool_]) -> dict[str, Any]:
    """Returns the trees in the library-independent form that ``shap.TreeExplainer`` accepts."""
    roots, is_forest = nodes["roots"], nodes["base"] is None
    values = nodes["mean"] / (len(roots) if is_forest else 1)

    def tree(start: int, end: int) -> dict[str, NDArray[Any]]:
        span = slice(start, end)
        is_leaf = nodes["left"][span] < 0
        left = np.where(is_leaf, -1, nodes["left"][span] - start)
        right = np.where(is_leaf, -1, left + 1)
        return {
            "children_left": left,
            "children_right": right,
            "children_default": np.where(missing_goes_left[span], left, right),
            "features": np.where(is_leaf, -1, features[span]),
            "thresholds": nodes["threshold"][span],
            "values": values[span, None],
            "node_sample_weight": nodes["weight"][span],
        }

    return {
        "trees": list(map(tree, roots, [*roots[1:], len(values)])),
        "base_offset": nodes["base"] or 0.0,
        "input_dtype": np.float64,
        "internal_dtype": np.float64,
        "tree_output": "raw_value",
        "objective": "squared_error",
    }
