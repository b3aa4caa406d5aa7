"""Works an incident out from the alerts that fire and the latest window."""

from collections.abc import Iterable, Sequence
from math import isnan

import numpy as np

from monitor._alerts import PAGING
from monitor._alerts.causes import MoveParts, version_behind
from monitor._data.alerts import Alert, AnomalyFacts, Incident, Moment, Move, ShareFacts, ShiftFacts
from monitor._data.batch import SegmentKey
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._plan.plan import Plan

KEPT = 20
"""Of an incident's segments, and of its other moves. Its alerts list them all."""


def rarest(plan: Plan) -> int:
    return len(plan.model.classes) - 1 - int(plan.model.mix[::-1].argmin())


def without_mirrors(plan: Plan, alerts: Sequence[Alert]) -> list[Alert]:
    """Leave out one of two classes' alerts on the same move. The rarer one's says it all."""
    if len(plan.model.classes) > 2 or plan.index.is_multi_label:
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
    paging: dict[str, list[Alert]] = {}
    for alert in alerts:
        if alert.subject.kind in PAGING:
            paging.setdefault(alert.subject.kind, []).append(alert)
    return paging


class Describer:
    def __init__(self, plan: Plan, window: Figures | None) -> None:
        self._plan = plan
        self._window = window
        self._rows = {key: row for row, key in enumerate(window.segments)} if window else {}

    def share(self, segment: SegmentKey, class_name: str) -> ShareFacts | None:
        """The primary estimate, as the metrics and the cards give it."""
        if not self._window or (row := self._rows.get(segment)) is None:
            return None
        c = self._window.classes.index(class_name)
        share = ShareFacts(*self._window.headline(row)[:, c].tolist())
        return None if isnan(share.estimate) else share

    def incident(self, alerts: Sequence[Alert], start: Moment | None = None) -> Incident:
        """Describe some alerts of one kind. The incident is named for the whole stream's alert if
        there is one, and otherwise for the one that adds most to the whole stream's share."""
        ranked = sorted(without_mirrors(self._plan, alerts), key=self._rank)
        lead = ranked[0]
        _, kind, _, direction = lead.subject
        name = self._class_of(lead)
        now = self.share(lead.segment, name)
        parts = self._parts(name) if direction and now and not lead.segment else None
        traffic = parts.traffic_behind() if parts else []
        causes = parts.shares_behind() if parts else []
        is_alike = [not direction or alert.subject[2:] == lead.subject[2:] for alert in ranked]
        firing = [alert.segment for alert, alike in zip(ranked, is_alike, strict=True) if alike]
        segments = causes or list(dict.fromkeys(filter(None, firing)))
        others = [
            Move(alert.segment, alert.subject.class_name, alert.subject.direction)
            for alert, alike in zip(ranked, is_alike, strict=True)
            if not alike
        ]
        start = start or min(alert.fired for alert in alerts)
        return Incident(
            kind=kind,
            class_name=name,
            direction=direction,
            segment_by=self._plan.config.segment_by,
            segment=lead.segment,
            segments=tuple(segments[:KEPT]),
            segment_count=len(segments),
            is_local=bool(lead.segment or causes or traffic),
            others=tuple(others[:KEPT]),
            version=self._version(lead, now),
            sign=lead.facts.sign if isinstance(lead.facts, AnomalyFacts) else "",
            start=start,
            then=lead.facts.share if isinstance(lead.facts, ShiftFacts) else None,
            now=now,
            size=self._size(lead),
            fired=None if lead.fired == start else lead.fired,
            traffic=tuple(traffic),
        )

    def _class_of(self, alert: Alert) -> str:
        return alert.subject.class_name or self._plan.model.classes[rarest(self._plan)]

    def _rank(self, alert: Alert) -> tuple[bool, float, int, SegmentKey, str]:
        return (
            bool(alert.segment),
            -self._size(alert),
            alert.fired.time,
            alert.segment,
            self._class_of(alert),
        )

    def _size(self, alert: Alert) -> float:
        """What a move adds to the whole stream's share, or an anomaly's part of the traffic."""
        if not (self._window and (now := self.share(alert.segment, self._class_of(alert)))):
            return 0.0
        weight = self._window.weight
        traffic = float(weight[self._rows[alert.segment]] / (weight[WHOLE] or 1))
        if not alert.subject.direction:
            return traffic
        sign = 1 if alert.subject.direction == "up" else -1
        return traffic * float(np.nan_to_num(sign * (now.estimate - now.baseline)))

    def _parts(self, class_name: str) -> MoveParts | None:
        if not (self._window and self._window.window and self._window.segments[1:]):
            return None
        return MoveParts.of(self._window, self._plan.model.classes.index(class_name))

    def _version(self, alert: Alert, now: ShareFacts | None) -> str:
        if not (alert.subject.direction and now and self._window):
            return alert.facts.version if isinstance(alert.facts, AnomalyFacts) else ""
        c = self._plan.model.classes.index(alert.subject.class_name)
        name = version_behind(self._window, self._rows[alert.segment], c, now.baseline)
        # A model that replaced another has only the later records, so any new move looks its own.
        return name if name in self._plan.config.models else ""
