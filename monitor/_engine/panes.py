"""Keeps the panes' tallies, and slides a window's sum over them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mlquantify._types import Floats, Ints
from monitor._engine.layout import RECORDS

WHOLE = 0
"""The slot of the whole stream. Each segment has another."""


@dataclass(frozen=True, eq=False)
class Cells:
    """A tally row for each of some slots. The slots are sorted, and WHOLE is always the first."""

    slots: Ints
    rows: Floats

    def __add__(self, other: "Cells") -> "Cells":
        if len(self.slots) == len(other.slots) == 1:
            return Cells(self.slots, self.rows + other.rows)
        slots = np.union1d(self.slots, other.slots)
        return Cells(slots, self.spread(slots) + other.spread(slots))

    def spread(self, slots: Ints) -> Floats:
        """Rows for ``slots``, which include all of these; zeros for the others."""
        if len(slots) == len(self.slots):
            return self.rows
        rows = np.zeros((len(slots), self.rows.shape[1]))
        rows[np.searchsorted(slots, self.slots)] = self.rows
        return rows


@dataclass(frozen=True, eq=False)
class Closing:
    index: int
    pane: Cells
    window: Cells


class Panes:
    def __init__(self, per_window: int, slots: int, width: int) -> None:
        self._per_window = per_window
        self._empty = Cells(np.array([WHOLE]), np.zeros((1, width)))
        self._total = np.zeros((slots, width))
        self.open: dict[int, Cells] = {}
        self.closed: dict[int, Cells] = {}
        """Those in the latest window that have records."""
        self.next: int | None = None
        """The pane that closes next. It is None while the window is empty."""

    def add(self, index: int, cells: Cells) -> None:
        self.open[index] = self.open[index] + cells if index in self.open else cells

    def close_before(self, frontier: int) -> Iterator[Closing]:
        """Of a run of empty windows only the first is given, so a long gap costs nothing."""
        while True:
            index = min(self.open, default=frontier) if self.next is None else self.next
            if index >= frontier:
                return
            pane = self.open.pop(index, self._empty)
            if pane is not self._empty:
                self.closed[index] = pane
                self._total[pane.slots] += pane.rows
            if expired := self.closed.pop(index - self._per_window, None):
                self._total[expired.slots] -= expired.rows
            if index % self._per_window == 0 or not self.closed:
                self.recompute()  # so that rounding errors cannot pile up
            self.next = index + 1 if self.closed else None
            yield Closing(index, pane, self._window())

    def recompute(self) -> None:
        self._total[:] = 0
        for pane in self.closed.values():
            self._total[pane.slots] += pane.rows

    def _window(self) -> Cells:
        if len(self._total) == 1:
            return Cells(self._empty.slots, self._total.copy())
        present = self._total[:, RECORDS] > 0
        present[WHOLE] = True
        slots = np.flatnonzero(present)
        return Cells(slots, self._total[slots])
