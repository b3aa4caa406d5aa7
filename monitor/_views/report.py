"""Gathers a replay's windows into the report, in memory that does not grow with the file."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

import numpy as np

from mlquantify.typing import Floats
from monitor._engine.history import POINT_HEAD, PastEvent, points
from monitor._engine.panes import WHOLE
from monitor._engine.plan import Plan
from monitor._engine.season import cycle_in
from monitor._engine.windows import Document, Window
from monitor._errors import InputError
from monitor._records import SegmentKey
from monitor._snapshot import Snapshot
from monitor._views.charts import chart_data, chart_settings, evidence_of, segment_rows
from monitor._views.page import report_page

# With fewer labels than this the "truth" is a sample, which an interval does not claim to hold.
_NEARLY_ALL = 0.99


class Scorecard:
    def __init__(self, least_labels: int) -> None:
        self._least, self._labels, self._records = least_labels, 0.0, 0.0
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(4))
        """Windows, their error, those with intervals, and their coverage."""

    def add(self, window: Window) -> None:
        if window.truth is None or window.weight[WHOLE] <= 0:
            return
        records = float(window.records[WHOLE])
        if (
            labels := float(window.truth.count[WHOLE] / window.weight[WHOLE]) * records
        ) < self._least - 1e-6:
            return
        truth = window.truth[WHOLE].mean
        self._labels, self._records = self._labels + labels, self._records + records
        for key, estimate in window.estimates.items():
            if estimate.solved[WHOLE]:
                self._sums[key][:2] += 1, np.abs(estimate.shares[WHOLE] - truth).mean()
                if estimate.bounds is not None and labels >= _NEARLY_ALL * records:
                    lower, upper = estimate.bounds[WHOLE].T
                    held = (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
                    self._sums[key][2:] += 1, held.mean()

    def document(self) -> Document | None:
        if not self._sums:
            return None
        methods = [
            {"method": key, "windows": n, "error": error / n, "coverage": held / m if m else None}
            for key, (n, error, m, held) in ((k, s.tolist()) for k, s in self._sums.items())
        ]
        return {
            "labelled": self._labels / self._records,
            "methods": sorted(methods, key=lambda entry: entry["error"]),
        }


_MOST_POINTS, _MOST_NUMBERS = 1000, 4_000_000
_MOST_SEGMENTS = 30
_MOST_EVENTS = 2000
"""For the whole stream, and as many again for all segments together."""


class Report:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._scorecard = Scorecard(plan.config.window.least_records)
        self._points: list[Floats] = []
        self._events: tuple[list[PastEvent], list[PastEvent]] = ([], [])
        self._fired: dict[SegmentKey, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._windows, self._every, self._numbers = 0, 1, 0
        self._last: Window | None = None

    def add(self, window: Window) -> None:
        for state, alert in window.events:
            if len(kept := self._events[bool(alert.segment)]) < _MOST_EVENTS:
                kept.append(PastEvent(state, window.end, window.end_time, alert))
            if state == "firing" and (not alert.segment or len(kept) < _MOST_EVENTS):
                self._fired[alert.segment][alert.subject.kind] += 1
        if not window.complete or (window.partial and self._last):
            return
        self._scorecard.add(window)
        if self._windows % self._every == 0:
            self._points.append(rows := points(window))
            self._numbers += rows.size
            if len(self._points) > _MOST_POINTS or self._numbers > _MOST_NUMBERS:
                self._points, self._every = self._points[::2], 2 * self._every
                self._numbers = sum(rows.size for rows in self._points)
        self._windows, self._last = self._windows + 1, window

    def page(self, source: str, snapshot: Snapshot) -> str:
        return report_page(self._document(source, snapshot))

    def _document(self, source: str, snapshot: Snapshot) -> Document:
        plan, last, counters = self._plan, self._last, snapshot.counters
        alerts = last.alerts if last else ()
        segments = segment_rows(last, alerts) if last else []
        segments.sort(key=lambda entry: entry["segment"] not in self._fired)
        parts = [*self._points, *([points(last)] if last else [])]
        events = [*self._events[0], *self._events[1]]
        keys = [(), *(entry["segment"] for entry in segments[:_MOST_SEGMENTS])]
        return chart_settings(plan) | {
            "source": Path(source).name.encode(errors="replace").decode(),
            "status": "ok" if last else "empty",
            "primary": (last and last.primary_of(0)) or plan.ranked[0],
            "windows": self._windows,
            "accepted": counters.accepted,
            "rejected": counters.rejected,
            "rejections": [asdict(r) | {"time": None} for r in reversed(counters.rejections)],
            "alerts": [a.document() | {"segment": plan.named(a.segment)} for a in alerts],
            "segments": segments[:_MOST_SEGMENTS],
            "charts": [
                chart_data(plan, key, parts, events)
                | {"fired": self._fired.get(key, {}), "evidence": evidence_of(last, key)}
                for key in keys
            ],
            "season": None if plan.config.alerts.season else _cycle(parts, plan),
            "scorecard": self._scorecard.document(),
            "audit_biased": snapshot.results.audit_biased,
            "rule_differs": snapshot.rule_differs,
        }


def _cycle(parts: list[Floats], plan: Plan) -> str | None:
    if not parts:
        return None
    rows, start = np.array([part[WHOLE] for part in parts]), len(POINT_HEAD)
    return cycle_in(
        rows[:, POINT_HEAD.index("time")], rows[:, start : start + len(plan.model.classes)]
    )


def check_report_path(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"--report: {path} is a folder, or its folder does not exist")
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report: {path} exists and is not an .html file; choose another")


def write_report(path: Path, page: str) -> None:
    check_report_path(path)
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
