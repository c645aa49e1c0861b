"""Each command has a function that takes its options and gives its figures."""

import copy
import inspect
import pickle
import re
import subprocess
import sys
import typing
from pathlib import Path

import pandas as pd

import ares
from ares import _options

NO_FUNCTION = {
    "demo": "writes the samples, which `generate` returns",
    "collect": "runs on a Slurm login node, and only writes files",
    "advise": "changes a live Slurm queue",
    "completions": "is for a shell",
    "man": "is for a shell",
}
NO_KEYWORD = {
    *("output", "jobs-out", "jobs-format", "labels-out", "quotas-out", "report", "svg"),  # The result has these.
    *("json", "details", "help", "print-rules"),  # These choose what is printed.
    *("seed", "threads"),  # Every command accepts these, and a function has them where they change something.
    *("executor", "throttle", "sbatch"),  # These submit Slurm jobs that run the command itself.
}
OTHER_NAMES = {
    ("replay", "policy"): "policies",
    ("explain", "policy"): "policies",
    # Only the command line stores the results of single replays.
    ("whatif", "cells"): None,
    ("tune", "cells"): None,
}
TRACE = {"quotas": "data/quotas.csv", "until": "12h", "repeats": 0}
TRACE_WORDS = "data/trace.csv --quotas data/quotas.csv --until 12h --repeats 0"


def help_of(*words):
    return subprocess.check_output([Path(sys.executable).with_name("ares"), *words, "--help"], text=True)


def keywords(function):
    parameters = inspect.signature(function).parameters
    found = set(parameters)
    if "options" in parameters:
        kind = re.fullmatch(r"Unpack\[(\w+)\]", parameters["options"].annotation)[1]
        found |= set(typing.get_type_hints(getattr(_options, kind)))
    return {name.rstrip("_").replace("_", "-") for name in found}


def test_every_command_and_option_has_a_counterpart():
    commands = re.findall(r"^  ([a-z]+)  +[A-Z]", help_of(), re.MULTILINE)
    assert len(commands) > 20
    missing = []
    for name in set(commands) - set(NO_FUNCTION):
        function = getattr(ares, {"serve": "Service", "import": "import_"}.get(name, name))
        assert function.__doc__
        options = set(re.findall(r"^ {2}(?:-\w, | {4})--([a-z-]+)", help_of(name), re.MULTILINE))
        assert "help" in options
        wanted = {OTHER_NAMES.get((name, option), option) for option in options - NO_KEYWORD} - {None}
        missing += [f"{name} --{option}" for option in wanted - keywords(function)]
    assert not missing


def calls(model):
    """The words of a command, and the same as a call."""
    site = "data/site"
    return {
        "inspect data/trace.csv": lambda: ares.inspect("data/trace.csv"),
        "label data/snapshot.csv -o labels.csv": lambda: ares.label("data/snapshot.csv"),
        f"label {TRACE_WORDS} --samples 50 -o labels.csv": lambda: ares.label("data/trace.csv", samples=50, **TRACE),
        f"explain {TRACE_WORDS} --job {model} --policy sjf": lambda: ares.explain(
            "data/trace.csv", model, "sjf", **TRACE
        ),
        "replay data/trace.csv --capacity 500 --policy fcfs --policy sjf --sample 3x100": lambda: ares.replay(
            "data/trace.csv", ["fcfs", "sjf"], capacity=500, sample="3x100"
        ),
        f"compare sjf --baseline fcfs --at 10h --trace {TRACE_WORDS}": lambda: ares.compare(
            "sjf", baseline="fcfs", trace="data/trace.csv", at="10h", **TRACE
        ),
        "compare sjf data/snapshot.csv --baseline fcfs": lambda: ares.compare(
            "sjf", "data/snapshot.csv", baseline="fcfs"
        ),
        f"whatif {site} --try PriorityWeightAge=0 --repeats 0": lambda: ares.whatif(
            site, {"PriorityWeightAge": 0}, repeats=0
        ),
        f"whatif {site} --price p=2 --budget 3": lambda: ares.whatif(site, price={"p": 2}, budget=3),
        f"calibrate {site}": lambda: ares.calibrate(site),
        f"forecast {site} --now 2m --draws 5": lambda: ares.forecast(site, now="2m", draws=5),
        "split keys.csv --tasks 1,2 --slots 2": lambda: ares.split("keys.csv", tasks=[1, 2], slots=[2]),
        "tasks tasks.csv --slots 2": lambda: ares.tasks("tasks.csv", slots=2),
        "sweep sweep.toml -o cells.csv": lambda: ares.sweep("sweep.toml"),
        "run scenario.toml": lambda: ares.run("scenario.toml"),
    }


def test_a_function_gives_the_figures_of_its_command_and_its_result_pickles(command, folder):
    (folder / "keys.csv").write_text("key,work\na,5\nb,3\nc,1\n")
    (folder / "tasks.csv").write_text("job,work\na,5\na,3\nb,1\n")
    (folder / "sweep.toml").write_text(SWEEP)
    (folder / "scenario.toml").write_text(SCENARIO)
    for words, call in calls(ares.read("data/trace.csv").job_id[200]).items():
        expected, result = command(words), call()
        shared = (expected.keys() & result.data.keys()) - {"warnings"}
        assert shared, words
        assert {key: result.data[key] for key in shared} == {key: expected[key] for key in shared}, words
        for twin in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result), copy.copy(result)):
            assert (twin.data, repr(twin), twin.report()) == (result.data, repr(result), result.report())


SWEEP = """
traces = [{ trace = "data/trace.csv", quotas = "data/quotas.csv" }]
windows = [{ until = "6h" }]
policies = ["quota", "sjf"]
"""
SCENARIO = """
[replay]
trace = "data/trace.csv"
quotas = "data/quotas.csv"
until = "6h"
policies = ["quota", "sjf"]
"""


def test_labels_train_a_model_and_generated_frames_replay():
    trace, quotas = ares.generate(400, seed=3)
    labelled = ares.label(trace, quotas=quotas, samples=200).jobs
    result = ares.replay(trace, ["quota", ares.train(labelled, trees=5).model], quotas=quotas, repeats=0)
    assert len(pickle.loads(pickle.dumps(result)).jobs) == 800


def test_tune_proposes_weights_for_a_site():
    tuned = ares.tune("data/site", learner="weights", evaluations=8, repeats=0)
    assert "PriorityWeight" in tuned.conf
    assert tuned.jobs.policy.nunique() == 2


def test_a_workbook_has_its_sheets_and_a_callable_can_be_compared():
    widest, narrowest = (lambda queue: -queue["tokens"]), (lambda queue: queue["tokens"])
    compared = ares.compare(widest, baseline=narrowest, trace="data/trace.csv", at="10h", **TRACE)
    assert compared.spearman < -0.8  # Jobs of one size are in the same order on both sides.
    for result in (compared, ares.replay("data/trace.csv", ["quota", "sjf"], **TRACE)):
        result.workbook("book.xlsx")
        sheets = pd.read_excel("book.xlsx", sheet_name=None)
        assert list(sheets) == ["Summary", "Jobs", "Groups", "Disagreements"]
        assert all(len(sheet) for sheet in sheets.values())


def test_a_saved_calibration_serves_as_the_cluster_of_a_log(folder):
    log = "data/site/sacct.psv"
    calibration = ares.calibrate(log)
    calibration.save(folder / "cluster.toml")
    assert (folder / "cluster.toml").read_text() == calibration.toml
    on_file = ares.validate(log, cluster=folder / "cluster.toml").wait
    assert on_file == ares.validate(log).wait == ares.validate(ares.read(log)).wait
