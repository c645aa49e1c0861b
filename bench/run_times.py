"""Compares the run-time predictor with the mean of the user's last two jobs, and with LightGBM.

Each trace is replayed under `fcfs+easy`. Every method predicts a job's run time at its submission,
from the jobs that have finished in that replay. The errors are those of the jobs from `--from` on.
"""

import argparse
import heapq
import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
from numpy.typing import NDArray

TRACES = {
    "KTH-SP2": "swf/KTH-SP2-1996-2.1-cln.swf.gz",
    "CTC-SP2": "swf/CTC-SP2-1996-3.1-cln.swf.gz",
    "Lonestar6": "slurm/tacc-lonestar6.log.gz",
}
# LightGBM is fitted this many times, each time on all the jobs that have finished.
FITS = 20


class Job(NamedTuple):
    submit: float
    end: float
    run: float
    tokens: int
    limit: float
    user: int
    name: int


def read_schedule(path: Path) -> list[Job]:
    jobs = []
    for line in path.read_text().splitlines():
        if not line.startswith(";"):
            _, submit, wait, run, tokens, _, _, _, limit, _, _, user, _, name, *_ = map(float, line.split())
            longest = limit if limit > 0 else 6 * 3600
            jobs.append(Job(submit, submit + wait + run, run, int(tokens), longest, int(user), int(name)))
    return jobs


def features(jobs: list[Job]) -> NDArray[np.float64]:
    """Returns one row of features for each job. The first column is the mean of the user's last two run times."""
    of_user: dict[int, list[Job]] = defaultdict(list)
    of_kind: dict[tuple[int, int, float], list[Job]] = defaultdict(list)
    running: list[tuple[float, Job]] = []
    rows = []
    for job in jobs:
        while running and running[0][0] <= job.submit:
            _, over = heapq.heappop(running)
            of_user[over.user].append(over)
            of_kind[over.user, over.tokens, over.limit].append(over)
        heapq.heappush(running, (job.end, job))
        recent, similar = of_user[job.user][-10:], of_kind[job.user, job.tokens, job.limit][-2:]
        last_two = np.mean([past.run for past in recent[-2:]]) if recent else job.limit
        latest = [past[-back].run if len(past) >= back else np.nan for past in (recent, similar) for back in (1, 2)]
        usual = np.median([past.run for past in recent]) if recent else np.nan
        idle = job.submit - recent[-1].end if recent else np.nan
        rows.append([min(last_two, job.limit), *latest, usual, idle, job.limit, job.tokens, job.user, job.name])
    return np.array(rows)


def by_lightgbm(jobs: list[Job], rows: NDArray[np.float64], first: int) -> NDArray[np.float64]:
    ends, runs, limits = np.array([(job.end, job.run, job.limit) for job in jobs]).T
    predictions = rows[:, 0].copy()
    for part in np.array_split(np.arange(first, len(jobs)), FITS):
        known = ends <= jobs[part[0]].submit
        if known.sum() >= 100:
            examples = lightgbm.Dataset(rows[known], np.log(runs[known]))
            model = lightgbm.train({"objective": "l1", "verbose": -1, "seed": 42}, examples, 200)
            predictions[part] = np.minimum(np.exp(np.asarray(model.predict(rows[part]))), limits[part])
    return predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_data", type=Path, help="the folder that ARES_REAL_DATA names")
    parser.add_argument("binary", type=Path, nargs="?", default=Path("target/release/ares"))
    parser.add_argument("--from", dest="start", default="50%", help="where the measured jobs begin")
    arguments = parser.parse_args()
    print("| trace | Ares | the user's last two jobs | LightGBM |\n|---|---|---|---|")
    for name, file in TRACES.items():
        replay = [arguments.binary.resolve(), "replay", arguments.real_data / "data" / file, "-p", "fcfs+easy"]
        with tempfile.TemporaryDirectory() as scratch:
            schedule = Path(scratch, "schedule.swf")
            subprocess.run([*replay, "--jobs-out", schedule], check=True, capture_output=True)
            jobs = read_schedule(schedule)
        # `fcfs` does not rank by estimates, so `history-rank` does not change the schedule.
        options = ["--estimates", "history-rank", "--from", arguments.start, "--json"]
        output = subprocess.run([*replay, *options], check=True, capture_output=True).stdout
        ares_errors = json.loads(output)["runs"][0]["estimates"]["history"]

        first, rows, runs = len(jobs) - ares_errors["jobs"], features(jobs), np.array([job.run for job in jobs])
        peers = (rows[:, 0], by_lightgbm(jobs, rows, first))
        errors = [np.median(np.maximum(peer / runs, runs / peer)[first:]) for peer in peers]
        all_errors = [ares_errors["median_error_factor"], *errors]
        print(f"| {name} | " + " | ".join(f"{error:.2f}" for error in all_errors) + " |")


if __name__ == "__main__":
    main()
