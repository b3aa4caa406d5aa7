"""A stream's state, as the JSON API gives it."""

from dataclasses import asdict

from monitor._daemon.snapshot import Snapshot
from monitor._records import clock
from monitor._views.documents import Document, alert_document, window_documents


def stream_document(snapshot: Snapshot) -> Document:
    plan, results, now = snapshot.plan, snapshot.results, clock.now()
    window, classes = snapshot.window(now), plan.model.classes
    return {
        "name": plan.name,
        "status": _status(snapshot, now),
        "classes": classes,
        "model": plan.model.fingerprint,
        "primary": results.primary,
        "window": str(plan.config.window),
        "baseline": results.baseline and dict(zip(classes, results.baseline, strict=True)),
        "accepted": snapshot.accepted,
        "rejected": snapshot.rejected,
        "windows": list(window_documents(plan, window)) if window else [],
        "alerts": [
            alert_document(alert)
            | {"segment": dict(zip(plan.config.segment_by, alert.segment, strict=False))}
            for alert in results.alerts(now)
        ],
        "rejections": [
            asdict(rejection) | {"time": clock.rfc3339(rejection.time)}
            for rejection in reversed(snapshot.rejections)
        ],
    }


def _status(snapshot: Snapshot, now: int) -> str:
    if snapshot.is_silent(now):
        return "silent"
    if (window := snapshot.results.window) is None:
        return "warming_up" if snapshot.accepted else "empty"
    return "ok" if window.step.estimates.primary_of(0) else "too_few_records"
