"""One window and its alerts, as seen from the whole stream or from one segment."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from mlquantify.multilabel import ANY
from mlquantify.typing import Floats
from monitor._alerts.describing import Describer, by_kind, rarest, without_mirrors
from monitor._base.clock import utc
from monitor._data.alerts import Alert, Incident
from monitor._data.batch import SegmentKey
from monitor._data.evidence import EVIDENCE
from monitor._data.figures import Figures
from monitor._data.names import in_segment
from monitor._outputs import wording
from monitor._outputs.qualifiers import Qualified, QualifiedShare
from monitor._plan.plan import Plan

_FEW = 5


class Focus:
    def __init__(
        self,
        plan: Plan,
        window: Figures | None,
        alerts: Iterable[Alert],
        segment: SegmentKey = (),
        incidents: Iterable[Incident] = (),
        is_live: bool = False,
    ) -> None:
        """``incidents`` are the stream's. A segment's own follow from its alerts."""
        self.plan = plan
        self.is_live = is_live
        self.by_clock = is_live or plan.config.window.size.is_time
        self.window = window
        self.segment = segment
        self.classes = plan.model.classes
        self.rare = rarest(plan)
        self.all_alerts = [alert for alert in alerts if segment in ((), alert.segment)]
        """Its own, and those of everything beneath it."""
        if segment:
            incidents = map(Describer(plan, window).incident, by_kind(self.all_alerts).values())
        self.incidents = {incident.kind: incident for incident in incidents}
        self.row = window.segments.index(segment) if window and segment in window.segments else None
        self.primary = window.primary_of(self.row) if window and self.row is not None else None
        self.evidence = EVIDENCE[window.evidence[self.row]] if window and self.primary else None
        self.evidence_by_class = (
            window.evidence_by_class(self.row or 0) if window and self.primary else {}
        )

    def figure(self, c: int, age: str = "") -> QualifiedShare | None:
        """``age`` is that of a window which is not current, in words."""
        if not (self.window and self.primary) or self.row is None:
            return None
        return Qualified(self.window, age).share(self.row, self.classes[c])

    def has_lapsed(self, alert: Alert) -> bool:
        """Whether it is over, and only held so that a scrape sees it."""
        if not self.window or alert.subject.kind != "change":
            return False
        return all(alert.subject != firing.subject for firing in self.window.alerts)

    @cached_property
    def alerts(self) -> list[Alert]:
        """Without mirror images: the whole stream's first, and then the newest."""
        alerts = without_mirrors(self.plan, self.all_alerts)
        return sorted(alerts, key=lambda a: (bool(a.segment), -a.fired.time, a.segment))

    def firing(self, kind: str) -> list[Alert]:
        return [alert for alert in self.alerts if alert.subject.kind == kind]

    @cached_property
    def headline(self) -> Floats:
        """Rows of the share, its bounds and the baseline, with NaN for what is not known."""
        if self.window and self.row is not None:
            return self.window.headline(self.row)
        return np.full((4, len(self.classes)), np.nan)

    @cached_property
    def order(self) -> list[int]:
        """The class that the shift is named for, and then the others in their usual order."""
        order = self._usual_order()
        if shift := self.incidents.get("shift"):
            order.sort(key=lambda c: self.classes[c] != shift.class_name)
        return order

    def _usual_order(self) -> list[int]:
        """Those that have shifted, and then the rarest of a few, or the commonest of many."""
        if len(self.classes) == 2:
            return [self.rare, 1 - self.rare]
        shifted = {alert.subject.class_name for alert in self.firing("shift")}
        is_calm = [name not in shifted for name in self.classes]
        if self.classes[0] == ANY:  # it leads, and the labels follow by how far they have moved
            gaps = np.nan_to_num(np.abs(self.headline[0] - self.headline[3]))
            return [0, *sorted(range(1, len(gaps)), key=lambda c: (is_calm[c], -gaps[c]))]
        usual = self.plan.model.mix * (1 if len(self.classes) <= _FEW else -1)
        return sorted(range(len(usual)), key=lambda c: (is_calm[c], usual[c]))

    def place(self, segment: SegmentKey) -> str:
        return in_segment(segment) if segment != self.segment else ""

    def position(self, end: int) -> str:
        """Words for the end of a window."""
        return utc(end) if self.plan.config.window.size.is_time else f"record {end:,}"

    def since(self, alert: Alert) -> str:
        return wording.moment(alert.fired, self.by_clock)
