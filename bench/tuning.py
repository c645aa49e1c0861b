"""Tunes on the first part of Cosmos and of six batch logs, and gives the ratios to the baseline on the rest."""

import argparse
import itertools
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from backtest import run

SEEDS = ("42", "1", "2")
LOGS = {
    "KTH-SP2": "swf/KTH-SP2-1996-2.1-cln.swf.gz",
    "CTC-SP2": "swf/CTC-SP2-1996-3.1-cln.swf.gz",
    "SDSC-BLUE": "swf/SDSC-BLUE-2000-4.2-cln.swf.gz",
    "Mira": "csv/alcf-mira.csv.gz",
    "RICC": "swf/RICC-2010-2.swf.gz",
    "Curie": "swf/CEA-Curie-2011-2.1-cln.swf.gz",
}
# By Mira's recorded starts, three times its nodes were in use, so its size is given here and not inferred.
MIRAS_POOL = ["--tokens", "nodes", "--capacity", "160768"]


def unseen_runs(binary: str, trace: list[str], split: str, options: list[str]) -> list[dict[str, Any]]:
    """Returns, for each seed, the tuned model's replay of the jobs from `split` on."""
    runs = []
    with tempfile.TemporaryDirectory() as scratch:
        model = str(Path(scratch, "tuned.ares"))
        for seed in SEEDS:
            tuned = run([binary, "tune", *trace, *options, "--until", split, "--seed", seed, "-o", model])
            replayed = run([binary, "replay", *trace, "--from", split, "-p", tuned["baseline"], "-p", model])
            runs.append({**replayed["runs"][1], "tuning": tuned})
    return runs


def ratios(runs: list[dict[str, Any]], figure: str) -> list[float]:
    return [run["changes"][figure]["value"] / run["changes"][figure]["baseline"] for run in runs]


def print_row(name: str, runs: list[dict[str, Any]], figures: list[str], more: list[str]) -> None:
    cells = [", ".join(f"{ratio:.2f}" for ratio in ratios(runs, figure)) for figure in figures]
    verdicts = ", ".join(run["verdict"] for run in runs)
    print("| " + " | ".join([name, *cells, verdicts, *more]) + " |", flush=True)


def cosmos(binary: str, data: Path) -> None:
    trace = [str(data / "Jobs_OrderBySubmitTime.csv"), "--quotas", str(data / "AU_Hierarchy.csv")]
    figures = ["mean_delay", "longest_delay", "important_delay", "sla_delay", "idle_while_queued"]
    print("| what is tuned | " + " | ".join(figures) + " | verdict | clearly worse |\n" + "|---" * 8 + "|")
    for name, options in {
        "`--learner forest`": ["--learner", "forest"],
        "`--learner forest --fill`": ["--learner", "forest", "--fill"],
        "`--around` the real labels": ["--around", str(data / "data_v3_2.csv")],
        "the default": [],
    }.items():
        runs = unseen_runs(binary, trace, "1d", options)
        losses = {key for run in runs for key, change in run["changes"].items() if change["direction"] == "worse"}
        print_row(name, runs, figures, [", ".join(sorted(losses))])


def logs(binary: str, data: Path) -> None:
    print("\n| log | mean delay | longest delay | verdict | what was chosen |\n" + "|---" * 5 + "|")
    means = []
    for name, file in LOGS.items():
        trace = [str(data / file), *(MIRAS_POOL if name == "Mira" else [])]
        runs = unseen_runs(binary, trace, "50%", [])
        chosen = ", ".join(run["tuning"]["finalists"][0]["name"].split(",")[0] for run in runs)
        print_row(name, runs, ["mean_delay", "longest_delay"], [chosen])
        means.append(ratios(runs, "mean_delay"))
    print("\nGeometric means: " + ", ".join(f"{geometric_mean(seed):.2f}" for seed in zip(*means, strict=True)))


def targets(binary: str, data: Path) -> None:
    """Measures each target of `tune --for` with the default seed. For ONNX, the exported file is replayed."""
    cosmos = [str(data / "cosmos/Jobs_OrderBySubmitTime.csv"), "--quotas", str(data / "cosmos/AU_Hierarchy.csv")]
    traces = [("Cosmos", cosmos, "1d"), *((name, [str(data / LOGS[name])], "50%") for name in ("KTH-SP2", "SDSC-BLUE"))]
    print("\n| trace | target | mean delay | longest delay | verdict | what was chosen |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        model, exported = (str(Path(scratch, name)) for name in ("tuned.ares", "tuned.onnx"))
        for (name, trace, split), target in itertools.product(traces, ("ares", "onnx", "slurm")):
            tuned = run([binary, "tune", *trace, "--for", target, "--until", split, "-o", model])
            replay = [binary, "replay", *trace, "--from", split, "-p", tuned["baseline"], "-p"]
            replayed = run([*replay, model])["runs"][1]
            if target == "onnx":
                run([binary, "export", model, "-o", exported])
                shipped = run([*replay, exported, "--repeats", "0"])["runs"][1]
                if shipped["delay_min"] != replayed["delay_min"]:
                    raise SystemExit(f"on {name}, the exported file gives other delays than its model")
            chosen = tuned["finalists"][0]["name"].split(",")[0]
            print_row(f"{name} | `{target}`", [replayed], ["mean_delay", "longest_delay"], [chosen])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_data", type=Path, help="the folder that ARES_REAL_DATA names")
    parser.add_argument("binary", type=Path, nargs="?", default=Path("target/release/ares"))
    parser.add_argument("--only", choices=["cosmos", "logs", "targets"])
    arguments = parser.parse_args()
    binary, data = str(arguments.binary.resolve()), arguments.real_data.resolve() / "data"
    if arguments.only in (None, "cosmos"):
        cosmos(binary, data / "cosmos")
    if arguments.only in (None, "logs"):
        logs(binary, data)
    if arguments.only in (None, "targets"):
        targets(binary, data)


if __name__ == "__main__":
    main()
