"""Finds rows by their ids, through hashes in memory.

An index of random ids on disk would be rewritten nearly whole by every commit.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from mlquantify.typing import Array

_RUN = 1 << 16
_FEW = 32
"""So few ids are found sooner by a scan of the newest hashes than by sorting those."""


def hashes_of(ids: Iterable[str | None]) -> Array:
    """They are stored, so they must never change. A missing id has 0."""
    data = ((id_ or "").encode() for id_ in ids)
    return np.fromiter((crc32(id_) << 32 | crc32(id_[::-1]) for id_ in data), "<u8")


class _Run(NamedTuple):
    first: int
    hashes: Array
    """Sorted."""
    offsets: Array


class IdIndex:
    """Of rows that are numbered as they come. It takes 12 bytes for each."""

    def __init__(self, most: int) -> None:
        """``most`` is about how many rows it will have to know at a time."""
        self._size = min(_RUN, most)
        self._runs: list[_Run] = []
        self._newest = array("Q")
        self.end = 0

    def add(self, first: int, hashes: Array) -> None:
        if first != self.end:
            self._seal()
        self._newest.frombytes(hashes.tobytes())
        self.end = first + len(hashes)
        if len(self._newest) >= self._size:
            self._seal()

    def find(self, ids: Sequence[str | None]) -> list[list[int]]:
        """The numbers of the rows with each id, oldest first."""
        hashes = hashes_of(ids)
        numbers = [list[int]() for _ in ids]
        for run in self._runs if len(ids) < _FEW else (*self._runs, self._sorted()):
            starts = np.searchsorted(run.hashes, hashes, "left")
            ends = np.searchsorted(run.hashes, hashes, "right")
            for i in np.flatnonzero((ends > starts) & (hashes > 0)).tolist():
                numbers[i] += (run.first + run.offsets[starts[i] : ends[i]].astype(int)).tolist()
        if len(ids) < _FEW:
            newest = np.array(self._newest, "<u8")
            for i in np.flatnonzero(hashes).tolist():
                numbers[i] += (
                    self.end - len(newest) + np.flatnonzero(newest == hashes[i])
                ).tolist()
        return numbers

    def forget_before(self, number: int) -> int | None:
        """Forget whole runs of older rows. It gives the end of the last, if there were any."""
        end = None
        while self._runs and self._runs[0].first + len(self._runs[0].hashes) <= number:
            run = self._runs.pop(0)
            end = run.first + len(run.hashes)
        return end

    def _seal(self) -> None:
        if self._newest:
            self._runs.append(self._sorted())
            self._newest = array("Q")

    def _sorted(self) -> _Run:
        order = np.argsort(hashes := np.array(self._newest, "<u8"), kind="stable")
        return _Run(self.end - len(hashes), hashes[order], order.astype(np.uint32))
