"""Gathers a replay's windows into the report, in memory that does not grow with the file."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import numpy as np

from mlquantify.typing import Floats
from monitor._base.errors import InputError
from monitor._base.shares import share_text
from monitor._data.batch import SegmentKey
from monitor._engine.alerts.season import cycle_in
from monitor._engine.history import POINT_HEAD, PastEvent, points
from monitor._engine.incidents.book import IncidentBook
from monitor._engine.incidents.incident import Moment
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Alert, Document, Subject, Window
from monitor._outputs.pages import assessment, charts, health, sections
from monitor._outputs.pages.calendar import calendar_view
from monitor._outputs.pages.findings import FINDINGS, Finding, Tone
from monitor._outputs.pages.page import report_page
from monitor._outputs.pages.scene import Scene
from monitor._outputs.pages.scorecard import Scorecard, advice, in_the_light_of
from monitor._snapshot import Snapshot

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
        self._incidents = IncidentBook(plan, _MOST_EVENTS)
        self._by_method: dict[int, dict[str, Floats]] = {}
        """The whole stream's shares, by the end of each window that is charted."""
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
        at = Moment(window.end, window.end_time)
        self._incidents.follow(window, window.alerts, window.events, at)
        if window.partial and self._last:
            self._tail = window
        if not window.complete or self._tail:
            return
        self._scorecard.add(window)
        self._look_at(window)
        if self._windows % self._every == 0:
            self._points.append(rows := points(window))
            self._numbers += rows.size
            if window.truth:
                self._by_method[window.end] = _whole_shares(window)
            if len(self._points) > _MOST_POINTS or self._numbers > _MOST_NUMBERS:
                self._points = self._points[::2]
                self._every = 2 * self._every
                self._numbers = sum(rows.size for rows in self._points)
                ends = {rows[WHOLE, POINT_HEAD.index("end")] for rows in self._points}
                self._by_method = {x: own for x, own in self._by_method.items() if x in ends}
        self._windows = self._windows + 1
        self._last = window

    def _look_at(self, window: Window) -> None:
        spacing = 1 << max((self._windows // _LOOKS).bit_length() - 1, 0)
        if self._windows % spacing or not (scene := Scene(self._plan, window, ())).primary:
            return
        self._has_had_labels |= scene.evidence == "labels"
        for finding in (
            *assessment.moved(scene, window),
            *assessment.trusted(scene, window, self._has_had_labels),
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
        alerts = last.alerts if last else ()
        whole = Scene(plan, last, alerts, (), self._incidents.current(last, alerts))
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
        advised = card and advice(card, primary, plan.config.confidence)
        scenes = []
        for i, (key, found) in enumerate(zip(keys, own_points, strict=True)):
            scene = Scene(plan, last, whole.all_alerts, key) if key else whole
            events = [e for e in chain(*self._events) if key in ((), e.alert.segment)]
            findings = [
                *self._findings(scene, list(self._first.get(key, {}).values()) if key else fired),
                *of_file,
            ]
            remark = ""
            if advised and not key:
                findings = in_the_light_of(advised, findings)
                remark = _by_advised(scene, advised.method)
            calendar = snapshot.results.calendar if i <= _CALM_SEGMENTS else None
            scenes.append(
                sections.about_scene(
                    scene, findings, found[::-every][::-1] if key else found, remark
                )
                | {
                    "spans": charts.spans(scene, events),
                    "events": charts.past_alerts(scene, events),
                    "incidents": charts.past_incidents(scene, self._incidents.state.past),
                    "calendar": calendar_view(
                        calendar, key, _SEGMENT_PERIODS if key else None, is_one_of_many=True
                    ),
                }
            )
        if advised and last and advised.method != primary:
            self._show(advised.method, scenes[0], last)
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
            "advice": advised and advised.document(),
        }

    def _show(self, method: str, view: Document, last: Window) -> None:
        """Adds the method that is advised to the whole stream's chart and table."""
        classes = self._plan.model.classes
        by_end = self._by_method | {last.end: _whole_shares(last)}
        unknown = np.full(len(classes), np.nan)
        curve = [by_end.get(end, {}).get(method, unknown) for end in view["series"]["end"]]
        view["advised"] = method
        view["series"]["advised"] = np.transpose(curve).tolist()
        for row in view["shares"]:
            row["advised"] = float(curve[-1][classes.index(row["name"])])

    def _findings(self, scene: Scene, fired: list[Alert]) -> Iterator[Finding]:
        """Those of the last window, of every alert that fired, and of what lasted."""
        if (window := scene.window) is None or window.partial:
            why = (
                "The file does not fill one window, and alerts judge only whole ones. Try "
                "`--window all`."
            )
            yield Finding("partial", why)
            yield from assessment.unknown("No window was whole.", "Not judged")
        yield from health.of_window(scene, self._has_had_labels)
        if self._tail and (tail := Scene(self._plan, self._tail, (), scene.segment)).primary:
            for found in (
                found for found in assessment.moved(tail, self._tail) if found.name == "moving"
            ):
                yield found._replace(text=f"In the unfinished window after the last, {found.text}")
        told = self._last_incidents(scene)
        yield from told
        rest = (alert for alert in fired if all(alert.subject.kind != own.name for own in told))
        past = Scene(self._plan, None, rest, scene.segment)
        for kind in {alert.subject.kind for alert in past.alerts}:
            own = past.firing(kind)
            first = min(own, key=lambda alert: Moment.of(self._plan, alert))
            text = f"The first came at {past.since(first)}. {first.message.partition('. ')[0]}."
            if kind == "misfit" and scene.evidence == "labels":
                yield Finding("drifted", f"{text} True labels made up for that.")
            else:
                title = "Early warning" if kind == "change" else f"{kind.title()} alert"
                yield Finding(kind, text, title + assessment.spread(past, own))
        for name, windows in () if scene.segment else self._held.items():
            if FINDINGS[name].tone != Tone.GOOD and windows >= _LASTING * self._windows:
                yield self._examples[name]

    def _last_incidents(self, scene: Scene) -> list[Finding]:
        """Of each kind, the one that is open at the end, or else the stream's last."""
        every = [*([] if scene.segment else self._incidents.state.past), *scene.incidents.values()]
        counts = Counter(incident.kind for incident in every)
        found = []
        for kind, last in {incident.kind: incident for incident in every}.items():
            earlier = f" It is the last of {counts[kind]:,} incidents." if counts[kind] > 1 else ""
            found.append(Finding(kind, last.story(self._plan) + earlier, last.headline()))
        return found


def _whole_shares(window: Window) -> dict[str, Floats]:
    return {
        key: own.shares[WHOLE].copy() for key, own in window.estimates.items() if own.solved[WHOLE]
    }


def _by_advised(scene: Scene, method: str) -> str:
    """For the card of the share, which gives the figure of the method in use."""
    if not scene.window or method == scene.primary or method not in _whole_shares(scene.window):
        return ""
    share = share_text(scene.window.estimates[method].shares[WHOLE, scene.order[0]])
    return f"That is by {scene.primary}. By {method}, which the labels favour, it is {share}."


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
