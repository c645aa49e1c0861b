"""Reads the trees of scikit-learn, and those of ``ForestRegressor``."""

from __future__ import annotations

import numpy as np
import pandas as pd
from sklearn import ensemble, tree
from sklearn.dummy import DummyRegressor
from sklearn.utils import get_tags

from .._estimator import ForestRegressor
from .._features import Foreign
from ._trees import Fitted, Split, Tree, refusal


def _plain_tree(estimator: Foreign, scale: float) -> Tree:
    arrays = estimator.tree_
    return Tree(
        arrays.children_left.tolist(),
        arrays.children_right.tolist(),
        arrays.feature.tolist(),
        arrays.threshold.tolist(),
        arrays.missing_go_to_left.astype(bool).tolist(),
        (arrays.value[:, 0, 0] * scale).tolist(),
    )


def _read_histogram_trees(estimator: Foreign, fitted: Fitted) -> None:
    # The estimator puts its categorical features first, and numbers their categories.
    is_categorical = estimator.is_categorical_
    features = list(range(len(fitted.features)))
    if is_categorical is not None:
        features = np.argsort(~is_categorical, kind="stable").tolist()
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        fitted.categories = {
            feature: pd.Index(categories).dropna()
            for feature, categories in zip(features, encoder.categories_, strict=False)
        }

    def read_tree(predictor: Foreign) -> Tree:
        def visit(index: int) -> float | tuple[Split, int, int]:
            node = predictor.nodes[index]
            if node["is_leaf"]:
                return float(node["value"])
            split = Split(features[node["feature_idx"]], bool(node["missing_go_to_left"]), float(node["num_threshold"]))
            if node["is_categorical"]:
                words = predictor.raw_left_cat_bitsets[node["bitset_idx"]].astype("<u4")
                left = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
                split = fitted.split_on_categories(split.feature, split.missing_goes_left, left.tolist())
            return split, int(node["left"]), int(node["right"])

        return Tree.walk(0, visit)

    fitted.trees = [read_tree(predictor) for (predictor,) in estimator._predictors]
    fitted.base = float(estimator._baseline_prediction.item())
    fitted.function = "exponential" if estimator.loss in ("poisson", "gamma") else None


def _read_ares_forest(estimator: ForestRegressor, fitted: Fitted) -> None:
    for arrays in estimator.shap_model()["trees"]:
        left = arrays["children_left"]
        parts = (
            left,
            arrays["children_right"],
            arrays["features"],
            arrays["thresholds"],
            arrays["children_default"] == left,
        )
        fitted.trees.append(Tree(*(part.tolist() for part in (*parts, arrays["values"][:, 0]))))


def read(estimator: Foreign, fitted: Fitted) -> None:
    if getattr(estimator, "n_outputs_", 1) != 1:
        raise refusal(estimator, "predicts more than one number for each row")
    fitted.takes_gaps = get_tags(estimator).input_tags.allow_nan
    if isinstance(estimator, ForestRegressor):
        return _read_ares_forest(estimator, fitted)
    if isinstance(estimator, ensemble.HistGradientBoostingRegressor):
        return _read_histogram_trees(estimator, fitted)
    fitted.is_single = True
    if isinstance(estimator, tree.DecisionTreeRegressor):
        members, scale = [estimator], 1.0
    elif isinstance(estimator, ensemble.RandomForestRegressor | ensemble.ExtraTreesRegressor):
        members, scale = estimator.estimators_, 1 / len(estimator.estimators_)
    elif isinstance(estimator, ensemble.GradientBoostingRegressor):
        members, scale = estimator.estimators_[:, 0], estimator.learning_rate
        fitted.base = float(estimator.init_.constant_.item()) if isinstance(estimator.init_, DummyRegressor) else 0.0
    else:
        raise refusal(estimator, "is not a tree, a random forest or boosted trees")
    fitted.trees = [_plain_tree(member, scale) for member in members]
    return None
