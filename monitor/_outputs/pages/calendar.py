"""What the periods view draws."""

from contextlib import suppress
from weakref import WeakKeyDictionary

from monitor._base.errors import InputError
from monitor._config.stream import Period
from monitor._data.batch import SegmentKey
from monitor._engine.periods.calendar import date_of
from monitor._engine.periods.calendars import Calendars
from monitor._engine.periods.comparing import compared
from monitor._engine.periods.reading import PeriodReader
from monitor._engine.periods.sides import Choice, Side, Sides
from monitor._engine.windows import Document
from monitor._outputs.terminal.comparison import cause_sentence, change_sentence, ranked_parts

_WITH_PARTS = 6
"""Of each kind, only this many of the newest periods show their parts."""
_PARTS_SHOWN = 8
_KEPT = ("open", "final", "revision", "timezone", "records", "labels", "evidence", "days")
_VIEWS = WeakKeyDictionary[Calendars, tuple[tuple[SegmentKey, int | None], Document]]()
"""The latest of each reader. A page asks every few seconds, and a reader never changes."""
_SIDES = WeakKeyDictionary[Calendars, dict[PeriodReader, Sides]]()


def calendar_view(
    calendars: Calendars | None, segment: SegmentKey, last: int | None, is_one_of_many: bool = False
) -> Document | None:
    """The ``last`` few periods of each kind, oldest first. Many views share what is solved."""
    if calendars is None:
        return None
    config = calendars.plan.config
    solved = _SIDES.setdefault(calendars, {}) if is_one_of_many else {}

    def kinds(reader: PeriodReader) -> Document:
        sides = solved.setdefault(reader, Sides(reader))
        return {kind: _rows(sides, kind, segment, last) for kind in config.periods}

    key, view = _VIEWS.get(calendars, (None, None))
    if view is None or key != (segment, last):
        view = {"kinds": calendars.joint(kinds), "weight_by": config.weight_by}
        _VIEWS[calendars] = ((segment, last), view)
    return view


def _rows(sides: Sides, kind: Period, segment: SegmentKey, last: int | None) -> list[Document]:
    plan = sides.reader.plan
    found = list[Side]()
    for span in sides.reader.spans(kind)[-(last + 1 if last else 0) :]:
        with suppress(InputError):  # the segment had no records then
            found.append(sides.side(Choice(span, plan.named(segment))))
    rows = []
    for i, side in enumerate(found):
        rows.append(row := _row(sides.document(side), side.choice.span))
        if i and found[i - 1].choice.span.stop == side.choice.span.start:
            has_parts = not segment and i >= len(found) - _WITH_PARTS
            by = plan.config.segment_by if has_parts else ()
            _add_change(row, sides, found[i - 1], side, by, kind)
    return rows[-(last or 0) :]


def _row(period: Document, span: range) -> Document:
    primary = period["primary"]
    classes = {
        name: {
            "share": share,
            "interval": period["intervals"].get(primary, {}).get(name),
            "range": period["range"][name] if period.get("skips_matter") else None,
            "quality": period.get("quality", {}).get(name),
        }
        for name, share in period["estimates"].get(primary, {}).items()
    }
    return {key: period[key] for key in _KEPT} | {
        "start": str(date_of(span.start)),
        "last": str(date_of(span.stop - 1)),
        "is_partial": period.get("covers", 1) < 0.98
        or (not period["open"] and period["days"] < len(span)),
        "skipped": sum(period.get("skipped", {}).values()),
        "labels_biased": "labels_biased" in period,
        "rejections_matter": period.get("rejections_matter", False),
        "classes": classes,
        "notes": [],
    }


def _add_change(
    row: Document, sides: Sides, a: Side, b: Side, by: tuple[str, ...], kind: Period
) -> None:
    """It adds as much as can be known."""
    other = f"the {kind} before"
    for fields in dict.fromkeys([by, ()]):
        try:
            result = compared(sides, a, b, fields, (other, f"this {kind}"))
        except InputError:
            continue
        row["notes"] = result["notes"]
        for name, own in row["classes"].items():
            own["change"] = change_sentence(result, name, "It", other)
            own["difference"] = result["difference"][name]
            own["changed"] = result["changed"][name]
            if fields:
                own["cause"] = cause_sentence(result, name)
                own["parts"] = _parts(result, name)
        return


def _parts(result: Document, name: str) -> list[Document]:
    """They add up to the difference, since the last stands for all that are left out."""
    parts = [
        {
            "segment": list(part["segment"].values()),
            "traffic": part["traffic"],
            "shares": part["shares"][name],
            "own": part["own"][name][0],
            "mix": part["mix"][name],
            "changed": part["changed"][name],
        }
        for part in ranked_parts(result, name)
    ]
    if len(others := parts[_PARTS_SHOWN:]) < 2:
        return parts
    sums = {key: sum(part[key] for part in others) for key in ("own", "mix")}
    return [*parts[:_PARTS_SHOWN], {"others": len(others), **sums}]
