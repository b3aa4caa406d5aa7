"""Sums by position and slot, as every stage keeps them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from mlquantify.typing import Bools, Floats, Ints

WHOLE = 0
"""The slot of the whole stream. Each segment has another."""
ONLY_WHOLE = np.array([WHOLE])


@dataclass(frozen=True, eq=False)
class Cells:
    """A tally row for each of some slots. The slots are sorted."""

    slots: Ints
    rows: Floats
    kept: Bools | None = None
    """Which of the columns ``rows`` has, if it leaves out some that are all zeros."""

    def narrowed(self) -> "Cells":
        """For keeping. Only ``widened`` gives its rows again."""
        kept = np.asarray(self.rows.any(axis=0))
        return Cells(self.slots, self.rows[:, kept], kept)

    def widened(self) -> "Cells":
        if self.kept is None:
            return self
        rows = np.zeros((len(self.slots), len(self.kept)))
        rows[:, self.kept] = self.rows
        return Cells(self.slots, rows)

    def __add__(self, other: "Cells") -> "Cells":
        if self.slots is other.slots or np.array_equal(self.slots, other.slots):
            return Cells(self.slots, self.rows + other.rows)
        slots = np.union1d(self.slots, other.slots)
        return Cells(slots, self.of(slots) + other.of(slots))

    def of(self, slots: Ints) -> Floats:
        """Rows for ``slots``, with zeros for those that are not here."""
        at = np.minimum(np.searchsorted(self.slots, slots), len(self.slots) - 1)
        return self.rows[at] * (self.slots[at] == slots)[:, None]


Item = TypeVar("Item")


class Shelf(dict[int, Item]):
    """Values that are never changed in place, with a note of which have been replaced since they
    were stored."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.changed: set[int] | None = None
        """It stays None where nothing is stored."""

    def put(self, index: int, item: Item) -> None:
        self[index] = item
        if self.changed is not None:
            self.changed.add(index)

    def take(self, index: int) -> Item | None:
        if self.changed is not None and index in self:
            self.changed.add(index)
        return self.pop(index, None)

    def drop_before(self, first: int) -> None:
        for index in [index for index in self if index < first]:
            self.take(index)


class Table(Shelf[Cells]):
    def __init__(self) -> None:
        super().__init__(Cells)

    def add(self, index: int, cells: Cells) -> None:
        self.put(index, self[index] + cells if index in self else cells)

    def move(self, index: int, into: "Table", place: int) -> None:
        if cells := self.take(index):
            into.add(place, cells)

    def forget(self, slots: list[int]) -> None:
        for index, cells in list(self.items()):
            if not (kept := ~np.isin(cells.slots, slots)).any():
                self.take(index)
            elif not kept.all():
                self.put(index, Cells(cells.slots[kept], cells.rows[kept]))


Summer = Callable[[Ints, int], Floats]
"""Takes each record's group and the number of groups, and gives a row for each group."""


def by_pane(panes: Ints, slots: Ints | None, summer: Summer) -> Iterator[tuple[int, Cells]]:
    """Every record counts for the whole stream, and also for its slot unless that is WHOLE."""
    indices, in_pane = numbered(panes)
    if slots is None:
        rows = summer(in_pane, len(indices))
        for i, index in enumerate(indices.tolist()):
            yield index, Cells(ONLY_WHOLE, rows[i : i + 1].copy())
        return
    size = int(slots.max()) + 1
    cells, groups = numbered(in_pane * size + slots)
    rows = summer(groups, len(cells))
    owner, slots = np.divmod(cells, size)
    edges = np.searchsorted(owner, np.arange(len(indices) + 1)).tolist()
    for index, (a, b) in zip(indices.tolist(), pairwise(edges), strict=True):
        whole = rows[a:b].sum(axis=0, keepdims=True)
        own = slice(a + (slots[a] == WHOLE), b)
        yield index, Cells(np.append(ONLY_WHOLE, slots[own]), np.concatenate([whole, rows[own]]))


def summing(rows: Floats) -> Summer:
    def summer(groups: Ints, n_groups: int) -> Floats:
        if n_groups == 1:
            return np.einsum("nw->w", rows)[None]
        members = (np.ones(len(groups)), groups, np.arange(len(groups) + 1))
        return sparse.csc_array(members, shape=(n_groups, len(groups))) @ rows

    return summer


def numbered(codes: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct codes, and each one's place among them."""
    least = codes.min()
    if codes.max() - least > 4 * len(codes) + 4096:
        return np.unique(codes, return_inverse=True)
    offsets = codes - least
    present = np.bincount(offsets) > 0
    places = offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    return np.flatnonzero(present) + least, places
