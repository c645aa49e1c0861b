"""Compares `ares forecast` with the real start times, a lookup of similar past jobs, and `squeue --start`."""

import argparse
import csv
import io
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median
from typing import Any

LOOKUP_JOBS = 20
# The times at which to forecast, in percent of a log's length. The cluster is calibrated on the log's first half.
LOG_MOMENTS = range(52, 98, 2)


@dataclass(frozen=True)
class Job:
    """Times are in seconds since 1970."""

    owner: tuple[str, str]
    eligible: float
    start: float


@dataclass(frozen=True)
class Outcome:
    """The seconds from the time of a forecast to the start of a pending job: the real value, and each prediction."""

    real: float
    low: float
    median: float
    high: float
    lookup: float
    squeue: float | None


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], capture_output=True, check=True, text=True).stdout


def lookup(job: Job, now: float, started: list[Job]) -> float:
    """Predicts a job's remaining wait from recent jobs that had waited at least as long.

    The prediction is their median remaining wait. Jobs of the same user and partition are used if there are any, and
    all jobs otherwise. If no job had waited as long, this job is predicted to wait as long again.
    """
    waited = now - job.eligible
    longer = [other for other in started if other.start - other.eligible > waited]
    similar = [other for other in longer if other.owner == job.owner] or longer
    return median([other.start - other.eligible - waited for other in similar[-LOOKUP_JOBS:]] or [abs(waited)])


def outcomes(forecast: dict[str, Any], jobs: dict[str, Job], squeue: dict[str, int]) -> Iterator[Outcome]:
    now = forecast["now"]
    started = sorted((job for job in jobs.values() if job.start <= now), key=lambda job: job.start)
    for row in forecast["jobs"]:
        name = row["job_id"]
        if name in jobs and jobs[name].start >= now:
            low, middle, high = ((row[f"start_p{share}"] or sys.maxsize) - now for share in (10, 50, 90))
            by_squeue = squeue[name] - now if name in squeue else None
            yield Outcome(jobs[name].start - now, low, middle, high, lookup(jobs[name], now, started), by_squeue)


def rows_with_time(file: Path, header: str) -> list[dict[str, str]]:
    return [row for row in csv.DictReader(file.read_text().splitlines(), delimiter="|") if row[header].isdigit()]


def of_site(ares: Path, moment: Path) -> Iterator[Outcome]:
    now = int(moment.name.removeprefix("at-"))
    later_first = sorted(rows_with_time(moment.parent / "sacct.psv", "Start"), key=lambda row: -int(row["Start"]))
    # For a job that was requeued, use the next attempt that starts after `now`.
    attempts = sorted(later_first, key=lambda row: int(row["Start"]) >= now)
    jobs = {
        row["JobID"]: Job((row["User"], row["Partition"]), int(row["Eligible"]), int(row["Start"]))
        for row in attempts
        if row["Eligible"].isdigit()
    }
    promised = rows_with_time(moment / "squeue-start.txt", "START_TIME")
    forecast = json.loads(output_of(ares, "forecast", moment, "--at", now, "--json"))
    return outcomes(forecast, jobs, {next(iter(row.values())): int(row["START_TIME"]) for row in promised})


def of_log(ares: Path, log: Path) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as scratch:
        cluster = Path(scratch, "cluster.toml")
        output_of(ares, "calibrate", log, "--until", "50%", "-o", cluster)

        def forecast_at(moment: str) -> dict[str, Any]:
            return dict(json.loads(output_of(ares, "forecast", log, "--cluster", cluster, "--at", moment, "--json")))

        origin = forecast_at("0s")["now"]
        record = output_of(ares, "replay", log, "--cluster", cluster, "-p", "recorded", "--jobs-out", "-")
        jobs = {
            row["job_id"]: Job((row["user"], ""), origin + float(row["submit_s"]), origin + float(row["first_start_s"]))
            for row in csv.DictReader(io.StringIO(record))
            if row["first_start_s"]
        }
        for percent in LOG_MOMENTS:
            yield from outcomes(forecast_at(f"{percent}%"), jobs, {})


def error_factor(pairs: list[tuple[float, float]]) -> str:
    """Returns the median ratio of the larger wait of a pair to the smaller, with a minute added to each wait."""
    return f"{math.exp(median(abs(math.log((first + 60) / (second + 60))) for first, second in pairs)):.2f}"


def report(name: str, results: list[Outcome]) -> None:
    in_range = mean(result.low <= result.real <= result.high for result in results)
    cells = [name, f"{len(results):,}", f"{in_range:.0%}"]
    cells.append(error_factor([(result.median, result.real) for result in results]))
    cells.append(error_factor([(result.lookup, result.real) for result in results]))
    errors = [(abs(one.median - one.real), abs(one.squeue - one.real)) for one in results if one.squeue is not None]
    cells.append(", ".join(f"{median(side) / 60:.1f}" for side in zip(*errors, strict=True)))
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_data", type=Path, help="the folder that ARES_REAL_DATA names")
    parser.add_argument("binary", type=Path, nargs="?", default=Path("target/release/ares"))
    arguments = parser.parse_args()
    ares, data = arguments.binary.resolve(), arguments.real_data / "data"
    print("| record | starts | inside the range | error factor | of the lookup | error (min), and that of `squeue` |")
    print("|---" * 6 + "|")
    by_site: dict[str, list[Outcome]] = {}
    for moment in sorted(data.glob("sites/*/*/at-*")):
        by_site.setdefault(moment.parent.parent.name, []).extend(of_site(ares, moment))
    for site, results in by_site.items():
        report(f"`{site}`", results)
    report("Lonestar6", list(of_log(ares, data / "slurm" / "tacc-lonestar6.log.gz")))


if __name__ == "__main__":
    main()
