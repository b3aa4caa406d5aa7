"""What the periods view draws."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from monitor._base.errors import InputError
from monitor._config.stream import Period
from monitor._data.batch import SegmentKey
from monitor._data.comparison import DIRECTION_NAMES, Comparison, Side
from monitor._outputs import comparison_words as words
from monitor._outputs.documents import Document, quality_document
from monitor._outputs.qualifiers import Qualified, QualifiedShare
from monitor._outputs.tables import periods_csv
from monitor._periods.calendar import date_of
from monitor._periods.comparing import compared
from monitor._periods.reading import PeriodReader
from monitor._periods.sides import SideChoice, Sides, rows_by
from monitor._stream.pipeline import Pipeline

_LIVE_PERIODS = 26
_EXPLAINED_IN_A_REPORT = 6
_PARTS_SHOWN = 8
_REVISIONS_SHOWN = 8
_CSV_CHARACTERS = 5_000_000
"""A report holds no longer CSV."""
PREFERRED: tuple[Period, ...] = ("week", "day", "month")


class Chosen(NamedTuple):
    """The period that the reader has asked for, as far as they have."""

    kind: str | None = None
    start: str | None = None


class _Shown(NamedTuple):
    choice: SideChoice
    side: Side
    before: SideChoice | None
    """The period that it follows."""

    @property
    def start(self) -> str:
        return str(date_of(self.choice.span.start))


_VIEWS = WeakKeyDictionary[PeriodReader, tuple[tuple[SegmentKey, Chosen], Document]]()
"""The latest of each reader. A page asks every few seconds, and a reader never changes."""


def live_calendar(reader: PeriodReader, segment: SegmentKey, chosen: Chosen) -> Document:
    key, view = _VIEWS.get(reader, (None, None))
    if view is None or key != (segment, chosen):
        view = calendar_view(Sides(reader), segment, _LIVE_PERIODS, chosen)
        _VIEWS[reader] = ((segment, chosen), view)
    return view


def calendar_view(
    sides: Sides, segment: SegmentKey, last: int | None, chosen: Chosen | None = None
) -> Document:
    """The ``last`` few periods of each kind, oldest first. Only the ``chosen`` one has its parts,
    or in a report, the newest few."""
    config = sides.reader.plan.config
    each = {kind: _periods(sides, kind, segment, last) for kind in config.periods}
    kinds = {kind: periods for kind, periods in each.items() if periods}
    closed = {kind: [x for x in kinds[kind] if not x.side.period.is_open] for kind in kinds}
    starts = {kind: (closed[kind] or kinds[kind])[-1].start for kind in kinds}
    preferred = [kind for kind in PREFERRED if kind in kinds]
    first_kind = max(preferred, key=lambda kind: bool(closed[kind]), default=None)

    def explained(kind: Period) -> Collection[str]:
        known = [period.start for period in kinds[kind]]
        if chosen is None:
            return known[-_EXPLAINED_IN_A_REPORT:]
        if kind != (chosen.kind if chosen.kind in kinds else first_kind):
            return ()
        return [chosen.start if chosen.start in known else starts[kind]]

    rows = {}
    for kind, periods in kinds.items():
        with_parts = () if segment else explained(kind)
        rows[kind] = [_row(sides, kind, x, x.start in with_parts) for x in periods]
    return {"kinds": rows, "kind": first_kind, "starts": starts, "weight_by": config.weight_by}


def report_tables(reader: PeriodReader) -> dict[Period, str | None]:
    """Each kind's CSV, as the API gives it, unless that is too long."""

    def table(kind: Period) -> str | None:
        every = (reader.figures(kind, span) for span in reader.spans(kind))
        pieces = []
        length = 0
        for piece in periods_csv(every, reader.segment_fields):
            pieces.append(piece)
            length += len(piece)
            if length > _CSV_CHARACTERS:
                return None
        return "".join(pieces)

    return {kind: table(kind) for kind in reader.plan.config.periods}


def revisions_view(
    pipeline: Pipeline, kind: Period, day: int, segment: SegmentKey
) -> list[Document]:
    """A closed period's latest revisions, newest first, and then its first."""
    if (latest := pipeline.periods().closed[kind].get(day)) is None:
        return []
    values = pipeline.plan.named(segment)
    newest = range(latest.revision, 0, -1)[:_REVISIONS_SHOWN]
    revisions = []
    for number in (*newest, 0):
        for figures in pipeline.revisions([kind], None, range(day, day + 1), number):
            qualified = Qualified(figures)
            for row in rows_by(figures, set(values), values):
                shares = {name: qualified.share(row, name) for name in figures.classes}
                revisions.append({"revision": number, "classes": shares})
    return revisions


def _periods(sides: Sides, kind: Period, segment: SegmentKey, last: int | None) -> list[_Shown]:
    periods: list[_Shown] = []
    for span in sides.reader.spans(kind)[-(last + 1 if last else 0) :]:
        choice = SideChoice(span, sides.reader.plan.named(segment))
        follows = periods and periods[-1].choice.span.stop == span.start
        with suppress(InputError):  # the segment had no records then
            periods.append(
                _Shown(choice, sides.side(choice), periods[-1].choice if follows else None)
            )
    return periods[-(last or 0) :]


def _compared(sides: Sides, shown: _Shown, by: tuple[str, ...] = ()) -> Comparison | None:
    with suppress(InputError):
        return shown.before and compared(sides, (shown.before, shown.choice), by)
    return None


def _splits(sides: Sides, shown: _Shown) -> Iterator[Comparison]:
    """The comparison by each segment field, and then by all together."""
    fields = sides.reader.plan.config.segment_by
    for by in dict.fromkeys([*((field,) for field in fields), fields]):
        if by and (split := _compared(sides, shown, by)):
            yield split


def _row(sides: Sides, kind: Period, shown: _Shown, has_parts: bool) -> Document:
    side = shown.side
    change = _compared(sides, shown)
    splits = list(_splits(sides, shown)) if has_parts else []
    classes: dict[str, Document] = {}
    for name in side.figures.classes:
        classes[name] = {"figure": _figure(side, name), "quality": _quality(side, name)}
        if change and name in change.classes:
            classes[name] |= _change(change, name, kind) | {"splits": _by_field(splits, name)}
    return {
        "start": shown.start,
        "last": str(date_of(side.period.span.stop - 1)),
        "timezone": side.period.timezone,
        "confidence": side.period.confidence,
        "open": side.period.is_open,
        "final": side.period.is_final,
        "revision": side.period.revision,
        "follows": shown.before is not None,
        "classes": classes,
    }


def _figure(side: Side, name: str) -> QualifiedShare:
    return Qualified(side.figures).share(side.row, name)


def _quality(side: Side, name: str) -> Document | None:
    at = (side.row, side.figures.classes.index(name))
    if side.period.quality is None or not side.period.has_quality[at]:
        return None
    return quality_document(side.period.quality[at].tolist())


def _change(change: Comparison, name: str, kind: Period) -> Document:
    c = change.classes.index(name)
    notes = [f"The {kind} before: {note}" for note in words.side_notes(change.a, [name])]
    if drift := words.drift_note(change.b, name):
        notes.append(f"This {kind}: {drift}")
    return {
        "change": words.change_sentence(change, name, "It", f"the {kind} before"),
        "difference": float(change.difference[c, 0]),
        "changed": DIRECTION_NAMES.get(change.changed[c]),
        "notes": [*notes, *words.difference_notes(change, [name])],
    }


def _by_field(splits: list[Comparison], name: str) -> list[Document]:
    """The split by several fields together is there only if it shows a move, or is the only one."""
    shown: list[Document] = []
    for split in splits:
        parts = split.parts
        assert parts
        c = split.classes.index(name)
        if len(parts.fields) == 1 or parts.changed[:, c].any() or not shown:
            shown.append(
                {
                    "fields": parts.fields,
                    "cause": words.cause_sentence(split, c),
                    "adjusted": words.ADJUSTED if words.is_adjusted(parts, c, name) else None,
                    "rows": _parts(split, name),
                }
            )
    return shown


def _parts(split: Comparison, name: str) -> list[Document]:
    """The rows that add up to the difference. The last stands for all that are left out."""
    parts = split.parts
    assert parts
    c = split.classes.index(name)
    order = words.ranked_parts(parts, c)
    others = order[_PARTS_SHOWN:] if len(order) > _PARTS_SHOWN + 1 else []
    rows: list[Document] = [
        {
            "segment": parts.segments[i],
            "traffic": parts.traffic[i].tolist(),
            "figures": [side and _figure(side, name) for side in parts.sides[i]],
            "adjusted": parts.shares_of(i, c),
            "own": float(parts.own[i, c, 0]),
            "mix": float(parts.mix[i, c]),
            "changed": DIRECTION_NAMES.get(parts.changed[i, c]),
        }
        for i in order[: len(order) - len(others)]
    ]
    if others:
        sums = {"own": parts.own[others, c, 0].sum(), "mix": parts.mix[others, c].sum()}
        rows.append({"others": len(others)} | {key: float(x) for key, x in sums.items()})
    return rows
