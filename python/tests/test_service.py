"""`ares.Service`, and the example of a client."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ares


def test_a_service_gives_the_schedule_of_a_replay(model, burst):
    policy = ares.Policy(model, admission="strict")
    replayed = ares.replay(burst, policy, capacity=4).jobs.set_index("job_id").first_start_s
    quotas = pd.DataFrame({"AUID": ["all"], "ParentID": [None], "QuotaTokens": [4]})
    starts, now = {}, 0
    with ares.Service(policy, quotas=quotas, round=0) as service:
        for job in burst.itertuples():
            service.submitted(0, job.job_id, np.int64(job.tokens), au="all", limit_s=job.limit_s, x=np.nan)
        while ranking := service.rank(now):
            assert service.decide(now) == ([], [ranking[0].id])
            service.started(now, ranking[0].id)
            starts[ranking[0].id] = now
            now += burst.set_index("job_id").runtime_s[ranking[0].id]
            service.finished(now, ranking[0].id)
    assert starts == replayed.to_dict()


def test_a_refusal_raises_and_a_closed_service_frees_its_state():
    with ares.Service("fcfs", capacity=4, state="state") as service:
        service.submitted(0, 1, 5)
        service.submitted(0, 2, 1)
        service.started(0, 2)
        service.yielded(1, 2)
        service.cancelled(1, 2)
        with pytest.raises(ares.AresError, match="go back"):
            service.resized(0, 9)
    with ares.Service("fcfs", capacity=4, state="state") as service:
        assert service.rank(1) == [(1, None, False)]
        service.resized(1, 9)
        assert service.decide(1, between_rounds=True).starts == [1]
    with pytest.raises(TypeError, match="no Python code"):
        ares.Service(lambda queue: queue["tokens"], capacity=4)


def test_the_example_client_pauses_a_job_for_a_more_important_one():
    client = Path(__file__).parents[2] / "examples/serve_client.py"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output([sys.executable, client], env={**os.environ, "PATH": path}, text=True)
    assert "6 min  yield report" in output
    assert output.endswith("30 min  finish report\n")
