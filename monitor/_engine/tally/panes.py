"""Keeps tallies by pane and segment, and slides a window's sum over them."""

from collections.abc import Iterator

import msgspec
import numpy as np

from monitor._base.state import State
from monitor._engine.tally.cells import ONLY_WHOLE, WHOLE, Cells, Table
from monitor._engine.tally.layout import Row
from monitor._engine.tally.sliding import SlidingSum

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
    def __init__(self, per_window: int, slots: int, row: Row) -> None:
        self._per_window = per_window
        self._has_several_models = len(row.stretches) > 1
        self._empty = Cells(ONLY_WHOLE, np.zeros((1, row.width)))
        self._total = SlidingSum(slots, row.width, row.squared_weights)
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
                state.closed.put(index, pane.narrowed() if self._has_several_models else pane)
                self._total.add(pane)
            if expired := state.closed.take(index - self._per_window):
                self._total.remove(expired, state.closed.values())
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
            state.open.add(index, state.closed[index].widened())
            state.closed.take(index)
        state.next = frontier if state.closed else None
        state.last = None
        self.recompute()

    def unfinished(self, last: int) -> Cells:
        """The window that would end with this pane, as far as it has come."""
        inside = [p.widened() for i, p in self.state.closed.items() if i > last - self._per_window]
        first, *others = [*inside, *self.state.open.values()]
        return sum(others, first)

    def recompute(self) -> None:
        self._total.reset(self.state.closed.values())

    def window(self) -> Cells:
        total = self._total.rows
        if len(total) == 1:
            return Cells(self._empty.slots, total.copy())
        present = total[:, 0] > 0  # the first column counts records
        present[WHOLE] = True
        slots = np.flatnonzero(present)
        return Cells(slots, total[slots])
