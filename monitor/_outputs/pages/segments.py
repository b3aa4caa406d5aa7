"""The table of a stream's segments. All of it is about the class that the cards name."""

from collections.abc import Iterable
from math import isnan

import msgspec
import numpy as np

from monitor._alerts import PAGING
from monitor._alerts.causes import MoveParts
from monitor._alerts.describing import without_mirrors
from monitor._base.errors import listed
from monitor._base.shares import move_text
from monitor._data.alerts import Alert
from monitor._data.batch import SegmentKey
from monitor._outputs.documents import Document
from monitor._outputs.pages.focus import Focus
from monitor._outputs.qualifiers import Qualified, QualifiedShare
from monitor._outputs.wording import traffic_sentence


class SegmentRow(msgspec.Struct):
    """One that is not in the window has no figure."""

    segment: SegmentKey
    alerts: list[tuple[str, str, str]] = []
    """Those on the table's class, and those on the scores as a whole."""
    other_classes: list[str] = []
    """That have alerts."""
    pages: bool = False
    stopped: bool = False
    figure: QualifiedShare | None = None
    baseline: float | None = None
    traffic: tuple[float | None, float] | None = None
    """Its usual part of the traffic, and its part now."""
    own: float | None = None
    mix: float | None = None
    pooled: bool | None = None

    @property
    def has_alerts(self) -> bool:
        return bool(self.alerts or self.other_classes)


def segment_rows(
    focus: Focus, alerts: Iterable[Alert], absent: Iterable[SegmentKey] = (), age: str = ""
) -> list[SegmentRow]:
    """Those whose traffic made the move come first, then those with alerts, and then those that
    add most to it. ``focus`` is on the whole stream."""
    c = focus.order[0]
    name = focus.classes[c]
    rows = {key: SegmentRow(key, stopped=True) for key in absent}
    for alert in without_mirrors(focus.plan, [alert for alert in alerts if alert.segment]):
        _note_alert(rows.setdefault(alert.segment, SegmentRow(alert.segment)), alert, name)
    causes = []
    if (window := focus.window) and window.segments[1:]:
        parts = MoveParts.of(window, c)
        causes = [move.segment for move in parts.traffic_behind()]
        for at, (key, own) in enumerate(zip(parts.segments, parts.own.tolist(), strict=True)):
            row = rows.setdefault(key, SegmentRow(key))
            usual = float(parts.usual[at]) if parts.knows_usual else None
            row.traffic = (usual, float(parts.traffic[at]))
            row.own = None if isnan(own) else own
            row.mix = float(parts.mix[at]) if parts.knows_usual and not isnan(parts.whole) else None
        qualified = Qualified(window, age)
        for at, key in enumerate(window.segments[1:], 1):
            rows[key].figure = qualified.share(at, name)
            rows[key].baseline = float(window.baseline[at, c])
            rows[key].pooled = window.own_reference is None or not window.own_reference[at]

    def rank(row: SegmentRow) -> tuple[bool, bool, bool, bool, bool, float]:
        adds = abs((row.own or 0) + (row.mix or 0))
        is_cause = row.segment in causes
        return is_cause, row.pages, bool(row.alerts), row.has_alerts, row.stopped, adds

    return sorted(rows.values(), key=rank, reverse=True)


def _note_alert(row: SegmentRow, alert: Alert, shown_class: str) -> None:
    _, kind, name, direction = alert.subject
    row.pages |= kind in PAGING
    if name in ("", shown_class):
        row.alerts = list(dict.fromkeys([*row.alerts, (kind, name, direction)]))
    else:
        row.other_classes = sorted({*row.other_classes, name})


def whole_move(focus: Focus) -> Document | None:
    """The whole stream's move from its baseline, in three parts that add up to it."""
    if not (focus.window and focus.window.segments[1:]):
        return None
    c = focus.order[0]
    parts = MoveParts.of(focus.window, c)
    if isnan(parts.whole):
        return None
    own = float(np.nansum(parts.own))
    mix = float(parts.mix.sum())
    unexplained = parts.whole - own - mix
    of_mix = f", and the mix of traffic {move_text(mix)}" if parts.knows_usual else ""
    sentences = [
        f"“{focus.classes[c]}” has moved by {move_text(parts.whole)} points in the whole stream.",
        f"The segments' own shares add {move_text(own)}{of_mix}.",
        f"The other {move_text(unexplained)} is by how much its figures differ from theirs.",
    ]
    if traffic := parts.traffic_behind():
        sentences.insert(1, traffic_sentence(traffic))
    if accepted := [parts.segments[at] for at in np.flatnonzero(parts.was_accepted)]:
        names = listed(map(" / ".join, accepted))
        sentences.append(f"For {names}, the points count from the baseline before `accept`.")
    return {"own": own, "mix": mix, "unexplained": unexplained, "text": " ".join(sentences)}
