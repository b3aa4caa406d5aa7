"""Works an incident out from the alerts that fire and the latest window."""

from collections.abc import Iterable, Sequence
from math import nan

import numpy as np

from monitor._data.batch import SegmentKey
from monitor._engine.alerts import KINDS
from monitor._engine.alerts.causes import segments_behind, version_behind
from monitor._engine.incidents.incident import Figure, Incident, Moment, Move
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Alert, Window

PAGING = tuple(kind.name for kind in KINDS if kind.pages)
_KEPT = 20
"""Of an incident's segments, and of its other moves. Its alerts list them all."""


def rarest(plan: Plan) -> int:
    return len(plan.model.classes) - 1 - int(plan.model.mix[::-1].argmin())


def without_mirrors(plan: Plan, alerts: Sequence[Alert]) -> list[Alert]:
    """Of two classes, each moves when the other does. The rarer one's alert says it all."""
    if len(plan.model.classes) > 2:
        return list(alerts)
    rare = plan.model.classes[rarest(plan)]

    def rare_move(alert: Alert) -> tuple[SegmentKey, str, bool]:
        _, kind, name, direction = alert.subject
        return alert.segment, kind, (direction == "up") == (name == rare)

    told = {rare_move(alert) for alert in alerts if alert.subject.class_name == rare}
    return [
        alert
        for alert in alerts
        if not alert.subject.direction
        or alert.subject.class_name == rare
        or rare_move(alert) not in told
    ]


def by_kind(alerts: Iterable[Alert]) -> dict[str, list[Alert]]:
    """Those of the kinds that page."""
    found: dict[str, list[Alert]] = {}
    for alert in alerts:
        if alert.subject.kind in PAGING:
            found.setdefault(alert.subject.kind, []).append(alert)
    return found


class Describer:
    def __init__(self, plan: Plan, window: Window | None) -> None:
        self._plan = plan
        self._window = window
        self._rows = {key: row for row, key in enumerate(window.segments)} if window else {}

    def figure(self, segment: SegmentKey, class_name: str) -> Figure | None:
        """The primary estimate, as the metrics and the cards give it."""
        window = self._window
        row = self._rows.get(segment)
        if not window or row is None or not (primary := window.primary_of(row)):
            return None
        c = self._plan.model.classes.index(class_name)
        own = window.estimates[primary]
        if np.isnan(own.shares[row, c]):
            return None
        lower, upper = (nan, nan) if own.bounds is None else own.bounds[row, c].tolist()
        return Figure(float(own.shares[row, c]), lower, upper, float(window.baseline[row, c]))

    def incident(self, alerts: Sequence[Alert], start: Moment | None = None) -> Incident:
        """``alerts`` are of one kind. It is named for the whole stream's alert if there is one, and
        otherwise for the one that adds most to the whole stream's share."""
        ranked = sorted(without_mirrors(self._plan, alerts), key=self._rank)
        lead = ranked[0]
        _, kind, _, direction = lead.subject
        name = self._class_of(lead)
        now = self.figure(lead.segment, name)
        causes = self._causes(name) if direction and now and not lead.segment else []
        is_alike = [not direction or alert.subject[2:] == lead.subject[2:] for alert in ranked]
        firing = [alert.segment for alert, alike in zip(ranked, is_alike, strict=True) if alike]
        segments = causes or list(dict.fromkeys(filter(None, firing)))
        others = [
            Move(alert.segment, alert.subject.class_name, alert.subject.direction)
            for alert, alike in zip(ranked, is_alike, strict=True)
            if not alike
        ]
        start = start or min(Moment.of(self._plan, alert) for alert in alerts)
        fired = Moment.of(self._plan, lead)
        return Incident(
            kind=kind,
            class_name=name,
            direction=direction,
            segment=lead.segment,
            segments=tuple(segments[:_KEPT]),
            segment_count=len(segments),
            is_local=bool(lead.segment or causes),
            others=tuple(others[:_KEPT]),
            version=self._version(lead, now),
            sign=lead.details.get("sign", ""),
            start=start,
            then=_as_it_fired(lead),
            now=now,
            size=self._size(lead),
            fired=None if fired == start else fired,
        )

    def _class_of(self, alert: Alert) -> str:
        return alert.subject.class_name or self._plan.model.classes[rarest(self._plan)]

    def _rank(self, alert: Alert) -> tuple[bool, float, int, SegmentKey, str]:
        return (
            bool(alert.segment),
            -self._size(alert),
            alert.began,
            alert.segment,
            self._class_of(alert),
        )

    def _size(self, alert: Alert) -> float:
        """It is 0 for a segment that has no estimate. An anomaly's is its part of the traffic."""
        if not (self._window and (now := self.figure(alert.segment, self._class_of(alert)))):
            return 0.0
        weight = self._window.weight
        traffic = float(weight[self._rows[alert.segment]] / (weight[WHOLE] or 1))
        if not alert.subject.direction:
            return traffic
        sign = 1 if alert.subject.direction == "up" else -1
        return traffic * float(np.nan_to_num(sign * (now.estimate - now.baseline)))

    def _causes(self, class_name: str) -> list[SegmentKey]:
        assert self._window
        c = self._plan.model.classes.index(class_name)
        moves = self._window.uncertainty.shares[:, c] - self._window.baseline[:, c]
        return segments_behind(self._window, moves)

    def _version(self, alert: Alert, now: Figure | None) -> str:
        if not (alert.subject.direction and now and self._window):
            return str(alert.details.get("version", ""))
        c = self._plan.model.classes.index(alert.subject.class_name)
        return version_behind(self._window, self._rows[alert.segment], c, now.baseline)


def _as_it_fired(alert: Alert) -> Figure | None:
    details = alert.details
    if "interval" not in details:
        return None
    lower, upper = details["interval"]
    return Figure(details["estimate"], lower, upper, details["baseline"])
