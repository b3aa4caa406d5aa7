"""Recent windows, reduced to what the charts show."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np

from mlquantify.typing import Floats
from monitor._alerts.board import Alert
from monitor._engine.engine import Window
from monitor._engine.table import Cells, Table
from monitor._model.methods import AUDITED
from monitor._records.batch import SegmentKey
from monitor._views.documents import Document, alert_document

MOST_POINTS = 360
_POINTS_PER_WINDOW = 10
_SEGMENT_NUMBERS = 2_000_000
_HAPPENINGS = 200
# A point is these numbers, and then each of the curves for each class. It is part of the state.
_HEAD = ("mark", "end", "time", "records", "misfit")
_CURVES = ("share", "lower", "upper", "naive", "baseline", "audited", "truth")


@dataclass(frozen=True)
class Happening:
    """An alert fired or cleared, as the window that ends here closed."""

    state: str
    end: int
    time: int
    alert: Alert

    def document(self) -> Document:
        about = {"state": self.state, "end": self.end, "time": self.time}
        return alert_document(self.alert) | about | {"segment": self.alert.segment}


class History:
    """The oldest points go first, and those of segments sooner where there are many."""

    def __init__(self, panes: int) -> None:
        self.every = max(panes // _POINTS_PER_WINDOW, 1)
        self.whole, self.segments = Table(), Table()
        self.happenings: deque[Happening] = deque(maxlen=_HAPPENINGS)

    def add(self, window: Window) -> None:
        step = window.step
        self.happenings += (Happening(s, step.end, step.end_time, a) for s, a in window.events)
        if window.complete and (step.pane % self.every == 0 or window.events):
            rows = points(window)
            self.whole.put(step.pane, Cells(step.slots[:1], rows[:1].copy()))
            if len(rows) > 1:
                self.segments.put(step.pane, Cells(step.slots[1:], rows[1:]))
            self._trim()

    def _trim(self) -> None:
        if len(self.whole) > MOST_POINTS:
            self.whole.take(oldest := next(iter(self.whole)))
            self.segments.take(oldest)
        numbers = sum(cells.rows.size for cells in self.segments.values())
        while numbers > _SEGMENT_NUMBERS and len(self.segments) > 2:
            numbers -= self.segments[oldest := next(iter(self.segments))].rows.size
            self.segments.take(oldest)

    def points(self) -> tuple[Floats, ...]:
        return tuple(cells.rows for cells in (*self.whole.values(), *self.segments.values()))


def points(window: Window) -> Floats:
    """A row for the whole stream and for each segment."""
    step, estimates = window.step, window.step.estimates
    methods, (n, k) = estimates.methods, window.verdict.baseline.shape
    curves = dict(zip(_CURVES, block := np.full((len(_CURVES), n, k), np.nan), strict=True))
    for i, estimate in enumerate(methods.values()):
        if (rows := estimates.primary == i).any():
            curves["share"][rows] = estimate.shares[rows]
            if estimate.bounds is not None:
                curves["lower"][rows], curves["upper"][rows] = estimate.bounds[rows].transpose(
                    2, 0, 1
                )
    for curve, key in (("naive", "cc"), ("audited", AUDITED)):
        if key in methods:
            curves[curve][:] = methods[key].shares
    curves["baseline"][:] = window.verdict.baseline
    if step.truth is not None:
        labelled = step.truth.count > 0
        curves["truth"][labelled] = step.truth[labelled].mean
    head = np.empty((n, len(_HEAD)))
    head[:, 0], head[:, 1:3] = list(map(_mark, step.segments)), (step.end, step.end_time)
    head[:, 3], head[:, 4] = estimates.records, window.verdict.misfit
    return np.hstack([head, *block])


def series(parts: Iterable[Floats], segment: SegmentKey, k: int) -> Document:
    """One segment's points as columns. A curve has a list for each class, or is left out."""
    mark, width = _mark(segment), len(_HEAD) + k * len(_CURVES)
    rows = np.concatenate([np.empty((0, width)), *(p[p[:, 0] == mark] for p in parts)])
    rows = rows[np.unique(rows[:, 1], return_index=True)[1]].round(6)
    found: dict[str, Any] = dict(zip(_HEAD[1:], rows[:, 1 : len(_HEAD)].T.tolist(), strict=True))
    curves = np.split(rows[:, len(_HEAD) :].T, len(_CURVES))
    pairs = zip(_CURVES, curves, strict=True)
    return found | {name: curve.tolist() for name, curve in pairs if not np.isnan(curve).all()}


@lru_cache(maxsize=1 << 14)
def _mark(segment: SegmentKey) -> int:
    """A number that stands for a segment, since slots are reused. A double holds it exactly."""
    text = "\0".join(("", *segment)).encode()
    return crc32(text) << 20 ^ crc32(text[::-1])
