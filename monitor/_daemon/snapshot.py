"""What a worker publishes. It is never changed, so readers need no lock."""

from collections.abc import Mapping
from dataclasses import dataclass

from mlquantify.typing import Floats
from monitor._alerts.board import Alert, Subject
from monitor._engine.engine import Window
from monitor._plan import Plan
from monitor._records.batch import SegmentKey
from monitor._stream import Rejection
from monitor._views.history import Happening


@dataclass(frozen=True, eq=False)
class Results:
    """The part that changes only when a window closes."""

    window: Window | None
    firing: tuple[Alert, ...]
    held: tuple[tuple[Alert, int], ...]
    alert_totals: Mapping[tuple[Subject, SegmentKey, str], int]
    primary: str
    trend: list[tuple[float, float]]
    baseline: list[float] | None
    audit_biased: bool
    history: tuple[Floats, ...]
    happenings: tuple[Happening, ...]

    def alerts(self, now: int) -> list[Alert]:
        held = {alert.subject: alert for alert, until in self.held if until > now}
        found = held | {alert.subject: alert for alert in self.firing}
        # Not by slot, since which one a segment got depends on when panes closed.
        return sorted(found.values(), key=lambda alert: (alert.segment, alert.subject[1:]))


@dataclass(frozen=True, eq=False)
class Counters:
    accepted: int
    rejected: Mapping[str, int]
    rejections: tuple[Rejection, ...]
    labels: Mapping[str, int]
    overflowed: int
    duplicates: int
    resets: int
    senders: int
    last_record: int | None
    """The wall time at which a record was last accepted."""
    lag: float | None
    rule_differs: bool


@dataclass(frozen=True, eq=False)
class Snapshot:
    plan: Plan
    results: Results
    counters: Counters
    connected: bool
    backlog: int | None
    """Messages that the source has waiting."""
    problem: str | None = None
    """Why nothing can be stored."""

    def is_silent(self, now: int) -> bool:
        last = self.counters.last_record
        return last is not None and now - last > self.plan.config.window.stale_after

    def window(self, now: int) -> Window | None:
        """The latest window, unless it is too old to show."""
        return None if self.is_silent(now) else self.results.window
