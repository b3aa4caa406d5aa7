"""Gathers a replay's windows into the report, in memory that does not grow with the file."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

from mlquantify.typing import Floats
from monitor._engine.engine import Window
from monitor._errors import InputError
from monitor._plan import Plan
from monitor._records.batch import SegmentKey
from monitor._stream import Stream
from monitor._views import story
from monitor._views.documents import Document, alert_document
from monitor._views.history import Happening, points
from monitor._views.page import report_page
from monitor._views.scorecard import Scorecard

_MOST_POINTS, _MOST_NUMBERS = 1000, 4_000_000
_MOST_SEGMENTS = 30
_MOST_HAPPENINGS = 2000
"""For the whole stream, and as many again for all segments together."""


class Report:
    def __init__(self, plan: Plan, path: Path) -> None:
        """A path that cannot take the report is refused before the replay, not after it."""
        self._plan, self._path = plan, path
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"--report: {path} is a folder, or its folder does not exist")
        if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--report: {path} exists and is not an .html file; choose another")
        self._scorecard = Scorecard(plan.config.window.least_records)
        self._points: list[Floats] = []
        self._happenings: tuple[list[Happening], list[Happening]] = ([], [])
        self._fired: dict[SegmentKey, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._windows, self._every, self._numbers = 0, 1, 0
        self._last: Window | None = None

    def add(self, window: Window) -> None:
        step = window.step
        for state, alert in window.events:
            if len(kept := self._happenings[bool(alert.segment)]) < _MOST_HAPPENINGS:
                kept.append(Happening(state, step.end, step.end_time, alert))
            if state == "firing" and (not alert.segment or len(kept) < _MOST_HAPPENINGS):
                self._fired[alert.segment][alert.subject.kind] += 1
        if not window.complete or (window.partial and self._last):
            return
        self._scorecard.add(step)
        if self._windows % self._every == 0:
            self._points.append(rows := points(window))
            self._numbers += rows.size
            if len(self._points) > _MOST_POINTS or self._numbers > _MOST_NUMBERS:
                self._points, self._every = self._points[::2], 2 * self._every
                self._numbers = sum(rows.size for rows in self._points)
        self._windows, self._last = self._windows + 1, window

    def write(self, source: str, stream: Stream) -> None:
        try:
            self._path.write_text(report_page(self._document(source, stream)), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{self._path} cannot be written: {error.strerror}") from None

    def _document(self, source: str, stream: Stream) -> Document:
        plan, last, auditor = self._plan, self._last, stream.engine.auditor
        alerts = last.alerts if last else ()
        segments = story.segments(last, alerts) if last else []
        segments.sort(key=lambda entry: entry["segment"] not in self._fired)
        parts = [*self._points, *([points(last)] if last else [])]
        happenings = [*self._happenings[0], *self._happenings[1]]
        keys = [(), *(entry["segment"] for entry in segments[:_MOST_SEGMENTS])]
        return story.setting(plan) | {
            "source": source.encode(errors="replace").decode(),
            "status": "ok" if last else "empty",
            "primary": (last and last.step.estimates.primary_of(0)) or plan.ranked[0],
            "windows": self._windows,
            "accepted": stream.accepted,
            "rejected": stream.rejected,
            "rejections": [asdict(r) | {"time": None} for r in reversed(stream.recent)],
            "alerts": [alert_document(a) | {"segment": plan.named(a.segment)} for a in alerts],
            "segments": segments[:_MOST_SEGMENTS],
            "stories": [
                story.of(plan, key, parts, happenings) | {"fired": self._fired.get(key, {})}
                for key in keys
            ],
            "scorecard": self._scorecard.document(),
            "audit_biased": bool(auditor and auditor.check.biased),
            "rule_differs": stream.rule_differs,
        }
