"""Sums by bucket and row, as every stage keeps them. A bucket is a pane, a day or the like."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.arrays import numbered
from monitor._base.state import TrackedDict
from monitor._data.rows import WHOLE, rows_of

FIRST_VERSION_SLOT = 1 << 40
"""Where sums are also kept for each model version, those have slots after all the segments'."""


@dataclass(frozen=True, eq=False)
class Cells:
    """One bucket's sums, for some rows. The rows are sorted."""

    rows: Ints
    sums: Floats
    kept: Bools | None = None
    """Which of the columns ``sums`` has, if it leaves out some that are all zeros."""

    def narrowed(self) -> "Cells":
        """Leave out the columns of zeros, for keeping. ``widened`` gives them back."""
        kept = np.asarray(self.sums.any(axis=0))
        return Cells(self.rows, self.sums[:, kept], kept)

    def widened(self) -> "Cells":
        if self.kept is None:
            return self
        sums = np.zeros((len(self.rows), len(self.kept)))
        sums[:, self.kept] = self.sums
        return Cells(self.rows, sums)

    def __add__(self, other: "Cells") -> "Cells":
        if self.rows is other.rows or np.array_equal(self.rows, other.rows):
            return Cells(self.rows, self.sums + other.sums)
        rows = np.union1d(self.rows, other.rows)
        return Cells(rows, self.of(rows) + other.of(rows))

    def of(self, rows: Ints) -> Floats:
        """The sums of these rows, with zeros for those that are not here."""
        at = np.minimum(np.searchsorted(self.rows, rows), len(self.rows) - 1)
        return self.sums[at] * (self.rows[at] == rows)[:, None]

    def regrouped(self, slots: Ints, problems: int) -> "Cells":
        """Move each slot's sums to another slot. Those for WHOLE count only for the whole."""
        by_slot = self.sums.reshape(len(slots), -1)
        groups = slots.copy()
        groups[groups == WHOLE] = -1
        groups[0] = WHOLE
        is_kept = groups >= 0
        distinct, places = np.unique(groups[is_kept], return_inverse=True)
        sums = summing(by_slot[is_kept])(places, len(distinct))
        return Cells(rows_of(distinct, problems), sums.reshape(-1, self.sums.shape[1]))


class Table(TrackedDict[Cells]):
    """Cells by bucket."""

    def __init__(self) -> None:
        super().__init__(Cells)

    def add(self, bucket: int, cells: Cells) -> None:
        self.put(bucket, self[bucket] + cells if bucket in self else cells)

    def subtract(self, bucket: int, cells: Cells, width: int) -> None:
        """Take out what was added. The columns are sets of this width, which each start with a
        count. A set that is left empty keeps no rounding errors."""
        if bucket not in self:
            return
        old = self[bucket]
        sets = (old.sums - cells.of(old.rows)).reshape(len(old.rows), -1, width)
        sets[sets[..., 0] < 0.5] = 0
        if sets.any():
            self.put(bucket, Cells(old.rows, sets.reshape(old.sums.shape)))
        else:
            self.take(bucket)

    def move(self, bucket: int, into: "Table", target: int) -> None:
        if cells := self.take(bucket):
            into.add(target, cells)

    def forget(self, rows: Ints) -> None:
        for bucket, cells in list(self.items()):
            is_kept = ~np.isin(cells.rows, rows)
            if not is_kept.any():
                self.take(bucket)
            elif not is_kept.all():
                self.put(bucket, Cells(cells.rows[is_kept], cells.sums[is_kept]))


def stacked(table: Mapping[int, Cells], buckets: Sequence[int], rows: Ints, width: int) -> Floats:
    """Some buckets' sums, with an axis for the buckets first."""
    sums = np.zeros((len(buckets), len(rows), width))
    for at, bucket in enumerate(buckets):
        if bucket in table:
            sums[at] = table[bucket].of(rows)
    return sums


Summer = Callable[[Ints, int], Floats]
"""Takes each record's group and the number of groups. It gives sums for each group and problem."""


def by_bucket(
    buckets: Ints, slots: Ints | None, summer: Summer, versions: Ints | None = None
) -> Iterator[tuple[int, Cells]]:
    """Sum records. Each counts for the whole stream, and also for its slot unless that is WHOLE.
    With ``versions``, which are numbered from 1, each bucket comes again with their sums."""
    distinct, in_bucket = numbered(buckets)
    if slots is None:
        sums = summer(in_bucket, len(distinct))
        problems = len(sums) // len(distinct)
        whole = np.arange(problems)
        for i, bucket in enumerate(distinct.tolist()):
            yield bucket, Cells(whole, sums[i * problems : (i + 1) * problems].copy())
    else:
        size = int(slots.max()) + 1
        pairs, groups = numbered(in_bucket * size + slots)
        sums = summer(groups, len(pairs))
        problems = len(sums) // len(pairs)
        sums = sums.reshape(len(pairs), problems, -1)
        owner, slots = np.divmod(pairs, size)
        edges = np.searchsorted(owner, np.arange(len(distinct) + 1)).tolist()
        for bucket, (a, b) in zip(distinct.tolist(), pairwise(edges), strict=True):
            segments = slice(a + (slots[a] == WHOLE), b)
            rows = rows_of(np.append(WHOLE, slots[segments]), problems)
            both = np.concatenate([sums[a:b].sum(axis=0, keepdims=True), sums[segments]])
            yield bucket, Cells(rows, both.reshape(len(rows), -1))
    if versions is not None:
        for bucket, cells in by_bucket(buckets, versions, summer):
            if len(cells.rows) > problems:
                rows = cells.rows[problems:] + FIRST_VERSION_SLOT * problems
                yield bucket, Cells(rows, cells.sums[problems:])


def summing(values: Floats, problems: int = 1) -> Summer:
    """A summer of values that have a row for each record and problem."""

    def summer(groups: Ints, n_groups: int) -> Floats:
        if n_groups * problems == 1:
            return np.einsum("nw->w", values)[None]
        members = (np.ones(len(values)), rows_of(groups, problems), np.arange(len(values) + 1))
        return sparse.csc_array(members, shape=(n_groups * problems, len(values))) @ values

    return summer
