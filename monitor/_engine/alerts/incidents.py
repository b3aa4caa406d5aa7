"""All that fires of one paging kind in one stream is one incident, with one set of figures."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor._engine.alerts import KINDS
from monitor._engine.plan import Plan
from monitor._engine.windows import Alert, Window
from monitor._records import SegmentKey

_NAMED_SEGMENTS = 3


@dataclass(frozen=True)
class Incident:
    kind: str
    began: int
    class_name: str
    direction: str
    segment: str
    """The one that the figures describe. It is empty for the whole stream."""
    where: str
    """The segments that account for most of it."""
    figures: dict[str, float]
    """The estimate, its lower and upper bounds, and the baseline, as far as they are known."""


def incidents(plan: Plan, window: Window | None, alerts: Sequence[Alert]) -> list[Incident]:
    groups = ([a for a in alerts if a.subject.kind == kind.name] for kind in KINDS if kind.pages)
    return [_incident(plan, window, group) for group in groups if group]


def _incident(plan: Plan, window: Window | None, alerts: list[Alert]) -> Incident:
    rows = {key: row for row, key in enumerate(window.segments)} if window else {}
    classes = plan.model.classes

    def size(alert: Alert) -> tuple[bool, float, float]:
        """Of two classes that mirror each other, the rarer is the larger."""
        records = window.weight[rows[alert.segment]] if window and alert.segment in rows else 0
        baseline = alert.details.get("baseline", 0)
        move = abs(alert.details.get("estimate", 1) - baseline)
        return not alert.segment, round(records * move, 3), -baseline

    def named(key: SegmentKey) -> str:
        return " ".join(f"{field}={value}" for field, value in plan.named(key).items())

    lead, *_ = ranked = sorted(alerts, key=size, reverse=True)
    causes = [tuple(segment.values()) for segment in lead.details.get("segments", ())]
    keys = list(dict.fromkeys([*causes, *(alert.segment for alert in ranked if alert.segment)]))
    more = f" and {len(keys) - _NAMED_SEGMENTS} more" if len(keys) > _NAMED_SEGMENTS else ""
    name = lead.subject.class_name or classes[plan.model.mix.argmin()]
    figures = []
    if window and (row := rows.get(lead.segment)) is not None and window.primary_of(row):
        found = window.uncertainty[[row]]
        c = classes.index(name)
        figures = [x[0, c] for x in (found.shares, *found.interval(plan.config.confidence))]
        figures.append(window.baseline[row, c])
    elif "interval" in lead.details:
        figures = [lead.details["estimate"], *lead.details["interval"], lead.details["baseline"]]
    pairs = zip(("estimate", "lower", "upper", "baseline"), map(float, figures), strict=False)
    return Incident(
        lead.subject.kind,
        min(alert.began for alert in alerts),
        name,
        lead.subject.direction,
        named(lead.segment),
        ", ".join(map(named, keys[:_NAMED_SEGMENTS])) + more,
        {figure: value for figure, value in pairs if not np.isnan(value)},
    )
