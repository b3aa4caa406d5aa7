"""What a running stream remembers of its results: charts, past alerts, incidents and the trend."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from zlib import crc32

import msgspec
import numpy as np

from mlquantify.typing import Floats
from monitor._alerts import KINDS
from monitor._alerts.incidents import IncidentBook
from monitor._base.running import FadingMoments
from monitor._base.state import State, States
from monitor._config.stream import WindowConfig
from monitor._data.alerts import Alert, Event, Incident, Moment, Subject
from monitor._data.batch import SegmentKey
from monitor._data.cells import Cells, Table
from monitor._data.figures import Figures, WindowFacts
from monitor._data.rows import WHOLE
from monitor._model.methods import AUDITED, TEXTBOOK
from monitor._plan.plan import Plan

MOST_POINTS = 360
_POINTS_PER_WINDOW = 10
_SEGMENT_NUMBERS = 2_000_000
_EVENTS = 200
"""For the whole stream, and as many again for all segments together."""
_MISSED_RECORDS = 50
_HALF_LIFE_IN_WINDOWS = 3
_PAST_INCIDENTS = 100
# A point is these numbers, and then each of the curves for each class. Points are stored.
POINT_HEAD = ("mark", "end", "time", "records", "misfit")
CURVES = ("share", "lower", "upper", "naive", "baseline", "audited", "truth", "textbook")


class HistoryState(State):
    stepwise = True
    trend: FadingMoments
    """Of each class's primary estimate."""
    whole: Table = msgspec.field(default_factory=Table)
    segments: Table = msgspec.field(default_factory=Table)
    events: list[Event] = []
    held: dict[Subject, tuple[Alert, int]] = {}
    """Brief alerts, each with the wall time until which a scrape must see it."""


class History:
    """The oldest points go first, and those of segments sooner where there are many."""

    def __init__(self, plan: Plan, states: States) -> None:
        panes = plan.config.window.panes
        self._every = max(panes // _POINTS_PER_WINDOW, 1)
        self._holds = {kind.name: kind.hold(plan) for kind in KINDS}
        fading = 1 - 0.5 ** (1 / (_HALF_LIFE_IN_WINDOWS * panes))
        trend = FadingMoments(len(plan.model.classes), fading)
        self.state = states.keep("history", HistoryState(trend))
        self.incidents = IncidentBook(plan, _PAST_INCIDENTS, states)

    def add(self, closed: Iterable[Figures], now: int) -> list[Incident]:
        """Take windows that have closed, and give the incidents that they opened or ended."""
        incidents = []
        for figures in closed:
            if (window := figures.window) and window.is_judged:
                if window.is_complete:
                    self._add_point(figures, window)
                incidents += self.follow(figures, figures.alerts, window.events, window.at, now)
        return incidents

    def follow(
        self,
        window: Figures | None,
        firing: Sequence[Alert],
        events: Sequence[Event],
        at: Moment,
        now: int,
    ) -> list[Incident]:
        """Take alerts that have fired or cleared, and give the incidents that have changed."""
        state = self.state
        state.held = {subject: held for subject, held in state.held.items() if held[1] > now}
        for event in events:
            self._note(event)
            if event.state == "firing" and (hold := self._holds.get(event.alert.subject.kind)):
                state.held[event.alert.subject] = (event.alert, now + hold)
        return self.incidents.follow(window, firing, events, at)

    def _add_point(self, figures: Figures, window: WindowFacts) -> None:
        state = self.state
        if figures.primary_of(WHOLE):
            state.trend.update(figures.uncertainty.shares[WHOLE].tolist())
        if window.pane % self._every == 0 or window.events:
            rows = points(figures)
            places = np.arange(len(rows))
            state.whole.put(window.pane, Cells(places[:1], rows[:1].copy()))
            if len(rows) > 1:
                state.segments.put(window.pane, Cells(places[1:], rows[1:]))
            self._trim()

    def rewind(self, pane: int) -> None:
        for table in (self.state.whole, self.state.segments):
            for number in [number for number in table if number >= pane]:
                table.take(number)

    def _note(self, event: Event) -> None:
        (events := self.state.events).append(event)
        if len(events) > 3 * _EVENTS:
            of_whole = [event for event in events if not event.alert.segment]
            of_segments = [event for event in events if event.alert.segment]
            events[:] = [*of_whole[-_EVENTS:], *of_segments[-_EVENTS:]]

    def stopped(
        self, last: Mapping[SegmentKey, int], window: WindowConfig, pane: int
    ) -> dict[SegmentKey, int]:
        """The segments whose silence since their ``last`` pane is long, and no matter of chance."""
        step = window.stride.amount
        long = min(window.panes, window.old_after / step) if window.size.is_time else window.panes
        if (
            not (last := {key: at for key, at in last.items() if pane - at >= long})
            or not self.state.segments
        ):
            return {}
        columns = [POINT_HEAD.index("mark"), POINT_HEAD.index("records")]
        seen = np.concatenate([cells.sums[:, columns] for cells in self.state.segments.values()])
        seen = seen[np.isin(seen[:, 0], list(map(segment_mark, last)))]
        peak = dict(seen[np.argsort(seen[:, 1])].tolist())
        return {
            key: (at + 1) * step
            for key, at in last.items()
            if peak.get(segment_mark(key), 0) * (pane - at) >= _MISSED_RECORDS * window.panes
        }

    def _trim(self) -> None:
        if len(self.state.whole) > MOST_POINTS:
            self.state.whole.take(oldest := next(iter(self.state.whole)))
            self.state.segments.take(oldest)
        numbers = sum(cells.sums.size for cells in self.state.segments.values())
        while numbers > _SEGMENT_NUMBERS and len(self.state.segments) > 2:
            numbers -= self.state.segments[oldest := next(iter(self.state.segments))].sums.size
            self.state.segments.take(oldest)

    def points(self) -> tuple[Floats, ...]:
        return tuple(
            cells.sums for cells in (*self.state.whole.values(), *self.state.segments.values())
        )


def points(window: Figures) -> Floats:
    """A row for the whole stream and for each segment."""
    methods = window.estimates
    n, k = window.baseline.shape
    curves = dict(zip(CURVES, block := np.full((len(CURVES), n, k), np.nan), strict=True))
    for i, estimate in enumerate(methods.values()):
        if (rows := window.primary == i).any():
            curves["share"][rows] = estimate.shares[rows]
            if estimate.bounds is not None:
                curves["lower"][rows], curves["upper"][rows] = estimate.bounds[rows].transpose(
                    2, 0, 1
                )
    for curve, key in (("naive", "cc"), ("audited", AUDITED), *(("textbook", x) for x in TEXTBOOK)):
        if key in methods:
            np.copyto(curves[curve], methods[key].shares, where=np.isnan(curves[curve]))
    curves["baseline"][:] = window.baseline
    if window.truth is not None:
        labelled = window.truth.labels > 0
        curves["truth"][labelled] = window.truth.shares[labelled]
    head = np.empty((n, len(POINT_HEAD)))
    head[:, 0] = list(map(segment_mark, window.segments))
    head[:, 1:3] = window.moment
    head[:, 3] = window.records
    head[:, 4] = window.scores["misfit"]
    return np.hstack([head, *block])


@lru_cache(maxsize=1 << 14)
def segment_mark(segment: SegmentKey) -> int:
    """A number that stands for a segment, since slots are reused. A double holds it exactly."""
    text = "\0".join(("", *segment)).encode()
    return crc32(text) << 20 ^ crc32(text[::-1])
