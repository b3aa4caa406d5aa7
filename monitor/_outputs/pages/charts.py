"""The data of the charts, and of the list of past alerts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mlquantify.typing import Floats
from monitor._alerts.describing import without_mirrors
from monitor._base.clock import utc
from monitor._data.alerts import Event, Incident
from monitor._data.batch import SegmentKey
from monitor._outputs import wording
from monitor._outputs.documents import Document
from monitor._outputs.pages.focus import Focus
from monitor._stream.history import CURVES, POINT_HEAD, segment_mark


def points_of(parts: Iterable[Floats], segments: Sequence[SegmentKey], k: int) -> list[Floats]:
    """Each segment's points, in order."""
    marks = list(map(segment_mark, segments))
    wanted = [
        p[p[:, 0] == marks[0]] if len(marks) == 1 else p[np.isin(p[:, 0], marks)] for p in parts
    ]
    rows = np.concatenate([np.empty((0, len(POINT_HEAD) + k * len(CURVES))), *wanted])
    rows = rows[::-1][np.unique(rows[::-1, :2], axis=0, return_index=True)[1]]  # the later of two
    starts, ends = (np.searchsorted(rows[:, 0], marks, side) for side in ("left", "right"))
    return [rows[start:end] for start, end in zip(starts, ends, strict=True)]


def series(points: Floats) -> Document:
    """Points as columns. A curve has a list for each class, or is left out."""
    columns = points.round(9).T
    head: dict[str, Any] = dict(
        zip(POINT_HEAD[1:], columns[1 : len(POINT_HEAD)].tolist(), strict=True)
    )
    pairs = zip(CURVES, np.split(columns[len(POINT_HEAD) :], len(CURVES)), strict=True)
    return head | {name: curve.tolist() for name, curve in pairs if not np.isnan(curve).all()}


def spans(focus: Focus, events: Iterable[Event]) -> list[Document]:
    """The stretches in which its own alerts fired. Each alert knows its start."""
    ended = [(event.alert, event.at.end) for event in events if event.state == "cleared"]
    return [
        {"kind": alert.subject.kind, "class": alert.subject.class_name, "from": start, "to": end}
        for alert, end in (*ended, *((alert, None) for alert in focus.all_alerts))
        if alert.segment == focus.segment
        and alert.subject.kind != "change"
        and (start := alert.fired.end)
    ]


def past_alerts(focus: Focus, events: Iterable[Event]) -> list[Document]:
    """Its own and those beneath it, oldest first."""
    together = defaultdict[tuple[int, int, str], list[Any]](list)
    for event in events:
        if focus.segment in ((), event.alert.segment) and (
            event.state == "firing" or event.alert.subject.kind != "change"
        ):
            together[event.at.end, event.at.time, event.state].append(event.alert)
    rows = []
    for (end, time, state), alerts in sorted(together.items()):
        for alert in sorted(without_mirrors(focus.plan, alerts), key=lambda alert: alert.segment):
            is_start = state == "firing"
            rows.append(
                {
                    "when": utc(time) if focus.is_live else focus.position(end),
                    "kind": alert.subject.kind if is_start else alert.ending or "cleared",
                    "text": (wording.message if is_start else wording.how_it_ended)(alert),
                }
            )
    return rows


def past_incidents(focus: Focus, incidents: Iterable[Incident]) -> list[Document]:
    """Those that have ended, and that concerned it."""
    return [
        {
            "kind": incident.kind,
            "ending": incident.ending,
            "text": wording.summary(incident, focus.by_clock),
        }
        for incident in incidents
        if focus.segment in ((), incident.segment, *incident.segments)
    ]
