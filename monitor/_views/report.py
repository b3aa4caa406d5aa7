"""Gathers a replay's windows into the report, in memory that does not grow with the file."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import numpy as np

from mlquantify.typing import Floats
from monitor._engine.alerts.season import cycle_in
from monitor._engine.history import POINT_HEAD, PastEvent, points
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Alert, Document, Subject, Window
from monitor._errors import InputError
from monitor._records import SegmentKey
from monitor._snapshot import Snapshot
from monitor._views import answers, charts, health, sections
from monitor._views.calendar import calendar_view
from monitor._views.findings import FINDINGS, Finding, Tone
from monitor._views.page import report_page
from monitor._views.scene import Scene
from monitor._views.scorecard import Scorecard, advice, against_labels

_MOST_POINTS = 1000
_MOST_NUMBERS = 4_000_000
_CALM_SEGMENTS = 30
_SEGMENT_NUMBERS = 1_000_000
_SEGMENT_PERIODS = 4
_MOST_EVENTS = 2000
"""For the whole stream, and as many again for all segments together."""
_LOOKS = 50
_LASTING = 0.1
"""Windows are looked at ever more sparsely, this many at each spacing. A finding counts for the
whole file if it held in this part of them."""


class Report:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._scorecard = Scorecard(plan.config.window.least_records)
        self._points: list[Floats] = []
        self._events: tuple[list[PastEvent], list[PastEvent]] = ([], [])
        self._first = defaultdict[SegmentKey, dict[Subject, Alert]](dict)
        """Every subject's first alert, however many events there are."""
        self._held = Counter[str]()
        self._examples = dict[str, Finding]()
        self._windows = 0
        self._every = 1
        self._numbers = 0
        self._has_had_labels = False
        self._last: Window | None = None
        self._tail: Window | None = None
        """The unfinished window after it."""

    def add(self, window: Window) -> None:
        for state, alert in window.events:
            if len(kept := self._events[bool(alert.segment)]) < _MOST_EVENTS:
                kept.append(PastEvent(state, window.end, window.end_time, alert))
            self._first[alert.segment].setdefault(alert.subject._replace(slot=0), alert)
        if window.partial and self._last:
            self._tail = window
        if not window.complete or self._tail:
            return
        self._scorecard.add(window)
        self._look_at(window)
        if self._windows % self._every == 0:
            self._points.append(rows := points(window))
            self._numbers += rows.size
            if len(self._points) > _MOST_POINTS or self._numbers > _MOST_NUMBERS:
                self._points = self._points[::2]
                self._every = 2 * self._every
                self._numbers = sum(rows.size for rows in self._points)
        self._windows = self._windows + 1
        self._last = window

    def _look_at(self, window: Window) -> None:
        spacing = 1 << max((self._windows // _LOOKS).bit_length() - 1, 0)
        if self._windows % spacing or not (scene := Scene(self._plan, window, ())).primary:
            return
        self._has_had_labels |= scene.evidence == "labels"
        for finding in (
            *answers.moved(scene, window),
            *answers.trusted(scene, window, self._has_had_labels),
        ):
            self._held[finding.name] += spacing
            text = f"At {scene.position(window.end)}, for one: {finding.text}"
            self._examples[finding.name] = finding._replace(text=text)

    def page(self, source: str, snapshot: Snapshot) -> str:
        return report_page(self._document(source, snapshot))

    def _document(self, source: str, snapshot: Snapshot) -> Document:
        plan = self._plan
        last = self._last
        counters = snapshot.counters
        whole = Scene(plan, last, last.alerts if last else ())
        card = self._scorecard.document()
        fired = [alert for own in self._first.values() for alert in own.values()]
        rows = sections.segment_rows(whole, fired)
        shown = rows[: _CALM_SEGMENTS + sum(bool(row["alerts"]) for row in rows)]
        keys = [(), *(row["segment"] for row in shown)]
        parts = [*self._points, *([points(last)] if last else [])]
        own_points = charts.points_of(parts, keys, len(whole.classes))
        every = 1 + sum(found.size for found in own_points[1:]) // _SEGMENT_NUMBERS
        lost = counters.rejected.total() / max(counters.rejected.total() + counters.accepted, 1)
        of_file = [*health.of_records(snapshot), *health.rejections(snapshot, lost)]
        primary = whole.primary or plan.ranked[0]
        scenes = []
        for i, (key, found) in enumerate(zip(keys, own_points, strict=True)):
            scene = Scene(plan, last, whole.all_alerts, key) if key else whole
            events = [e for e in chain(*self._events) if key in ((), e.alert.segment)]
            findings = [
                *self._findings(scene, list(self._first.get(key, {}).values()) if key else fired),
                *of_file,
            ]
            findings += () if key else against_labels(card, primary, plan.config.confidence)
            calendar = snapshot.results.calendar if i <= _CALM_SEGMENTS else None
            scenes.append(
                sections.about_scene(scene, findings, found[::-every][::-1] if key else found)
                | {
                    "spans": charts.spans(scene, events),
                    "events": charts.past_alerts(scene, events),
                    "calendar": calendar_view(
                        calendar, key, _SEGMENT_PERIODS if key else None, is_one_of_many=True
                    ),
                }
            )
        return sections.about_stream(plan, snapshot) | {
            "source": Path(source).name.encode(errors="replace").decode(),
            "windows": self._windows,
            "rejections": [asdict(r) | {"time": None} for r in reversed(counters.rejections)],
            "segments": shown,
            "move": sections.whole_move(whole),
            "calm_left_out": len(rows) - len(shown),
            "scenes": scenes,
            "cycle": None if plan.config.alerts.season else _cycle(parts, plan),
            "scorecard": card,
            "advice": card and advice(card, primary, plan.config.confidence),
        }

    def _findings(self, scene: Scene, fired: list[Alert]) -> Iterator[Finding]:
        """Those of the last window, of every alert that fired, and of what lasted."""
        if (window := scene.window) is None or window.partial:
            why = (
                "The file does not fill one window, and alerts judge only whole ones. Try "
                "`--window all`."
            )
            yield Finding("partial", why)
            yield from answers.unknown("No window was whole.", "Not judged")
        yield from health.of_window(scene, self._has_had_labels)
        if self._tail and (tail := Scene(self._plan, self._tail, (), scene.segment)).primary:
            for found in (
                found for found in answers.moved(tail, self._tail) if found.name == "moving"
            ):
                yield found._replace(text=f"In the unfinished window after the last, {found.text}")
        past = Scene(self._plan, None, fired, scene.segment)
        for kind in {alert.subject.kind for alert in fired}:
            first = min(own := past.firing(kind), key=lambda alert: past.start_of(alert) or 0)
            text = (
                f"The first came at {past.since(first)}. "
                f"{answers.first_sentence(first)}{answers.also(first, own)}"
            )
            if kind == "misfit" and scene.evidence == "labels":
                yield Finding("drifted", f"{text} True labels made up for that.")
            else:
                title = "Early warning" if kind == "change" else f"{kind.title()} alert"
                yield Finding(kind, text, title + answers.spread(past, own))
        for name, windows in () if scene.segment else self._held.items():
            if FINDINGS[name].tone != Tone.GOOD and windows >= _LASTING * self._windows:
                yield self._examples[name]


def _cycle(parts: list[Floats], plan: Plan) -> str | None:
    if not parts:
        return None
    rows = np.array([part[WHOLE] for part in parts])
    start = len(POINT_HEAD)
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
