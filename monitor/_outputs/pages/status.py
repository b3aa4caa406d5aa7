"""A stream's state, as the JSON API and the status page give it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import asdict
from itertools import takewhile
from operator import itemgetter

from monitor._base import clock as clock
from monitor._base.logs import printable
from monitor._config.fleet import Broken
from monitor._data.batch import SegmentKey
from monitor._outputs.documents import (
    Document,
    alert_document,
    figure_documents,
    incident_document,
    known,
    reviewer_document,
)
from monitor._outputs.pages import charts, health, sections, segments
from monitor._outputs.pages.calendar import Chosen, live_calendar
from monitor._outputs.pages.findings import Finding, Tone
from monitor._outputs.pages.focus import Focus
from monitor._outputs.pages.runbook import live_runbook
from monitor._outputs.pages.steps import UNKNOWN_DAEMON, next_steps, publish_command
from monitor._stream.history import POINT_HEAD, points, segment_mark
from monitor._stream.snapshot import Snapshot

_TREND = 60


def stream_document(snapshot: Snapshot, now: int) -> Document:
    window = snapshot.window(now)
    windows = figure_documents(window) if window else []
    return _summary(snapshot, now) | {"windows": windows}


def view(
    snapshots: list[Snapshot],
    name: str | None,
    segment: SegmentKey,
    now: int,
    daemon: Sequence[str] = UNKNOWN_DAEMON,
    period: Chosen | None = None,
) -> Document:
    """One stream, or else the overview of all. ``daemon`` is how a command names this one."""
    names = [snapshot.plan.name for snapshot in snapshots]
    if name is None and len(names) == 1:
        name = names[0]
    if name not in names:
        rows = sorted((_overview_row(snapshot, now) for snapshot in snapshots), key=itemgetter(0))
        return {"overview": [row for _, row in rows], "missing": name}
    document = _stream_view(snapshots[names.index(name)], segment, now, daemon, period or Chosen())
    return document | {"streams": sorted(names)}


def broken_document(broken: Broken) -> Document:
    return {
        "name": printable(broken.stream) or None,
        "file": printable(str(broken.file)),
        "problem": "\n".join(map(printable, broken.problem.split("\n"))),
        "metric_labels": broken.metric_labels,
    }


def broken_notices(
    broken: Sequence[Broken], shown: str | None, snapshots: list[Snapshot]
) -> list[Document]:
    """What the page says of them. Beside one stream of several, it tells only of that one."""
    running = {snapshot.plan.name for snapshot in snapshots}
    is_one_of_several = shown is not None and len(running) > 1
    notices = []
    for each in broken:
        if is_one_of_several and each.stream != shown:
            continue
        document = broken_document(each)
        fate = "runs on its last good config" if each.stream in running else "is not running"
        title = f"{document['name']} {fate}" if each.stream else "A config file cannot be read"
        notices.append(Finding("broken", document["problem"], title).document())
    return notices


def runbook(snapshots: list[Snapshot], now: int, daemon: Sequence[str], is_locked: bool) -> str:
    """It ``is_locked`` if a token would show the reader more streams than these."""
    focuses = [health.focus_of(snapshot, now) for snapshot in snapshots]
    steps = ((x.plan, step) for x in focuses for step in next_steps(x, daemon))
    return live_runbook(steps, len(snapshots), is_locked)


def _stream_view(
    snapshot: Snapshot, segment: SegmentKey, now: int, daemon: Sequence[str], period: Chosen
) -> Document:
    plan = snapshot.plan
    results = snapshot.results
    focus = health.focus_of(snapshot, now, segment)
    findings = health.live(snapshot, focus, now)
    parts = [*results.history, *([points(results.window)] if results.window else [])]
    (series,) = charts.points_of(parts, [segment], len(focus.classes))
    whole = health.focus_of(snapshot, now) if segment else focus
    firing = [alert for alert in whole.all_alerts if not whole.has_lapsed(alert)]
    age = _age_if_old(snapshot, findings, now)
    remark = "" if age else f"Its newest record is {health.roughly(now - results.newest)} old."
    calendar = results.periods and live_calendar(results.periods, segment, period)
    steps = [
        {
            "kind": step.incident.kind,
            "advice": step.advice,
            "command": step.command,
            "effect": step.effect,
        }
        for step in next_steps(focus, daemon)
    ]
    return (
        sections.about_stream(plan, snapshot)
        | sections.about_focus(focus, findings, series, remark, age)
        | {
            "steps": steps,
            "incidents": charts.past_incidents(focus, results.past_incidents)[::-1],
            "spans": charts.spans(focus, results.events),
            "events": charts.past_alerts(focus, results.events)[::-1],
            "segments": segments.segment_rows(whole, firing, results.stopped, age),
            "move": segments.whole_move(whole),
            "calendar": calendar,
            "publish": calendar and _publish_commands(calendar, plan.name, daemon),
            "rejections": _rejections(snapshot),
        }
    )


def _age_if_old(snapshot: Snapshot, findings: list[Finding], now: int) -> str:
    return "" if health.is_current(findings) else health.roughly(now - snapshot.results.newest)


def _publish_commands(calendar: Document, stream: str, daemon: Sequence[str]) -> Document:
    """By kind and start, for the periods that have closed."""
    return {
        kind: {
            x["start"]: publish_command(daemon, stream, kind, x["start"])
            for x in rows
            if not x["open"]
        }
        for kind, rows in calendar["kinds"].items()
    }


def _overview_row(snapshot: Snapshot, now: int) -> tuple[tuple[int, str], Document]:
    focus = health.focus_of(snapshot, now)
    results = snapshot.results
    findings = health.live(snapshot, focus, now)
    if not snapshot.plan.config.has_windows:
        focus = Focus(snapshot.plan, health.last_period(snapshot), ())
    c = focus.order[0]
    whole = takewhile(lambda part: part[0, 0] == segment_mark(()), results.history)
    trend = [part[0, len(POINT_HEAD) + c].item() for part in deque(whole, maxlen=_TREND)]
    *_, baseline = focus.headline[:, c].tolist()
    return (findings[0].entry.rank, snapshot.plan.name), {
        "name": snapshot.plan.name,
        "state": findings[0].document(),
        "notices": [x.document() for x in findings[1:] if _concerns_flow(x)],
        "class": focus.classes[c],
        "figure": focus.figure(c, _age_if_old(snapshot, findings, now)),
        "baseline": baseline,
        "trend": trend,
        "age": results.window and health.roughly(now - results.newest),
        "alerts": sections.alert_rows(focus),
    }


def _concerns_flow(finding: Finding) -> bool:
    return finding.entry.question == "state" and finding.entry.tone >= Tone.WARN


def _rejections(snapshot: Snapshot) -> list[Document]:
    return [
        asdict(r) | {"time": clock.rfc3339(r.time)} for r in reversed(snapshot.counters.rejections)
    ]


def _summary(snapshot: Snapshot, now: int) -> Document:
    plan = snapshot.plan
    results = snapshot.results
    counters = snapshot.counters
    classes = plan.model.classes
    return {
        "name": plan.name,
        "status": _status(snapshot, now),
        "problem": snapshot.problem,
        "classes": classes,
        "model": plan.model.fingerprint,
        "primary": results.primary,
        "window": str(plan.config.window) if plan.config.has_windows else None,
        "baseline": results.baseline and known(classes, results.baseline),
        "accepted": counters.accepted,
        "in_periods_only": counters.late,
        "rejected": counters.rejected,
        "repeated": counters.repeated if plan.config.unique_ids else None,
        "sink": snapshot.sink and snapshot.sink._asdict(),
        "labels": counters.labels,
        "review": {**counters.reviews, "backlog": counters.backlog}
        if plan.config.audit and plan.config.audit.review
        else None,
        "reviewers": {name: reviewer_document(x) for name, x in snapshot.reviewers.items()},
        "refit": None
        if plan.model.has_reference
        else {
            "ready": snapshot.can_refit,
            "labels": dict(zip(classes, snapshot.gold_labels, strict=True)),
        },
        "alerts": [alert_document(alert, plan) for alert in results.alerts(now)],
        "incidents": [incident_document(x) for x in snapshot.incidents(now)],
        "past_incidents": [incident_document(x) for x in reversed(results.past_incidents)],
        "rejections": _rejections(snapshot),
        "refused": (post := snapshot.refused)
        and post._asdict() | {"time": clock.rfc3339(post.time)},
    }


def _status(snapshot: Snapshot, now: int) -> str:
    if snapshot.is_silent(now):
        return "silent"
    if (window := snapshot.results.window) is None:
        started = "warming_up" if snapshot.plan.config.has_windows else "ok"
        return started if snapshot.counters.accepted else "empty"
    return "ok" if window.primary_of(0) else "too_few_records"
