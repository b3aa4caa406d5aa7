"""One window and its alerts, as seen from the whole stream or from one segment."""

from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property

import numpy as np

from mlquantify.multilabel import ANY
from mlquantify.typing import Floats
from monitor._clock import EPOCH
from monitor._engine.estimate.evidence import EVIDENCE
from monitor._engine.plan import Plan
from monitor._engine.windows import Alert, Window
from monitor._records import SegmentKey

_FEW = 5


class Scene:
    def __init__(
        self, plan: Plan, window: Window | None, alerts: Iterable[Alert], segment: SegmentKey = ()
    ) -> None:
        self.plan = plan
        self.window = window
        self.segment = segment
        self.classes = plan.model.classes
        self.rare = len(self.classes) - 1 - int(plan.model.mix[::-1].argmin())
        self.all_alerts = [alert for alert in alerts if segment in ((), alert.segment)]
        """Its own, and those of everything beneath it."""
        self.row = window.segments.index(segment) if window and segment in window.segments else None
        self.primary = window.primary_of(self.row) if window and self.row is not None else None
        self.evidence = EVIDENCE[window.evidence[self.row]] if window and self.primary else None
        self.evidence_by_class = (
            window.evidence_by_class(self.row or 0) if window and self.primary else {}
        )

    @cached_property
    def alerts(self) -> list[Alert]:
        """Without mirror images: the whole stream's first, and then the newest."""
        found = self.without_mirrors(self.all_alerts)
        return sorted(found, key=lambda a: (bool(a.segment), -a.began, -_move(a), a.segment))

    def firing(self, kind: str) -> list[Alert]:
        return [alert for alert in self.alerts if alert.subject.kind == kind]

    def without_mirrors(self, alerts: list[Alert]) -> list[Alert]:
        """Of two classes, each moves when the other does. The rarer one's alert says it all."""
        if len(self.classes) > 2:
            return alerts
        rare = self.classes[self.rare]
        common = self.classes[1 - self.rare]
        told = {
            (a.segment, a.subject.kind, a.subject.direction, a.began)
            for a in alerts
            if a.subject.class_name == rare
        }
        return [
            a
            for a in alerts
            if a.subject.class_name != common
            or (
                a.segment,
                a.subject.kind,
                "up" if a.subject.direction == "down" else "down",
                a.began,
            )
            not in told
        ]

    @cached_property
    def figures(self) -> Floats:
        """Rows of the share, its bounds and the baseline, with NaN for what is not known."""
        found = np.full((4, len(self.classes)), np.nan)
        if self.window and self.primary:
            own = self.window.estimates[self.primary]
            found[0] = own.shares[self.row]
            found[3] = self.window.baseline[self.row]
            found[1:3] = np.nan if own.bounds is None else own.bounds[self.row].T
        return found

    @cached_property
    def order(self) -> list[int]:
        """The classes that have shifted, and then the rarest of a few, or the commonest of many."""
        if len(self.classes) == 2:
            return [self.rare, 1 - self.rare]
        moves = {a.subject.class_name: _move(a) for a in self.firing("shift")[::-1]}
        if self.classes[0] == ANY:  # it leads, and the labels follow by how far they have moved
            gaps = np.nan_to_num(np.abs(self.figures[0] - self.figures[3]))
            ranks = {c: (name not in moves, -gaps[c]) for c, name in enumerate(self.classes) if c}
            return [0, *sorted(ranks, key=ranks.__getitem__)]
        usual = self.plan.model.mix * (1 if len(self.classes) <= _FEW else -1)
        return sorted(range(len(usual)), key=lambda c: (-moves.get(self.classes[c], 0), usual[c]))

    def place(self, segment: SegmentKey) -> str:
        return f" in {' / '.join(segment)}" if segment != self.segment else ""

    def position(self, end: int) -> str:
        """Words for the end of a window."""
        return utc(end) if self.plan.config.window.size.is_time else f"record {end:,}"

    def start_of(self, alert: Alert) -> int | None:
        """The end of the window with which it fired."""
        return (
            (alert.began or None)
            if self.plan.config.window.size.is_time
            else alert.details.get("since")
        )

    def since(self, alert: Alert) -> str:
        if alert.began and self.plan.is_live:
            return utc(alert.began)
        return self.position(start) if (start := self.start_of(alert)) else "an unknown time"


def _move(alert: Alert) -> float:
    return abs(alert.details.get("estimate", 0) - alert.details.get("baseline", 0))


def utc(moment: int) -> str:
    return f"{EPOCH + timedelta(microseconds=moment):%Y-%m-%d %H:%M:%S} UTC"


def counted(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"
