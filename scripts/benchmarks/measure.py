"""Clocks and gauges. Times are CPU times, which other work on the machine disturbs least."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Row(NamedTuple):
    """A line of the table. A figure that is only reported has no goal."""

    path: str
    measured: str
    against: str = ""
    goal: str = ""
    met: bool | None = None


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def cpu(call: Callable[[], object], repeats: int = 3) -> float:
    """Return the least seconds that a call takes. The first call, which may compile, counts too."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def child(argv: Sequence[object]) -> Usage:
    """Run a program to its end, and return its CPU time and peak resident memory."""
    # A child's peak starts from its parent's size, so a small process stands in between.
    launcher = [sys.executable, "-S", __file__, *map(str, argv)]
    report = subprocess.run(launcher, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    status, seconds, megabytes = map(float, report.split())
    if status:
        raise RuntimeError(f"{argv} ended with status {status:.0f}")
    return Usage(seconds, megabytes)


def python(code: str) -> Usage:
    return child([sys.executable, "-c", code])


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def faster(path: str, ours: float, peer: str, theirs: float, goal: float) -> Row:
    """Compare seconds for the same work, where we should be `goal` times as fast."""
    against = f"{theirs / ours:.1f}× as fast as {peer} ({duration(theirs)})"
    return Row(path, duration(ours), against, f"{goal:g}×", bool(theirs / ours >= goal))


def within(path: str, ours: float, floor: str, least: float, goal: float) -> Row:
    """Compare seconds with a floor, of which we may take `goal` times as long."""
    against = f"{ours / least:.2f}× the time of {floor} ({duration(least)})"
    return Row(path, duration(ours), against, f"within {goal:g}×", bool(ours / least <= goal))


if __name__ == "__main__":
    _, code, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
    print(os.waitstatus_to_exitcode(code), used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
