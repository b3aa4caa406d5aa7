"""The sum of a window's panes, as the window slides."""

from collections.abc import Iterable, Sequence

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._data.cells import Cells, Table

_MOST_CANCELLED = 1e4


class SlidingSum:
    """A sum to which panes are added as they come, and from which they are taken as they leave.

    A huge weight that leaves would take the others' digits with it, so ``guard`` names the columns
    of squared weights, and the sum is made afresh once one has mostly cancelled. A row is empty
    when its ``counts`` are.
    """

    def __init__(self, rows: int, width: int, guard: list[int], counts: Sequence[int] = (0,)):
        self.sums = np.zeros((rows, width))
        self._guard = guard
        self._counts = list(counts)
        self._peaks = np.zeros((rows, len(guard)))
        self._is_zero = True
        """Known to be, which spares a wide sum that is never used from being cleared."""

    def add(self, cells: Cells) -> None:
        self.sums[cells.rows] += cells.widened().sums
        self._is_zero = False

    def remove(self, cells: Cells, others: Iterable[Cells]) -> None:
        rows = cells.rows
        before = self.sums[rows]
        after = before - cells.widened().sums
        is_empty = (after[:, self._counts] < 0.5).all(axis=1, keepdims=True)
        self.sums[rows] = np.where(is_empty, 0, after)
        if self._guard:
            peaks = np.maximum(self._peaks[rows], before[:, self._guard]) * ~is_empty
            self._peaks[rows] = peaks
            if (peaks > _MOST_CANCELLED * np.abs(after[:, self._guard])).any():
                self.reset(others)

    def reset(self, panes: Iterable[Cells]) -> None:
        if not self._is_zero:
            self.sums[:] = 0
            self._peaks[:] = 0
            self._is_zero = True
        for cells in panes:
            self.add(cells)


class SlidingTable(Table):
    """Cells by pane, with the sum of those in the window. Any pane may be added to at any time."""

    def __init__(self, per_window: int, total: SlidingSum) -> None:
        super().__init__()
        self._per_window = per_window
        self._total = total
        self._last: int | None = None

    def add(self, bucket: int, cells: Cells) -> None:
        super().add(bucket, cells)
        if self._last is not None and bucket <= self._last:
            self._total.add(cells)

    def subtract(self, bucket: int, cells: Cells, width: int) -> None:
        super().subtract(bucket, cells, width)
        if (last := self._last) is not None:
            self._total.reset(cells for at, cells in self.items() if at <= last)

    def end_with(self, pane: int | None) -> list[tuple[int, Cells]]:
        """Move the window, and give the panes that have left it."""
        is_step = pane is not None and self._last == pane - 1 and pane % self._per_window > 0
        self._last = pane
        if pane is None or not self:
            self._total.reset(())
            return []
        oldest = pane - self._per_window
        leaving = [oldest] if is_step else sorted(at for at in self if at <= oldest)
        left = [(at, cells) for at in leaving if (cells := self.take(at))]
        inside = (cells for at, cells in self.items() if at <= pane)
        if not is_step:
            self._total.reset(inside)
            return left
        if pane in self:
            self._total.add(self[pane])
        for _, cells in left:
            self._total.remove(cells, inside)
        return left

    def forget(self, rows: Ints) -> None:
        super().forget(rows)
        self._total.sums[rows] = 0

    def total(self, rows: Ints) -> Floats:
        return self._total.sums[rows]
