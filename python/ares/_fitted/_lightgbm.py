"""Reads LightGBM's trees. The rules for a split follow LightGBM's `include/LightGBM/tree.h`."""

from __future__ import annotations

import math

import numpy as np

from .._features import Foreign, booster_of
from ._trees import Fitted, Split, Tree, above, below, refusal, whole_parts

# LightGBM treats a value this close to zero as zero.
ZERO = float(np.float32(1e-35))


def _split(node: Foreign, fitted: Fitted) -> Split:
    feature, threshold, missing = node["split_feature"], node["threshold"], node["missing_type"]
    if node["decision_type"] == "==":
        codes = [int(code) for code in str(threshold).split("||")]
        if feature in fitted.categories:
            return fitted.split_on_categories(feature, False, codes)
        # LightGBM truncates a value towards zero, so the code 0 also covers the values down to just above -1.
        return Split(feature, False, ranges=[(least or above(-1.0), most) for least, most in whole_parts(codes)])

    # Without a rule for missing values, they count as zero.
    missing_goes_left = threshold >= 0 if missing == "None" else node["default_left"]
    if feature in fitted.categories:
        codes = [code for code in range(len(fitted.categories[feature])) if code <= threshold]
        if missing == "Zero":
            codes = [code for code in codes if code] + [0] * missing_goes_left
        return fitted.split_on_categories(feature, missing_goes_left, codes)
    if missing == "Zero":
        return Split.with_gap(feature, missing_goes_left, threshold, (-ZERO, ZERO))
    return Split(feature, missing_goes_left, below(-ZERO) if math.isclose(threshold, -ZERO) else threshold)


def read(estimator: Foreign, fitted: Fitted) -> None:
    # Like `predict`, this stops at the best iteration, if training was stopped early.
    dump = booster_of(estimator).dump_model()
    if dump["num_tree_per_iteration"] != 1:
        raise refusal(estimator, "predicts more than one number for each row")
    scale = 1 / len(dump["tree_info"]) if dump["average_output"] else 1.0
    objective, *options = dump.get("objective", "custom").split()
    if objective in ("poisson", "gamma", "tweedie"):
        fitted.function = "exponential"
    elif objective in ("binary", "cross_entropy"):
        fitted.function = "logistic"
        scale *= math.prod(
            float(option.removeprefix("sigmoid:")) for option in options if option.startswith("sigmoid:")
        )
    elif "sqrt" in options:
        fitted.function = "signed_square"

    def visit(node: Foreign) -> float | tuple[Split, Foreign, Foreign]:
        if node.get("leaf_features"):
            raise refusal(estimator, "has linear models in its leaves")
        if "leaf_value" in node:
            return float(node["leaf_value"]) * scale
        return _split(node, fitted), node["left_child"], node["right_child"]

    fitted.trees = [Tree.walk(info["tree_structure"], visit) for info in dump["tree_info"]]
