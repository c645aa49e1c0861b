"""What skl2onnx and onnxmltools write, read by `ares import`."""

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import pytest
import xgboost
from onnxmltools.convert.common import data_types
from skl2onnx import to_onnx
from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, tree

import ares

FEATURES = ["tokens", "waiting", "estimate", "x"]


def jobs(seed, with_gaps):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "tokens": random.integers(1, 60, 500),
            "waiting": random.integers(0, 400, 500) / 10,
            "estimate": random.uniform(1, 600, 500),
            "x": random.integers(0, 4, 500),
        },
        dtype=float,
    )
    if with_gaps:
        table[["estimate", "x"]] = table[["estimate", "x"]].mask(random.random((500, 2)) < 0.2)
    return table


def labels(table):
    return table.x.fillna(-1) % 3 * 20 + np.sqrt(table.estimate.fillna(900)) - table.waiting + table.tokens / 5


def converted(model):
    inputs = [("X", data_types.FloatTensorType([None, len(FEATURES)]))]
    if isinstance(model, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(model, initial_types=inputs)
    if isinstance(model, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(model, initial_types=inputs)
    return to_onnx(model, np.zeros((1, len(FEATURES)), np.float32))


def forest():
    return ensemble.RandomForestRegressor(8, random_state=0)


SOURCES = {
    "tree": (tree.DecisionTreeRegressor(random_state=0), False),
    "forest": (forest(), False),
    "extra trees": (ensemble.ExtraTreesRegressor(8, random_state=0), False),
    "boosting": (ensemble.GradientBoostingRegressor(n_estimators=20, random_state=0), False),
    "bagging": (ensemble.BaggingRegressor(n_estimators=3, max_features=3, random_state=0), False),
    "voting": (ensemble.VotingRegressor([("a", forest()), ("b", tree.DecisionTreeRegressor(max_depth=3))]), False),
    "imputer": (pipeline.make_pipeline(impute.SimpleImputer(), forest()), True),
    "lightgbm": (lightgbm.LGBMRegressor(n_estimators=30, verbose=-1), True),
    "lightgbm's forest": (
        lightgbm.LGBMRegressor(boosting_type="rf", n_estimators=9, subsample=0.6, subsample_freq=1, verbose=-1),
        True,
    ),
    "xgboost": (xgboost.XGBRegressor(n_estimators=30), True),
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(("source", "with_gaps"), SOURCES.values(), ids=SOURCES)
def test_an_imported_model_matches_its_source(source, with_gaps):
    known = jobs(0, with_gaps)
    source.fit(known.to_numpy(), labels(known))
    model = ares.Model.from_onnx(
        converted(source), FEATURES, check=known.assign(source=source.predict(known.to_numpy()))
    )
    for table in (known, jobs(1, with_gaps)):
        expected = source.predict(table.to_numpy())
        np.testing.assert_allclose(ares.predict(model, table).predicted_priority, expected, atol=0.001)


def test_a_job_with_a_gap_is_refused_where_the_side_for_gaps_is_lost():
    known = jobs(0, True)
    model = ares.Model.from_onnx(converted(forest().fit(known.to_numpy(), labels(known))), FEATURES)
    assert np.isfinite(model.predict(known.dropna())).all()
    with pytest.raises(ares.AresError, match="from_estimator"):
        model.predict(known)


def test_lightgbms_categories_need_a_check_and_then_match():
    known = jobs(0, True)
    source = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, max_cat_to_onehot=1, min_data_per_group=5)
    source.fit(known, labels(known), categorical_feature=["x"])
    with pytest.raises(ares.AresError, match="categor"):
        ares.import_(converted(source), FEATURES)
    model = ares.import_(converted(source), FEATURES, check=known.assign(source=source.predict(known)))
    np.testing.assert_allclose(model.predict(known), source.predict(known), atol=0.001)


def test_a_check_refuses_a_file_whose_scores_differ(command, folder):
    known = jobs(0, False)
    source = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1).fit(known, labels(known))
    (folder / "m.onnx").write_bytes(converted(source).SerializeToString())
    words = f"import m.onnx --features {','.join(FEATURES)} --check check.csv -o m.ares"
    known.assign(source=source.predict(known) + (known.index == 7)).to_csv("check.csv", index=False)
    assert "line 9" in command(words, fails=True)
    assert not (folder / "m.ares").exists()
    known.assign(source=source.predict(known)).to_csv("check.csv", index=False)
    assert not command(words)["warnings"]


def test_an_imported_model_works_in_the_commands_and_replays_as_its_source(command, folder):
    known = jobs(0, False)
    source = lightgbm.LGBMRegressor(n_estimators=20, verbose=-1).fit(known, labels(known))
    (folder / "m.onnx").write_bytes(converted(source).SerializeToString())
    assert "--features" in command("import m.onnx -o m.ares", fails=True)
    command(f"import m.onnx --features {','.join(FEATURES)} -o m.ares")
    assert command("audit --model m.ares")["effects"]
    assert -1 <= command("compare m.ares data/snapshot.csv")["spearman"] <= 1
    result = ares.replay("data/trace.csv", ["m.ares", source], quotas="data/quotas.csv", until="12h", repeats=0)
    assert result.runs[0]["delay_min"] == result.runs[1]["delay_min"]


@pytest.mark.parametrize(
    ("source", "operator"),
    [
        (linear_model.Ridge(), "LinearRegressor"),
        (tree.DecisionTreeClassifier(), "TreeEnsembleClassifier"),
        (pipeline.make_pipeline(preprocessing.StandardScaler(), forest()), "Scaler"),
        (lightgbm.LGBMRegressor(n_estimators=2, objective="poisson", verbose=-1), "Exp"),
    ],
)
def test_an_unsupported_operator_is_refused_by_name(source, operator):
    known = jobs(0, False)
    with pytest.raises(ares.AresError, match=operator):
        ares.Model.from_onnx(converted(source.fit(known.to_numpy(), known.x.astype(int))), FEATURES)


def test_a_cut_file_is_refused_and_a_damaged_one_never_panics():
    known, random = jobs(0, False), np.random.default_rng(0)
    whole = converted(tree.DecisionTreeRegressor(max_depth=2).fit(known.to_numpy(), labels(known))).SerializeToString()
    # The file ends with its sets of operators, and needs only one of them.
    for length in range(len(whole) - 20):
        with pytest.raises(ares.AresError):
            ares.Model.from_onnx(whole[:length], FEATURES)
    refused = 0
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        try:
            ares.predict(ares.Model.from_onnx(bytes(damaged), FEATURES), known[:3])
        except ares.AresError:
            refused += 1
    assert refused > 100
