"""Estimators of other libraries, copied by `Model.from_estimator` or replayed as they are."""

import pickle

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from sklearn import compose, ensemble, impute, linear_model, model_selection, pipeline, preprocessing, tree

import ares

NUMBERS = ["tokens", "waiting", "estimate", "x", "memory"]
ALL = [*NUMBERS, "user", "team", "code", "is_test"]
USERS = ["ann", "Ann", "bo", "cy", "di", "ed", "flo", "gus"]


def jobs(seed, count=600):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "tokens": random.integers(1, 60, count),
            "waiting": random.integers(0, 400, count) / 10,
            "estimate": random.uniform(1, 600, count),
            "x": random.integers(0, 4, count),
            "memory": random.integers(-3, 9, count) / 2,
            "user": pd.Categorical(random.choice(USERS, count), USERS),
            "team": pd.Categorical(random.choice([10, 20, 30, 40], count)),
            "code": pd.Categorical(random.choice(["01", "1", "002", "7"], count)),
            "is_test": random.random(count) < 0.3,
        }
    )
    table["size"] = pd.cut(table.tokens, [0, 5, 20, 60], labels=["small", "medium", "large"])
    gappy = ["estimate", "memory", "user", "team"]
    table[gappy] = table[gappy].mask(random.random((count, len(gappy))) < 0.15)
    return table


def labels(table):
    of_categories = sum(table[name].cat.codes.astype(int) * 7 % 5 * 9 for name in ("user", "team", "code", "size"))
    of_numbers = np.sqrt(table.estimate.fillna(900)) - table.waiting + table.x * 5 + table.memory.fillna(9) ** 2
    return 50 + of_categories + of_numbers + 15 * table.is_test


def light(**parameters):
    return lightgbm.LGBMRegressor(n_estimators=15, verbose=-1, min_data_per_group=5, **parameters)


def xgb(**parameters):
    return xgboost.XGBRegressor(**{"n_estimators": 15, "enable_categorical": True, **parameters})


def histogram(**parameters):
    return ensemble.HistGradientBoostingRegressor(max_iter=15, random_state=0, **parameters)


SOURCES = {
    "tree": (tree.DecisionTreeRegressor(random_state=0), NUMBERS),
    "forest": (ensemble.RandomForestRegressor(8, random_state=0), NUMBERS),
    "extra trees": (ensemble.ExtraTreesRegressor(8, random_state=0), NUMBERS),
    "boosting": (ensemble.GradientBoostingRegressor(n_estimators=15, random_state=0), ["tokens", "waiting", "x"]),
    "grid search": (model_selection.GridSearchCV(tree.DecisionTreeRegressor(), {"max_depth": [2, 5]}), NUMBERS),
    "our forest": (ares.ForestRegressor(8), NUMBERS),
    "histogram": (histogram(), ALL),
    "histogram, poisson": (histogram(loss="poisson", early_stopping=True), ALL),
    "histogram, a field as categories": (histogram(categorical_features=["x"]), NUMBERS),
    "lightgbm": (light(), ALL),
    "lightgbm, tweedie": (light(objective="tweedie"), ALL),
    "lightgbm, root": (light(reg_sqrt=True), NUMBERS),
    "lightgbm, zero as missing": (light(zero_as_missing=True), NUMBERS),
    "lightgbm, no rule for gaps": (light(use_missing=False), NUMBERS),
    "lightgbm, forest": (light(boosting_type="rf", subsample=0.6, subsample_freq=1), ALL),
    "lightgbm, dart": (light(boosting_type="dart"), ALL),
    "xgboost": (xgb(), ALL),
    "xgboost, partitions": (xgb(max_cat_to_onehot=1), ALL),
    "xgboost, gamma": (xgb(objective="reg:gamma"), ALL),
    "xgboost, dart": (xgb(booster="dart", rate_drop=0.3), NUMBERS),
    "xgboost, pruned": (xgb(tree_method="exact", gamma=500, enable_categorical=False), NUMBERS),
    "xgboost, a value for gaps": (xgb(missing=1.0), NUMBERS),
    "xgboost, forest": (xgboost.XGBRFRegressor(n_estimators=5), NUMBERS),
}


def assert_same_scores(model, source, columns):
    for table in (jobs(0), jobs(1)):
        np.testing.assert_allclose(model.predict(table), source.predict(table[columns]), rtol=1e-5)


@pytest.mark.parametrize(("source", "columns"), SOURCES.values(), ids=SOURCES)
def test_a_copy_gives_the_scores_of_its_source_from_a_frame_and_from_files(source, columns, command):
    source.fit(jobs(0)[columns], labels(jobs(0)))
    model = ares.Model.from_estimator(source)
    assert_same_scores(pickle.loads(pickle.dumps(model)), source, columns)
    model.save("m.ares")
    jobs(1).to_csv("jobs.csv", index=False)
    command("predict m.ares jobs.csv -o scores.csv")
    np.testing.assert_allclose(pd.read_csv("scores.csv").predicted_priority, model.predict(jobs(1)), atol=0.001)
    turned = ares.Model.from_estimator(source, higher_is_urgent=True)
    np.testing.assert_allclose(turned.predict(jobs(1)), -model.predict(jobs(1)))


def test_a_row_with_only_missing_values_keeps_its_place():
    known = jobs(0)[["memory"]]
    source = light().fit(known, labels(jobs(0)))
    np.testing.assert_allclose(ares.Model.from_estimator(source).predict(known), source.predict(known))


def test_early_stopping_is_kept():
    known, held = jobs(0), [(jobs(1)[ALL], labels(jobs(2)))]
    first = light().fit(known[ALL], labels(known), eval_set=held, callbacks=[lightgbm.early_stopping(3, verbose=False)])
    second = xgb(early_stopping_rounds=3).fit(known[ALL], labels(known), eval_set=held, verbose=False)
    assert max(first.best_iteration_, second.best_iteration) < 10
    for source in (first, first.booster_, second):
        assert_same_scores(ares.Model.from_estimator(source), source, ALL)
    whole = ares.Model.from_estimator(second.get_booster()).predict(known)
    np.testing.assert_allclose(whole, second.get_booster().inplace_predict(known[ALL]), rtol=1e-5)


@pytest.mark.parametrize("source", [light(), histogram()])
def test_a_category_that_is_new_gets_the_score_of_its_source(source):
    source.fit(jobs(0)[ALL], labels(jobs(0)))
    later = jobs(1)
    later["user"] = later.user.cat.rename_categories({"bo": "zed", "cy": "CY"})
    later["team"] = later.team.cat.rename_categories({20: 25})
    np.testing.assert_allclose(ares.Model.from_estimator(source).predict(later), source.predict(later[ALL]))


def test_ordered_categories_and_plain_codes_of_lightgbm():
    known, columns = jobs(0), [*ALL, "size"]
    source = light().fit(known[columns], labels(known))
    with pytest.raises(ares.AresError, match="fitted_on"):
        ares.Model.from_estimator(source)
    assert_same_scores(ares.Model.from_estimator(source, fitted_on=known), source, columns)
    source = light().fit(known[NUMBERS], labels(known), categorical_feature=["x"])
    assert_same_scores(ares.Model.from_estimator(source), source, NUMBERS)


def test_the_probability_of_a_booster_is_kept():
    known = jobs(0)
    source = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, sigmoid=0.7).fit(known[ALL], labels(known) > 130)
    assert_same_scores(ares.Model.from_estimator(source.booster_), source.booster_, ALL)


class Doubled(tree.DecisionTreeRegressor):
    def predict(self, rows):
        return 2 * super().predict(rows)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (Doubled(), "probe rows"),
        (light(linear_tree=True), "linear"),
        (linear_model.Ridge(), "not a tree"),
        (tree.DecisionTreeClassifier(), "classifier"),
        (pipeline.make_pipeline(preprocessing.StandardScaler(), tree.DecisionTreeRegressor()), "ares.replay"),
    ],
)
def test_what_cannot_be_copied_is_refused(source, message):
    known = jobs(0).dropna()
    with pytest.raises(ares.AresError, match=message):
        ares.Model.from_estimator(source.fit(known[NUMBERS], labels(known).astype(int) // 20))
    with pytest.raises(ares.AresError, match="not fitted"):
        ares.Model.from_estimator(light())


def trace():
    table = jobs(3, 150).drop(columns=["waiting", "estimate"])
    return table.assign(job_id=range(150), submit_s=0, runtime_s=60, limit_s=60, tokens=59)


def starts(table, policy):
    return ares.replay(table, policy, capacity=59, repeats=0).jobs.sort_values("job_id").first_start_s.to_numpy()


def encoded(encoder, estimator):
    filled = pipeline.make_pipeline(impute.SimpleImputer(strategy="most_frequent"), encoder)
    steps = compose.make_column_transformer(
        (filled, ["user", "code"]), (encoder, ["team"]), remainder=impute.SimpleImputer()
    )
    return pipeline.make_pipeline(steps, estimator)


@pytest.mark.parametrize(
    "source",
    [
        light(),
        xgb(),
        histogram(),
        pipeline.make_pipeline(xgb()),
        compose.TransformedTargetRegressor(light()),
        ensemble.VotingRegressor([("one", encoded(preprocessing.OneHotEncoder(), linear_model.Ridge()))]),
        pipeline.make_pipeline(
            compose.make_column_transformer(
                (impute.SimpleImputer(strategy="most_frequent"), ["user", "code"]), ("passthrough", ["is_test"])
            ),
            preprocessing.OneHotEncoder(),
            linear_model.Ridge(),
        ),
        encoded(preprocessing.OneHotEncoder(), linear_model.Ridge()),
        encoded(preprocessing.OrdinalEncoder(encoded_missing_value=-1), tree.DecisionTreeRegressor()),
    ],
)
def test_an_estimator_with_categories_orders_a_queue_as_it_scores_the_frame(source):
    columns, table = ["memory", "user", "team", "code", "is_test"], trace()
    known = jobs(0).astype({"is_test": int})
    source.fit(known[columns], labels(known))
    expected = np.argsort(np.argsort(source.predict(table[columns]), kind="stable")) * 60
    table.to_csv("trace.csv", index=False)
    for own in (table, "trace.csv"):
        np.testing.assert_array_equal(starts(own, source), expected)
    if hasattr(source, "n_estimators") or hasattr(source, "max_iter"):
        np.testing.assert_array_equal(starts("trace.csv", ares.Model.from_estimator(source)), expected)


def test_times_and_other_spellings_reach_an_encoder_as_it_saw_them():
    table = trace()
    day = pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(table.x, "D")
    table = table.assign(day=day, pause=pd.to_timedelta(table.code.cat.codes, "h"))
    known = table[["day", "pause"]].assign(is_test=table.is_test.astype(str))
    source = pipeline.make_pipeline(preprocessing.OneHotEncoder(), linear_model.Ridge()).fit(
        known, labels(jobs(3, 150))
    )
    np.testing.assert_array_equal(
        starts(table, source), np.argsort(np.argsort(source.predict(known), kind="stable")) * 60
    )


@pytest.mark.parametrize("source", [light(), xgb()])
def test_unusual_categories_and_headers_are_copied(source):
    table = jobs(0)
    known = pd.DataFrame({"priority_x": table.x, "hour": table.x.astype("int32"), "flag": table.is_test.astype(str)})
    known = known.assign(word=table.code.cat.rename_categories(["größe", "équipe", "a", "b"]))
    known = known.astype({"hour": "category", "flag": "category"})
    model = ares.Model.from_estimator(source.fit(known, labels(table)), fitted_on=known)
    np.testing.assert_allclose(model.predict(known.assign(flag=table.is_test)), source.predict(known), rtol=1e-5)
    with pytest.warns(ares.AresWarning, match="word"):
        model.predict(known.assign(word="new"))
    with pytest.raises(ares.AresError, match="another order"):
        ares.Model.from_estimator(source, list(known)[::-1])


def test_a_copy_is_audited_tuned_and_exported_like_any_model(command):
    known, columns = jobs(0), ["tokens", "waiting", "estimate", "x"]
    source = light(objective="poisson").fit(known[columns], labels(known))
    model = ares.Model.from_estimator(source)
    assert ares.audit(model).effects
    tuned = ares.tune("data/trace.csv", around=model, quotas="data/quotas.csv", until="12h", evaluations=8, repeats=0)
    assert tuned.verdict
    ares.export(model, "m.onnx")
    inputs = {name: known[[name]].to_numpy(float) for name in columns}
    scores = onnxruntime.InferenceSession("m.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(scores[:, 0], source.predict(known[columns]), rtol=1e-5)
