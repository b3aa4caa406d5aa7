"""Ways to time work, and the row of the table that they fill."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

CORES = sorted(os.sched_getaffinity(0))


class Row(NamedTuple):
    work: str
    ours: float
    peer: str
    theirs: float
    goal: float | None = None
    """The most that the ratio should be."""
    unit: str = "s"

    def cells(self) -> list[str]:
        ours, theirs = (f"{_rounded(x, 3)} {self.unit}" for x in (self.ours, self.theirs))
        ratio = _rounded(self.ours / self.theirs, 2)
        return [self.work, ours, self.peer, theirs, ratio, f"{self.goal:.2g}" if self.goal else ""]


def _rounded(number: float, digits: int) -> str:
    return f"{float(f'{number:.{digits}g}'):,g}"


def best_seconds(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's least processor time. They take turns, so that a busy moment spoils none alone."""
    seconds = np.empty((rounds, len(works)))
    for turn, work in np.ndindex(seconds.shape):
        start = time.process_time()
        works[work]()
        seconds[turn, work] = time.process_time() - start
    return seconds.min(axis=0).tolist()


def cpu_seconds(pid: int) -> float:
    """From the process's own clock, which Linux names by its id."""
    return time.clock_gettime(~pid << 3 | 2)


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def whole_process(*arguments: object) -> Cost:
    """What Python takes with these arguments, start-up included.

    A child inherits its parent's peak memory, so a small process stands between the two.
    """
    between = (
        "import os, subprocess, sys\n"
        "quiet = {'stdout': subprocess.DEVNULL, 'stderr': subprocess.DEVNULL}\n"
        "_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], **quiet).pid, 0)\n"
        "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)\n"
        "sys.exit(bool(status))"
    )
    command = [sys.executable, "-c", between, sys.executable, *map(str, arguments)]
    return Cost(*map(float, subprocess.check_output(command).split()))


def best_process(*arguments: object) -> Cost:
    return min(whole_process(*arguments) for _ in range(3))
