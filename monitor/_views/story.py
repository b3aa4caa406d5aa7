"""The data that the status page and the report both draw."""

from collections.abc import Iterable, Sequence

import numpy as np

from mlquantify.typing import Floats
from monitor._alerts.board import Alert
from monitor._alerts.tolerances import Tolerances
from monitor._engine.engine import Window
from monitor._plan import Plan
from monitor._records.batch import SegmentKey
from monitor._views.documents import Document
from monitor._views.history import Happening, series


def setting(plan: Plan) -> Document:
    config = plan.config
    return {
        "name": plan.name,
        "classes": plan.model.classes,
        "window": str(config.window),
        "is_time": config.window.size.is_time,
        "size": config.window.size.amount,
        "confidence": config.confidence,
        "segment_by": config.segment_by,
        "audit": bool(config.audit),
        "kinds": config.alerts.kinds,
        "tolerances": list(map(str, Tolerances(plan.model.schema, config.alerts).of_class)),
    }


def of(
    plan: Plan, segment: SegmentKey, points: Iterable[Floats], happenings: Iterable[Happening]
) -> Document:
    """One segment's course, or the whole stream's."""
    return {
        "segment": segment,
        "series": series(points, segment, len(plan.model.classes)),
        "happenings": [h.document() for h in happenings if h.alert.segment == segment],
    }


def segments(window: Window, alerts: Sequence[Alert]) -> list[Document]:
    """Each segment, with the class that has moved most. Those with alerts come first."""
    step, kinds = window.step, dict[SegmentKey, set[str]]()
    for alert in alerts:
        kinds.setdefault(alert.segment, set()).add(alert.subject.kind)
    shares, baseline = step.estimates.uncertainty.shares, window.verdict.baseline
    moves = np.nan_to_num(shares - baseline)
    # Of two classes that mirror each other, name the rarer.
    moved = (np.abs(moves) - 1e-6 * np.nan_to_num(baseline)).argmax(axis=1).tolist()
    found = [
        {
            "segment": step.segments[row],
            "records": int(step.estimates.records[row]),
            "class": c,
            "share": float(shares[row, c]),
            "baseline": float(baseline[row, c]),
            "move": abs(float(moves[row, c])),
            "alerts": sorted(kinds.get(step.segments[row], ())),
            "pooled": not (step.references and step.references[row]),
        }
        for row, c in enumerate(moved)
        if row
    ]
    return sorted(found, key=lambda entry: (not entry["alerts"], -entry["move"]))
