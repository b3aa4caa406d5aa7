"""Decides which pane each record falls in, and when panes close."""

from dataclasses import dataclass

import numpy as np

from mlquantify.typing import Ints
from monitor._config.window import WindowConfig
from monitor._records.clock import DAY

# One record far ahead of all others would make them all late. A leap of over a year is believed
# only once this many records in a row have made it.
_LEAP = 365 * DAY
_LEAP_WITNESSES = 10


@dataclass(frozen=True)
class Placement:
    panes: Ints
    frontier: Ints
    """After each record, the first pane that is still open. A record behind it is late."""
    newest: Ints
    """After each record, the latest event time so far."""


class Timeline:
    def __init__(self, window: WindowConfig) -> None:
        self._window, self._step = window, window.stride.amount
        self.seen = 0
        self.newest: int | None = None
        """The watermark: event time, as far as every partition or sender has come."""
        self.highest: int | None = None
        self.leaping = 0

    @property
    def frontier(self) -> int:
        """The first pane that is still open."""
        if not self._window.size.is_time:
            return self.seen // self._step
        return ((self.newest or 0) - self._window.lateness) // self._step

    def strays(self, ts: Ints) -> list[int]:
        """The records that leap far ahead on their own."""
        leap = max(_LEAP, 10 * self._window.size.amount)
        newest = int(ts[0]) if self.highest is None else self.highest
        if not self._window.size.is_time or ts.max() - newest <= leap:
            self.leaping = 0
            return []
        found = []
        for row, moment in enumerate(ts.tolist()):
            self.leaping = self.leaping + 1 if moment - newest > leap else 0
            if 0 < self.leaping < _LEAP_WITNESSES:
                found.append(row)
            else:
                newest, self.leaping = max(newest, moment), 0
        return found

    def place(self, ts: Ints, arrival: int, ceiling: int | None = None) -> Placement:
        """``ceiling`` is how far the other partitions have come."""
        # A sender whose clock runs fast must not close panes on the others.
        newest = np.maximum.accumulate(np.minimum(ts, arrival))
        self.reach(int(newest[-1]))
        if ceiling is not None and self._window.size.is_time:
            np.minimum(newest, ceiling, out=newest)
        if self.newest is not None:
            np.maximum(newest, self.newest, out=newest)
        self.newest = int(newest[-1])
        first, self.seen = self.seen, self.seen + len(ts)
        if self._window.size.is_time:
            frontier = (newest - self._window.lateness) // self._step
            return Placement(ts // self._step, frontier, newest)
        panes = np.arange(first, self.seen + 1) // self._step
        return Placement(panes[:-1], panes[1:], newest)

    def reach(self, moment: int) -> None:
        self.highest = moment if self.highest is None else max(self.highest, moment)

    def advance(self, moment: int) -> int:
        """Move event time on without a record, and return the frontier."""
        self.newest = moment if self.newest is None else max(self.newest, moment)
        return self.frontier

    def bounds(self, pane: int) -> tuple[int, int]:
        """Of the window that ends with a pane."""
        end = (pane + 1) * self._step
        start = end - self._window.size.amount
        if self._window.size.is_time:
            return start, end
        return max(start, 0), min(end, self.seen)
