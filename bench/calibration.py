"""Measures how often the verdict mistakes chance for a difference, and whether it finds real gains, on real traces."""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

VERDICTS = ("better", "worse", "mixed", "inconclusive")
# The fractional part of a multiple of the submit time serves as a random number.
AT_RANDOM = "1e-6 * (submit_s * {0} - floor(submit_s * {0}))"
RULES = {
    "area": "tokens * estimate",
    "area-random": "tokens * estimate + " + AT_RANDOM.format(0.618034),
    "area-other-random": "tokens * estimate + " + AT_RANDOM.format(0.414214),
    "shortest": "estimate",
    "shortest-narrow": "estimate + 1e-7 * tokens",
    "aging": "ln(tokens) + ln(1 + estimate) - wait / 60",
    "aging-nudged": "ln(tokens) + ln(1 + estimate) - wait / 60.06",
}
PAIRS = {
    "`weight-age` 1000 and 1001": ("multifactor:weight-age=1000", "multifactor:weight-age=1001"),
    "a rule, and 0.1% on its weight of the wait": ("aging.toml", "aging-nudged.toml"),
    "ties at random, in two ways": ("area-random.toml", "area-other-random.toml"),
    "ties by submission, and at random": ("area.toml", "area-random.toml"),
    "ties by submission, and by size": ("shortest.toml", "shortest-narrow.toml"),
    "a real difference: `fcfs` and `sjf`": ("fcfs", "sjf"),
}


def windows(data: Path) -> Iterator[list[str]]:
    for name in ("KTH-SP2", "CTC-SP2", "SDSC-BLUE"):
        log = str(next(data.glob(f"swf/{name}*")))
        for part in range(10):
            yield [log, "--from", f"{10 * part}%", "--until", f"{10 * part + 5}%"]
    cosmos = [f"{data}/cosmos/Jobs_OrderBySubmitTime.csv", "--quotas", f"{data}/cosmos/AU_Hierarchy.csv"]
    for hour in range(0, 48, 8):
        yield [*cosmos, "--from", f"{hour}h", "--until", f"{hour + 8}h"]
    for site in ("mixed", "mixed-reweighted", "limits", "events"):
        yield [f"{data}/sites/{site}/run1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_data", type=Path, help="the folder that ARES_REAL_DATA names")
    parser.add_argument("binary", type=Path, nargs="?", default=Path("target/release/ares"))
    arguments = parser.parse_args()
    print(f"| two policies | {' | '.join(VERDICTS)} |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, score in RULES.items():
            Path(scratch, f"{name}.toml").write_text(f'score = "{score}"\n')
        for name, (first, second) in PAIRS.items():
            counts: Counter[str] = Counter()
            for window in windows(arguments.real_data.resolve() / "data"):
                call = [str(arguments.binary.resolve()), "replay", *window, "-p", first, "-p", second, "--json"]
                done = subprocess.run(call, check=True, capture_output=True, cwd=scratch)
                counts[json.loads(done.stdout)["runs"][1]["verdict"]] += 1
            print(f"| {name} | {' | '.join(str(counts[verdict]) for verdict in VERDICTS)} |", flush=True)


if __name__ == "__main__":
    main()
