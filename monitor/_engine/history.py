"""What a live stream remembers of its results: the charts' points, past alerts and the trend."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import isnan, nan
from typing import Any
from zlib import crc32

import msgspec
import numpy as np

from mlquantify.typing import Floats
from monitor._base.state import State
from monitor._config.stream import WindowConfig
from monitor._data.batch import SegmentKey
from monitor._engine.estimate.estimates import NO_METHOD
from monitor._engine.running import faded
from monitor._engine.tally.cells import WHOLE, Cells, Table
from monitor._engine.windows import Alert, Subject, Window
from monitor._model.methods import AUDITED, TEXTBOOK

MOST_POINTS = 360
_POINTS_PER_WINDOW = 10
_SEGMENT_NUMBERS = 2_000_000
_EVENTS = 200
"""For the whole stream, and as many again for all segments together."""
_MISSED_RECORDS = 50
_HALF_LIFE_IN_WINDOWS = 3
# A point is these numbers, and then each of the curves for each class. It is part of the state,
# so new curves go at the end, and older points lack them.
POINT_HEAD = ("mark", "end", "time", "records", "misfit")
CURVES = ("share", "lower", "upper", "naive", "baseline", "audited", "truth", "textbook")


@dataclass(frozen=True)
class PastEvent:
    """An alert fired or cleared, as the window that ends here closed."""

    state: str
    end: int
    time: int
    alert: Alert


class HistoryState(State):
    stepwise = True
    whole: Table = msgspec.field(default_factory=Table)
    segments: Table = msgspec.field(default_factory=Table)
    events: list[PastEvent] = []
    held: dict[Subject, tuple[Alert, int]] = {}
    """Brief alerts, each with the wall time until which a scrape must see it."""
    trend: list[tuple[float, float]] = []
    """The fading means of each class's primary estimate, and of its square."""


class History:
    """The oldest points go first, and those of segments sooner where there are many."""

    def __init__(self, panes: int) -> None:
        self._every = max(panes // _POINTS_PER_WINDOW, 1)
        self._fading = 1 - 0.5 ** (1 / (_HALF_LIFE_IN_WINDOWS * panes))
        self.state = HistoryState()

    def add(self, window: Window) -> None:
        state = self.state
        number = window.pane.number
        if window.complete and window.primary[WHOLE] != NO_METHOD:
            shares = window.uncertainty.shares[WHOLE].tolist()
            before: Any = state.trend or [(nan, nan)] * len(shares)
            state.trend = [
                self._followed(share, *own) for share, own in zip(shares, before, strict=True)
            ]
        if window.complete and (number % self._every == 0 or window.events):
            rows = points(window)
            state.whole.put(number, Cells(window.slots[:1], rows[:1].copy()))
            if len(rows) > 1:
                state.segments.put(number, Cells(window.slots[1:], rows[1:]))
            self._trim()

    def _followed(self, share: float, mean: float, square: float) -> tuple[float, float]:
        """One label may be without an estimate, now or so far."""
        if isnan(share):
            return mean, square
        if isnan(mean):
            return share, share**2
        return faded(mean, share, self._fading), faded(square, share**2, self._fading)

    def rewind(self, pane: int) -> None:
        for table in (self.state.whole, self.state.segments):
            for number in [number for number in table if number >= pane]:
                table.take(number)

    def note(self, event: PastEvent) -> None:
        (events := self.state.events).append(event)
        if len(events) > 3 * _EVENTS:
            groups = ([e for e in events if bool(e.alert.segment) == own] for own in (False, True))
            events[:] = [e for group in groups for e in group[-_EVENTS:]]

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
        seen = np.concatenate([cells.rows[:, columns] for cells in self.state.segments.values()])
        seen = seen[np.isin(seen[:, 0], list(map(segment_mark, last)))]
        peak = dict(seen[np.argsort(seen[:, 1])].tolist())
        return {
            key: (at + 1) * step
            for key, at in last.items()
            if peak.get(segment_mark(key), 0) * (pane - at) >= _MISSED_RECORDS * window.panes
        }

    def trend(self) -> list[tuple[float, float]]:
        """Each class's mean and standard deviation."""
        return [(mean, max(square - mean**2, 0) ** 0.5) for mean, square in self.state.trend]

    def _trim(self) -> None:
        if len(self.state.whole) > MOST_POINTS:
            self.state.whole.take(oldest := next(iter(self.state.whole)))
            self.state.segments.take(oldest)
        numbers = sum(cells.rows.size for cells in self.state.segments.values())
        while numbers > _SEGMENT_NUMBERS and len(self.state.segments) > 2:
            numbers -= self.state.segments[oldest := next(iter(self.state.segments))].rows.size
            self.state.segments.take(oldest)

    def points(self) -> tuple[Floats, ...]:
        return tuple(
            cells.rows for cells in (*self.state.whole.values(), *self.state.segments.values())
        )


def points(window: Window) -> Floats:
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
    head[:, 1:3] = (window.end, window.end_time)
    head[:, 3] = window.records
    head[:, 4] = window.scores["misfit"]
    return np.hstack([head, *block])


@lru_cache(maxsize=1 << 14)
def segment_mark(segment: SegmentKey) -> int:
    """A number that stands for a segment, since slots are reused. A double holds it exactly."""
    text = "\0".join(("", *segment)).encode()
    return crc32(text) << 20 ^ crc32(text[::-1])
