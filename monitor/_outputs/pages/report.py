"""Gathers a replay's windows into the report, in memory that does not grow with the file."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import numpy as np

from mlquantify.typing import Floats
from monitor._alerts.incidents import IncidentBook
from monitor._alerts.season import cycle_in
from monitor._base.errors import InputError
from monitor._base.shares import share_text
from monitor._base.state import States
from monitor._data.alerts import Alert, Event, Subject
from monitor._data.batch import SegmentKey
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._outputs import wording
from monitor._outputs.documents import Document
from monitor._outputs.pages import assessment, charts, health, sections, segments
from monitor._outputs.pages.calendar import calendar_view, report_tables
from monitor._outputs.pages.findings import FINDINGS, Finding, Tone
from monitor._outputs.pages.focus import Focus
from monitor._outputs.pages.page import report_page
from monitor._outputs.pages.scorecard import Scorecard, advice, in_the_light_of
from monitor._periods.sides import Sides
from monitor._plan.plan import Plan
from monitor._stream.history import POINT_HEAD, points
from monitor._stream.snapshot import Snapshot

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
        self._events: tuple[list[Event], list[Event]] = ([], [])
        self._first = defaultdict[SegmentKey, dict[Subject, Alert]](dict)
        """Every subject's first alert, however many events there are."""
        self._incidents = IncidentBook(plan, _MOST_EVENTS, States())
        self._by_method: dict[int, dict[str, Floats]] = {}
        """The whole stream's shares, by the end of each window that is charted."""
        self._held = Counter[str]()
        self._examples = dict[str, Finding]()
        self._windows = 0
        self._every = 1
        self._numbers = 0
        self._has_had_labels = False
        self._last: Figures | None = None
        self._tail: Figures | None = None
        """The unfinished window after it."""

    def add(self, window: Figures) -> None:
        events = window.window.events if window.window else ()
        for event in events:
            alert = event.alert
            if len(kept := self._events[bool(alert.segment)]) < _MOST_EVENTS:
                kept.append(event)
            self._first[alert.segment].setdefault(alert.subject._replace(slot=0), alert)
        self._incidents.follow(window, window.alerts, events, window.moment)
        if window.is_partial and self._last:
            self._tail = window
        if not window.is_shown or self._tail:
            return
        self._scorecard.add(window)
        self._look_at(window)
        if self._windows % self._every == 0:
            self._points.append(rows := points(window))
            self._numbers += rows.size
            if window.truth:
                self._by_method[window.moment.end] = _whole_shares(window)
            if len(self._points) > _MOST_POINTS or self._numbers > _MOST_NUMBERS:
                self._points = self._points[::2]
                self._every = 2 * self._every
                self._numbers = sum(rows.size for rows in self._points)
                ends = {rows[WHOLE, POINT_HEAD.index("end")] for rows in self._points}
                self._by_method = {x: shares for x, shares in self._by_method.items() if x in ends}
        self._windows = self._windows + 1
        self._last = window

    def _look_at(self, window: Figures) -> None:
        spacing = 1 << max((self._windows // _LOOKS).bit_length() - 1, 0)
        if self._windows % spacing or not (focus := Focus(self._plan, window, ())).primary:
            return
        self._has_had_labels |= focus.evidence == "labels"
        for finding in (
            *assessment.moved(focus, window),
            *assessment.trusted(focus, window, self._has_had_labels),
        ):
            self._held[finding.name] += spacing
            text = f"At {focus.position(window.moment.end)}, for one: {finding.text}"
            self._examples[finding.name] = finding._replace(text=text)

    def page(self, source: str, snapshot: Snapshot) -> str:
        return report_page(self._document(source, snapshot))

    def _document(self, source: str, snapshot: Snapshot) -> Document:
        plan = self._plan
        last = self._last
        counters = snapshot.counters
        alerts = last.alerts if last else ()
        whole = Focus(plan, last, alerts, (), self._incidents.current(last, alerts))
        has_windows = plan.config.has_windows
        card = self._scorecard.scores() if has_windows else None
        fired = [alert for firsts in self._first.values() for alert in firsts.values()]
        rows = segments.segment_rows(whole, fired)
        shown = rows[: _CALM_SEGMENTS + sum(row.has_alerts for row in rows)]
        keys = [(), *(row.segment for row in shown)]
        parts = [*self._points, *([points(last)] if last else [])]
        each_points = charts.points_of(parts, keys, len(whole.classes))
        every = 1 + sum(series.size for series in each_points[1:]) // _SEGMENT_NUMBERS
        lost = counters.rejected.total() / max(counters.rejected.total() + counters.accepted, 1)
        of_file = [*health.of_records(snapshot), *health.rejections(snapshot, lost, is_live=False)]
        primary = whole.primary or plan.main.ranked[0]
        advised = card and advice(card, primary, plan.config.confidence)
        sides = Sides(snapshot.results.periods) if snapshot.results.periods else None
        views = []
        for i, (key, series) in enumerate(zip(keys, each_points, strict=True)):
            focus = Focus(plan, last, whole.all_alerts, key) if key else whole
            events = [e for e in chain(*self._events) if key in ((), e.alert.segment)]
            own = list(self._first.get(key, {}).values()) if key else fired
            judged = self._findings(focus, own) if has_windows else health.of_last_period(snapshot)
            findings = [*judged, *of_file]
            remark = ""
            if advised and not key:
                findings = in_the_light_of(advised, findings)
                remark = _by_advised(focus, advised.method)
            calendar = None
            if sides and i <= _CALM_SEGMENTS:
                calendar = calendar_view(sides, key, _SEGMENT_PERIODS if key else None)
            views.append(
                sections.about_focus(
                    focus, findings, series[::-every][::-1] if key else series, remark
                )
                | {
                    "spans": charts.spans(focus, events),
                    "events": charts.past_alerts(focus, events),
                    "incidents": charts.past_incidents(focus, self._incidents.state.past),
                    "calendar": calendar,
                }
            )
        if advised and last and advised.method != primary:
            self._show(advised.method, views[0], whole, each_points[0])
        return sections.about_stream(plan, snapshot) | {
            "source": Path(source).name.encode(errors="replace").decode(),
            "windows": self._windows,
            "rejections": [asdict(r) | {"time": None} for r in reversed(counters.rejections)],
            "segments": shown,
            "move": segments.whole_move(whole),
            "calm_left_out": len(rows) - len(shown),
            "views": views,
            "tables": sides and report_tables(sides.reader),
            "cycle": _cycle(parts, plan) if has_windows and not plan.config.alerts.season else None,
            "scorecard": card,
            "advice": advised and advised.document(),
        }

    def _show(self, method: str, view: Document, whole: Focus, series: Floats) -> None:
        """Add the method that is advised to the whole stream's chart and table."""
        assert whole.window
        by_end = self._by_method | {whole.window.moment.end: _whole_shares(whole.window)}
        unknown = np.full(len(whole.classes), np.nan)
        ends = series[:, POINT_HEAD.index("end")].tolist()
        curve = [by_end.get(end, {}).get(method, unknown) for end in ends]
        view["advised"] = method
        view["series"]["advised"] = np.transpose(curve).tolist()
        for row, c in zip(view["shares"], whole.order, strict=False):
            row["advised"] = float(curve[-1][c])

    def _findings(self, focus: Focus, fired: list[Alert]) -> Iterator[Finding]:
        """Those of the last window, of every alert that fired, and of what lasted."""
        if (window := focus.window) is None or window.is_partial:
            why = (
                "The file does not fill one window, and alerts judge only whole ones. Try "
                "`--window all`."
            )
            yield Finding("partial", why)
            yield from assessment.unknown("No window was whole.", "Not judged")
        yield from health.of_window(focus, self._has_had_labels)
        if self._tail and (tail := Focus(self._plan, self._tail, (), focus.segment)).primary:
            for finding in assessment.moved(tail, self._tail):
                if finding.name == "moving":
                    text = f"In the unfinished window after the last, {finding.text}"
                    yield finding._replace(text=text)
        told = self._last_incidents(focus)
        yield from told
        rest = (alert for alert in fired if all(alert.subject.kind != x.name for x in told))
        past = Focus(self._plan, None, rest, focus.segment)
        for kind in {alert.subject.kind for alert in past.alerts}:
            of_kind = past.firing(kind)
            first = min(of_kind, key=lambda alert: alert.fired)
            text = f"The first came at {past.since(first)}. {wording.first_sentence(first)}"
            if kind == "misfit" and focus.evidence == "labels":
                yield Finding("drifted", f"{text} True labels made up for that.")
            else:
                title = "Early warning" if kind == "change" else f"{kind.title()} alert"
                yield Finding(kind, text, title + assessment.spread(past, of_kind))
        for name, windows in () if focus.segment else self._held.items():
            if FINDINGS[name].tone != Tone.GOOD and windows >= _LASTING * self._windows:
                yield self._examples[name]

    def _last_incidents(self, focus: Focus) -> list[Finding]:
        """Of each kind, the one that is open at the end, or else the stream's last."""
        every = [*([] if focus.segment else self._incidents.state.past), *focus.incidents.values()]
        counts = Counter(incident.kind for incident in every)
        findings = []
        for kind, last in {incident.kind: incident for incident in every}.items():
            earlier = [f"It is the last of {counts[kind]:,} incidents."] if counts[kind] > 1 else []
            findings.append(assessment.of_incident(last, focus.by_clock, *earlier))
        return findings


def _whole_shares(window: Figures) -> dict[str, Floats]:
    return {key: x.shares[WHOLE].copy() for key, x in window.estimates.items() if x.solved[WHOLE]}


def _by_advised(focus: Focus, method: str) -> str:
    """For the card of the share, which gives the figure of the method in use."""
    if not focus.window or method == focus.primary or method not in _whole_shares(focus.window):
        return ""
    share = share_text(focus.window.estimates[method].shares[WHOLE, focus.order[0]])
    return f"That is by {focus.primary}. By {method}, which the labels favour, it is {share}."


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
