"""Sets `ares forecast` beside `squeue --start` and the real starts. Call: forecasts.py ARES REAL_DATA_FOLDER"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median


def times(file: Path, header: str) -> list[tuple[str, int]]:
    headers, *rows = (line.split("|") for line in file.read_text().splitlines())
    at = headers.index(header)
    return [(row[0], int(row[at])) for row in rows if row[at].isdigit()]


def at_moment(ares: str, moment: Path) -> tuple[list[tuple[float, float]], list[bool]]:
    """Both errors in minutes, of the jobs that both foretell; and for every job, whether its range held its start."""
    now = int(moment.name.removeprefix("at-"))
    later = [(job, start) for job, start in times(moment.parent / "sacct.psv", "Start") if start >= now]
    real = dict(sorted(later, key=lambda pair: -pair[1]))
    squeue = dict(times(moment / "squeue-start.txt", "START_TIME"))
    said = subprocess.run([ares, "forecast", moment, "--now", str(now), "--json"], capture_output=True, check=True)
    errors, inside = [], []
    for job in json.loads(said.stdout)["jobs"]:
        name, (low, middle, high) = job["job_id"], (job[f"start_p{share}"] or sys.maxsize for share in (10, 50, 90))
        if name in real:
            inside.append(low <= real[name] <= high)
            if name in squeue:
                errors.append((abs(middle - real[name]) / 60, abs(squeue[name] - real[name]) / 60))
    return errors, inside


def report(name: str, results: list[tuple[list[tuple[float, float]], list[bool]]]) -> None:
    errors = [pair for own, _ in results for pair in own]
    inside = [holds for _, own in results for holds in own]
    ours, theirs = (median(side) for side in zip(*errors, strict=True))
    print(
        f"| {name} | {len(errors)} | {theirs:.1f} | {ours:.1f} | {ours / theirs:.2f} | {sum(inside) / len(inside):.0%} |"
    )


def main() -> None:
    ares, sites = sys.argv[1], Path(sys.argv[2]) / "data" / "sites"
    print("| site | jobs | `squeue` (min) | `forecast` (min) | ratio | inside the range |\n|---|---|---|---|---|---|")
    by_site: dict[str, list[tuple[list[tuple[float, float]], list[bool]]]] = {}
    for moment in sorted(sites.glob("*/*/at-*")):
        by_site.setdefault(moment.parent.parent.name, []).append(at_moment(ares, moment))
    for site, results in by_site.items():
        report(f"`{site}`", results)
    report("all", [result for results in by_site.values() for result in results])


if __name__ == "__main__":
    main()
