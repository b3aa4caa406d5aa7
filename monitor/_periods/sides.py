"""What is to be compared: a range of days, with a segment or a model version."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from monitor._base.errors import InputError, listed, quoted, suggestion
from monitor._data.comparison import Side
from monitor._data.figures import Figures
from monitor._data.names import identifier
from monitor._data.periods import Counts, SolvedPeriod
from monitor._data.rows import WHOLE
from monitor._periods import regrouping
from monitor._periods.calendar import PERIODS, date_of, days_between
from monitor._periods.days import Days
from monitor._periods.reading import PeriodReader
from monitor._periods.regrouping import VERSION
from monitor._plan.layout import RECORDS

_KEYS = ("from", "to", "segment", VERSION)
_MOST_DAYS = 3660


class SideChoice(NamedTuple):
    span: range
    values: dict[str, str]
    """Of some segment fields, or else of the model version."""

    @classmethod
    def of(cls, side: Any, name: str, reader: PeriodReader) -> Self:
        """Check what the user gave as that side."""
        if not (isinstance(side, Mapping) and side.get("from") and side.get("to")):
            raise InputError(f'{name} must be like {{"from": "2026-11-02", "to": "2026-11-09"}}')
        for key in side.keys() - set(_KEYS):
            raise InputError(f"{name} has no key {quoted(key)}. {suggestion(str(key), _KEYS)}")
        if len(span := days_between(side["from"], side["to"])) > _MOST_DAYS:
            raise InputError(f"{name} is over the limit of 10 years")
        if not isinstance(segment := side.get("segment") or {}, Mapping):
            raise InputError(f'the segment of {name} must be like {{"language": "es"}}')
        if unknown := [str(field) for field in segment if field not in reader.segment_fields]:
            raise InputError(f"this stream is not segmented by {listed(unknown)}")
        values = {field: identifier(value) for field, value in segment.items()}
        if side.get(VERSION) is None:
            return cls(span, values)
        if values:
            raise InputError(f"{name} may have a segment or a {VERSION}, but not both")
        if (version := identifier(side[VERSION])) not in reader.versions:
            known = listed(reader.versions) or "none, since it has no `models`"
            raise InputError(f"there is no {VERSION} {version!r}; this stream has had {known}")
        return cls(span, {VERSION: version})

    def __str__(self) -> str:
        within = "".join(f", {field}={value}" for field, value in self.values.items())
        return f"{date_of(self.span.start)} to {date_of(self.span.stop)}{within}"


def rows_by(figures: Figures, fields: set[str], values: Mapping[str, str]) -> list[int]:
    """The rows of the segments that are by just these fields, and have these values."""
    named = map(figures.named, range(len(figures.segments)))
    return [
        row for row, x in enumerate(named) if x.keys() == fields and x.items() >= values.items()
    ]


class Sides:
    """Each range of days is solved once. A closed period is taken as it was published."""

    def __init__(self, reader: PeriodReader) -> None:
        self.reader = reader
        self._figures: dict[tuple[range, frozenset[str]], Figures] = {}

    def side(self, choice: SideChoice) -> Side:
        figures = self.figures(choice.span, set(choice.values))
        if not (rows := rows_by(figures, set(choice.values), choice.values)):
            raise InputError(f"there are no records for {choice}")
        assert figures.period
        models = figures.period.models
        if version := choice.values.get(VERSION):
            tallies = self.reader.tallies_within(choice.span)
            used = {tally.fingerprint for tally in tallies if tally.version == version}
            models = [model for model in models if model in used]
        return Side(figures, rows[0], models, version)

    def figures(self, span: range, fields: set[str]) -> Figures:
        """Those of some days, with segments by these fields, if there are any."""
        key = (span, frozenset(fields or self.reader.plan.config.segment_by))
        if key not in self._figures:
            self._figures[key] = self.reader.figures_of(self._solved(span, set(key[1])))
        return self._figures[key]

    def _solved(self, span: range, fields: set[str]) -> SolvedPeriod:
        reader = self.reader
        is_as_stored = fields == set(reader.plan.config.segment_by)
        for kind in PERIODS if is_as_stored else ():
            if (closed := reader.closed[kind].get(span.start)) and closed.span == span:
                return closed
        if span.start < reader.dropped_before:
            raise InputError(
                f"the days before {date_of(reader.dropped_before)} are kept only as they were "
                "published, so a side that has any must be one whole day, week or month"
            )
        if not reader.within(span):
            raise InputError(f"there are no records for {SideChoice(span, {})}")
        view = (
            reader
            if is_as_stored
            else replace(reader, days=[self._regrouped(x, span, fields) for x in reader.days])
        )
        period = view.solved("days", span)
        days = list(filter(None, map(reader.closed["day"].get, span)))
        revision = sum(day.revision for day in days)
        is_open = period.end_time > reader.newest
        is_final = not is_open and all(day.is_final for day in days)
        return msgspec.structs.replace(
            period, is_open=is_open, revision=revision, is_final=is_final
        )

    def _regrouped(self, days: Days, span: range, fields: set[str]) -> Days:
        if fields == {VERSION}:
            return regrouping.by_version(days, span)
        ordered = tuple(field for field in self.reader.segment_fields if field in fields)
        return regrouping.by_fields(days, span, ordered)

    def overlap(self, a: SideChoice, b: SideChoice) -> float:
        """The weight of the records that are on both sides. Versions are taken to get like
        traffic in every segment."""
        return sum(self._overlap(days, a, b) for days in self.reader.days)

    def _overlap(self, days: Days, a: SideChoice, b: SideChoice) -> float:
        span = range(max(a.span.start, b.span.start), min(a.span.stop, b.span.stop))
        values = a.values | b.values
        if not (within := days.within(span)) or values != b.values | a.values:
            return 0
        version = values.pop(VERSION, None)
        slots = np.array(_matching(days, values) if values else [WHOLE])
        weight = sum(Counts(*days.counts[day].of(slots).T).weight.sum() for day in within)
        if not version:
            return float(weight)
        tallies = days.tallies_within(span)
        records = np.array([tally.sums[WHOLE, RECORDS] for tally in tallies])
        is_of_version = np.array([tally.version == version for tally in tallies], dtype=bool)
        return float(weight * records[is_of_version].sum() / max(records.sum(), 1))


def _matching(days: Days, values: Mapping[str, str]) -> list[int]:
    pairs = ((slot, zip(*segment, strict=True)) for slot, segment in days.segments.items())
    return [slot for slot, named in pairs if values.items() <= dict(named).items()] or [-1]
