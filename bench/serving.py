"""Compares the time of a decision of `ares serve` with a round of a replay, for a long queue and a forest."""

import csv
import heapq
import json
import random
import subprocess
from pathlib import Path
from typing import Any, TextIO

from measure import Bench, report

WAITING = 10_000
CAPACITY = 1000
ROUND_S = 360


def synthetic_jobs() -> list[dict[str, Any]]:
    """Returns jobs that first fill the queue in a burst, and then arrive as fast as the cluster can run them."""
    draw = random.Random(1)
    jobs = []
    for number in range(6 * WAITING):
        tokens, rounds = draw.randint(1, 99), draw.randint(1, 3)
        submit = max(0, number - WAITING) // 10 * ROUND_S
        estimate = rounds * ROUND_S * draw.randint(1, 9)
        fields = {"id": number, "tokens": tokens, "x": draw.randint(0, 3), "estimate_s": estimate}
        jobs.append({"submit_s": submit, "runtime_s": rounds * ROUND_S, **fields})
    return jobs


def converse(service: subprocess.Popen[str], jobs: list[dict[str, Any]], record: TextIO) -> int:
    """Runs the jobs as the service decides, records every line sent to the service, and counts the decisions."""

    def send(**message: object) -> dict[str, Any]:
        assert service.stdin and service.stdout
        for file in (record, service.stdin):
            print(json.dumps(message), file=file, flush=True)
        return dict(json.loads(service.stdout.readline()))

    ends: list[tuple[int, int]] = []
    now = arrived = 0
    while ends or arrived < len(jobs):
        while ends and ends[0][0] == now:
            send(time_s=now, event="finish", id=heapq.heappop(ends)[1])
        while arrived < len(jobs) and jobs[arrived]["submit_s"] == now:
            fields = {key: jobs[arrived][key] for key in ("id", "tokens", "x", "estimate_s")}
            send(time_s=now, event="submit", **fields)
            arrived += 1
        for job in send(time_s=now, ask="decide")["start"]:
            heapq.heappush(ends, (now + jobs[job]["runtime_s"], job))
            send(time_s=now, event="start", id=job)
        now += ROUND_S
    return now // ROUND_S


def serving(bench: Bench) -> None:
    """Times both sides including their input: the service reads every event, and the replay reads its trace."""
    jobs, trace, lines = synthetic_jobs(), bench.scratch / "queue.csv", bench.scratch / "lines.jsonl"
    with trace.open("w", newline="") as file:
        writer = csv.DictWriter(file, jobs[0])
        writer.writeheader()
        writer.writerows(jobs)
    forest = f"{Path(__file__).parent.parent / 'models/sample.ares'}+first-fit"
    options = ["--capacity", str(CAPACITY), "--round", f"{ROUND_S}s"]
    command = [str(bench.release / "ares"), "serve", forest, *options]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with lines.open("w") as record, subprocess.Popen(command, text=True, **pipes) as service:
        rounds = converse(service, jobs, record)

    replay = bench.ares("replay", trace, "--policy", forest, *options, repeats=3).cpu
    served = bench.ares("serve", forest, *options, reading=lines, repeats=3).cpu
    stored = bench.ares("serve", forest, *options, "--state", bench.scratch / "state", reading=lines).cpu
    for name, cpu in [("a decision of `serve`", served), ("the same with `--state`", stored)]:
        figures = f"{cpu / rounds * 1e6:.0f} µs against {replay / rounds * 1e6:.0f} µs"
        report(f"{name}, over a round of a replay, with {WAITING:,} jobs waiting", figures, cpu / replay)
