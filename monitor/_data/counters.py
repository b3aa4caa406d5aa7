"""What a stream counts of its input."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import msgspec

from monitor._base.state import State
from monitor._data.faults import Fault, Faults

RECENT_REJECTIONS = 20
_EXAMPLE_CHARACTERS = 300
_LATELY = 100


@dataclass(frozen=True)
class Rejection:
    time: int
    reason: str
    message: str
    record: str

    @classmethod
    def of(cls, time: int, fault: Fault, record: str) -> Self:
        message, record = (
            text[:limit].encode(errors="replace").decode()  # JSON can hold half a character
            for text, limit in ((fault.message, 1000), (record, _EXAMPLE_CHARACTERS))
        )
        return cls(time, fault.reason.value, message, record)


class Counters(State):
    """Counts of records and labels. They outlive a change of model or window."""

    accepted: int = 0
    late: int = 0
    """Those of them that came too late for their windows, and count only in their periods."""
    rejected: Counter[str] = msgspec.field(default_factory=Counter)
    rejections: tuple[Rejection, ...] = ()
    labels: Counter[str] = msgspec.field(default_factory=Counter)
    reviews: Counter[str] = msgspec.field(default_factory=Counter)
    duplicates: int = 0
    repeated: int = 0
    resets: int = 0
    before_reset: int = 0
    """The records that had been accepted when the windows last started afresh."""
    last_record: int | None = None
    """The wall time at which a record was last accepted."""
    waiting_since: int | None = None
    """The same for the first record since a window last closed."""
    gaps: int = 0
    rejected_lately: float = 0.0
    """The part of the last hundred or so records that was left out."""
    rejected_in_a_row: int = 0
    """Since the last batch that had a usable record."""
    rejected_since: int = 0
    """The rows that were rejected since the last good record."""
    overflowed: int = 0
    """Records whose segment found no free slot."""

    def copy(self) -> Self:
        counts = {name: getattr(self, name).copy() for name in ("rejected", "labels", "reviews")}
        return msgspec.structs.replace(self, **counts)

    def note_faults(self, faults: Faults, text: Callable[[int], str], now: int) -> None:
        """Keep the latest as examples. ``text`` gives a row as it came."""
        latest = sorted(faults)[-RECENT_REJECTIONS:]
        new = (Rejection.of(now, faults[row], text(row)) for row in latest)
        self.rejections = (*self.rejections, *new)[-RECENT_REJECTIONS:]

    def quotes_any_before(self, time: int) -> bool:
        return any(rejection.time < time for rejection in self.rejections)

    def forget_examples_before(self, time: int) -> None:
        self.rejections = tuple(x for x in self.rejections if x.time >= time)

    def note_late(self, records: int) -> None:
        self.accepted += records
        self.late += records

    def note_batch(self, good: int, bad: int) -> None:
        """Follow how many records are rejected. Call it before they are counted."""
        self.rejected_in_a_row = 0 if good else self.rejected_in_a_row + bad
        if good or bad:
            before = min(self.accepted + self.rejected.total(), _LATELY)
            self.rejected_lately = (before * self.rejected_lately + bad) / (before + good + bad)

    @property
    def labels_used(self) -> int:
        return self.labels["inline"] + self.labels["joined"]

    @property
    def backlog(self) -> int:
        """The records that wait for review."""
        return self.reviews["chosen"] - self.reviews["labelled"] - self.reviews["unlabelled"]
