"""Windows and alerts as the JSON that ``replay`` prints and the API serves."""

from collections.abc import Iterator
from math import isnan
from typing import Any

from mlquantify.typing import Floats
from monitor._alerts.board import Alert
from monitor._engine.engine import Window
from monitor._plan import Plan
from monitor._records.clock import rfc3339

Document = dict[str, Any]


def alert_document(alert: Alert) -> Document:
    _, kind, name, direction = alert.subject
    about = {"class": name, "direction": direction} if direction else {}
    return {
        "kind": kind,
        "method": alert.method,
        **about,
        **alert.details,
        "message": alert.message,
    }


def window_documents(plan: Plan, window: Window) -> Iterator[Document]:
    """One for the whole stream, then one for each segment."""
    if not window.complete:
        return
    step, classes = window.step, plan.model.classes
    start, end = (
        (rfc3339(step.start), rfc3339(step.end)) if step.is_time else (step.start, step.end)
    )
    alerts: dict[int, list[Document]] = {}
    for alert in window.alerts:
        alerts.setdefault(alert.subject.slot, []).append(alert_document(alert))
    methods = [
        (key, e.solved.tolist(), e.records.tolist(), e.shares.tolist(), _listed(e.bounds))
        for key, e in step.estimates.methods.items()
    ]
    keys = [*step.estimates.methods, None]
    slots, records = step.slots.tolist(), step.estimates.records.tolist()
    primary = step.estimates.primary.tolist()
    baselines, misfits = window.verdict.baseline.tolist(), window.verdict.misfit.tolist()
    for row in sorted(range(len(slots)), key=step.segments.__getitem__):
        estimates, intervals, counts = {}, {}, {}
        for key, solved, n, shares, bounds in methods:
            if solved[row]:
                estimates[key] = dict(zip(classes, shares[row], strict=True))
                if bounds:
                    intervals[key] = dict(zip(classes, bounds[row], strict=True))
            if n[row]:
                counts[key] = int(n[row])
        document = {
            "stream": plan.name,
            "segment": plan.named(step.segments[row]),
            "start": start,
            "end": end,
            "records": int(records[row]),
            "primary": keys[primary[row]],
            "estimates": estimates,
            "intervals": intervals,
            "method_records": counts,
            "baseline": None
            if isnan(baselines[row][0])
            else dict(zip(classes, baselines[row], strict=True)),
            "misfit": None if isnan(misfits[row]) else misfits[row],
            "alerts": alerts.get(slots[row], []),
        }
        if step.truth is not None and step.truth.count[row]:
            document["truth"] = dict(zip(classes, step.truth[row].mean.tolist(), strict=True))
        if row and step.references:
            document["own_reference"] = step.references[row] is not None
        if window.partial:
            document["partial"] = True
        yield document


def _listed(values: Floats | None) -> Any:
    return None if values is None else values.tolist()
