import pickle
import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest

import ares
from ares import _options

TRACE, QUOTAS = "data/trace.csv", "data/quotas.csv"
READERS = {
    "path": str,
    "pandas": pd.read_csv,
    "pandas with types": lambda path: pd.read_csv(path).convert_dtypes(),
    "pandas with categories": lambda path: pd.read_csv(path, dtype="category"),
    "polars": lambda path: pl.read_csv(path, try_parse_dates=True, infer_schema_length=None),
    "arrow": pyarrow.csv.read_csv,
    "ares": ares.read,
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_any_frame_replays_as_the_command_does(command, reader):
    expected = command(f"replay {TRACE} --quotas {QUOTAS} -p quota -p sjf --repeats 2 --jobs-out jobs.csv")
    result = ares.replay(reader(TRACE), quotas=reader(QUOTAS), policies=["quota", "sjf"], repeats=2, check=True)
    assert result.runs == expected["runs"]
    pd.testing.assert_frame_equal(result.jobs, pd.read_csv("jobs.csv"), check_dtype=False)


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_any_frame_trains_and_predicts_as_the_command_does(command, reader):
    expected = command("train data/labelled.csv --trees 9 --cv 3 -o m.ares")
    command("predict m.ares data/snapshot.csv -o scores.csv")
    training = ares.train(reader("data/labelled.csv"), trees=9, cv=3)
    assert training.cv == expected["cv"]
    scores = ares.predict(training.model, reader("data/snapshot.csv"))
    assert list(scores.predicted_priority) == pytest.approx(list(pd.read_csv("scores.csv").predicted_priority))


def test_the_other_calls_give_the_commands_json(command, model):
    model.save("m.ares")
    tune = f"tune {TRACE} --quotas {QUOTAS} --until 12h --evaluations 8 --learner formula -o t.ares"
    tuning = ares.tune(TRACE, quotas=QUOTAS, until=timedelta(hours=12), evaluations=8, learner="formula")
    for result, words, key in [
        (ares.compare(model, "data/snapshot.csv"), "compare m.ares data/snapshot.csv", "spearman"),
        (ares.audit(model), "audit --model m.ares", "effects"),
        (ares.audit(jobs="data/labelled.csv"), "audit data/labelled.csv", "groups"),
        (ares.validate("data/site"), "validate data/site", "wait"),
        (tuning, tune, "rule"),
    ]:
        assert result.data[key] == command(words)[key]
        assert "<table" in result._repr_html_() and len(repr(result)) > 100
        assert ares.report(result, "page.html") == Path("page.html").read_text("utf-8")
    assert tuning.model.formula == ares.Model("t.ares").formula


def test_a_comparison_shows_its_scorecard_and_keeps_names_as_text(model):
    result = ares.replay(TRACE, {"today": "quota", "<b>new</b>": model}, quotas=QUOTAS, until="12h")
    assert "Scorecard" in repr(result) and "Scorecard" in result._repr_html_()
    assert "<b>new" not in result._repr_html_() + result.report()
    assert result.scorecard.loc["<b>new</b>", "mean_delay"].value == result.figures["delay_min.mean"]["<b>new</b>"]


def test_tuning_takes_a_model_in_memory_and_gives_its_labels(model):
    options = {"quotas": QUOTAS, "until": "12h", "evaluations": 8}
    kept = ares.tune(TRACE, around=model, **options).model
    assert list(ares.predict(kept, "data/snapshot.csv").unguarded_priority) == list(model.predict("data/snapshot.csv"))
    labels = ares.tune(TRACE, learner="forest", **options).labels
    assert ares.train(labels, trees=3, cv=2).rows == len(labels) > 100


def test_a_model_pickles(model):
    again = pickle.loads(pickle.dumps(model))
    assert ares.predict(again, "data/snapshot.csv").equals(ares.predict(model, "data/snapshot.csv"))


def test_a_log_that_was_read_keeps_its_capacity(folder):
    rows = [f"{job} {job} 0 100 3 -1 -1 3 200 -1 1 1 1 1 1 1 -1 -1" for job in range(1, 9)]
    (folder / "log.swf").write_text("\n".join(["; MaxProcs: 7", *rows, ""]))
    frame = ares.read("log.swf")
    assert ares.replay(frame, "fcfs+easy").runs == ares.replay("log.swf", "fcfs+easy").runs
    assert ares.replay(frame, "fcfs", capacity=100).runs[0]["delay_min"]["max"] == 0


def test_typed_times_and_a_named_index_are_understood(burst):
    start = pd.Timestamp("2024-03-01 12:00", tz="Europe/Berlin")
    typed = pd.DataFrame(
        {
            "job_id": burst.job_id,
            "submit": start + pd.to_timedelta([0, 0, 60, 60], unit="s"),
            "runtime": pd.to_timedelta(burst.runtime_s, unit="s"),
            "tokens": 4,
        }
    ).set_index("job_id")
    jobs = ares.replay(typed, "fcfs", capacity=4).jobs
    assert dict(zip(jobs.job_id, jobs.first_start_s, strict=True)) == {"a": 0, "b": 240, "c": 300, "d": 480}
    assert list(ares.replay(typed, "fcfs", capacity=4, from_=start + timedelta(seconds=30)).jobs.job_id) == ["c", "d"]


def test_a_date_cuts_the_trace_as_its_text_does():
    def runs(moment):
        return ares.replay(TRACE, "fcfs", quotas=QUOTAS, from_=moment).runs

    assert runs(datetime(2024, 1, 2, 6)) == runs("2024-01-02T06:00") != runs(None)


@pytest.mark.parametrize("extension", ["parquet", "arrow"])
def test_the_command_reads_and_writes_columnar_files(command, burst, extension):
    (burst.to_parquet if extension == "parquet" else burst.to_feather)(f"in.{extension}")
    command(f"replay in.{extension} --capacity 4 -p sjf --jobs-out out.{extension}")
    jobs = (pd.read_parquet if extension == "parquet" else pd.read_feather)(f"out.{extension}")
    assert list(jobs.first_start_s) == [360, 0, 180, 60]


def test_bad_input_names_the_place_and_the_keyword(burst):
    with pytest.raises(ares.AresError, match=r"<trace>, row 2, column `runtime_s`.*soon"):
        ares.replay(burst.assign(runtime_s=[1, 2, "soon", 4]), capacity=4)
    with pytest.raises(ares.AresError, match="(?s)--capacity N.*keyword"):
        ares.replay(burst)
    with pytest.raises(ares.AresError, match="capcity"):
        ares.replay(burst, capcity=4)
    with pytest.raises(FileNotFoundError, match="absent.csv"):
        ares.replay("absent.csv")
    with pytest.raises(TypeError, match="a path, or a pandas"):
        ares.replay([1, 2])
    with pytest.raises(ares.AresError):
        ares.replay(pa.table({}), capacity=4)


def test_a_warning_points_at_the_callers_line(burst):
    with pytest.warns(ares.AresWarning) as caught:
        ares.replay(burst.rename(columns={"runtime_s": "runtime"}), "fcfs", capacity=4)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("call", "typed", "others"),
    [
        (ares.read, _options.ReadOptions, set()),
        (ares.train, _options.TrainOptions, set()),
        (ares.replay, _options.SampledReplayOptions, {"param", "x_map"}),
        (ares.tune, _options.TuneOptions, {"param", "x_map", "around"}),
    ],
)
def test_the_typed_keywords_are_those_that_a_call_takes(call, typed, others):
    with pytest.raises(ares.AresError) as raised:
        call(TRACE, no_such=1)
    taken = set(re.findall(r"\w+", str(raised.value).split("are:")[1].replace("-", "_")))
    assert taken - others - {"x_map"} == set(typed.__annotations__)


def test_predictions_keep_a_frames_index_or_say_that_they_cannot(model):
    jobs = pd.read_csv("data/labelled.csv")
    shuffled = jobs.sample(frac=1, random_state=1)
    shuffled["score"] = ares.predict(model, shuffled).predicted_priority
    assert list(shuffled.sort_index().score) == list(ares.predict(model, jobs).predicted_priority)
    with pytest.warns(ares.AresWarning, match="an index of its own"):
        assert len(ares.predict(model, jobs.assign(part=jobs.index % 2), where={"part": "1"})) == len(jobs) // 2


def test_a_damaged_arrow_file_is_an_error_that_names_it(tmp_path):
    table = pa.table(
        {"submit_s": [0, 1, 2], "runtime_s": [9, 9, 9], "tokens": [1, 1, 1], "user": ["ann", "bob", "eve"]}
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    offsets = np.array([0, 3, 6, 9], "<i4")
    damaged = bytes(sink.getvalue()).replace(offsets.tobytes(), (offsets + [0, 1 << 30, 0, 0]).astype("<i4").tobytes())
    (tmp_path / "jobs.arrow").write_bytes(damaged)
    with pytest.raises(ares.AresError, match="jobs.arrow"):
        ares.read(tmp_path / "jobs.arrow")
    with pytest.raises(ares.AresError, match="damaged"):
        ares.read(pa.ipc.open_file(damaged).read_all())
