"""The fingerprints of the rows that have been read from a query, in blocks that can be stored."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Array, Bools, Ints
from monitor._read.sql.cursor import Key, is_below

NULLS = 0
"""The number of the block for rows without a cursor. Those of labels have lower numbers."""
_SMALL_BLOCK = 4096


class Block(NamedTuple):
    top: Key | None
    """None of its rows has a higher cursor."""
    fingerprints: Array
    counts: Ints | None = None
    """How many records of each row have been read, if rows are counted."""

    @property
    def records(self) -> Ints:
        return np.ones(len(self.fingerprints), np.int64) if self.counts is None else self.counts


class KnownRows:
    """Fingerprints with their counts, since two rows may be alike in everything."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        every = [Block(None, np.zeros(0, np.uint64)), *blocks]
        fingerprints = np.concatenate([x.fingerprints for x in every])
        if all(x.counts is None for x in every):  # which is several times as fast
            self._values, self._left = np.unique(fingerprints, return_counts=True)
        else:
            self._values, at = np.unique(fingerprints, return_inverse=True)
            self._left = np.bincount(at, np.concatenate([x.records for x in every])).astype(int)

    def __bool__(self) -> bool:
        return bool(self._left.any())

    @property
    def unclaimed(self) -> Array:
        return self._values[self._left > 0]

    def claim(self, fingerprints: Array) -> Bools:
        """Which of these are known. Each that is known answers for one row."""
        return self.claim_records(fingerprints, np.ones(len(fingerprints), np.int64)) > 0

    def claim_records(self, fingerprints: Array, counts: Ints) -> Ints:
        """How many of each row's records are known."""
        claimed = np.zeros_like(counts)
        if not len(self._values):
            return claimed
        order = np.argsort(fingerprints)
        ordered = fingerprints[order]
        wanted = counts[order]
        at = np.searchsorted(self._values, ordered).clip(max=len(self._values) - 1)
        before = wanted.cumsum() - wanted
        earlier = before - before[np.searchsorted(ordered, ordered)]
        known = (self._left[at] - earlier).clip(0, wanted) * (self._values[at] == ordered)
        np.subtract.at(self._left, at, known)
        claimed[order] = known
        return claimed


class Blocks(dict[int, Block]):
    """A block is replaced, and never changed, so that only new ones need be stored."""

    def rows_from(self, start: Key | None) -> KnownRows:
        """Those from a cursor on, and a few before it."""
        return KnownRows(x for n, x in self.items() if n > NULLS and not is_below(x.top, start))

    def add(self, block: Block, sign: int) -> None:
        """Adds rows with a cursor if ``sign`` is 1, those without if 0, and labels if -1."""
        if not len(block.fingerprints):
            return
        number = sign * max([1, *(sign * n for n in self)])
        if (old := self.get(number)) and sign and len(old.fingerprints) >= _SMALL_BLOCK:
            number += sign
        elif old:
            top = old.top if is_below(block.top, old.top) else block.top
            is_counted = old.counts is not None or block.counts is not None
            counts = np.concatenate([old.records, block.records]) if is_counted else None
            block = Block(top, np.concatenate([old.fingerprints, block.fingerprints]), counts)
        self[number] = block

    def of(self, sign: int) -> dict[int, Block]:
        return {number: block for number, block in self.items() if np.sign(number) == sign}

    def keep_only(self, parts: list[Array], sign: int) -> None:
        """Forgets whichever rows of a kind are not among these, which are all known."""
        old = self.of(sign)
        if sum(len(block.fingerprints) for block in old.values()) > sum(map(len, parts)):
            for number in old:
                del self[number]
            for fingerprints in parts:
                self.add(Block(None, fingerprints), sign)

    def forget(self, gone: Array) -> None:
        for number, block in self.of(1).items():
            if (is_gone := np.isin(block.fingerprints, gone)).any():
                self[number] = Block(block.top, block.fingerprints[~is_gone])

    def forget_below(self, floor: Key | None) -> None:
        for number, block in self.of(1).items():
            if is_below(block.top, floor):
                del self[number]
