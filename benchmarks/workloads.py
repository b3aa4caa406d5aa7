"""Made-up records and models for the speed and memory benchmarks, and ways to time them."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from harness.data import START, draw, write_csv
from monitor._cli import app

MIX = (0.6, 0.3, 0.1)
CORES = sorted(os.sched_getaffinity(0))


class Row(NamedTuple):
    work: str
    baseline: str
    ours: str
    theirs: str
    ratio: float
    target: float


def rates(work: str, baseline: str, ours: float, theirs: float, target: float) -> Row:
    cells = (f"{float(f'{rate:.3g}'):,.0f}/s" for rate in (ours, theirs))
    return Row(work, baseline, *cells, ours / theirs, target)


def command(*arguments: object) -> None:
    """Runs one of our commands in this process, which leaves out Python's start-up."""
    with open(os.devnull, "w") as sink, redirect_stdout(sink), redirect_stderr(sink):  # noqa: PTH123
        app(list(map(str, arguments)), standalone_mode=False)


def model(folder: Path) -> Path:
    command("fit", write_csv(folder / "reference.csv", draw(5000, MIX).table()), "-o", folder / "m")
    return folder / "m"


def blocks(n: int, size: int = 100_000, **columns: Callable[[np.ndarray], list]) -> Iterator[bytes]:
    """JSON Lines with three posteriors of five digits. Each column is made from row numbers."""
    for at in range(0, n, size):
        data = draw(size, MIX, seed=1 + at)
        data.proba = data.proba.round(5)
        numbers = np.arange(at, at + size)
        records = data.records("proba", **{key: make(numbers) for key, make in columns.items()})
        yield msgspec.json.Encoder().encode_lines(records)


def write(path: Path, n: int, **columns: Callable[[np.ndarray], list]) -> Path:
    with path.open("wb") as file:
        file.writelines(blocks(n, **columns))
    return path


def times(per_second: int) -> Callable[[np.ndarray], list]:
    return lambda numbers: (1000 * START + 1000 * numbers // per_second).tolist()


def best_seconds(*works: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's least time. They take turns, so that a busy moment spoils none of them alone."""
    found = np.empty((rounds, len(works)))
    for i, j in np.ndindex(found.shape):
        start = time.perf_counter()
        works[j]()
        found[i, j] = time.perf_counter() - start
    return found.min(axis=0).tolist()


def memory(pid: int | str, key: str = "VmRSS") -> float:
    """In MB. VmHWM is the peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{key}:")[1].split()[0]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    """From the process's own clock, which Linux names by its id."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_memory(*arguments: object) -> float:
    """Of one of our commands, in a process of its own."""
    script = "import sys; from benchmarks.workloads import *; command(*sys.argv[1:]);"
    script += "print(memory('self', 'VmHWM'))"
    return float(subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)]))
