"""Calibrates on the first half of each log that has start times, and measures the fidelity on its second half."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SACCT_HEADER = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,"
    "ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
# Each log is listed with the options that are needed to read it.
LOGS = {
    "slurm/tacc-lonestar6.log.gz": [],
    "slurm/sacct-headerless.log.gz": ["--header", SACCT_HEADER],
    "slurm/xdmod-pozidriv.log.gz": ["--header", SACCT_HEADER],
    "slurm/um-slurmctld-jobs.psv.gz": [],
    "csv/des-slurm.csv.gz": ["--unit", "limit=m"],
    "csv/alcf-thetagpu.csv.gz": [],
    "csv/alcf-mira.csv.gz": ["--tokens", "nodes"],
    "csv/alibaba-gpu-2023.csv.gz": [],
}


def logs(data: Path) -> Iterator[tuple[str, list[str]]]:
    for name, options in LOGS.items():
        yield Path(name).name.split(".")[0], [str(data / name), *options]
    for log in sorted(data.glob("swf/*.swf*")):
        yield log.name.split(".swf")[0], [str(log)]


def run(call: list[str]) -> dict[str, Any] | None:
    """Returns the command's JSON result, or None if the command refuses the log."""
    done = subprocess.run([*call, "--json"], capture_output=True, check=False)
    return dict(json.loads(done.stdout)) if done.returncode == 0 else None


def cell(fidelity: dict[str, Any] | None) -> str:
    if fidelity is None:
        return "refused"
    wait = fidelity["wait"]
    share = f"{wait['replayed_mean_min'] / wait['recorded_mean_min']:.2f}" if wait["recorded_mean_min"] else "-"
    correlation = "-" if wait["spearman"] is None else f"{wait['spearman']:.2f}"
    return f"{fidelity['verdict']}: {share}, {correlation}"


def row(binary: str, log: list[str], cluster: str) -> list[str] | None:
    calibration = run([binary, "calibrate", *log, "--until", "50%", "-o", cluster])
    if calibration is None:
        return None
    validate = [binary, "validate", *log, "--from", "50%"]
    plain = run([*validate, "--capacity", str(calibration["plain_capacity"])])
    fidelities = [plain, run(validate), run([*validate, "--cluster", cluster])]
    return [*map(cell, fidelities), str(calibration["replays"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_data", type=Path, help="the folder that ARES_REAL_DATA names")
    parser.add_argument("binary", type=Path, nargs="?", default=Path("target/release/ares"))
    parser.add_argument("--only", nargs="+", default=[""], help="the beginnings of the names of the logs to use")
    arguments = parser.parse_args()
    print("| log | plain pool | default | calibrated | replays |\n|---|---|---|---|---|")
    for name, log in logs(arguments.real_data / "data"):
        if name.startswith(tuple(arguments.only)):
            with tempfile.TemporaryDirectory() as folder:
                cells = row(str(arguments.binary), log, f"{folder}/cluster.toml")
            print("|", " | ".join([f"`{name}`", *(cells or ["it has no starts", "", "", ""])]), "|", flush=True)


if __name__ == "__main__":
    main()
