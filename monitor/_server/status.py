"""A stream's state, as the JSON API and the status page give it."""

from dataclasses import asdict

from monitor import _clock as clock
from monitor._engine.history import points
from monitor._engine.windows import Document, window_documents
from monitor._records import SegmentKey
from monitor._snapshot import Snapshot
from monitor._views.charts import chart_data, chart_settings, evidence_of, segment_rows


def stream_document(snapshot: Snapshot) -> Document:
    window = snapshot.window(now := clock.now())
    windows = list(window_documents(snapshot.plan, window)) if window else []
    return _summary(snapshot, now) | {"windows": windows}


def view(snapshots: list[Snapshot], name: str | None, segment: SegmentKey) -> Document:
    now = clock.now()
    chosen = next((s for s in snapshots if s.plan.name == name), snapshots[0])
    plan, results, window = chosen.plan, chosen.results, chosen.window(now)
    parts = [*results.history, *([points(results.window)] if results.window else [])]
    streams = [
        {"name": s.plan.name, "firing": any(a.subject.kind != "change" for a in s.results.firing)}
        for s in snapshots
    ]
    return (
        _summary(chosen, now)
        | chart_settings(plan)
        | {
            "streams": streams,
            "source_type": plan.config.source.type,
            "segments": segment_rows(window, results.alerts(now)) if window else [],
            "chart": chart_data(plan, segment, parts, results.events)
            | {"evidence": evidence_of(window, segment)},
            "audit_biased": results.audit_biased,
            "rule_differs": chosen.rule_differs,
            "lag": chosen.counters.lag,
        }
    )


def _summary(snapshot: Snapshot, now: int) -> Document:
    plan, results, counters = snapshot.plan, snapshot.results, snapshot.counters
    classes = plan.model.classes
    return {
        "name": plan.name,
        "status": _status(snapshot, now),
        "problem": snapshot.problem,
        "classes": classes,
        "model": plan.model.fingerprint,
        "primary": results.primary,
        "window": str(plan.config.window),
        "baseline": results.baseline and dict(zip(classes, results.baseline, strict=True)),
        "accepted": counters.accepted,
        "rejected": counters.rejected,
        "labels": counters.labels,
        "review": {**counters.reviews, "backlog": counters.backlog}
        if plan.config.audit and plan.config.audit.review
        else None,
        "alerts": [
            alert.document() | {"segment": plan.named(alert.segment)}
            for alert in results.alerts(now)
        ],
        "rejections": [
            asdict(rejection) | {"time": clock.rfc3339(rejection.time)}
            for rejection in reversed(counters.rejections)
        ],
    }


def _status(snapshot: Snapshot, now: int) -> str:
    if snapshot.is_silent(now):
        return "silent"
    if (window := snapshot.results.window) is None:
        return "warming_up" if snapshot.counters.accepted else "empty"
    return "ok" if window.primary_of(0) else "too_few_records"
