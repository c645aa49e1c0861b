"""Runs ares and its peers side by side, and prints ratios of CPU time as a Markdown table."""

import argparse
import importlib
import tempfile
from pathlib import Path

from measure import Bench

# A child's peak memory starts from its parent's, so the parts that load the Python peers come last.
PARTS = {
    "logs": "replaying",
    "growth": "replaying",
    "shapes": "replaying",
    "overload": "replaying",
    "scale": "replaying",
    "conservative": "replaying",
    "looking_ahead": "replaying",
    "workbook": "replaying",
    "sites": "sites",
    "large_site": "sites",
    "serving": "serving",
    "python": "from_python",
    "small": "learning",
    "large": "learning",
    "peers": "fastest_peers",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real_data", type=Path, help="the folder that ARES_REAL_DATA names")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--release", type=Path, default=Path("target/release"), help="where the binaries are")
    arguments = parser.parse_args()
    print("| work | measured | ratio |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.release, arguments.real_data / "data", Path(scratch))
        for part, module in PARTS.items():
            if part in arguments.only:
                getattr(importlib.import_module(module), part)(bench)


if __name__ == "__main__":
    main()
