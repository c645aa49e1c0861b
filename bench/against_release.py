"""Replays the real traces with two builds of ares, and names each call whose schedules or figures differ."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

RULES = ("first-fit", "strict", "easy", "conservative")
ORDERS = (
    "quota fcfs sjf saf wfp3 f1 priority fairshare multifactor capacity static {forest} {tuned} "
    "sjf:estimates=history quota:guard=3h saf:guard=12h,estimates=history"
)
# These count a model's calls, which change with the work done.
FREE = ("outside_training_range",)


def calls(data: Path, release: Path, scratch: Path) -> Iterator[list[str]]:
    def run(line: str) -> None:
        subprocess.run([release, *line.split()], check=True, capture_output=True)

    cosmos = f"{data}/cosmos/Jobs_OrderBySubmitTime.csv --quotas {data}/cosmos/AU_Hierarchy.csv"
    kth, site = next(data.glob("swf/KTH*")), data / "sites/mixed/run1"
    run(f"train {data}/cosmos/data_v3_2.csv --trees 20 -o {scratch}/forest.ares")
    run(f"generate --jobs 12000 --load 1.5 -o {scratch}/busy.csv --quotas-out {scratch}/tree.csv")
    traces = (
        cosmos,
        f"{kth} --until 40%",
        f"{next(data.glob('swf/CTC*'))} --until 5% --capacity 200",
        f"{site}/sacct.psv --slurm-conf {site}/slurm.conf --shares {site}/shares.txt --tokens cpus",
        f"{scratch}/busy.csv --quotas {scratch}/tree.csv",
    )
    for number, trace in enumerate(traces):
        tuned = scratch / f"tuned-{number}.ares"
        run(f"tune {trace} --evaluations 1 -o {tuned}")
        for policy in ORDERS.format(forest=scratch / "forest.ares", tuned=tuned).split():
            order, colon, parameters = policy.partition(":")
            for rule in RULES:
                yield ["replay", *trace.split(), "--policy", f"{order}+{rule}{colon}{parameters}"]


def result(binary: Path, call: list[str], scratch: Path) -> tuple[dict[str, object], bytes]:
    jobs = scratch / "jobs.csv"
    done = subprocess.run([binary, *call, "--json", "--jobs-out", jobs], check=True, capture_output=True)
    return json.loads(done.stdout)["runs"][0], jobs.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_data", type=Path, help="the folder that ARES_REAL_DATA names")
    parser.add_argument("release", type=Path, help="the binary of an earlier release")
    parser.add_argument("current", type=Path, nargs="?", default=Path("target/release/ares"))
    arguments = parser.parse_args()
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for call in calls(arguments.real_data / "data", arguments.release, scratch):
            (old, old_jobs), (new, new_jobs) = (
                result(at, call, scratch) for at in (arguments.release, arguments.current)
            )
            keys = [key for key in old if key not in FREE and old[key] != new.get(key)]
            verdicts.append(not keys and old_jobs == new_jobs)
            if not verdicts[-1]:
                print(
                    f"differs: {Path(call[1]).name} {Path(call[-1]).name}: {', '.join(keys[:3]) or 'jobs'}", flush=True
                )
    print(f"{sum(verdicts)} of {len(verdicts)} replays are equal")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
