import pickle

import numpy as np
import pytest
import shap
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import ares

X, Y = make_friedman1(600, noise=0.5, random_state=0)


@parametrize_with_checks([ares.ForestRegressor(n_estimators=10)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_is_as_accurate_as_scikit_learns_forest():
    ours, theirs = ares.ForestRegressor(100), RandomForestRegressor(100, max_features=0.75, random_state=0)
    scores = [forest.fit(X[:400], Y[:400]).score(X[400:], Y[400:]) for forest in (ours, theirs)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


def test_a_pickle_and_more_threads_change_nothing():
    forest = ares.ForestRegressor(20).fit(X, Y)
    assert np.array_equal(pickle.loads(pickle.dumps(forest)).predict(X), forest.predict(X))
    assert np.array_equal(ares.ForestRegressor(20, n_jobs=2).fit(X, Y).predict(X), forest.predict(X))
    assert np.allclose(forest.predict(X[:3]), forest.predict(X)[:3])


def test_a_grid_search_in_other_processes_finds_the_deeper_trees():
    grid = {"max_depth": [1, None], "max_features": ["sqrt", 3, 0.75]}
    search = GridSearchCV(ares.ForestRegressor(10), grid, cv=2, n_jobs=2, error_score="raise").fit(X, Y)
    assert search.best_params_["max_depth"] is None


def test_a_monotonic_feature_never_lowers_the_prediction():
    rows = np.tile(X[0], (50, 1))
    rows[:, 2] = np.linspace(0, 1, 50)
    steps = [
        np.diff(ares.ForestRegressor(20, monotonic_cst=signs).fit(X, Y).predict(rows)).min()
        for signs in (None, [0, 0, 1] + [0] * 7)
    ]
    assert steps[0] < 0 <= steps[1]


def with_gaps():
    """Whether the first feature is missing says much about the target."""
    is_missing = np.arange(len(X)) % 4 == 0
    gapped = X.copy()
    gapped[is_missing, 0] = np.nan
    return gapped, Y + 20 * is_missing


def test_missing_values_importances_and_the_out_of_bag_score_are_as_in_scikit_learn():
    gapped, targets = with_gaps()
    ours = ares.ForestRegressor(200, oob_score=True).fit(gapped, targets)
    theirs = RandomForestRegressor(200, max_features=0.75, oob_score=True, random_state=0).fit(gapped, targets)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.02)
    assert ours.oob_score_ < ours.score(gapped, targets) - 0.02
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.03)


@pytest.mark.parametrize("weights", [(1, 3), (0.1, 0.3), (1000, 3000)])
def test_a_heavier_row_counts_for_more(weights):
    targets = np.arange(400) % 2
    forest = ares.ForestRegressor(100, oob_score=True).fit(np.zeros((400, 1)), targets, np.array(weights)[targets])
    assert forest.predict([[0]])[0] == pytest.approx(0.75, abs=0.02)


def test_shap_values_add_up_to_the_predictions(model):
    gapped, targets = with_gaps()
    forest = ares.ForestRegressor(10, max_depth=6).fit(gapped, targets)
    rows = gapped[:40].copy()
    rows[::3, 3] = np.nan
    explained = shap.TreeExplainer(forest.shap_model())(rows)
    np.testing.assert_allclose(explained.base_values + explained.values.sum(axis=1), forest.predict(rows))
    assert np.abs(explained.values).mean(axis=0).argmax() == 0

    jobs = ares.read("data/snapshot.csv")[:20]
    for own in (model, ares.train("data/labelled.csv", learner="boosted", trees=20).model):
        explained = shap.TreeExplainer(own.shap_model())(own.encode(jobs))
        np.testing.assert_allclose(explained.base_values + explained.values.sum(axis=1), own.predict(jobs))


@pytest.mark.parametrize("wrong", [{"n_estimators": 0}, {"max_features": 1.5}, {"monotonic_cst": [1]}])
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        ares.ForestRegressor(**wrong).fit(X, Y)
