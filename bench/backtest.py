"""Tunes on the earlier part of each trace, and checks the verdict against a replay of the period that follows."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Each pair gives the end of the training period and the end of the next period, in percent of the trace's length.
SPLITS = ((40, 60), (60, 80), (80, 100))
MOST_LONGEST_DELAY = 1.10


@dataclass
class Case:
    """The verdict of `tune`, and the ratios to the baseline in the next period."""

    verdict: str
    mean_delay: float
    longest_delay: float

    def holds(self) -> bool:
        return self.mean_delay < 1 and self.longest_delay <= MOST_LONGEST_DELAY

    def __str__(self) -> str:
        figures = f"{self.mean_delay:.2f}, {self.longest_delay:.2f}"
        is_wrong = self.verdict == "better" and not self.holds()
        return f"{self.verdict}: " + (f"**{figures}**" if is_wrong else figures)


def traces(data: Path) -> Iterator[tuple[str, list[str]]]:
    for log in sorted(data.glob("swf/*.swf*")):
        yield log.name.split(".swf")[0], [str(log)]
    cosmos = data / "cosmos"
    yield "Cosmos", [str(cosmos / "Jobs_OrderBySubmitTime.csv"), "--quotas", str(cosmos / "AU_Hierarchy.csv")]
    for site in ("mixed/run1", "mixed-reweighted/run1", "limits/run1", "events/run1", "ub-micro", "ub-week"):
        yield site.removesuffix("/run1"), [str(data / "sites" / site)]


def run(call: list[str]) -> dict[str, Any]:
    return dict(json.loads(subprocess.run([*call, "--json"], check=True, capture_output=True).stdout))


def backtest(binary: str, trace: list[str], split: int, end: int, model: str) -> Case:
    tuned = run([binary, "tune", *trace, "--until", f"{split}%", "-o", model])
    window = ["--from", f"{split}%", "--until", f"{end}%", "--repeats", "0"]
    replayed = run([binary, "replay", *trace, *window, "-p", tuned["baseline"], "-p", model])
    before, after = (policy["delay_min"] for policy in replayed["runs"])
    mean, longest = (after[key] / before[key] if before[key] else 1 + after[key] for key in ("mean", "max"))
    return Case(tuned["verdict"], mean, longest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_data", type=Path, help="the folder that ARES_REAL_DATA names")
    parser.add_argument("binary", type=Path, nargs="?", default=Path("target/release/ares"))
    parser.add_argument("--only", nargs="+", default=[""], help="the beginnings of the names of the traces to use")
    arguments = parser.parse_args()
    print("| trace | " + " | ".join(f"tuned until {split}%" for split, _ in SPLITS) + " |")
    print("|---" * (len(SPLITS) + 1) + "|")
    cases: list[Case] = []
    with tempfile.TemporaryDirectory() as scratch:
        model = str(Path(scratch, "tuned.ares"))
        for name, trace in traces(arguments.real_data.resolve() / "data"):
            if name.startswith(tuple(arguments.only)):
                row = [backtest(str(arguments.binary.resolve()), trace, split, end, model) for split, end in SPLITS]
                print(f"| {name} | " + " | ".join(map(str, row)) + " |", flush=True)
                cases += row
    better = [case for case in cases if case.verdict == "better"]
    held = sum(case.holds() for case in better)
    print(f"\n{len(better)} of {len(cases)} cases were called better, and {held} of those held.")


if __name__ == "__main__":
    main()
