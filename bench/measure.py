"""Times calls and processes, and prints the rows of the result table."""

import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

NOTHING = Path(os.devnull)


@dataclass(frozen=True)
class Bench:
    """Where the binaries, the real data and the scratch files are."""

    release: Path
    data: Path
    scratch: Path

    def ares(self, *arguments: object, repeats: int = 1, reading: Path = NOTHING) -> "Usage":
        return process(self.release / "ares", *arguments, repeats=repeats, reading=reading)


@dataclass(frozen=True, order=True)
class Usage:
    cpu: float
    wall: float
    megabytes: float


def process(*command: object, repeats: int = 1, reading: Path = NOTHING) -> Usage:
    """Returns the run that took the least CPU time, since noise can only add time."""

    def once() -> Usage:
        began = time.perf_counter()
        with reading.open("rb") as lines:
            words = [str(word) for word in command]
            child = subprocess.Popen(words, stdin=lines, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            raise subprocess.CalledProcessError(child.returncode, child.args)
        return Usage(used.ru_utime + used.ru_stime, time.perf_counter() - began, used.ru_maxrss / 1024)

    return min(once() for _ in range(repeats))


def cpu_seconds(call: Callable[[], object], repeats: int) -> float:
    def once() -> float:
        began = time.process_time()
        call()
        return time.process_time() - began

    return min(once() for _ in range(repeats))


def report(work: str, figures: str, ratio: float) -> None:
    print(f"| {work} | {figures} | {ratio:.2f} |", flush=True)
