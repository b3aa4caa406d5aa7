"""How far each source of time has come: a file, a partition or a sender of tallies.

Event time waits for the slowest. A source is waited for while it has a backlog, and for a while
after its times last moved on. So one whose clock is stuck, or whose records are all rejected, is
soon given up, and one that is over a year behind the others at once.
"""

import heapq
from collections.abc import Collection
from logging import WARNING

from monitor._base.clock import SECOND, Clock
from monitor._base.errors import Refusal
from monitor._base.logs import log
from monitor._base.state import State, States
from monitor._config.sources import HttpSource, SourceConfig
from monitor._tally.timeline import LEAP

MOST_SENDERS = 10_000
_UNKNOWN = -(1 << 62)
_SPARE = 1000
_EXPECTED = ""
"""Stands for the senders that have not called yet."""


class WatermarksState(State):
    highs: dict[str, int] = {}
    """How far each partition or sender has come."""


class Watermarks:
    """Holds event time back to the slowest partition or sender."""

    def __init__(self, stream: str, config: SourceConfig, clock: Clock, states: States) -> None:
        self._clock = clock
        self._stream = stream
        self._config = config if isinstance(config, HttpSource) else None
        self.state = states.keep("watermarks", WatermarksState())
        self.partitions: Collection[str] = ()
        """Those that are not idle."""
        self._slowest: list[tuple[int, str]] | None = None
        self._heard: dict[str, float] = {}
        self._given_up: dict[str, int] = {}
        self._gathered: set[str] = set()
        self._last = 0.0

    def resume(self) -> None:
        """Give the senders from before a restart their full time to call again."""
        if self._config and self.state.highs:
            expected = [_EXPECTED] if len(self.state.highs) < self._config.senders else []
            self._heard = dict.fromkeys([*self.state.highs, *expected], self._clock.elapsed())
            self._gathered = set(self.state.highs)

    def reach(self, name: str, moment: int) -> bool:
        """Note how far a source has come, and say whether it has moved on."""
        if moment <= self.state.highs.get(name, _UNKNOWN):
            return False
        self.state.highs[name] = moment
        if name in self._heard:
            self._heard[name] = self._clock.elapsed()
        return True

    def wait_for(self, partitions: Collection[str]) -> None:
        self.partitions = partitions
        self._slowest = None
        highs = self.state.highs
        if not self._config and len(highs) > 2 * len(partitions) + _SPARE:  # files come and go
            self.state.highs = {name: highs[name] for name in partitions if name in highs}

    def _waited_for(self) -> list[tuple[int, str]]:
        highs = self.state.highs
        sources = [(highs.get(name, _UNKNOWN), name) for name in (*self.partitions, *self._heard)]
        oldest = max(highs.values(), default=0) - LEAP
        return [(high, name) for high, name in sources if high == _UNKNOWN or high > oldest]

    def ceiling(self, but: str | None = None) -> int | None:
        """How far all but one have come; None if there are no others to wait for. Partitions are
        looked at once after each ``wait_for``, since there may be thousands."""
        if self._slowest is None or self._config:
            self._slowest = heapq.nsmallest(2, self._waited_for())
        return next((high for high, name in self._slowest if name != but), None)

    def ahead(self, by: int) -> list[str]:
        slowest = min((high for high, _ in self._waited_for() if high != _UNKNOWN), default=None)
        return (
            [] if slowest is None else [p for p, t in self.state.highs.items() if t > slowest + by]
        )

    def rewind(self, moment: int) -> None:
        self.state.highs = {name: min(high, moment) for name, high in self.state.highs.items()}
        self._slowest = None

    @property
    def senders(self) -> int:
        return len(self._heard.keys() - {_EXPECTED})

    def hear(self, sender: str, high: int | None) -> None:
        """Note a sender's call. It is waited for from its first time that is still of use."""
        assert self._config
        if sender not in self._heard and len(self._heard) >= MOST_SENDERS:
            raise Refusal(429, f"this stream has its limit of {MOST_SENDERS:,} senders at a time")
        self.tick()
        now = self._clock.elapsed()
        if high is None or high <= self._given_up.get(sender, _UNKNOWN):
            return
        if not self._heard:
            self._heard[_EXPECTED] = now
            self._gathered = set()
        self._heard.setdefault(sender, now)
        if _EXPECTED in self._heard:
            self._gathered.add(sender)
            if len(self._gathered) >= self._config.senders:
                del self._heard[_EXPECTED]

    def hold(self, sender: str, moment: int) -> None:
        """Wait for a sender whose tallies cannot be taken yet, but only once."""
        if sender in self._heard or sender in self._given_up:
            return
        self.hear(sender, moment)
        self.reach(sender, moment)

    def leave(self, sender: str) -> None:
        self._heard.pop(sender, None)
        self.state.highs.pop(sender, None)

    def tick(self) -> None:
        """Give up silent senders, as input comes. A silence of all is an outage, and ends none."""
        now = self._clock.elapsed()
        if not self._config or now - self._last < 0.1:
            return
        timeout = self._config.sender_timeout / SECOND
        if now - self._last > timeout / 2:
            # It still counts for something, or rare callers would wait for ever for one that died.
            excused = now - self._last - timeout / 2
            self._heard = {name: min(t + excused, now) for name, t in self._heard.items()}
        self._last = now
        for name in [name for name, heard in self._heard.items() if now - heard > timeout]:
            who = (
                f"the sender {name!r}, whose times have stopped" if name else "more senders to call"
            )
            log(WARNING, "sender_timeout", f"no longer waiting for {who}", stream=self._stream)
            self._given_up[name] = self.state.highs.get(name, _UNKNOWN)
            if len(self._given_up) > MOST_SENDERS:
                del self._given_up[next(iter(self._given_up))]
            self.leave(name)
