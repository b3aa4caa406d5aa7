"""Keeps label tallies: by pane inside the window, and in ever longer periods behind it."""

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._engine.table import Cells, Table

_MOST_PERIODS = 32


class Ledger:
    def __init__(self, per_window: int, slots: int, width: int) -> None:
        self._per_window, self._total = per_window, np.zeros((slots, width))
        self.panes, self.periods = Table(), Table()
        self.ends: dict[int, int] = {}
        """Of each period. Periods start and end at whole windows."""
        self.closed: int | None = None
        """The last pane of the current window."""

    def add(self, pane: int, cells: Cells) -> None:
        if self.closed is not None and pane <= self.closed - self._per_window:
            self._file(pane, cells)
            return
        self.panes.add(pane, cells)
        if self.closed is not None and pane <= self.closed:
            self._total[cells.slots] += cells.rows

    def advance(self, pane: int) -> None:
        """Make the window the one that ends with a pane."""
        before, self.closed, leaving = self.closed, pane, pane - self._per_window
        if before == pane - 1 and pane % self._per_window:
            if cells := self.panes.get(pane):
                self._total[cells.slots] += cells.rows
            if cells := self.panes.take(leaving):
                self._total[cells.slots] -= cells.rows
                self._file(leaving, cells)
        else:
            for index in sorted(index for index in self.panes if index <= leaving):
                self._file(index, self.panes[index])
                self.panes.take(index)
            self.recompute()
        while len(self.periods) > _MOST_PERIODS:
            self._merge()

    def recompute(self) -> None:
        self._total[:] = 0
        for index, cells in self.panes.items():
            if self.closed is not None and index <= self.closed:
                self._total[cells.slots] += cells.rows

    def history(self, slots: Ints) -> tuple[Floats, Floats]:
        """The slots' rows for each period and last for the window, and the length of each."""
        starts = sorted(self.periods)
        rows = [*(self.periods[start].of(slots) for start in starts), self._total[slots]]
        return np.stack(rows), np.array([*(self.ends[start] - start for start in starts), 1.0])

    def forget(self, slots: list[int]) -> None:
        for table in (self.panes, self.periods):
            for index, cells in list(table.items()):
                if not (kept := ~np.isin(cells.slots, slots)).all():
                    table.put(index, Cells(cells.slots[kept], cells.rows[kept]))
        self._total[slots] = 0

    def _file(self, pane: int, cells: Cells) -> None:
        window = pane // self._per_window
        start = next((a for a, b in self.ends.items() if a <= window < b), window)
        self.ends.setdefault(start, window + 1)
        self.periods.add(start, cells)

    def _merge(self) -> None:
        """Joins the two neighbours that are shortest for their age."""
        starts = np.array(sorted(self.periods))
        ends = np.array([self.ends[start] for start in starts.tolist()])
        at = int(np.argmin((ends[1:] - starts[:-1]) / (ends[-1] - ends[1:] + 0.5)))
        first, second = starts[at : at + 2].tolist()
        self.periods.add(first, self.periods[second])
        self.periods.take(second)
        self.ends[first] = self.ends.pop(second)
