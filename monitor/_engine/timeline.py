"""Event time: how far each source has come, which pane a record falls in, and when panes close."""

import time
from collections.abc import Collection
from logging import WARNING
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Ints
from monitor._clock import DAY, SECOND
from monitor._config.sources import HttpSource, SourceConfig
from monitor._config.stream import WindowConfig
from monitor._errors import Refusal
from monitor._logs import log
from monitor._state import State

# One record far ahead of all others would make them all late. A leap of over a year is believed
# only once this many records in a row have made it.
_LEAP = 365 * DAY
_LEAP_WITNESSES = 10


class Placement(NamedTuple):
    panes: Ints
    frontier: Ints
    """After each record, the first pane that is still open. A record behind it is late."""
    newest: Ints
    """After each record, the latest event time so far."""


class TimelineState(State):
    seen: int = 0
    newest: int | None = None
    """The watermark: event time, as far as every partition or sender has come."""
    highest: int | None = None
    leaping: int = 0
    began: int | None = None
    """The first record's time."""


class Timeline:
    def __init__(self, window: WindowConfig) -> None:
        self._window, self._step = window, window.stride.amount
        self.state = TimelineState()

    @property
    def frontier(self) -> int:
        """The first pane that is still open."""
        if not self._window.size.is_time:
            return self.state.seen // self._step
        return self.settled // self._step

    @property
    def settled(self) -> int:
        """No record from before this time is still waited for."""
        return (self.state.newest or 0) - self._window.lateness

    def begin(self, moment: int) -> None:
        if self.state.began is None and self.state.highest is None:
            self.state.began = moment

    def covered(self, start: int, end: int) -> float:
        """The part of a window's span that lies after the stream began."""
        if self.state.began is None or not self._window.size.is_time:
            return 1.0
        return min(max((end - self.state.began) / (end - start), 0.0), 1.0)

    def strays(self, ts: Ints) -> list[int]:
        """The records that leap far ahead on their own."""
        leap = max(_LEAP, 10 * self._window.size.amount)
        newest = int(ts[0]) if self.state.highest is None else self.state.highest
        if not self._window.size.is_time or ts.max() - newest <= leap:
            self.state.leaping = 0
            return []
        found = []
        for row, moment in enumerate(ts.tolist()):
            self.state.leaping = self.state.leaping + 1 if moment - newest > leap else 0
            if 0 < self.state.leaping < _LEAP_WITNESSES:
                found.append(row)
            else:
                newest, self.state.leaping = max(newest, moment), 0
        return found

    def place(self, ts: Ints, arrival: int, ceiling: int | None = None) -> Placement:
        """``ceiling`` is how far the other partitions have come."""
        # A sender whose clock runs fast must not close panes on the others.
        newest = np.maximum.accumulate(np.minimum(ts, arrival))
        self.begin(int(ts[0]))
        self.reach(int(newest[-1]))
        if ceiling is not None and self._window.size.is_time:
            np.minimum(newest, ceiling, out=newest)
        if self.state.newest is not None:
            np.maximum(newest, self.state.newest, out=newest)
        self.state.newest = int(newest[-1])
        first, self.state.seen = self.state.seen, self.state.seen + len(ts)
        if self._window.size.is_time:
            frontier = (newest - self._window.lateness) // self._step
            return Placement(ts // self._step, frontier, newest)
        panes = np.arange(first, self.state.seen + 1) // self._step
        return Placement(panes[:-1], panes[1:], newest)

    def reach(self, moment: int) -> None:
        self.state.highest = (
            moment if self.state.highest is None else max(self.state.highest, moment)
        )

    def advance(self, moment: int) -> int:
        """Move event time on without a record, and return the frontier."""
        self.state.newest = moment if self.state.newest is None else max(self.state.newest, moment)
        return self.frontier

    def bounds(self, pane: int) -> tuple[int, int]:
        """Of the window that ends with a pane."""
        end = (pane + 1) * self._step
        start = end - self._window.size.amount
        if self._window.size.is_time:
            return start, end
        return max(start, 0), min(end, self.state.seen)


MOST_SENDERS = 10_000
_UNKNOWN = -(1 << 62)
_EXPECTED = ""
"""Stands for the senders that have not called yet."""


class WatermarksState(State):
    highs: dict[str, int] = {}
    """How far each partition or sender has come."""


class Watermarks:
    """Holds event time back to the slowest partition or sender."""

    def __init__(self, stream: str, config: SourceConfig) -> None:
        self._stream = stream
        self._config = config if isinstance(config, HttpSource) else None
        self.state = WatermarksState()
        self.partitions: Collection[str] = ()
        """Those that are not idle."""
        self._heard: dict[str, float] = {}
        self._gathered: set[str] = set()
        self._last = 0.0

    def resume(self) -> None:
        """Senders from before a restart get their full time to call again."""
        if self._config and self.state.highs:
            expected = [_EXPECTED] * (len(self.state.highs) < self._config.senders)
            self._heard = dict.fromkeys([*self.state.highs, *expected], time.monotonic())
            self._gathered = set(self.state.highs)

    def reach(self, name: str, moment: int) -> None:
        self.state.highs[name] = max(self.state.highs.get(name, moment), moment)

    def ceiling(self, but: str | None = None) -> int | None:
        """How far all but one have come; None if there are no others to wait for."""
        names = (name for name in (*self.partitions, *self._heard) if name != but)
        return min((self.state.highs.get(name, _UNKNOWN) for name in names), default=None)

    def ahead(self, by: int) -> list[str]:
        slowest = min(
            (self.state.highs[p] for p in self.partitions if p in self.state.highs), default=None
        )
        return (
            [] if slowest is None else [p for p, t in self.state.highs.items() if t > slowest + by]
        )

    @property
    def senders(self) -> int:
        return len(self._heard.keys() - {_EXPECTED})

    def hear(self, sender: str) -> None:
        assert self._config
        if sender not in self._heard and len(self._heard) >= MOST_SENDERS:
            raise Refusal(429, f"this stream has its limit of {MOST_SENDERS:,} senders at a time")
        self.tick(now := time.monotonic())
        if not self._heard:
            self._heard[_EXPECTED], self._gathered = now, set()
        self._heard[sender] = now
        if _EXPECTED in self._heard:
            self._gathered.add(sender)
            if len(self._gathered) >= self._config.senders:
                del self._heard[_EXPECTED]

    def leave(self, sender: str) -> None:
        self._heard.pop(sender, None)
        self.state.highs.pop(sender, None)

    def tick(self, now: float) -> None:
        """Called as input comes. A silence of all senders is an outage, and times nobody out."""
        if not self._config or now - self._last < 0.1:
            return
        timeout = self._config.sender_timeout / SECOND
        if now - self._last > timeout / 2:
            # It still counts for something, or rare callers would wait for ever for one that died.
            excused = now - self._last - timeout / 2
            self._heard = {name: min(t + excused, now) for name, t in self._heard.items()}
        self._last = now
        for name in [name for name, heard in self._heard.items() if now - heard > timeout]:
            who = f"the sender {name!r}, which is silent" if name else "more senders to call"
            log(WARNING, "sender_timeout", f"no longer waiting for {who}", stream=self._stream)
            self.leave(name)
