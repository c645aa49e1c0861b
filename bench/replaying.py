"""Compares the time of a replay with that of `gzip -dc`, and measures how it grows with the size of the trace."""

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
        replay = bench.ares("replay", log(bench, name), "--policy", "fcfs+easy", repeats=15).cpu
        report(f"replay {name}", f"gzip {gzip * 1e3:.0f} ms, ares {replay * 1e3:.0f} ms", replay / gzip)
    tune = ("tune", log(bench, "KTH-SP2"), "--until", "50%", "--evaluations", 300, "-o", bench.scratch / "t.ares")
    one, two = (bench.ares(*tune, "--threads", threads).wall for threads in (1, 2))
    report("tune on two threads, wall", f"{one:.1f} s, then {two:.1f} s", one / two)


def growth(bench: Bench) -> None:
    quotas = bench.scratch / "quotas.csv"
    traces = {jobs: bench.scratch / f"{jobs}.csv" for jobs in (1_000_000, 10_000_000)}
    for jobs, trace in traces.items():
        bench.ares("generate", "--jobs", jobs, "-o", trace, "--quotas-out", quotas)
    for policy in POLICIES:
        few, many = (bench.ares("replay", trace, "--quotas", quotas, "-p", policy) for trace in traces.values())
        report(f"1M to 10M jobs, {policy}", f"{few.cpu:.2f} s, then {many.cpu:.1f} s", many.cpu / few.cpu)
        report(f"10M jobs, {policy}, GB", f"{many.megabytes:.0f} MB at the peak", many.megabytes / 1024)


def shaped(bench: Bench, jobs: int, submit: Callable[[int], float]) -> Path:
    """Writes a synthetic trace for 1,000 tokens. Its narrow long jobs and wide short jobs make the search hard."""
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
            report(f"{name}, 100k to 400k, {policy}", f"{few:.2f} s, then {many:.2f} s", many / few)
    close = seconds("fcfs+easy", 100_000, lambda job: job * 40, "--round", "10s")
    apart = seconds("fcfs+easy", 100_000, lambda job: job * 40 + job // 50_000 * 31_536_000, "--round", "10s")
    report("a year's gap, 10 s rounds", f"{close:.2f} s, then {apart:.2f} s", apart / close)


def overload(bench: Bench) -> None:
    """Times four times as many jobs at a load of 1.5, under the policies whose ranks change as jobs wait."""
    quotas, tuned = bench.scratch / "quotas.csv", bench.scratch / "tuned.ares"
    traces = {jobs: bench.scratch / f"busy-{jobs}.csv" for jobs in (25_000, 100_000)}
    for jobs, trace in traces.items():
        bench.ares("generate", "--jobs", jobs, "--load", 1.5, "-o", trace, "--quotas-out", quotas)
    bench.ares("tune", "data/trace.csv", "--quotas", "data/quotas.csv", "--until", "1d", "-o", tuned)
    policies = {
        "a guard": "quota:guard=3h",
        "estimates from history": "sjf:estimates=history",
        "both, under easy": "saf+easy:guard=3h,estimates=history",
        "a tuned model": str(tuned),
        "a tuned model under easy": f"{tuned}+easy",
        "a forest": "models/sample.ares",
        "wfp3": "wfp3",
        "priority": "priority",
        "multifactor": "multifactor",
        "conservative at depth 500": "fcfs+conservative:depth=500",
    }
    for name, policy in policies.items():
        few, many = (
            bench.ares("replay", at, "--quotas", quotas, "-p", policy, repeats=3).cpu for at in traces.values()
        )
        report(f"load 1.5, 25k to 100k, {name}", f"{few:.2f} s, then {many:.2f} s", many / few)


def scale(bench: Bench) -> None:
    """Checks that idle users, and running jobs that no plan reaches, do not add to the cost of a round."""

    def seconds(policy: str, cpus: int, jobs: int, users: int, load: float) -> float:
        draw, path = random.Random(1), bench.scratch / "scaled.csv"
        with path.open("w") as file:
            file.write("submit_s,runtime_s,limit_s,cpus,user,account\n")
            for job in range(jobs):
                user, runtime, width = draw.randrange(users), draw.randint(600, 3000), draw.choice((1, 1, 2, 4))
                file.write(f"{job * 3600 / cpus / load:.2f},{runtime},3600,{width},u{user},a{user // 5}\n")
        return bench.ares("replay", path, "--capacity", cpus, "-p", policy, repeats=3).cpu

    for policy in ("fairshare", "capacity"):
        few, many = (seconds(policy, 100, 50_000, users, 0.8) for users in (100, 4000))
        report(f"100 to 4,000 users, {policy}", f"{few:.2f} s, then {many:.2f} s", many / few)
    few, many = (seconds("fcfs+conservative:depth=100", cpus, 4 * cpus, 1, 1.15) for cpus in (5000, 40_000))
    report("8 times the CPUs and jobs, conservative", f"{few:.2f} s, then {many:.2f} s", many / few)


def conservative(bench: Bench) -> None:
    easy, planned = (
        bench.ares("replay", log(bench, "RICC"), "-p", policy, repeats=3).cpu
        for policy in ("fcfs+easy", "fcfs+conservative:depth=500")
    )
    report("RICC, conservative over easy", f"{easy:.2f} s, then {planned:.1f} s", planned / easy)


def looking_ahead(bench: Bench) -> None:
    easy, plan = (
        bench.ares("replay", log(bench, "KTH-SP2"), "-p", policy, repeats=3).cpu for policy in ("fcfs+easy", "plan")
    )
    report("KTH-SP2, plan over fcfs+easy", f"{easy * 1e3:.0f} ms, then {plan:.2f} s", plan / easy)


def workbook(bench: Bench) -> None:
    trace, quotas = bench.scratch / "million.csv", bench.scratch / "quotas.csv"
    bench.ares("generate", "--jobs", 1_000_000, "-o", trace, "--quotas-out", quotas)
    csv, xlsx = (
        bench.ares("replay", trace, "--quotas", quotas, "--jobs-out", bench.scratch / name).megabytes
        for name in ("jobs.csv", "jobs.xlsx")
    )
    report("1M jobs as xlsx over CSV, memory", f"{csv:.0f} MB, then {xlsx:.0f} MB", xlsx / csv)
