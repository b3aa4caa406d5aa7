"""What a stream shows of itself. A snapshot is never changed, so its readers need no lock."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import msgspec

from mlquantify.typing import Floats
from monitor._base.clock import MINUTE
from monitor._base.state import State
from monitor._data.batch import SegmentKey
from monitor._data.faults import Fault
from monitor._data.reference import ENOUGH_PER_CLASS
from monitor._engine.history import PastEvent
from monitor._engine.incidents.incident import Incident
from monitor._engine.periods.calendars import Calendars
from monitor._engine.plan import Plan
from monitor._engine.windows import Alert, Document, Subject, Window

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
    """These outlive a change of model or window."""

    accepted: int = 0
    rejected: Counter[str] = msgspec.field(default_factory=Counter)
    rejections: tuple[Rejection, ...] = ()
    labels: Counter[str] = msgspec.field(default_factory=Counter)
    reviews: Counter[str] = msgspec.field(default_factory=Counter)
    duplicates: int = 0
    repeated: int = 0
    resets: int = 0
    last_record: int | None = None
    """The wall time at which a record was last accepted."""
    waiting_since: int | None = None
    """The same for the first record since a window last closed."""
    gaps: int = 0
    rejected_lately: float = 0.0
    """The part of the last hundred or so records that was left out."""
    rejected_in_a_row: int = 0
    """Since the last batch that had a usable record."""
    lag: float | None = None
    """How long after their event time records arrive, in seconds."""

    def note_batch(self, good: int, bad: int) -> None:
        """Call it before they are counted."""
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


@dataclass(frozen=True, eq=False)
class Results:
    """The part that changes only when a window closes."""

    window: Window | None
    firing: tuple[Alert, ...]
    incidents: tuple[Incident, ...]
    past_incidents: tuple[Incident, ...]
    held: tuple[tuple[Alert, int], ...]
    alert_totals: Mapping[tuple[Subject, SegmentKey, str], int]
    alert_series: Mapping[str, list[tuple[str, str, str]]]
    """For each kind that is on, the alerts that the whole stream can have."""
    primary: str
    trend: list[tuple[float, float]]
    baseline: list[float] | None
    audit_biased: bool
    history: tuple[Floats, ...]
    events: tuple[PastEvent, ...]
    calendar: Calendars | None
    newest: int
    """The event time of the newest records that the window has, to within a step."""
    stopped: Mapping[SegmentKey, int]
    """The segments that no longer send, each with the end of its last pane."""

    def alerts(self, now: int) -> list[Alert]:
        held = {alert.subject: alert for alert, until in self.held if until > now}
        found = held | {alert.subject: alert for alert in self.firing}
        # Not by slot, since which one a segment got depends on when panes closed.
        return sorted(found.values(), key=lambda alert: (alert.segment, alert.subject[1:]))


class RefusedPost(NamedTuple):
    time: int
    status: int
    error: str


class SinkStatus(NamedTuple):
    problem: str | None
    backlog: int
    """The windows that are still to be written."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    plan: Plan
    results: Results
    counters: Counters
    overflowed: int
    senders: int
    rule_differs: bool
    question: str | None
    """A doubt about what the records mean."""
    rejected_in_a_row: int
    """In whole batches, or for a replay, at the end of its file."""
    reviewers: Mapping[str, Document]
    gold_labels: list[int]
    """Of each class, that have rows and count."""
    sealed: int | None
    """The end of the last day that ``update`` has closed."""
    connected: bool = True
    backlog: int | None = None
    """Messages that the source has waiting."""
    problem: str | None = None
    """Why nothing can be stored."""
    source_problem: str | None = None
    sink: SinkStatus | None = None
    refused: RefusedPost | None = None
    """The latest post of records that was turned down whole."""

    def without_records(self) -> "Snapshot":
        hidden = "add this host's name to `allowed_hosts` to see the record and its fault"
        rejections = tuple(replace(r, message=hidden, record="") for r in self.counters.rejections)
        return replace(self, counters=msgspec.structs.replace(self.counters, rejections=rejections))

    @property
    def can_refit(self) -> bool:
        return min(self.gold_labels) >= ENOUGH_PER_CLASS

    def is_silent(self, now: int) -> bool:
        last = self.counters.last_record
        return last is not None and now - last > self.plan.config.window.stale_after

    @property
    def is_stalled(self) -> bool:
        """Whether records have been coming for far longer than a time window should take to
        close."""
        window = self.plan.config.window
        counters = self.counters
        patience = 2 * window.stride.amount + window.lateness + min(window.stale_after, 5 * MINUTE)
        since = counters.waiting_since
        last = counters.last_record or 0
        return window.size.is_time and since is not None and last - since > patience

    def window(self, now: int) -> Window | None:
        """The latest window, unless it is too old to show."""
        return None if self.is_silent(now) else self.results.window

    def incidents(self, now: int) -> list[Incident]:
        """Those that are open. A silent stream's have no current figure."""
        found = self.results.incidents
        return [replace(own, now=None) for own in found] if self.is_silent(now) else list(found)
