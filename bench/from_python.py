"""Compares the speed of the Python package with the command, and of a Python policy with a built-in order."""

from functools import partial

import ares
from measure import Bench, cpu_seconds, report
from replaying import log


def python(bench: Bench) -> None:
    for name in ("KTH-SP2", "SDSC-BLUE"):
        frame, table = ares.read(log(bench, name)), bench.scratch / "frame.csv"
        frame.to_csv(table, index=False)
        capacity = frame.attrs["capacity"]
        command = bench.ares("replay", table, "--capacity", capacity, "-p", "fcfs+easy", repeats=9).cpu
        call = cpu_seconds(partial(ares.replay, frame, "fcfs+easy"), 9)
        figures = f"the command {command * 1e3:.0f} ms, Python {call * 1e3:.0f} ms"
        report(f"{name} as a frame, over the same table as CSV", figures, call / command)

    kth = ares.read(log(bench, "KTH-SP2"))
    in_python = ares.Policy(lambda queue: queue["estimate"] * queue["tokens"], admission="easy")
    built_in, numpy = (cpu_seconds(partial(ares.replay, kth, policy), 9) for policy in ("saf+easy", in_python))
    figures = f"built in {built_in * 1e3:.0f} ms, NumPy {numpy * 1e3:.0f} ms"
    report("KTH-SP2 under saf+easy", figures, numpy / built_in)

    env = ares.SchedulingEnv(kth, admission="easy")

    def play() -> int:
        steps = 0
        for seed in range(20):
            env.reset(seed=seed)
            is_over = False
            while not is_over:
                is_over, steps = env.step(0)[2], steps + 1
        return steps

    rate = play() / cpu_seconds(play, 3)
    print(f"| the environment on KTH-SP2, resets included | {rate:,.0f} steps a second | | |")
