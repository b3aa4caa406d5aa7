"""Keeps tallies by pane and segment, and slides a window's sum over them."""

import msgspec
import numpy as np

from mlquantify.typing import Ints
from monitor._base.arrays import numbered
from monitor._base.state import State, States
from monitor._data.cells import Cells, Summer, Table, by_bucket
from monitor._data.rows import WHOLE
from monitor._plan.layout import RECORDS
from monitor._plan.plan import Plan
from monitor._tally.sliding import SlidingSum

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
    def __init__(self, plan: Plan, states: States) -> None:
        layout = plan.layout
        self._index = plan.index
        self._per_window = plan.config.window.panes
        self._has_several_models = len(plan.versions) > 1
        self._empty = Cells(plan.index.whole, np.zeros((plan.index.problems, layout.width)))
        self._total = SlidingSum(plan.rows, layout.width, layout.squared_weights)
        self.state = states.keep("panes", PanesState())

    def add(
        self, panes: Ints, days: Ints | None, slots: Ints | None, summer: Summer
    ) -> list[tuple[int, Cells]]:
        """Tally records into their open panes. It gives the same tallies by day, or under day 0."""
        distinct = np.zeros(1, dtype=int)
        if days is not None:  # one tally serves both its pane and its day
            distinct, in_day = numbered(days)
            panes = panes * len(distinct) + in_day
        by_day = []
        for bucket, cells in by_bucket(panes, slots, summer):
            pane, day = divmod(bucket, len(distinct))
            self.state.open.add(pane, cells)
            by_day.append((int(distinct[day]), cells))
        return by_day

    def due_before(self, frontier: int) -> int | None:
        """The pane that closes next, if it is before this one. Of a run of empty windows only the
        first closes, so a long gap costs nothing."""
        state = self.state
        pane = min(state.open, default=frontier) if state.next is None else state.next
        return pane if pane < frontier else None

    def close(self, pane: int) -> Cells:
        """Make the window end with the pane that is due, and give that pane's tallies."""
        state = self.state
        cells = state.open.take(pane) or self._empty
        if cells is not self._empty:
            state.closed.put(pane, cells.narrowed() if self._has_several_models else cells)
            self._total.add(cells)
        if expired := state.closed.take(pane - self._per_window):
            self._total.remove(expired, state.closed.values())
        if pane % self._per_window == 0 or not state.closed:
            self.recompute()  # so that rounding errors cannot pile up
        state.next = pane + 1 if state.closed else None
        return cells

    def is_in_gap(self, index: int) -> bool:
        """Whether its window goes unjudged. In a run of empty panes, only ten in a window's length
        are judged."""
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
        """The latest window's tallies: the whole stream's, and each segment's that has records."""
        total = self._total.sums
        if len(total) == self._index.problems:
            return Cells(self._empty.rows, total.copy())
        is_present = total[:: self._index.problems, RECORDS] > 0
        is_present[WHOLE] = True
        rows = self._index.rows_of(np.flatnonzero(is_present))
        return Cells(rows, total[rows])
