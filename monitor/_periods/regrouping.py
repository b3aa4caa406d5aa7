"""The same days with other segments: by fewer fields, pooled, or by model version."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlquantify.typing import Ints
from monitor._data.batch import OTHER, Segment
from monitor._data.cells import Cells, stacked
from monitor._data.periods import Counts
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
                counts[day] += Cells(np.array([slot]), np.array([[records, 0, weight]]))
                twice = Cells(index.rows_of([WHOLE, slot]), np.vstack([whole, whole]))
                tally = tally.with_cells(twice)
            tallies[day].append(tally)
    groups = {slot: ((VERSION,), (name,)) for name, slot in days.version_slots.items()}
    return _regrouped(replace(days, counts=counts, tallies=tallies), span, groups)


def _regrouped(days: Days, span: range, groups: Mapping[int, Segment]) -> Days:
    """Give each group one slot. The slots that are in none count only for the whole stream."""
    numbers = {segment: slot for slot, segment in enumerate(sorted(set(groups.values())), 1)}
    places = {slot: numbers[segment] for slot, segment in groups.items()}
    segments = {WHOLE: ((), ())} | {slot: segment for segment, slot in numbers.items()}
    return _moved(replace(days, segments=segments), span, places)


def largest(days: Days, span: range, most: int) -> Ints:
    """The slots of the ``most`` segments by each set of fields that have the most records."""
    slots = days.slots(span)
    if len(slots) <= most + 1:
        return slots
    records = stacked(days.counts, days.within(span), slots, len(Counts._fields))[..., RECORDS].sum(
        axis=0
    )
    taken = Counter[tuple[str, ...]]()
    kept = []
    for slot in slots[np.argsort(-records, kind="stable")].tolist():
        fields, key = days.segments[slot]
        is_pool = set(key) == {OTHER}
        taken[fields] += not is_pool
        if is_pool or taken[fields] <= most:
            kept.append(slot)
    return np.sort(kept)


def pooled(days: Days, span: range, kept: Ints) -> Days:
    """Pool all segments but those in these slots."""
    rest = np.setdiff1d(days.slots(span), kept).tolist()
    if not rest:
        return days
    pools = {fields: slot for slot, (fields, key) in days.segments.items() if set(key) == {OTHER}}
    places = {slot: slot for slot in kept.tolist()}
    return _moved(days, span, places | {x: pools.get(days.segments[x][0], WHOLE) for x in rest})


def _moved(days: Days, span: range, places: Mapping[int, int]) -> Days:
    """Move each slot's sums to another."""

    def merged(cells: Cells, problems: int = days.index.problems) -> Cells:
        slots = (cells.rows[::problems] // problems).tolist()
        return cells.regrouped(np.array([places.get(slot, WHOLE) for slot in slots]), problems)

    def table(old: Mapping[int, Cells]) -> dict[int, Cells]:
        return {day: merged(cells) for day, cells in old.items() if day in span}

    within = days.within(span)
    return replace(
        days,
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
