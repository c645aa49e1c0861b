"""Replays beside `gzip -dc`, and how they grow."""

import random
from collections.abc import Callable
from pathlib import Path

from measure import Bench, process, report

POLICIES = ("quota+first-fit", "fcfs+easy")


def log(bench: Bench, name: str) -> Path:
    return next((bench.data / "swf").glob(f"{name}*"))


def logs(bench: Bench) -> None:
    for name in ("KTH-SP2", "CTC-SP2", "SDSC-BLUE"):
        gzip = process("gzip", "-dc", log(bench, name), repeats=15).cpu
        own = bench.ares("replay", log(bench, name), "--policy", "fcfs+easy", repeats=15).cpu
        report(f"replay {name}", f"gzip {gzip * 1e3:.0f} ms, ares {own * 1e3:.0f} ms", own / gzip, at_most=3)
    tune = ("tune", log(bench, "KTH-SP2"), "--until", "50%", "--evaluations", 300, "-o", bench.scratch / "t.ares")
    one, two = (bench.ares(*tune, "--threads", threads).wall for threads in (1, 2))
    report("tune on two threads, wall", f"{one:.1f} s, then {two:.1f} s", one / two, 1.7)


def growth(bench: Bench) -> None:
    quotas = bench.scratch / "quotas.csv"
    traces = {jobs: bench.scratch / f"{jobs}.csv" for jobs in (1_000_000, 10_000_000)}
    for jobs, trace in traces.items():
        bench.ares("generate", "--jobs", jobs, "-o", trace, "--quotas-out", quotas)
    for policy in POLICIES:
        few, many = (bench.ares("replay", trace, "--quotas", quotas, "-p", policy) for trace in traces.values())
        report(f"1M to 10M jobs, {policy}", f"{few.cpu:.2f} s, then {many.cpu:.1f} s", many.cpu / few.cpu, at_most=13)
        report(f"10M jobs, {policy}, GB", f"{many.megabytes:.0f} MB at the peak", many.megabytes / 1024, at_most=2)


def shaped(bench: Bench, jobs: int, submit: Callable[[int], float]) -> Path:
    """A synthetic trace for 1,000 tokens, with narrow long jobs and wide short ones: the hard case for a search."""
    draw, path = random.Random(1), bench.scratch / "shaped.csv"
    with path.open("w") as file:
        file.write("submit,runtime_s,limit_s,tokens,x,may_yield_others,may_be_yielded\n")
        for job in range(jobs):
            tokens = draw.randint(1, 400)
            runtime = draw.randint(1, 40_000 // (tokens + 10))
            file.write(f"{submit(job)},{runtime},{runtime * draw.randint(1, 3)},{tokens},{draw.randint(0, 3)},1,1\n")
    return path


def shapes(bench: Bench) -> None:
    def seconds(policy: str, jobs: int, submit: Callable[[int], float], *options: object) -> float:
        trace = shaped(bench, jobs, submit)
        return bench.ares("replay", trace, "--capacity", 1000, "-p", policy, *options, repeats=3).cpu

    arrivals: dict[str, Callable[[int], float]] = {"burst": lambda _: 0, "overload": lambda job: job * 9}
    for policy in POLICIES:
        for name, submit in arrivals.items():
            few, many = (seconds(policy, jobs, submit) for jobs in (100_000, 400_000))
            # Four times the jobs would take 16 times as long if the work were quadratic.
            report(f"{name}, 100k to 400k, {policy}", f"{few:.2f} s, then {many:.2f} s", many / few, at_most=8)
    close = seconds("fcfs+easy", 100_000, lambda job: job * 40, "--round", "10s")
    apart = seconds("fcfs+easy", 100_000, lambda job: job * 40 + job // 50_000 * 31_536_000, "--round", "10s")
    report("a year's gap, 10 s rounds", f"{close:.2f} s, then {apart:.2f} s", apart / close, at_most=1.2)


def conservative(bench: Bench) -> None:
    used = bench.ares("replay", log(bench, "RICC"), "--policy", "fcfs+conservative", "--depth", 500)
    report("RICC, conservative at depth 500, minutes", f"{used.cpu:.0f} s", used.cpu / 60, at_most=10)
