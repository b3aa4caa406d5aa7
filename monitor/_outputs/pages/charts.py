"""The data of the charts, and of the list of past alerts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mlquantify.typing import Floats
from monitor._base.clock import utc
from monitor._data.batch import SegmentKey
from monitor._engine.history import CURVES, POINT_HEAD, PastEvent, segment_mark
from monitor._engine.incidents.describing import without_mirrors
from monitor._engine.incidents.incident import Incident, Moment, how_it_ended
from monitor._engine.windows import Document
from monitor._outputs.pages.scene import Scene


def points_of(parts: Iterable[Floats], segments: Sequence[SegmentKey], k: int) -> list[Floats]:
    """Each one's points, in order."""
    width = len(POINT_HEAD) + k * len(CURVES)
    marks = list(map(segment_mark, segments))
    wanted = [
        p[p[:, 0] == marks[0]] if len(marks) == 1 else p[np.isin(p[:, 0], marks)] for p in parts
    ]
    rows = np.full((sum(map(len, wanted)), width), np.nan)
    for part, end in zip(wanted, np.cumsum([*map(len, wanted)]).tolist(), strict=True):
        rows[end - len(part) : end, : part.shape[1]] = part
    rows = rows[::-1][np.unique(rows[::-1, :2], axis=0, return_index=True)[1]]  # the later of two
    starts, ends = (np.searchsorted(rows[:, 0], marks, side) for side in ("left", "right"))
    return [rows[start:end] for start, end in zip(starts, ends, strict=True)]


def series(points: Floats) -> Document:
    """Points as columns. A curve has a list for each class, or is left out."""
    columns = points.round(9).T
    found: dict[str, Any] = dict(
        zip(POINT_HEAD[1:], columns[1 : len(POINT_HEAD)].tolist(), strict=True)
    )
    pairs = zip(CURVES, np.split(columns[len(POINT_HEAD) :], len(CURVES)), strict=True)
    return found | {name: curve.tolist() for name, curve in pairs if not np.isnan(curve).all()}


def spans(scene: Scene, events: Iterable[PastEvent]) -> list[Document]:
    """The stretches in which its own alerts fired. Each alert knows its start."""
    ended = [(event.alert, event.end) for event in events if event.state == "cleared"]
    return [
        {"kind": alert.subject.kind, "class": alert.subject.class_name, "from": start, "to": end}
        for alert, end in (*ended, *((alert, None) for alert in scene.all_alerts))
        if alert.segment == scene.segment
        and alert.subject.kind != "change"
        and (start := Moment.of(scene.plan, alert).end)
    ]


def past_alerts(scene: Scene, events: Iterable[PastEvent]) -> list[Document]:
    """Its own and those beneath it, oldest first."""
    together = defaultdict[tuple[int, int, str], list[Any]](list)
    for event in events:
        if scene.segment in ((), event.alert.segment) and (
            event.state == "firing" or event.alert.subject.kind != "change"
        ):
            together[event.end, event.time, event.state].append(event.alert)
    found = []
    for (end, time, state), alerts in sorted(together.items()):
        for alert in sorted(without_mirrors(scene.plan, alerts), key=lambda alert: alert.segment):
            is_start = state == "firing"
            found.append(
                {
                    "when": utc(time) if scene.plan.is_live else scene.position(end),
                    "kind": alert.subject.kind if is_start else alert.ending or "cleared",
                    "text": alert.message if is_start else how_it_ended(alert),
                }
            )
    return found


def past_incidents(scene: Scene, incidents: Iterable[Incident]) -> list[Document]:
    """Those that have ended, and that concerned it."""
    return [
        {"kind": own.kind, "ending": own.ending, "text": own.summary(scene.plan)}
        for own in incidents
        if scene.segment in ((), own.segment, *own.segments)
    ]
