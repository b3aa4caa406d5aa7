"""Decides which of a topic's partitions event time must wait for."""

import time
from collections.abc import Collection, Iterable

# A partition that was taken away often comes straight back, with a backlog.
_REBALANCE_SECONDS = 60
_UNASSIGNED = "unassigned"


class Idleness:
    """A partition is idle while it is at its end, and has long given no usable record."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadlines: dict[str, float] = {}
        """Of the partitions that are ours."""
        self._lost: dict[str, float] = {}
        self._at_end: set[str] = set()

    def assign(self, name: str) -> None:
        self._deadlines[name] = time.monotonic() + self._seconds
        self._lost.pop(name, None)

    def lose(self, name: str) -> None:
        self._deadlines.pop(name, None)
        self._at_end.discard(name)
        self._lost[name] = time.monotonic() + _REBALANCE_SECONDS

    def set_at_end(self, name: str, at_end: bool) -> None:
        (self._at_end.add if at_end else self._at_end.discard)(name)

    def renew(self, names: Iterable[str] | None = None) -> None:
        """Starts the wait again for these partitions, or for all."""
        chosen = self._deadlines.keys() & (self._deadlines if names is None else names)
        self._deadlines |= dict.fromkeys(chosen, time.monotonic() + self._seconds)

    @property
    def is_caught_up(self) -> bool:
        return bool(self._deadlines) and self._deadlines.keys() <= self._at_end

    def active(self) -> Collection[str]:
        now = time.monotonic()
        ours = [n for n, due in self._deadlines.items() if due >= now or n not in self._at_end]
        lost = [name for name, due in self._lost.items() if due >= now]
        return [*ours, *lost] if self._deadlines else [_UNASSIGNED]
