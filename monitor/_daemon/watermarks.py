"""Holds event time back to the slowest partition or sender."""

import time
from collections.abc import Collection
from logging import WARNING

from monitor._config.sources import HttpSource, SourceConfig
from monitor._errors import Refusal
from monitor._logs import log
from monitor._records.clock import SECOND

MOST_SENDERS = 10_000
_UNKNOWN = -(1 << 62)
_EXPECTED = ""
"""Stands for the senders that have not called yet."""


class Watermarks:
    def __init__(self, stream: str, config: SourceConfig) -> None:
        self._stream = stream
        self._config = config if isinstance(config, HttpSource) else None
        self.highs: dict[str, int] = {}
        """How far each partition or sender has come."""
        self.partitions: Collection[str] = ()
        """Those that are not idle."""
        self._heard: dict[str, float] = {}
        self._gathered: set[str] = set()
        self._last = 0.0

    def resume(self) -> None:
        """Senders from before a restart get their full time to call again."""
        if self._config and self.highs:
            expected = [_EXPECTED] * (len(self.highs) < self._config.senders)
            self._heard = dict.fromkeys([*self.highs, *expected], time.monotonic())
            self._gathered = set(self.highs)

    def reach(self, name: str, moment: int) -> None:
        self.highs[name] = max(self.highs.get(name, moment), moment)

    def ceiling(self, but: str | None = None) -> int | None:
        """How far all but one have come; None if there are no others to wait for."""
        names = (name for name in (*self.partitions, *self._heard) if name != but)
        return min((self.highs.get(name, _UNKNOWN) for name in names), default=None)

    def ahead(self, by: int) -> list[str]:
        slowest = min((self.highs[p] for p in self.partitions if p in self.highs), default=None)
        return [] if slowest is None else [p for p, t in self.highs.items() if t > slowest + by]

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
        self.highs.pop(sender, None)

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
