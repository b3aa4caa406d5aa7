"""What ``update`` did, and how it says so."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from monitor._base.shares import share_text, span_text
from monitor._data.answers import LabelOutcome
from monitor._engine.windows import Document

_PERIODS_SHOWN = 3
"""Of each kind."""
_CLASSES_SHOWN = 3
_LOST_LABELS = (LabelOutcome.REJECTED, LabelOutcome.EXPIRED, LabelOutcome.UNKNOWN)


@dataclass
class Update:
    """What one stream's run did."""

    through: date
    """The last day that is closed."""
    accepted: int = 0
    repeated: int = 0
    """Records whose ids had been seen."""
    late: int = 0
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
    last_record: date | None = None
    """The day of the newest record so far."""
    sink: str | None = None
    """Where the results were written."""


def has_left_out(done: Update) -> bool:
    return bool(done.late or done.rejected or any(map(done.labels.get, _LOST_LABELS)))


def update_lines(stream: str, done: Update) -> Iterator[str]:
    if done.last_record is None:
        yield f"{stream}: it has had no record from {done.through} or before, so nothing is closed"
    else:
        yield f"{stream}: closed through {done.through}"
    yield f"  records:  {', '.join(_records(done))}"
    if done.labels:
        yield f"  labels:   {', '.join(f'{n:,} {outcome}' for outcome, n in done.labels.items())}"
    yield f"  windows:  {done.windows:,} closed"
    for kind in dict.fromkeys(found["period"] for found in done.periods):
        own = [found for found in done.periods if found["period"] == kind]
        if earlier := own[:-_PERIODS_SHOWN]:
            yield f"  {kind + ':':9} {len(earlier):,} earlier, and then"
        yield from (f"  {kind + ':':9} {_period(found)}" for found in own[-_PERIODS_SHOWN:])
    for alert in done.alerts[:_CLASSES_SHOWN]:
        yield f"  alert:    {alert['kind']}: {alert['message']}"
    if done.sink:
        yield f"  sink:     {done.sink} is up to date"
    if done.late:
        yield (
            f"  warning:  {done.late:,} late rows are left out for good, since their days were "
            "closed. If loads come late, give an earlier --through."
        )
    if done.last_record and done.last_record < done.through:
        yield (
            f"  warning:  the newest record is from {done.last_record}. Rows that come for the "
            "days since will be late."
        )


def _records(done: Update) -> Iterator[str]:
    yield f"{done.accepted:,} counted"
    if done.repeated:
        yield f"{done.repeated:,} repeated"
    if done.late:
        yield f"{done.late:,} late"
    yield from (f"{n:,} rejected as {reason}" for reason, n in done.rejected.items())
    if done.waiting:
        yield f"{done.waiting:,} kept for a later day"


def _period(found: Document) -> str:
    revised = f" (revision {found['revision']})" if found["revision"] else ""
    start = f"{found['start'][:10]}{revised}, {found['records']:,} records"
    if not found["primary"]:
        return f"{start}: too few for an estimate"
    shares = found["estimates"][found["primary"]]
    bounds = found["intervals"].get(found["primary"], {})
    figures = []
    names = sorted(shares, key=shares.get, reverse=True)
    for name in (names if "evidence_by_class" in found else names[1:])[:_CLASSES_SHOWN]:
        interval = f" ({span_text(*bounds[name])})" if name in bounds else ""
        figures.append(f"{name} {share_text(shares[name])}{interval}")
    if (more := len(names) - _CLASSES_SHOWN - ("evidence_by_class" not in found)) > 0:
        figures.append(f"and {more} more")
    return f"{start}: {', '.join(figures)}; evidence: {found['evidence']}"
