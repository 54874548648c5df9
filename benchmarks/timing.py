"""Timing things side by side."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

BIN = Path(sys.executable).parent

# Installed packages have their bytecode, so the checkout must too.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


class Finished(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def process(*arguments: object, **environment: str) -> Finished:
    """Run a whole process, and give its time and its peak memory."""
    started = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, arguments)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env=os.environ | environment,
    )
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed:\n{output[-2000:]}")
    return Finished(time.perf_counter() - started, usage.ru_maxrss / 1000, output)


def actdb_command(*arguments: object, **environment: str) -> Finished:
    return process(BIN / "actdb", *arguments, **environment)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def alternating(contestants: Mapping[str, Callable[[], object]], rounds: int, warm: bool = True) -> dict[str, float]:
    """The median seconds of each. Taking turns spreads a noisy machine's moods evenly."""
    for work in contestants.values() if warm else ():
        work()
    times = [{name: seconds(work) for name, work in contestants.items()} for _ in range(rounds)]
    return {name: median(each[name] for each in times) for name in contestants}
