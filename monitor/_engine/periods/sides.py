"""What is to be compared: a range of days, with a segment or a model version."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty
from monitor._base.errors import InputError, listed, quoted, suggestion
from monitor._data.names import identifier
from monitor._engine.periods import regrouping
from monitor._engine.periods.calendar import PERIODS, date_of, days_between
from monitor._engine.periods.days import Counts, Days, Segment
from monitor._engine.periods.figure import Figure, Headline, documents, headline
from monitor._engine.periods.reading import PeriodReader
from monitor._engine.periods.regrouping import VERSION
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Document

_KEYS = ("from", "to", "segment", VERSION)
_MOST_DAYS = 3660


class Choice(NamedTuple):
    span: range
    values: dict[str, str]
    """Of some segment fields, or else of the model version."""

    @classmethod
    def of(cls, side: Any, name: str, reader: PeriodReader) -> Self:
        """From what the user gave as that side."""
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
        if (version := identifier(side[VERSION])) not in reader.days.version_slots:
            known = listed(reader.days.version_slots) or "none, since it has no `models`"
            raise InputError(f"there is no {VERSION} {version!r}; this stream has had {known}")
        return cls(span, {VERSION: version})

    def __str__(self) -> str:
        within = "".join(f", {field}={value}" for field, value in self.values.items())
        return f"{date_of(self.span.start)} to {date_of(self.span.stop)}{within}"


@dataclass(frozen=True, eq=False)
class Solved:
    """Some days' figure, with the segments of its rows."""

    figure: Figure
    segments: Mapping[int, Segment]

    @cached_property
    def headline(self) -> Headline:
        return headline(self.figure)

    @property
    def weights(self) -> Floats:
        return Counts(*self.figure.scored.counts.T).weight

    def rows(self, fields: set[str], values: Mapping[str, str]) -> dict[int, dict[str, str]]:
        """Those that are by just these fields, and have these values."""
        found = {}
        for row, slot in enumerate(self.figure.scored.slots.tolist()):
            named = dict(zip(*self.segments[slot], strict=True))
            if named.keys() == fields and named.items() >= values.items():
                found[row] = named
        return found


class Side(NamedTuple):
    choice: Choice
    solved: Solved
    row: int
    models: list[str]

    @property
    def uncertainty(self) -> Uncertainty:
        return self.solved.headline.uncertainty[[self.row]]

    @property
    def weight(self) -> float:
        return float(self.solved.weights[self.row])


class Sides:
    """Each range of days is solved once. A closed period is taken as it was published."""

    def __init__(self, reader: PeriodReader) -> None:
        self.reader = reader
        self._solved: dict[tuple[range, frozenset[str]], Solved] = {}

    def side(self, choice: Choice) -> Side:
        solved = self.solved(choice.span, set(choice.values))
        if not (rows := solved.rows(set(choice.values), choice.values)):
            raise InputError(f"there are no records for {choice}")
        models = solved.figure.scored.models
        if VERSION in choice.values:
            days = self.reader.days
            tallies = (x for day in days.within(choice.span) for x in days.tallies.get(day, ()))
            own = {x.fingerprint for x in tallies if x.version == choice.values[VERSION]}
            models = [model for model in models if model in own]
        return Side(choice, solved, next(iter(rows)), models)

    def solved(self, span: range, fields: set[str]) -> Solved:
        """With rows by these fields, if there are any."""
        reader = self.reader
        own = set(reader.plan.config.segment_by)
        key = (span, frozenset(fields or own))
        if key not in self._solved:
            is_stored = key[1] == own
            figure = self._closed(span) if is_stored else None
            if not (figure or reader.days.within(span)):
                raise InputError(f"there are no records for {Choice(span, {})}")
            view = reader if is_stored else replace(reader, days=self._regrouped(span, fields))
            self._solved[key] = Solved(figure or view.solved("day", span), view.days.segments)
        return self._solved[key]

    def _closed(self, span: range) -> Figure | None:
        found = (self.reader.closed[period].get(span.start) for period in PERIODS)
        return next((figure for figure in found if figure and figure.span == span), None)

    def _regrouped(self, span: range, fields: set[str]) -> Days:
        if fields == {VERSION}:
            return regrouping.by_version(self.reader.days, span)
        ordered = tuple(field for field in self.reader.segment_fields if field in fields)
        return regrouping.by_fields(self.reader.days, span, ordered)

    def document(self, side: Side) -> Document:
        """It is shaped like a period."""
        reader = self.reader
        figure = side.solved.figure
        span = side.choice.span
        segment = side.solved.segments[int(figure.scored.slots[side.row])]
        is_final = span.stop <= reader.final_before
        (found,) = documents(figure, reader.plan.name, side.solved.segments, is_final, segment)
        if figure.open:  # which is how any range of days is solved
            days = [reader.closed["day"].get(day) for day in span]
            found["period"] = "days"
            found["open"] = figure.end_time > reader.newest
            found["revision"] = sum(day.revision for day in days if day)
        if VERSION in side.choice.values:
            found |= {"segment": {}, "model": side.models, **side.choice.values}
        return found

    def overlap(self, a: Choice, b: Choice) -> float:
        """The weight of the records that are on both sides. Versions are taken to get like
        traffic in every segment."""
        days = self.reader.days
        span = range(max(a.span.start, b.span.start), min(a.span.stop, b.span.stop))
        values = a.values | b.values
        if not (within := days.within(span)) or values != b.values | a.values:
            return 0
        version = values.pop(VERSION, None)
        slots = [WHOLE] if not values else _matching(days, values)
        weight = sum(Counts(*days.counts[day].of(np.array(slots)).T).weight.sum() for day in within)
        tallies = [tally for day in within for tally in days.tallies.get(day, ())]
        records = np.array([tally.rows[WHOLE, 0] for tally in tallies])
        is_own = np.array([tally.version == version for tally in tallies], dtype=bool)
        return float(weight * (records[is_own].sum() / max(records.sum(), 1) if version else 1))


def _matching(days: Days, values: Mapping[str, str]) -> list[int]:
    pairs = ((slot, zip(*segment, strict=True)) for slot, segment in days.segments.items())
    return [slot for slot, own in pairs if values.items() <= dict(own).items()] or [-1]
