"""The same days with other segments: by fewer fields, or by model version."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor._data.batch import Segment
from monitor._data.cells import Cells
from monitor._data.rows import WHOLE
from monitor._periods.days import Days, ModelTally
from monitor._plan.layout import RECORDS, WEIGHT

VERSION = "model_version"


def by_fields(days: Days, span: range, fields: tuple[str, ...]) -> Days:
    groups = {}
    for slot, (names, key) in days.segments.items():
        values = dict(zip(names, key, strict=True))
        if slot != WHOLE and values.keys() >= set(fields):
            groups[slot] = (fields, tuple(values[field] for field in fields))
    return _regrouped(days, span, groups)


def by_version(days: Days, span: range) -> Days:
    """Label sums are kept for each version. Its records and tallies are those of its models."""
    index = days.index
    counts = {}
    tallies: dict[int, list[ModelTally]] = {}
    for day in days.within(span):
        counts[day] = days.counts[day]
        tallies[day] = []
        for tally in days.tallies.get(day, ()):
            if slot := days.version_slots.get(tally.version):
                whole = tally.sums[: index.problems]
                records = whole[0, RECORDS]
                start = tally.starts.get(WEIGHT)
                weight = records if start is None else whole[0, start : start + index.k].sum()
                counts[day] += Cells(np.array([slot]), np.array([[records, 0, 0, weight]]))
                twice = Cells(index.rows_of([WHOLE, slot]), np.vstack([whole, whole]))
                tally = tally.with_cells(twice)
            tallies[day].append(tally)
    groups = {slot: ((VERSION,), (name,)) for name, slot in days.version_slots.items()}
    return _regrouped(replace(days, counts=counts, tallies=tallies), span, groups)


def _regrouped(days: Days, span: range, groups: Mapping[int, Segment]) -> Days:
    """Give each group one slot. The slots that are in none count only for the whole stream."""
    numbers = {segment: slot for slot, segment in enumerate(sorted(set(groups.values())), 1)}
    places = {slot: numbers[segment] for slot, segment in groups.items()}

    def merged(cells: Cells, problems: int = days.index.problems) -> Cells:
        slots = (cells.rows[::problems] // problems).tolist()
        return cells.regrouped(np.array([places.get(slot, WHOLE) for slot in slots]), problems)

    def table(old: Mapping[int, Cells]) -> dict[int, Cells]:
        return {day: merged(cells) for day, cells in old.items() if day in span}

    within = days.within(span)
    return replace(
        days,
        segments={WHOLE: ((), ())} | {slot: segment for segment, slot in numbers.items()},
        counts={day: merged(days.counts[day], problems=1) for day in within},
        tallies={
            day: [tally.with_cells(merged(tally.cells)) for tally in days.tallies.get(day, ())]
            for day in within
        },
        guesses=table(days.guesses),
        labels=days.labels.mapped(table),
        outcomes=days.outcomes.mapped(table),
        presolved=table(days.presolved),
    )
