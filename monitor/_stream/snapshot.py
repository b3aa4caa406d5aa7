"""What a stream shows of itself. A snapshot is never changed, so its readers need no lock."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Floats
from monitor._base.clock import MINUTE
from monitor._base.state import States
from monitor._data.alerts import Alert, Event, Incident, Subject
from monitor._data.answers import ReviewerFigures
from monitor._data.batch import SegmentKey
from monitor._data.counters import Counters
from monitor._data.figures import Figures
from monitor._data.reference import ENOUGH_PER_CLASS
from monitor._data.rows import WHOLE
from monitor._periods.reading import PeriodReader
from monitor._plan.plan import Plan
from monitor._stream.engine import Engine
from monitor._stream.history import History


@dataclass(frozen=True, eq=False)
class Results:
    """The part that changes only when a window closes."""

    window: Figures | None
    firing: tuple[Alert, ...]
    incidents: tuple[Incident, ...]
    past_incidents: tuple[Incident, ...]
    held: tuple[tuple[Alert, int], ...]
    alert_totals: Mapping[tuple[Subject, SegmentKey, str], int]
    alert_series: Mapping[str, list[tuple[str, str, str]]]
    """For each kind that is on, the alerts that the whole stream can have."""
    primary: str
    trend: list[tuple[float, float]]
    """Each class's mean and standard deviation."""
    baseline: list[float] | None
    audit_biased: bool
    label_doubts: list[str]
    """Why the labels do not count."""
    history: tuple[Floats, ...]
    events: tuple[Event, ...]
    periods: PeriodReader | None
    newest: int
    """The event time of the newest records that the window has, to within a step."""
    stopped: Mapping[SegmentKey, int]
    """The segments that no longer send, each with the end of its last pane."""

    @classmethod
    def of(cls, plan: Plan, engine: Engine) -> Self:
        history = engine.history or History(plan, States())
        latest = engine.latest if plan.config.has_windows else None
        shown = latest if latest and latest.is_shown else None
        firing = engine.alerts.active.firing()
        baseline = plan.index.by_class(engine.alerts.baselines.shares(plan.index.whole))[WHOLE]
        pane, newest = engine.panes.state.last or (0, 0)
        if plan.config.window.size.is_time and (closed := engine.panes.state.closed):
            newest = (next(reversed(closed)) + 1) * plan.config.window.stride.amount
        idle = engine.slots.idle_since(pane) if latest else {}
        return cls(
            window=shown,
            firing=firing,
            incidents=tuple(history.incidents.current(shown, firing)),
            past_incidents=tuple(history.incidents.state.past),
            held=tuple(history.state.held.values()),
            alert_totals=dict(engine.alerts.active.state.totals),
            alert_series=engine.alerts.series(engine.primary),
            primary=engine.primary,
            trend=history.state.trend.get(),
            baseline=None if np.isnan(baseline).all() else baseline.tolist(),
            audit_biased=engine.labels.is_biased,
            label_doubts=sorted({x.message for x in engine.labels.gate.state.doubts.values()}),
            history=history.points(),
            events=tuple(history.state.events),
            periods=engine.periods.reader() if plan.config.periods else None,
            newest=newest,
            stopped=history.stopped(idle, plan.config.window, pane),
        )

    def alerts(self, now: int) -> list[Alert]:
        held = {alert.subject: alert for alert, until in self.held if until > now}
        shown = held | {alert.subject: alert for alert in self.firing}
        # Not by slot, since which one a segment got depends on when panes closed.
        return sorted(shown.values(), key=lambda alert: (alert.segment, alert.subject[1:]))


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
    lag: float | None
    """How long after their event time records arrive, in seconds."""
    senders: int
    rule_differs: bool
    question: str | None
    """A doubt about what the records mean."""
    reviewers: Mapping[str, ReviewerFigures]
    gold_labels: list[int]
    """Of each class, that have rows and count."""
    sealed: int | None
    """The end of the last day that ``update`` has closed."""
    baselines_edition: int
    """It rises with each change of baselines that a replica should take."""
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
        return last is not None and self.is_too_long(now - last)

    def is_too_long(self, silence: int) -> bool:
        """For a window's estimate to stand. Periods alone may be loaded at any pace."""
        config = self.plan.config
        return config.has_windows and silence > config.window.stale_after

    @property
    def is_stalled(self) -> bool:
        """Whether records have been coming for far longer than a time window should take to
        close."""
        window = self.plan.config.window
        counters = self.counters
        patience = 2 * window.stride.amount + window.lateness + min(window.stale_after, 5 * MINUTE)
        since = counters.waiting_since
        last = counters.last_record or 0
        is_timed = self.plan.config.has_windows and window.size.is_time
        return is_timed and since is not None and last - since > patience

    def window(self, now: int) -> Figures | None:
        """The latest window, unless it is too old to show."""
        return None if self.is_silent(now) else self.results.window

    def incidents(self, now: int) -> list[Incident]:
        """Those that are open. A silent stream's have no current figure."""
        opened = self.results.incidents
        return (
            [replace(incident, now=None) for incident in opened]
            if self.is_silent(now)
            else list(opened)
        )
