import operator
import os
import signal
import subprocess
import sys
import threading
import traceback

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import ares

SAMPLE = {"trace": "data/trace.csv", "quotas": "data/quotas.csv", "repeats": 0}


def order(burst, policy):
    return "".join(ares.replay(burst, policy, capacity=4).jobs.sort_values("first_start_s").job_id)


@pytest.mark.parametrize("admission", ["first-fit", "strict", "easy", "conservative"])
def test_a_callable_gives_the_schedule_of_the_same_built_in_order(admission):
    own = ares.Policy(lambda queue: queue["submit"], admission=admission, name="own")
    jobs = ares.replay(policies=[f"fcfs+{admission}", own], until="12h", check=True, **SAMPLE).jobs
    theirs, ours = (list(part.delay_s) for _, part in jobs.groupby("policy"))
    assert ours == theirs and sum(ours) > 0


def test_a_callable_is_called_once_a_round_on_the_callers_thread(burst):
    seen = []

    def score(queue, cluster):
        seen.append((cluster.now, cluster.free, "".join(queue["job_id"]), threading.get_ident()))
        return queue["limit"]

    assert order(burst, score) == "bdca"
    assert seen[:3] == [(now, 4, ids, threading.get_ident()) for now, ids in [(0, "abcd"), (1, "acd"), (3, "ac")]]
    assert len({now for now, *_ in seen}) == len(seen)


def test_a_callable_reads_names_and_own_columns_and_may_rank_the_highest_first(burst):
    assert order(burst, lambda queue: queue["user"] != "v") == "bdac"
    assert order(burst, lambda queue, sign=-1: list(sign * queue["limit"])) == "acdb"
    assert order(burst, ares.Policy(lambda queue: queue["memory"], columns=["memory"])) == "cadb"
    assert order(burst, ares.Policy(lambda queue: queue["limit_s"], higher_is_urgent=True)) == "acdb"


def test_a_score_that_is_nan_ranks_last_as_a_formulas_does(burst):
    assert order(burst, lambda queue: np.where(queue["job_id"] == "b", np.nan, queue["limit"])) == "dcab"


def test_an_object_with_predict_gets_its_named_features(burst):
    known = pd.DataFrame({"memory": [0.0, 1.0, 0.0], "limit": [0.0, 0.0, 1.0]})
    assert order(burst, LinearRegression().fit(known, [0, 10, 1])) == "cadb"
    bare = LinearRegression().fit(known.to_numpy(), [0, 0, 1])
    assert order(burst, ares.Policy(bare, features=["memory", "limit"])) == "bdca"
    with pytest.raises(ares.AresError, match="features="):
        order(burst, bare)


def test_policies_with_one_name_are_told_apart(burst):
    result = ares.replay(burst, [lambda queue: queue["limit"], lambda queue: -queue["limit"]], capacity=4)
    assert list(result.figures["delay_min.mean"].items()) == [("lambda", 2.5), ("lambda 2", 5.0)]


def test_an_exception_comes_back_with_its_traceback(burst):
    def broken(queue):
        raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine") as raised:
        ares.replay(burst, ["fcfs", broken], capacity=4)
    assert traceback.extract_tb(raised.tb)[-1].name == "broken"


@pytest.mark.parametrize(
    ("score", "error", "words"),
    [
        (lambda queue: [1.0], ares.AresError, r"each of the 4 waiting jobs.*\(1,\)"),
        (lambda queue: np.zeros((4, 2)), ares.AresError, r"\(4, 2\)"),
        (lambda queue: [[1], [2, 3], [], []], TypeError, "one number for each"),
        (lambda queue: None, TypeError, "returned None"),
        (lambda queue: 1.0, TypeError, "one number for each"),
        (lambda queue: queue["user"], TypeError, "one number for each"),
        (lambda queue: queue["runtime"], KeyError, "it has .*estimate"),
        (7, TypeError, "a policy is"),
    ],
)
def test_a_wrong_policy_gets_a_clear_error(burst, score, error, words):
    with pytest.raises(error, match=words):
        order(burst, score)


LONG_CALLS = {
    "tune": "ares.tune('data/trace.csv', quotas='data/quotas.csv', evaluations=1_000_000, learner='formula')",
    "train": "ares.train('data/labelled.csv', trees=9000, cv=500)",
    "callable": "ares.replay('data/trace.csv', [lambda q: time.sleep(1) or q['x']], quotas='data/quotas.csv')",
}


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("call", LONG_CALLS.values(), ids=LONG_CALLS)
def test_other_threads_run_during_a_long_call_and_ctrl_c_stops_it(call):
    # The timer's thread can only send the signal if the call has released the GIL.
    script = f"""
import ares, os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {call}
except KeyboardInterrupt:
    print(ares.train('data/labelled.csv', trees=2).rows > 0)
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120, check=True).stdout == b"True\n"
    )


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_the_command_and_leaves_nothing(folder):
    words = "-m ares tune data/trace.csv --quotas data/quotas.csv --evaluations 1000000 --learner formula -o t.ares"
    with subprocess.Popen([sys.executable, *words.split()]) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) != 0
    assert sorted(os.listdir(folder)) == ["data", "fixtures"]


def test_a_callable_needs_no_signature(burst):
    assert order(burst, operator.itemgetter("estimate")) == "bdca"


def test_rules_join_those_in_an_orders_text(burst):
    policy = ares.Policy("sjf:guard=3h", admission="easy", parameters={"estimates": "history"})
    joined, whole = ares.replay(burst, [policy, "sjf+easy:guard=3h,estimates=history"], capacity=4).runs
    assert (joined["admission"], joined["delay_min"]) == (whole["admission"], whole["delay_min"])
    with pytest.raises(ares.AresError, match="parameter of sjf.*`gard`"):
        ares.replay(burst, ares.Policy("sjf:guard=3h", parameters={"gard": "1h"}), capacity=4)


def test_one_policy_may_have_two_names(burst):
    assert [run["policy"] for run in ares.replay(burst, {"a": "fcfs", "b": "fcfs"}, capacity=4).runs] == ["a", "b"]


def test_a_misspelt_keyword_is_answered_with_keywords(burst):
    with pytest.raises(ares.AresError, match="unknown key `form`.*`yield_limit`, `yield_cost`, `from_`"):
        ares.replay(burst, "fcfs", capacity=4, form="1d")
