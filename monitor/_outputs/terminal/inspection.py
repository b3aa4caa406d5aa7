"""What ``inspect`` prints."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from monitor._base.clock import rfc3339
from monitor._base.errors import listed
from monitor._base.logs import printable
from monitor._config.stream import NATIVE
from monitor._data.batch import Batch
from monitor._outputs.terminal.text_table import table_text
from monitor._read.plan import ReadingPlan

_MOST_CLASSES = 8
_WIDEST = 200


@dataclass
class Inspection:
    classes: tuple[str, ...] = ()
    format: str = NATIVE
    plan: ReadingPlan | None = None
    records: Batch | None = None
    """The first few."""
    accepted: int = 0
    predicted: list[int] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    """The earliest and the latest of each batch."""
    rejected: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    question: str | None = None


def inspection_text(seen: Inspection) -> str:
    return "\n".join(printable(line) for part in _parts(seen) for line in part.split("\n"))


def _parts(seen: Inspection) -> Iterator[str]:
    if seen.classes:
        yield f"Classes: {listed(seen.classes)}"
    if seen.format != NATIVE:
        yield f"Format: {seen.format}. The columns are those that its messages are turned into."
    if plan := seen.plan:
        rows = [[x.name, listed(x.keys), x.reading, x.why] for x in plan.fields]
        yield table_text(["field", "column", "read as", "why"], rows, are_numbers=False)
        yield f"Not used: {listed(plan.unused) or 'nothing'}"
        yield "The first rows:"
        yield from (f"  {' '.join(text.split())[:_WIDEST]}" for text in plan.examples)
    if seen.records:
        yield "The first records, as they are read:"
        columns = dict(_columns(seen.records, seen.classes))
        yield table_text(list(columns), list(map(list, zip(*columns.values(), strict=True))))
    if seen.accepted or seen.rejected:
        part = "Up to the question, " if seen.question else ""
        rejected = seen.rejected.total()
        yield f"{part}{seen.accepted:,} records would be used, and {rejected:,} rejected."
    if any(seen.predicted):
        counts = (f"{n:,} {name!r}" for name, n in zip(seen.classes, seen.predicted, strict=True))
        yield f"Their predictions: {', '.join(counts)}"
    if any(seen.times):
        yield f"Their times: from {rfc3339(min(seen.times))} to {rfc3339(max(seen.times))}"
    for reason, count in seen.rejected.most_common():
        yield f"  {count:,} {reason}, first at {seen.examples[reason]}"
    if seen.question:
        yield f"A question: {seen.question}"


def _columns(records: Batch, classes: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
    def named(value: int | list[int]) -> str:
        if isinstance(value, list):
            return "|".join(x for x, has in zip(classes[1:], value[1:], strict=True) if has == 1)
        return classes[value] if value >= 0 else ""

    if records.ts.any():
        yield "ts", list(map(rfc3339, records.ts.tolist()))
    yield "pred", list(map(named, records.pred.tolist()))
    for c, name in enumerate(classes[:_MOST_CLASSES] if records.proba is not None else ()):
        assert records.proba is not None
        yield f"p({name})", ["" if x != x else f"{x:.4g}" for x in records.proba[:, c].tolist()]
    if records.label is not None and records.answers is None:
        yield "label", list(map(named, records.label.tolist()))
    if records.amount is not None:
        yield "amount", [f"{x:.15g}" for x in records.amount.tolist()]
    if segments := records.segments:
        yield "segment", ["/".join(segments.keys[code]) for code in segments.codes.tolist()]
