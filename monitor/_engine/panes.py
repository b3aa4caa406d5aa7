"""Keeps the panes' tallies, and slides a window's sum over them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitor._engine.layout import RECORDS
from monitor._engine.table import ONLY_WHOLE, WHOLE, Cells, Table


@dataclass(frozen=True, eq=False)
class Closing:
    index: int
    pane: Cells
    window: Cells


class Panes:
    def __init__(self, per_window: int, slots: int, width: int) -> None:
        self._per_window = per_window
        self._empty = Cells(ONLY_WHOLE, np.zeros((1, width)))
        self._total = np.zeros((slots, width))
        self.open = Table()
        self.closed = Table()
        """Those in the latest window that have records."""
        self.next: int | None = None
        """The pane that closes next. It is None while the window is empty."""

    def close_before(self, frontier: int) -> Iterator[Closing]:
        """Of a run of empty windows only the first is given, so a long gap costs nothing."""
        while True:
            index = min(self.open, default=frontier) if self.next is None else self.next
            if index >= frontier:
                return
            pane = self.open.take(index) or self._empty
            if pane is not self._empty:
                self.closed.put(index, pane)
                self._total[pane.slots] += pane.rows
            if expired := self.closed.take(index - self._per_window):
                self._total[expired.slots] -= expired.rows
            if index % self._per_window == 0 or not self.closed:
                self.recompute()  # so that rounding errors cannot pile up
            self.next = index + 1 if self.closed else None
            yield Closing(index, pane, self.window())

    def recompute(self) -> None:
        self._total[:] = 0
        for pane in self.closed.values():
            self._total[pane.slots] += pane.rows

    def window(self) -> Cells:
        if len(self._total) == 1:
            return Cells(self._empty.slots, self._total.copy())
        present = self._total[:, RECORDS] > 0
        present[WHOLE] = True
        slots = np.flatnonzero(present)
        return Cells(slots, self._total[slots])
