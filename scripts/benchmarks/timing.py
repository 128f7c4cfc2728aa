"""Medians of jobs in this process, and of whole Python processes."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - started, peak // 10**6]))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident size

    @classmethod
    def median(cls, costs: list["Cost"]) -> "Cost":
        return cls(*map(statistics.median, zip(*costs, strict=True)))

    def row(self) -> dict[str, float]:
        return {"seconds": self.seconds, "peak MB": self.megabytes}


def timed(job: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return job(), time.perf_counter() - started


def median_seconds(job: Callable[[], object], budget: float = 2.0, least: int = 3) -> float:
    """Of as many calls as fit in `budget` seconds, from `least` to 51. Warm the job up first."""
    times: list[float] = []
    while len(times) < least or (len(times) < 51 and sum(times) < budget):
        times.append(timed(job)[1])
    return statistics.median(times)


def run_python(*words: object, repeats: int = 1) -> Cost:
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, words)]
    runs = [subprocess.check_output(command, env=environment()) for _ in range(repeats)]
    return Cost.median([Cost(*json.loads(run)) for run in runs])


def environment() -> dict[str, str]:
    """Python keeps its bytecode, as it does by default: without it, every import compiles its source."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
