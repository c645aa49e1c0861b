"""What `ares export` writes, run by onnxruntime."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import ares

HEADERS = {
    "x": "YieldScopePriority_X",
    "y": "YieldScopePriority_Y",
    "may_yield_others": "IsYieldForEnabled",
    "may_be_yielded": "IsYieldedEnabled",
    "tokens": "TokenAllocation",
    "quota": "QuotaTokens",
    "waiting": "TotalWaitingTimeInMins",
    "estimate": "EstimatedRemainingRunningTimeInMins",
    "full": "IsQuotaFullyLoad",
    "sla": "WhetherHasSLA",
}
TRAININGS = ["", "--learner boosted", "--monotone", "--drop sla --add-ratio waiting/estimate"]
FUNCTIONS = [
    "abs",
    "ceil",
    "floor",
    "round",
    "trunc",
    "fract",
    "signum",
    "sqrt",
    "cbrt",
    "exp",
    "ln",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "atanh",
]
FORMULAS = [
    "10 * x + y - 5 * important - sla + full / 2 + may_yield_others - may_be_yielded",
    "-(wait_s / estimate_s) ^ 3 * tokens / 1e6 + max(quota, 500) / min(remaining, 30)",
    "atan2(x - 2, y - 1) + acosh(1 + tokens) + floor(log10(tokens))",
    *(f"{function}((x - 1.5) / 4)" for function in FUNCTIONS),
]


def served(jobs):
    onnx.checker.check_model("m.onnx", full_check=True)
    session = onnxruntime.InferenceSession("m.onnx")
    (scores,) = session.run(None, {own.name: jobs[[own.name]].to_numpy(float) for own in session.get_inputs()})
    assert scores.shape == (len(jobs), 1)
    return scores[:, 0]


def assert_same_scores(command, model, tables):
    command(f"export {model} -o m.onnx --vectors vectors.csv")
    vectors = pd.read_csv("vectors.csv", float_precision="round_trip")
    np.testing.assert_allclose(served(vectors), vectors.predicted_priority, rtol=1e-9, atol=0.001)
    for table in tables:
        jobs = ares.predict(model, table).rename(columns={header: field for field, header in HEADERS.items()})
        if "SLA" in jobs:
            jobs["sla"] = jobs.SLA.notna() & (jobs.SLA != "NULL")
        raw = jobs.reindex(columns=[*HEADERS, "limit", "whole_estimate", "capacity", "backlog"]).apply(
            pd.to_numeric, errors="coerce"
        )
        # A table has an empty cell for a score that is not finite.
        finite = np.where(np.isfinite(served(raw)), served(raw), np.nan)
        np.testing.assert_allclose(finite, jobs.predicted_priority, rtol=0, atol=0.001)


@pytest.mark.parametrize("options", TRAININGS)
def test_trees_match_predict(command, options):
    command(f"train data/labelled.csv --trees 30 {options} -o m.ares")
    assert_same_scores(command, "m.ares", ["data/labelled.csv", "data/snapshot.csv"])


@pytest.mark.parametrize("options", TRAININGS[:2])
def test_trees_match_predict_on_the_real_labels(command, real, options):
    command(f"train {real}/cosmos/data_v3_2.csv {options} -o m.ares")
    assert_same_scores(command, "m.ares", [real / "cosmos/data_v3_2.csv", real / "cosmos/compare_data.csv"])


@pytest.mark.parametrize("name", ["forest-v1", "sample-v1", "imported-v2"])
def test_stored_models_match_predict(command, name):
    assert_same_scores(command, f"fixtures/{name}.ares", ["data/snapshot.csv"])


def test_values_on_a_threshold_and_just_past_it_go_the_same_way():
    # The one split of each tree lies midway between the two waits, where single precision has no number.
    waits = np.array([0.1, 0.3])
    labelled = pd.read_csv("data/labelled.csv").iloc[[0] * 40].assign(TotalWaitingTimeInMins=np.tile(waits, 20))
    model = ares.train(labelled.assign(Priority=[100, 0] * 20), trees=1, no_bootstrap=True, max_features=1).model
    model.export("m.onnx")
    steps = np.concatenate([np.arange(-8, 9) * 2.0**-52, np.arange(-8, 9) * 2.0**-25, [-0.4, 0.4]])
    near = waits.mean() * (1 + steps)
    jobs = labelled.iloc[: len(near)].assign(TotalWaitingTimeInMins=near)
    expected = list(ares.predict(model, jobs).predicted_priority)
    assert list(served(jobs.rename(columns={header: field for field, header in HEADERS.items()}))) == expected
    assert set(expected) == {0, 100}


@pytest.mark.parametrize("formula", FORMULAS)
def test_formulas_match_predict(command, folder, formula):
    (folder / "rule.toml").write_text(f'score = "{formula}"')
    assert_same_scores(command, "rule.toml", ["data/snapshot.csv"])


def test_own_columns_are_inputs_and_their_levels_are_in_the_metadata():
    jobs = pd.read_csv("data/labelled.csv")
    jobs = jobs.assign(team=np.resize(["b", "a", "c"], len(jobs)), memory=np.resize([1, np.nan, 5, 9], len(jobs)))
    jobs["Priority"] += 30 * (jobs.team == "a") + 9 * jobs.memory.fillna(-2)
    model = ares.train(jobs, trees=10, add_categorical="team", add_numeric="memory").model
    model.export("m.onnx")
    levels = json.loads(onnxruntime.InferenceSession("m.onnx").get_modelmeta().custom_metadata_map["ares.levels.team"])
    raw = jobs.rename(columns={header: field for field, header in HEADERS.items()})
    raw["team"] = raw.team.map(levels.index)
    np.testing.assert_allclose(served(raw), ares.predict(model, jobs).predicted_priority, atol=0.001)


@pytest.mark.filterwarnings("ignore:no (capacity|backlog) column")
@pytest.mark.parametrize("options", ["", "--guard 2h", "--learner forest", "--around wide.toml"])
def test_tuned_models_match_predict_with_their_guards(command, folder, options):
    (folder / "wide.toml").write_text('score = "1e4 * tokens * sqrt(remaining - 20)"')
    command(f"tune data/trace.csv --quotas data/quotas.csv --for onnx --evaluations 1 --repeats 0 {options} -o m.ares")
    assert_same_scores(command, "m.ares", ["data/snapshot.csv"])
    vectors = pd.read_csv("vectors.csv", float_precision="round_trip")
    np.testing.assert_allclose(served(vectors), vectors.predicted_priority, rtol=0, atol=1e-8)
    is_overdue = np.round(served(vectors) / 1e6) % 2 == 1
    assert 0 < is_overdue.sum() < len(vectors)
    assert "guard" not in options or list(is_overdue) == list(vectors.waiting > 120.00001)


@pytest.mark.parametrize(("name", "part"), [("tuned-v1", "estimates from history"), ("forest-v2", "jobs to yield")])
def test_what_a_score_cannot_carry_is_refused(name, part):
    with pytest.raises(ares.AresError, match=part):
        ares.Model(f"fixtures/{name}.ares").export("m.onnx")
