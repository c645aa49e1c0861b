"""Frames as people have them."""

import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ares


def delays(table, policy="sjf", **options):
    return ares.replay(table, policy, capacity=4, **options).jobs.set_index("job_id").first_start_s.to_dict()


def test_a_column_that_no_field_uses_can_have_any_type(burst):
    others = {
        "bins": pd.cut(burst.runtime_s, [0, 100, 300]),
        "ranges": pd.interval_range(0, 4),
        "months": pd.period_range("2024-01", periods=4, freq="M"),
        "sparse": pd.arrays.SparseArray([0, 0, 1, 0]),
        "lists": [[1], [], None, [2, "a"]],
        "dicts": [{"a": 1}, {}, {"b": "c"}, None],
        "arrays": [np.zeros((2, 2))] * 4,
        "complex": [1j] * 4,
        "halves": np.zeros(4, np.float16),
        "bytes": [b"\xff"] * 4,
        "decimals": [decimal.Decimal("1.5")] * 4,
        "uuids": [uuid.UUID(int=1)] * 4,
        "objects": [object()] * 4,
        "pairs": pd.Categorical([(1, 2)] * 4),
        "nothing": None,
    }
    assert delays(burst.assign(**others)) == delays(burst)
    assert delays(dict(burst) | {"objects": [object()] * 4, "broken": ["\ud800"] * 4}) == delays(burst)
    polar = pl.from_pandas(burst).with_columns(bins=pl.col("runtime_s").cut([100]), pair=pl.struct("user", "tokens"))
    assert delays(polar) == delays(burst)


@pytest.mark.filterwarnings("error::ares.AresWarning")
@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata", "UTC-03:00"])
def test_a_time_without_a_zone_is_in_the_zone_of_the_frame(burst, zone):
    submit = pd.date_range("2024-03-01 09:00", periods=4, freq="2h", tz=zone)
    table = burst.drop(columns="submit_s").assign(submit=submit)
    for own in (table, pa.table(table)):
        assert list(delays(own, from_="2024-03-01 10:00")) == ["b", "c", "d"]


@pytest.mark.filterwarnings("error::ares.AresWarning")
def test_timedeltas_and_masked_types_are_read(burst):
    times = {name: pd.to_timedelta(burst[f"{name}_s"], "s") for name in ("runtime", "limit")}
    assert delays(burst.drop(columns=["runtime_s", "limit_s"]).assign(**times)) == delays(burst)
    assert delays(burst.convert_dtypes()) == delays(burst.convert_dtypes(dtype_backend="pyarrow")) == delays(burst)


def test_results_keep_the_index_and_the_zone_of_their_frame(model):
    jobs = pd.read_csv("data/snapshot.csv").sample(frac=1, random_state=0)
    jobs["seen"] = pd.Timestamp("2024-01-01", tz="Asia/Tokyo")
    for result in (ares.predict(model, jobs), ares.label(jobs).jobs, ares.compare(model, jobs).jobs):
        assert result.JobId.to_dict() == jobs.JobId.to_dict()
        assert str(result.seen.dt.tz) == "Asia/Tokyo"
    with pytest.warns(ares.AresWarning, match="no x column"):
        model.predict(jobs.drop(columns="YieldScopePriority_X"))


def test_a_masked_score_or_cell_is_missing(burst, model):
    starts = delays(burst, lambda queue: np.ma.array(-queue["limit"], mask=queue["job_id"] == "a"))
    assert max(starts, key=starts.get) == "a"
    masked = dict(pd.read_csv("data/labelled.csv")[:2])
    header = "EstimatedRemainingRunningTimeInMins"
    scores = model.predict(masked | {header: np.ma.array([5.0, 5.0], mask=[False, True])})
    np.testing.assert_array_equal(scores, model.predict(masked | {header: [5.0, None]}))
    assert scores[1] != model.predict(masked | {header: [5.0, 5.0]})[1]
