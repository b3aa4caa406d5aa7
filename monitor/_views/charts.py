"""The data that the status page and the report both draw."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mlquantify.typing import Floats
from monitor._engine.alerts import alert_settings
from monitor._engine.baselines import Tolerances
from monitor._engine.estimates import EVIDENCE
from monitor._engine.history import CURVES, POINT_HEAD, PastEvent, segment_mark
from monitor._engine.plan import Plan
from monitor._engine.windows import Alert, Document, Window
from monitor._records import SegmentKey


def chart_settings(plan: Plan) -> Document:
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
        "kinds": alert_settings(config.alerts).kinds,
        "tolerances": list(map(str, Tolerances(plan.model.schema, config.alerts).of_class)),
    }


def evidence_of(window: Window | None, segment: SegmentKey) -> str | None:
    if window is None or segment not in window.segments:
        return None
    return EVIDENCE[window.evidence[window.segments.index(segment)]]


def chart_data(
    plan: Plan, segment: SegmentKey, points: Iterable[Floats], events: Iterable[PastEvent]
) -> Document:
    """One segment's points and events, or the whole stream's."""
    return {
        "segment": segment,
        "series": _series(points, segment, len(plan.model.classes)),
        "events": [h.document() for h in events if h.alert.segment == segment],
    }


def segment_rows(window: Window, alerts: Sequence[Alert]) -> list[Document]:
    """Each segment, with the class that has moved most. Those with alerts come first."""
    kinds = dict[SegmentKey, set[str]]()
    for alert in alerts:
        kinds.setdefault(alert.segment, set()).add(alert.subject.kind)
    shares, baseline = window.uncertainty.shares, window.baseline
    moves = np.nan_to_num(shares - baseline)
    # Of two classes that mirror each other, name the rarer.
    moved = (np.abs(moves) - 1e-6 * np.nan_to_num(baseline)).argmax(axis=1).tolist()
    found = [
        {
            "segment": window.segments[row],
            "records": int(window.records[row]),
            "class": c,
            "share": float(shares[row, c]),
            "baseline": float(baseline[row, c]),
            "move": abs(float(moves[row, c])),
            "alerts": sorted(kinds.get(window.segments[row], ())),
            "pooled": not (window.references and window.references[row]),
        }
        for row, c in enumerate(moved)
        if row
    ]
    return sorted(found, key=lambda entry: (not entry["alerts"], -entry["move"]))


def _series(parts: Iterable[Floats], segment: SegmentKey, k: int) -> Document:
    """One segment's points as columns. A curve has a list for each class, or is left out."""
    mark, width = segment_mark(segment), len(POINT_HEAD) + k * len(CURVES)
    rows = np.concatenate([np.empty((0, width)), *(p[p[:, 0] == mark] for p in parts)])
    rows = rows[np.unique(rows[:, 1], return_index=True)[1]].round(6)
    found: dict[str, Any] = dict(
        zip(POINT_HEAD[1:], rows[:, 1 : len(POINT_HEAD)].T.tolist(), strict=True)
    )
    curves = np.split(rows[:, len(POINT_HEAD) :].T, len(CURVES))
    pairs = zip(CURVES, curves, strict=True)
    return found | {name: curve.tolist() for name, curve in pairs if not np.isnan(curve).all()}
