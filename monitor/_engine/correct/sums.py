"""The sums of label rows, by position and slot."""

from collections.abc import Iterator

import numpy as np

from mlquantify.audit import LabelSums
from mlquantify.typing import Floats, Ints
from monitor._engine.tally.cells import Cells, Table, by_pane
from monitor._engine.tally.sliding import SlidingSum
from monitor._records import Batch


def label_cells(
    rows: Batch, scores: Floats, positions: Ints, slots: Ints | None, times: Floats | None = None
) -> Iterator[tuple[int, Cells]]:
    def summer(groups: Ints, n_groups: int) -> Floats:
        assert rows.label is not None
        return LabelSums.of(
            scores, rows.label, rows.weights, rows.amounts, times, groups, n_groups
        ).rows

    return by_pane(positions, slots, summer)


class WindowSums:
    """By pane, with the sum of the panes in the window."""

    def __init__(self, per_window: int, slots: int, k: int) -> None:
        self._per_window = per_window
        self.panes = Table()
        width = LabelSums.width(k)
        squared_mass = int(LabelSums(np.arange(1.0 * width)).twice.total[0])
        self._total = SlidingSum(slots, width, [squared_mass])
        self._last: int | None = None

    def add(self, pane: int, cells: Cells) -> None:
        self.panes.add(pane, cells)
        if self._last is not None and pane <= self._last:
            self._total.add(cells)

    def end_with(self, pane: int | None) -> list[tuple[int, Cells]]:
        """Moves the window, and gives the panes that have left it."""
        is_step = pane is not None and self._last == pane - 1 and pane % self._per_window > 0
        self._last = pane
        if pane is None:
            self._total.reset(())
            return []
        oldest = pane - self._per_window
        leaving = [oldest] if is_step else sorted(at for at in self.panes if at <= oldest)
        left = [(at, cells) for at in leaving if (cells := self.panes.take(at))]
        inside = (cells for at, cells in self.panes.items() if at <= pane)
        if not is_step:
            self._total.reset(inside)
            return left
        if pane in self.panes:
            self._total.add(self.panes[pane])
        for _, cells in left:
            self._total.remove(cells, inside)
        return left

    def forget(self, slots: list[int]) -> None:
        self.panes.forget(slots)
        self._total.rows[slots] = 0

    def of(self, slots: Ints) -> Floats:
        return self._total.rows[slots]
