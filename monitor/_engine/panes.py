"""Keeps tallies by pane and segment, and slides a window's sum over them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np
from scipy import sparse

from mlquantify.typing import Floats, Ints
from monitor._state import State

WHOLE = 0
"""The slot of the whole stream. Each segment has another."""
ONLY_WHOLE = np.array([WHOLE])


@dataclass(frozen=True, eq=False)
class Cells:
    """A tally row for each of some slots. The slots are sorted."""

    slots: Ints
    rows: Floats

    def __add__(self, other: "Cells") -> "Cells":
        if self.slots is other.slots or np.array_equal(self.slots, other.slots):
            return Cells(self.slots, self.rows + other.rows)
        slots = np.union1d(self.slots, other.slots)
        return Cells(slots, self.of(slots) + other.of(slots))

    def of(self, slots: Ints) -> Floats:
        """Rows for ``slots``, with zeros for those that are not here."""
        at = np.minimum(np.searchsorted(self.slots, slots), len(self.slots) - 1)
        return self.rows[at] * (self.slots[at] == slots)[:, None]


class Table(dict[int, Cells]):
    """Tallies by position, with a note of which have changed since they were stored."""

    changed: set[int] | None = None
    """It stays None where nothing is stored."""

    def add(self, index: int, cells: Cells) -> None:
        self.put(index, self[index] + cells if index in self else cells)

    def put(self, index: int, cells: Cells) -> None:
        self[index] = cells
        if self.changed is not None:
            self.changed.add(index)

    def take(self, index: int) -> Cells | None:
        if self.changed is not None and index in self:
            self.changed.add(index)
        return self.pop(index, None)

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
        whole, own = rows[a:b].sum(axis=0, keepdims=True), slice(a + (slots[a] == WHOLE), b)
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


_GAP_AFTER = 3


class PanesState(State):
    open: Table = msgspec.field(default_factory=Table)
    closed: Table = msgspec.field(default_factory=Table)
    """Those in the latest window that have records."""
    next: int | None = None
    """The pane that closes next. It is None while the window is empty."""
    last: tuple[int, int] | None = None
    """The pane that closed last, and the event time at its end."""


class Panes:
    def __init__(self, per_window: int, slots: int, width: int) -> None:
        self._per_window = per_window
        self._empty = Cells(ONLY_WHOLE, np.zeros((1, width)))
        self._total = np.zeros((slots, width))
        self.state = PanesState()

    def close_before(self, frontier: int) -> Iterator[tuple[int, Cells]]:
        """Each pane's index and its tallies, as the window comes to end with it. Of a run of empty
        windows only the first is given, so a long gap costs nothing."""
        state = self.state
        while True:
            index = min(state.open, default=frontier) if state.next is None else state.next
            if index >= frontier:
                return
            pane = state.open.take(index) or self._empty
            if pane is not self._empty:
                state.closed.put(index, pane)
                self._total[pane.slots] += pane.rows
            if expired := state.closed.take(index - self._per_window):
                self._total[expired.slots] -= expired.rows
            if index % self._per_window == 0 or not state.closed:
                self.recompute()  # so that rounding errors cannot pile up
            state.next = index + 1 if state.closed else None
            yield index, pane

    def is_in_gap(self, index: int) -> bool:
        """Deep in a run of empty panes, only ten windows in each window's length are judged."""
        is_quiet = index - next(reversed(self.state.closed), index) > _GAP_AFTER
        return is_quiet and (index + 1) % self._per_window % max(self._per_window // 10, 1) > 0

    def reopen(self, frontier: int) -> None:
        state = self.state
        for index in [index for index in state.closed if index >= frontier]:
            state.open.add(index, state.closed[index])
            state.closed.take(index)
        state.next, state.last = frontier if state.closed else None, None
        self.recompute()

    def unfinished(self, last: int) -> Cells:
        """The window that would end with this pane, as far as it has come."""
        inside = [p for i, p in self.state.closed.items() if i > last - self._per_window]
        first, *others = [*inside, *self.state.open.values()]
        return sum(others, first)

    def recompute(self) -> None:
        self._total[:] = 0
        for pane in self.state.closed.values():
            self._total[pane.slots] += pane.rows

    def window(self) -> Cells:
        if len(self._total) == 1:
            return Cells(self._empty.slots, self._total.copy())
        present = self._total[:, 0] > 0  # the first column counts records
        present[WHOLE] = True
        slots = np.flatnonzero(present)
        return Cells(slots, self._total[slots])
