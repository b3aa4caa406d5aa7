"""A stream's findings. They are worked out here alone, for the page, the report and the metrics."""

from collections.abc import Iterator

from monitor._base.clock import DAY, HOUR, MINUTE, SECOND
from monitor._base.errors import counted, listed
from monitor._base.shares import share_text
from monitor._data.batch import SegmentKey
from monitor._data.figures import Figures
from monitor._data.reference import ENOUGH_PER_CLASS
from monitor._data.rows import WHOLE
from monitor._model.methods import AUDITED
from monitor._outputs.pages import assessment
from monitor._outputs.pages.calendar import PREFERRED
from monitor._outputs.pages.findings import Finding, worst_first
from monitor._outputs.pages.focus import Focus
from monitor._outputs.qualifiers import RESTS_ON, WINDOW_COVERED
from monitor._periods.calendar import PERIODS
from monitor._stream.snapshot import Snapshot

_SOME_REJECTED = 0.01
_MANY_REJECTED = 0.05
_IN_A_ROW = 10
_NOT_CURRENT = {
    "failed",
    "disconnected",
    "rejecting",
    "silent",
    "stalled",
    "old",
    "paused",
    "stopped",
}


def focus_of(snapshot: Snapshot, now: int, segment: SegmentKey = ()) -> Focus:
    alerts = snapshot.results.alerts(now)
    return Focus(
        snapshot.plan, snapshot.window(now), alerts, segment, snapshot.incidents(now), is_live=True
    )


def live(snapshot: Snapshot, focus: Focus, now: int) -> list[Finding]:
    findings = [*_flow(snapshot, now), *_age(snapshot, focus, now), *of_records(snapshot)]
    if not snapshot.plan.config.has_windows:
        return worst_first([*findings, *of_last_period(snapshot)])
    findings += assessment.alerts_fired(focus)
    has_had_labels = bool(snapshot.plan.config.audit and snapshot.counters.labels_used)
    return worst_first(
        findings
        + (of_window(focus, has_had_labels) if is_current(findings) else assessment.unknown())
    )


def is_current(findings: list[Finding]) -> bool:
    return not any(finding.name in _NOT_CURRENT for finding in findings)


def of_window(focus: Focus, has_had_labels: bool) -> list[Finding]:
    window = focus.window
    findings = []
    if window and focus.primary is None:
        what = "labels" if focus.plan.main.ranked[0] == AUDITED else "records"
        findings = [
            Finding("too_few_records", f"The latest window has too few {what} for an estimate.")
        ]
    if not (window and focus.primary):
        return findings + assessment.unknown()
    if window.covers[WHOLE] < WINDOW_COVERED:
        findings = [
            Finding(
                "partial",
                f"The stream was counting for only {window.covers[WHOLE]:.0%} of its span.",
            )
        ]
    return [
        *findings,
        *assessment.moved(focus, window),
        *assessment.trusted(focus, window, has_had_labels),
    ]


def last_period(snapshot: Snapshot) -> Figures | None:
    """The closed one that the periods view opens on."""
    latest = snapshot.results.periods.latest if snapshot.results.periods else {}
    return next((latest[kind] for kind in PREFERRED if latest.get(kind)), None)


def of_last_period(snapshot: Snapshot) -> Iterator[Finding]:
    """What stands for a window's findings in a stream that has only periods."""
    yield Finding("unwatched", "This stream has no alerts.", "Periods only")
    figures = last_period(snapshot)
    if not (figures and figures.period):
        yield Finding("trust_unknown", "No period has closed yet.", "No closed period")
        return
    subject = f"The last {figures.period.kind}"
    if evidence := Focus(snapshot.plan, figures, ()).evidence:
        yield Finding(evidence, f"{subject} rests on {RESTS_ON[evidence]}.")
    else:
        yield Finding("trust_unknown", f"{subject} has too few records for a figure.", "No figure")


def of_records(snapshot: Snapshot) -> Iterator[Finding]:
    if snapshot.question:
        yield Finding("question", snapshot.question)
    if snapshot.rule_differs:
        yield Finding(
            "rule_differs",
            (
                "The stream's `pred` follows another threshold than the reference's did, so "
                "the naive count and gacc are biased."
            ),
        )
    for doubt in snapshot.results.label_doubts:
        yield Finding("wrong_labels", doubt[0].upper() + doubt[1:])
    if snapshot.results.audit_biased:
        yield Finding(
            "biased",
            "They do not look like a random sample, so the blend leaves them out. Many skipped "
            "records can cause that.",
        )
    if not snapshot.plan.model.has_reference:
        yield _no_model(snapshot)
    yield from _skipped(snapshot)


def _skipped(snapshot: Snapshot) -> Iterator[Finding]:
    """Skips that matter, in the latest closed period of the shortest kind."""
    reader = snapshot.results.periods
    kind = next((x for x in PERIODS if x in snapshot.plan.config.periods), None)
    figures = reader.latest.get(kind) if reader and kind else None
    period = figures.period if figures else None
    if period and period.skips and period.skips_matter(WHOLE):
        yield Finding(
            "skipped",
            f"In the last {kind}, records that were gone, unsure or unanswered stood for "
            f"{share_text(period.skips.part[WHOLE])} of the traffic, so its interval is wide.",
        )


def _no_model(snapshot: Snapshot) -> Finding:
    if snapshot.can_refit:
        text = "Every class has enough labels. `prevalence-monitor refit` makes a model from them."
        return Finding("no_model", text, "Ready for a model")
    fewest, name = min(zip(snapshot.gold_labels, snapshot.plan.model.classes, strict=True))
    text = f"`refit` needs {ENOUGH_PER_CLASS} gold labels of each class, and “{name}” has {fewest}."
    return Finding("no_model", text)


def rejections(snapshot: Snapshot, part: float, is_live: bool = True) -> Iterator[Finding]:
    """Findings on rejected records. ``part`` is of the latest, or of those of a whole file."""
    counters = snapshot.counters
    window = snapshot.results.window
    why = "".join(f" The last: {last.message}." for last in counters.rejections[-1:])
    lost = (
        window.rejected / (window.rejected + window.records[0]) if window and window.rejected else 0
    )
    in_a_row = counters.rejected_in_a_row if is_live else counters.rejected_since
    if in_a_row >= _IN_A_ROW or (counters.rejected.total() and not counters.accepted):
        title = (
            "Every record is being rejected" if is_live else "The last records were all rejected"
        )
        yield Finding("rejecting", f"None of the latest records could be counted.{why}", title)
    elif part > _MANY_REJECTED or lost > _SOME_REJECTED:
        yield Finding(
            "rejecting" if part > 0.5 else "some_rejected",
            f"About {max(part, lost):.0%} could not be counted.{why}",
        )


def _flow(snapshot: Snapshot, now: int) -> Iterator[Finding]:
    counters = snapshot.counters
    config = snapshot.plan.config
    if snapshot.problem:
        yield Finding("failed", f"The cause: {snapshot.problem}.")
    if snapshot.sink and snapshot.sink.problem:
        yield Finding("sink", f"Results wait in the state. The cause: {snapshot.sink.problem}")
    if snapshot.source_problem and snapshot.connected:
        yield Finding("no_labels", f"The cause: {snapshot.source_problem}")
    elif snapshot.source_problem:
        yield Finding("disconnected", f"The cause: {snapshot.source_problem}")
    elif not snapshot.connected:
        where = (
            "Kafka cannot be reached"
            if config.source.type == "kafka"
            else "Its file is missing, unreadable or closed"
        )
        yield Finding("disconnected", f"{where}. The monitor's log has the details.")
    if findings := list(rejections(snapshot, counters.rejected_lately)):
        yield from findings
    elif not counters.accepted:
        route = f"Post them to `/v1/streams/{snapshot.plan.name}/records`."
        yield Finding(
            "empty",
            route
            if config.source.type == "http"
            else f"Nothing has come from its {config.source.type} source.",
        )
    yield from _refused(snapshot, now)
    if snapshot.is_silent(now):
        silence = roughly(now - (counters.last_record or 0))
        yield Finding(
            "silent",
            (
                f"No usable record has come for {silence}, so there is no current estimate. "
                f"Alerts stay as they were."
            ),
        )
    elif snapshot.is_stalled:
        yield Finding("stalled", "Records keep coming, but their times do not move on.")
    elif counters.accepted and config.has_windows and snapshot.results.window is None:
        size = config.window.size
        when = "when its time is up" if size.is_time else f"after {counted(size.amount, 'record')}"
        yield Finding(
            "warming_up",
            f"{counted(counters.accepted, 'record')} so far. The first window closes {when}.",
        )


def _refused(snapshot: Snapshot, now: int) -> Iterator[Finding]:
    """A refused post, as the cause of a silence. While records come, it is one sender's matter."""
    last_record = snapshot.counters.last_record
    if (post := snapshot.refused) is None or post.time < (last_record or 0):
        return
    if last_record is None or snapshot.is_silent(now):
        yield Finding(
            "refused",
            f"The last one came {roughly(now - post.time)} ago. It was told: {post.error}.",
            f"Its posts are refused with {post.status}",
        )


def _age(snapshot: Snapshot, focus: Focus, now: int) -> Iterator[Finding]:
    if focus.window is None:
        return
    results = snapshot.results
    old_after = snapshot.plan.config.window.old_after
    if now - results.newest > old_after:
        lag = round((snapshot.lag or 0) * SECOND)
        why = (
            f"Records arrive {roughly(lag)} after their own times."
            if lag > old_after
            else "No newer records have filled a step."
        )
        yield Finding(
            "old",
            (
                f"Its newest record is from {roughly(now - results.newest)} ago. {why} If that "
                f"is usual here, raise `max_age`."
            ),
        )
    else:
        yield from _paused(snapshot, now)
    if focus.segment in results.stopped:
        yield Finding(
            "stopped",
            f"It has had no record since {focus.position(results.stopped[focus.segment])}.",
        )
    elif focus.row is None:
        yield Finding(
            "stopped", "The latest window has no record of it.", "Nothing from this segment"
        )
    elif results.stopped and not focus.segment:
        names = listed(sorted(map(" / ".join, results.stopped)))
        yield Finding(
            "segments_stopped",
            f"Nothing is known of {names} now.",
            f"{counted(len(results.stopped), 'segment')} stopped sending",
        )


def _paused(snapshot: Snapshot, now: int) -> Iterator[Finding]:
    """A whole time window has passed without a record, and no ``max_age`` says that is usual."""
    window = snapshot.plan.config.window
    silence = now - (snapshot.counters.last_record or now)
    if window.size.is_time and not window.max_age and silence > max(window.size.amount, MINUTE):
        yield Finding(
            "paused",
            f"None has come for {roughly(silence)}, which is longer than a window. If that is "
            "usual here, set `max_age`.",
        )


def roughly(length: int) -> str:
    """
    >>> roughly(50 * HOUR), roughly(SECOND)
    ('2 days', '1 second')
    """
    units = {"day": DAY, "hour": HOUR, "minute": MINUTE}
    name = next((name for name, unit in units.items() if length >= 2 * unit), "second")
    return counted(round(max(length, 0) / units.get(name, SECOND)), name)
