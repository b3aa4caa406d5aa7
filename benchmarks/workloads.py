"""Made-up records and models for the benchmarks of speed and endurance."""

import os
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import msgspec
import numpy as np

from harness.data import START, draw, write_csv
from monitor._cli import app

MIX = (0.6, 0.3, 0.1)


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


def times(per_second: int) -> Callable[[np.ndarray], list]:
    return lambda numbers: (1000 * START + 1000 * numbers // per_second).tolist()


def memory(pid: int | str, key: str = "VmRSS") -> float:
    """In MB. VmHWM is the peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{key}:")[1].split()[0]) * 1024 / 1e6
