"""Checks on a real Slurm whether the gain that `ares tune` predicts comes true. It needs root and takes about an hour.

A private cluster runs a congested synthetic workload, and `ares collect` records it. Four new clusters then run another
workload from the same generator: two with the same settings, one with the slurm.conf that `tune` proposes, and one with
a tuned model under `ares advise`.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CLUSTER_SCRIPT = Path(__file__).resolve().parent.parent / "scripts" / "slurm-cluster.sh"
AS_SLURM = ("setpriv", "--reuid=slurm", "--regid=slurm", "--init-groups")
CPUS = 16
# Jobs arrive for this long, and together request all the CPU time. The work of the first minutes arrives at once.
ARRIVAL_SECONDS = 1200
BACKLOG_SECONDS = 180
# The test cluster calculates its priorities this often.
REFRESH = "1m"
LATER_RUNS = ("same", "same-again", "weights", "model")


@dataclass(frozen=True)
class Kind:
    account: str
    nodes: int
    cpus: int
    usual_seconds: int
    limit_minutes: int
    frequency: int


KINDS = (
    Kind("physics", nodes=2, cpus=8, usual_seconds=40, limit_minutes=3, frequency=1),
    Kind("physics", nodes=1, cpus=2, usual_seconds=15, limit_minutes=2, frequency=5),
    Kind("biology", nodes=1, cpus=4, usual_seconds=45, limit_minutes=4, frequency=2),
    Kind("biology", nodes=1, cpus=1, usual_seconds=12, limit_minutes=1, frequency=7),
    Kind("chemistry", nodes=1, cpus=4, usual_seconds=30, limit_minutes=3, frequency=2),
    Kind("chemistry", nodes=1, cpus=1, usual_seconds=10, limit_minutes=1, frequency=7),
)


def workload(seed: int) -> Iterator[tuple[float, Kind, int]]:
    """Yields the second at which each job is submitted, its kind, and its run time in seconds."""
    draw, second = random.Random(seed), -float(BACKLOG_SECONDS)
    while second < ARRIVAL_SECONDS:
        (kind,) = draw.choices(KINDS, [kind.frequency for kind in KINDS])
        run_time = round(kind.usual_seconds * draw.uniform(0.5, 1.5))
        yield max(second, 0), kind, run_time
        second += draw.uniform(0.5, 1.5) * kind.cpus * run_time / CPUS


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def run_workload(seed: int) -> None:
    accounts = ",".join(sorted({kind.account for kind in KINDS}))
    output_of("sacctmgr", "-i", "add", "account", accounts)
    output_of("sacctmgr", "-i", "add", "user", "slurm", f"Account={accounts}")
    time.sleep(3)
    began = time.monotonic()
    for second, kind, run_time in workload(seed):
        time.sleep(max(0, began + second - time.monotonic()))
        request = (f"--nodes={kind.nodes}", f"--ntasks={kind.cpus}", f"--time={kind.limit_minutes}")
        script = ("--chdir=/", "--output=/dev/null", f"--wrap=exec sleep {run_time}")
        output_of(*AS_SLURM, "sbatch", f"--account={kind.account}", *request, *script)
    while output_of("squeue", "--noheader"):
        time.sleep(5)
    # The last jobs take a moment to reach the accounting database.
    time.sleep(5)


@contextmanager
def deployed(run: str, ares: Path, folder: Path) -> Iterator[None]:
    """Tunes on the record of the first run, and puts the result into effect as the manual describes."""

    def tune(*options: object) -> None:
        (folder / f"{run}.json").write_text(output_of(ares, "tune", folder / "first", *options, "--json"))

    if run == "weights":
        conf, proposed = os.environ["SLURM_CONF"], folder / "proposed.conf"
        tune("--learner", "weights", "--slurm-conf", conf, "-o", proposed)
        shutil.copyfile(proposed, conf)
        output_of("scontrol", "reconfigure")
    if run != "model":
        yield
        return
    model = folder / "tuned.ares"
    tune("--set", f"site-refresh={REFRESH}", "-o", model)
    # With --force, a model that `tune` advises against is measured too.
    options = ["--apply", "--force", "--every", REFRESH, "--journal", str(folder / "journal.json")]
    with (folder / "advise.log").open("w") as log:
        adviser = subprocess.Popen([str(ares), "advise", str(model), *options], stdout=log, stderr=log)
        try:
            yield
            if adviser.poll() is not None:
                sys.exit(f"`ares advise` ended early; see {log.name}")
        finally:
            adviser.terminate()
            adviser.wait()


def run_on_this_cluster(run: str, ares: Path, folder: Path, seed: int) -> None:
    with deployed(run, ares, folder):
        run_workload(seed if run == "first" else seed + 1)
    output_of(ares, "collect", folder / run, "--since", "2h")


def run_on_new_clusters(runs: tuple[str, ...], ares: Path, folder: Path, seed: int) -> None:
    """Starts one run on a separate cluster. The jobs only sleep, so several runs can share a machine."""
    call = [str(word) for word in (CLUSTER_SCRIPT, "run-site", sys.executable, __file__, ares, "--folder", folder)]
    missing = [run for run in runs if not (folder / run).exists()]
    clusters = [subprocess.Popen([*call, "--seed", str(seed), "--run", run]) for run in missing]
    statuses = [cluster.wait() for cluster in clusters]
    if any(statuses):
        sys.exit("a run on the test cluster failed")


def recorded_delays(ares: Path, site: Path) -> dict[str, Any]:
    return dict(json.loads(output_of(ares, "replay", site, "-p", "recorded", "--json"))["runs"][0]["delay_min"])


def report(ares: Path, folder: Path) -> None:
    delays = {run: recorded_delays(ares, folder / run) for run in LATER_RUNS}
    same, again = delays["same"], delays["same-again"]
    print(f"The new workload has {same['jobs']} jobs. Their mean delay is {same['mean']:.1f} min with no change.\n")
    print("| change | verdict and advice | predicted mean, longest | real mean, longest |\n|---|---|---|---|")
    print(f"| none, in a second run | | | {again['mean'] / same['mean']:.2f}, {again['max'] / same['max']:.2f} |")
    for run in ("weights", "model"):
        tuned = json.loads((folder / f"{run}.json").read_text())
        predicted = tuned["unseen"]["ratios"]
        mean, longest = (2 * delays[run][key] / (same[key] + again[key]) for key in ("mean", "max"))
        figures = f"{predicted['mean_delay']:.2f}, {predicted['max_delay']:.2f} | {mean:.2f}, {longest:.2f}"
        print(f"| {run} | {tuned['verdict']}, {tuned['advice']} | {figures} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, nargs="?", default=Path("target/release/ares"))
    parser.add_argument("--folder", type=Path, help="keeps the recorded runs, and goes on from those that it has")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--run", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    ares = arguments.binary.resolve()
    if arguments.run:
        run_on_this_cluster(arguments.run, ares, arguments.folder, arguments.seed)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        run_on_new_clusters(("first",), ares, folder, arguments.seed)
        run_on_new_clusters(LATER_RUNS, ares, folder, arguments.seed)
        report(ares, folder)


if __name__ == "__main__":
    main()
