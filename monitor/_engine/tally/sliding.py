"""The sum of a window's panes."""

from collections.abc import Iterable, Sequence

import numpy as np

from monitor._engine.tally.cells import Cells

_MOST_CANCELLED = 1e4


class SlidingSum:
    """Panes are added as they come, and taken away as they leave. A huge weight that leaves would
    take the others' digits with it, so ``guard`` names the columns of squared weights, and a slot
    in which one has mostly cancelled is summed afresh. It is empty when its ``counts`` are."""

    def __init__(
        self, slots: int, width: int, guard: list[int], counts: Sequence[int] = (0,)
    ) -> None:
        self.rows = np.zeros((slots, width))
        self._guard = guard
        self._counts = list(counts)
        self._peaks = np.zeros((slots, len(guard)))

    def add(self, cells: Cells) -> None:
        self.rows[cells.slots] += cells.widened().rows

    def remove(self, cells: Cells, others: Iterable[Cells]) -> None:
        slots = cells.slots
        before = self.rows[slots]
        after = before - cells.widened().rows
        is_empty = (after[:, self._counts] < 0.5).all(axis=1, keepdims=True)
        self.rows[slots] = np.where(is_empty, 0, after)
        if self._guard:
            peaks = np.maximum(self._peaks[slots], before[:, self._guard]) * ~is_empty
            self._peaks[slots] = peaks
            if (peaks > _MOST_CANCELLED * np.abs(after[:, self._guard])).any():
                self.reset(others)

    def reset(self, panes: Iterable[Cells]) -> None:
        self.rows[:] = 0
        self._peaks[:] = 0
        for cells in panes:
            self.add(cells)
