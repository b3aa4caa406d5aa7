"""Counts, by day, the records that are in no figure."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import msgspec

from mlquantify.typing import Array
from monitor._base.state import State, States, TrackedDict
from monitor._data.names import spelt

LOST = "lost"
OTHER_CLASSES = "other_classes"
"""These two are reasons too, beside those of rejections."""
_MOST_IDS = 100_000
_IDS_PER_ENTRY = 1000


def rejected_in(left_out: Mapping[str, int]) -> int:
    return sum(n for reason, n in left_out.items() if reason not in (LOST, OTHER_CLASSES))


class Rejected(NamedTuple):
    day: int
    reason: str
    ids: list[str]


class LeftOutState(State):
    counts: TrackedDict[dict[str, int]] = msgspec.field(
        default_factory=lambda: TrackedDict(dict[str, int])
    )
    rejected: TrackedDict[Rejected] = msgspec.field(default_factory=lambda: TrackedDict(Rejected))
    """The ids of the newest, in case they are mended and sent again."""
    before_restore: dict[int, int] = {}
    """The records that some days would have, had a restore not replaced the state."""
    lost_until: int = 0
    """The newest record's time in that state. Those up to it are taken to be sent again."""


class LeftOut:
    def __init__(self, states: States) -> None:
        self.state = states.keep("left_out", LeftOutState())
        self.resume()

    def resume(self) -> None:
        self._entries = {id_: at for at, entry in self.state.rejected.items() for id_ in entry.ids}

    def add(self, day: int, reason: str, records: int, ids: Iterable[str] = ()) -> None:
        """Count records, some of which have these ids. One that is rejected twice counts once."""
        ids = list(ids)
        new = [id_ for id_ in dict.fromkeys(ids) if id_ not in self._entries]
        self._count(day, reason, records - len(ids) + len(new))
        if not new:
            return
        rejected = self.state.rejected
        at = next(reversed(rejected), 0)
        last = rejected.get(at)
        has_room = last and last[:2] == (day, reason) and len(last.ids) < _IDS_PER_ENTRY
        at += not has_room
        rejected.put(at, Rejected(day, reason, [*(last.ids if last and has_room else ()), *new]))
        self._entries |= dict.fromkeys(new, at)
        while len(self._entries) > _MOST_IDS and len(rejected) > 1:
            self._forget(next(iter(rejected)))

    def mend(self, ids: Array) -> set[int]:
        """Take the ids of records that have been counted, and give the days that lacked them."""
        if not (self._entries and (mended := self._entries.keys() & spelt(ids))):
            return set()
        days = set()
        for at in set(map(self._entries.pop, mended)):
            entry = self.state.rejected[at]
            rest = [id_ for id_ in entry.ids if id_ not in mended]
            self.state.rejected.put(at, entry._replace(ids=rest))
            self._count(entry.day, entry.reason, len(rest) - len(entry.ids))
            days.add(entry.day)
        return days

    def forget(self, days: range) -> None:
        state = self.state
        for day in [day for day in state.counts if day in days]:
            state.counts.take(day)
        for at in [at for at, entry in state.rejected.items() if entry.day in days]:
            self._forget(at)
        state.before_restore = {
            day: n for day, n in state.before_restore.items() if day not in days
        }

    def _forget(self, at: int) -> None:
        entry = self.state.rejected.take(at)
        for id_ in entry.ids if entry else ():
            del self._entries[id_]

    def _count(self, day: int, reason: str, records: int) -> None:
        counts = Counter(self.state.counts.get(day)) + Counter({reason: records})
        self.state.counts.put(day, dict(counts))
