"""What a worker publishes. It is never changed, so readers need no lock."""

from collections.abc import Mapping
from dataclasses import dataclass

from monitor._alerts.board import Alert, Subject
from monitor._engine.engine import Window
from monitor._plan import Plan
from monitor._records.batch import SegmentKey
from monitor._stream import Rejection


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

    def alerts(self, now: int) -> list[Alert]:
        held = {alert.subject: alert for alert, until in self.held if until > now}
        return list((held | {alert.subject: alert for alert in self.firing}).values())


@dataclass(frozen=True, eq=False)
class Snapshot:
    plan: Plan
    results: Results
    accepted: int
    rejected: Mapping[str, int]
    rejections: tuple[Rejection, ...]
    overflowed: int
    last_record: int | None
    """The wall time at which a record was last accepted."""
    lag: float | None
    connected: bool
    rule_differs: bool

    def is_silent(self, now: int) -> bool:
        age = self.plan.config.window.stale_after
        return self.last_record is not None and now - self.last_record > age

    def window(self, now: int) -> Window | None:
        """The latest window, unless it is too old to show."""
        return None if self.is_silent(now) else self.results.window
