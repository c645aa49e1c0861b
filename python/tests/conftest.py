import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import ares

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test has a folder of its own, with the samples in `data`."""
    (tmp_path / "data").symlink_to(ROOT / "data")
    (tmp_path / "fixtures").symlink_to(ROOT / "tests/fixtures")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command():
    """Runs the `ares` that was installed with the package, and returns its JSON."""

    def run(words, fails=False):
        done = subprocess.run(
            [Path(sys.executable).with_name("ares"), *words.split(), "--json"], capture_output=True, check=False
        )
        assert bool(done.returncode) == fails, done.stderr.decode()
        return done.stderr.decode() if fails else json.loads(done.stdout)

    return run


@pytest.fixture
def real():
    if "ARES_REAL_DATA" not in os.environ:
        pytest.skip("set ARES_REAL_DATA")
    return Path(os.environ["ARES_REAL_DATA"]) / "data"


@pytest.fixture(scope="session")
def model():
    return ares.train(ROOT / "data/labelled.csv", trees=20).model


@pytest.fixture
def burst():
    """Four jobs that arrive together and run one at a time on four tokens."""
    return pd.DataFrame(
        {
            "job_id": ["a", "b", "c", "d"],
            "submit_s": 0,
            "runtime_s": [240, 60, 180, 120],
            "limit_s": [240, 60, 180, 120],
            "tokens": 4,
            "user": ["u", "v", "u", "v"],
            "memory": [2.0, 4.0, 1.0, 3.0],
        }
    )
