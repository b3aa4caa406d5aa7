"""What the periods view draws."""

from contextlib import suppress
from math import isnan
from weakref import WeakKeyDictionary

from monitor._base.errors import InputError
from monitor._config.stream import Period
from monitor._data.batch import SegmentKey
from monitor._data.comparison import DIRECTION_NAMES, Comparison, Parts, Side
from monitor._data.evidence import EVIDENCE
from monitor._data.rows import WHOLE
from monitor._outputs.comparison_words import (
    cause_sentence,
    change_sentence,
    comparison_notes,
    is_partly_counted,
    ranked_parts,
)
from monitor._outputs.documents import Document, quality_document
from monitor._periods.calendar import date_of
from monitor._periods.comparing import compared
from monitor._periods.reading import PeriodReader
from monitor._periods.sides import SideChoice, Sides

_WITH_PARTS = 6
"""Of each kind, only this many of the newest periods show their parts."""
_PARTS_SHOWN = 8

_VIEWS = WeakKeyDictionary[PeriodReader, tuple[tuple[SegmentKey, int | None], Document]]()
"""The latest of each reader. A page asks every few seconds, and a reader never changes."""


def live_calendar(reader: PeriodReader, segment: SegmentKey, last: int) -> Document:
    key, view = _VIEWS.get(reader, (None, None))
    if view is None or key != (segment, last):
        view = calendar_view(Sides(reader), segment, last)
        _VIEWS[reader] = ((segment, last), view)
    return view


def calendar_view(sides: Sides, segment: SegmentKey, last: int | None) -> Document:
    """The ``last`` few periods of each kind, oldest first."""
    config = sides.reader.plan.config
    kinds = {kind: _rows(sides, kind, segment, last) for kind in config.periods}
    return {"kinds": kinds, "weight_by": config.weight_by}


def _rows(sides: Sides, kind: Period, segment: SegmentKey, last: int | None) -> list[Document]:
    plan = sides.reader.plan
    chosen = list[tuple[SideChoice, Side]]()
    for span in sides.reader.spans(kind)[-(last + 1 if last else 0) :]:
        choice = SideChoice(span, plan.named(segment))
        with suppress(InputError):  # the segment had no records then
            chosen.append((choice, sides.side(choice)))
    rows = []
    for i, (choice, side) in enumerate(chosen):
        change = None
        if i and (before := chosen[i - 1][0]).span.stop == choice.span.start:
            has_parts = not segment and i >= len(chosen) - _WITH_PARTS
            change = _compared(sides, (before, choice), plan.config.segment_by if has_parts else ())
        rows.append(_row(side, change, kind))
    return rows[-(last or 0) :]


def _compared(
    sides: Sides, choices: tuple[SideChoice, SideChoice], by: tuple[str, ...]
) -> Comparison | None:
    """As much of the comparison as can be known."""
    for fields in dict.fromkeys([by, ()]):
        with suppress(InputError):
            return compared(sides, choices, fields)
    return None


def _row(side: Side, change: Comparison | None, kind: Period) -> Document:
    figures = side.figures
    period = side.period
    other = f"the {kind} before"
    is_short = not period.is_open and period.days < len(period.span)
    return {
        "open": period.is_open,
        "final": period.is_final,
        "revision": period.revision,
        "timezone": period.timezone,
        "records": int(figures.records[side.row]),
        "labels": round(period.labels[side.row]),
        "evidence": EVIDENCE[figures.evidence[side.row]],
        "days": period.days,
        "start": str(date_of(period.span.start)),
        "last": str(date_of(period.span.stop - 1)),
        "is_partial": is_partly_counted(side) or is_short,
        "skipped": 0 if period.skipped is None else round(period.skipped[side.row].sum()),
        "labels_biased": period.labels_biased,
        "rejections_matter": side.row == WHOLE and figures.rejections_matter(),
        "classes": {
            name: _share(side, name) | (_change(change, name, other) if change else {})
            for name in figures.classes
            if not isnan(side.headline(name)[0])
        },
        "notes": comparison_notes(change, (other, f"this {kind}")) if change else [],
    }


def _share(side: Side, name: str) -> Document:
    share, *bounds = side.headline(name)
    at = (side.row, side.figures.classes.index(name))
    quality = side.period.quality if side.period.has_quality[at] else None
    return {
        "share": share,
        "interval": None if isnan(bounds[0]) else bounds,
        "range": side.skip_range(name),
        "quality": None if quality is None else quality_document(quality[at].tolist()),
    }


def _change(change: Comparison, name: str, other: str) -> Document:
    if name not in change.classes:
        return {}
    c = change.classes.index(name)
    view = {
        "change": change_sentence(change, name, "It", other),
        "difference": change.difference[c].tolist(),
        "changed": DIRECTION_NAMES.get(change.changed[c]),
    }
    if change.parts:
        view |= {"cause": cause_sentence(change.parts, c), "parts": _parts(change.parts, c)}
    return view


def _parts(parts: Parts, c: int) -> list[Document]:
    """The rows that add up to the difference. The last stands for all that are left out."""
    order = ranked_parts(parts, c)
    others = order[_PARTS_SHOWN:] if len(order) > _PARTS_SHOWN + 1 else []
    rows: list[Document] = [
        {
            "segment": parts.segments[i],
            "traffic": parts.traffic[i].tolist(),
            "shares": parts.shares_of(i, c),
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
