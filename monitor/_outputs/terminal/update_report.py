"""What ``update`` did, and how it says so."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from math import isnan
from typing import NamedTuple

import numpy as np

from monitor._alerts import PAGING
from monitor._base.shares import share_text, span_text
from monitor._data.alerts import Alert, Incident
from monitor._data.answers import LabelOutcome
from monitor._data.evidence import EVIDENCE
from monitor._data.figures import Figures, PeriodFacts
from monitor._data.rows import WHOLE
from monitor._outputs import wording
from monitor._outputs.documents import Document
from monitor._outputs.qualifiers import Qualified

_DOUBTS = ("partial", "skipped", "biased", "left_out")
_PERIODS_SHOWN = 3
"""Of each kind."""
_CLASSES_SHOWN = 3
_ALERTS_SHOWN = 3
_LOST_LABELS = (LabelOutcome.REJECTED, LabelOutcome.EXPIRED, LabelOutcome.UNKNOWN)


@dataclass
class Update:
    """What one stream's run did."""

    through: date
    """The last day that is closed."""
    accepted: int = 0
    repeated: int = 0
    """Records whose ids had been seen."""
    in_periods_only: int = 0
    """Those of the accepted ones whose windows had closed."""
    late: int = 0
    """Records that no window or period takes any more."""
    rejected: dict[str, int] = field(default_factory=dict)
    """By reason, apart from the late ones."""
    waiting: int = 0
    """Rows from after that day. A later run counts them."""
    labels: dict[str, int] = field(default_factory=dict)
    """By outcome."""
    windows: int = 0
    periods: list[Document] = field(default_factory=list)
    """The whole stream's, of those that closed or were revised."""
    alerts: list[Document] = field(default_factory=list)
    """Those that are firing."""
    incidents: list[Document] = field(default_factory=list)
    """Those that ended in this run, and those that are open."""
    last_record: date | None = None
    """The day of the newest record so far."""
    sink: str | None = None
    """Where the results were written."""


def has_left_out(done: Update) -> bool:
    return bool(done.late or done.rejected or any(map(done.labels.get, _LOST_LABELS)))


class UpdateReport(NamedTuple):
    done: Update
    periods: Sequence[Figures]
    alerts: Sequence[Alert]
    """Those that are firing, without mirror images."""
    incidents: Sequence[Incident]
    """Those that ended in this run, and those that are open."""
    has_windows: bool
    doubts_clock: bool


def update_lines(stream: str, report: UpdateReport) -> Iterator[str]:
    done = report.done
    if done.last_record is None:
        yield f"{stream}: it has had no record from {done.through} or before, so nothing is closed"
    else:
        yield f"{stream}: closed through {done.through}"
    yield f"  records:  {', '.join(_records(done, report.has_windows))}"
    if done.labels:
        yield f"  labels:   {', '.join(f'{n:,} {outcome}' for outcome, n in done.labels.items())}"
    if report.has_windows:
        yield f"  windows:  {done.windows:,} closed"
    yield from period_lines(report.periods)
    yield from _alert_lines(report)
    if done.sink:
        yield f"  sink:     {done.sink} is up to date"
    if done.late:
        yield (
            f"  warning:  {done.late:,} late rows are in no figure. Periods take rows for `settle` "
            "after they close, and later through `recompute`."
        )
    if report.doubts_clock:
        yield (
            "  warning:  the clock has moved much further than the records, so no later day was "
            "closed. If it is right, give --through, or wait for tomorrow's run."
        )
    if done.last_record and done.last_record < done.through:
        effect = "only their periods" if report.has_windows else "their periods"
        yield (
            f"  warning:  the newest record is from {done.last_record}. If a load has failed, "
            f"run it again: its rows will revise {effect}."
        )


def _alert_lines(report: UpdateReport) -> Iterator[str]:
    """Every incident, and then the first few alerts, with those that page before the others."""
    for incident in report.incidents:
        yield f"  incident: {incident.kind}: {wording.summary(incident)}"
    alerts = sorted(report.alerts, key=lambda x: (x.subject.kind not in PAGING, bool(x.segment)))
    for alert in alerts[:_ALERTS_SHOWN]:
        yield f"  alert:    {alert.subject.kind}: {wording.message(alert)}"
    if others := Counter(alert.subject.kind for alert in alerts[_ALERTS_SHOWN:]):
        yield f"  alert:    also {', '.join(f'{n:,} more of {kind}' for kind, n in others.items())}"


def period_lines(periods: Iterable[Figures]) -> Iterator[str]:
    """The last few of each kind."""
    by_kind: dict[str, list[str]] = {}
    for figures in periods:
        assert figures.period
        by_kind.setdefault(figures.period.kind, []).append(_period(figures, figures.period))
    for kind, lines in by_kind.items():
        if earlier := lines[:-_PERIODS_SHOWN]:
            yield f"  {kind + ':':9} {len(earlier):,} earlier ones are not shown"
        yield from (f"  {kind + ':':9} {line}" for line in lines[-_PERIODS_SHOWN:])


def _records(done: Update, has_windows: bool) -> Iterator[str]:
    yield f"{done.accepted:,} counted"
    if done.in_periods_only and has_windows:
        yield f"{done.in_periods_only:,} of them late, and so in periods only"
    if done.repeated:
        yield f"{done.repeated:,} repeated"
    if done.late:
        yield f"{done.late:,} late"
    yield from (f"{n:,} rejected as {reason}" for reason, n in done.rejected.items())
    if done.waiting:
        yield f"{done.waiting:,} kept for a later day"


def _period(figures: Figures, period: PeriodFacts) -> str:
    revised = f" (revision {period.revision})" if period.revision else ""
    start = f"{str(figures.start)[:10]}{revised}, {figures.records[WHOLE]:,.0f} records"
    if not figures.primary_of(WHOLE):
        return f"{start}: too few for an estimate"
    shares, lower, upper, _ = figures.headline(WHOLE)
    order = [c for c in np.argsort(-shares, kind="stable").tolist() if not isnan(shares[c])]
    order = order if figures.index.is_multi_label else order[1:]  # the commonest is the rest
    texts = []
    for c in order[:_CLASSES_SHOWN]:
        interval = "" if isnan(lower[c]) else f" ({span_text(lower[c], upper[c])})"
        texts.append(f"{figures.classes[c]} {share_text(shares[c])}{interval}")
    if more := len(order[_CLASSES_SHOWN:]):
        texts.append(f"and {more} more")
    marks = Qualified(figures).marks
    doubts = "".join(f", {name}" for name in _DOUBTS if marks[name][WHOLE].any())
    return f"{start}: {', '.join(texts)}; evidence: {EVIDENCE[figures.evidence[WHOLE]]}{doubts}"
