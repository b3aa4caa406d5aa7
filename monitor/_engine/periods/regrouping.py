"""The same days with other segments: by fewer fields, or by model version."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np

from monitor._engine.periods.days import Counts, Days, ModelTally, Segment
from monitor._engine.tally.cells import ONLY_WHOLE, WHOLE, Cells, by_pane, summing
from monitor._engine.tally.layout import RECORDS, WEIGHT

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
    counts = {}
    tallies: dict[int, list[ModelTally]] = {}
    for day in days.within(span):
        counts[day] = days.counts[day]
        tallies[day] = []
        for tally in days.tallies.get(day, ()):
            if slot := days.version_slots.get(tally.version):
                weights = dict(tally.columns()).get(WEIGHT)
                row = tally.rows[WHOLE]
                weight = row[RECORDS] if weights is None else np.split(row[weights], 2)[0].sum()
                own = np.array([Counts(row[RECORDS], np.zeros(()), np.zeros(()), weight)])
                counts[day] += Cells(np.array([slot]), own)
                slots = np.array([WHOLE, slot])
                tally = msgspec.structs.replace(tally, slots=slots, rows=np.array([row, row]))
            tallies[day].append(tally)
    groups = {slot: ((VERSION,), (name,)) for name, slot in days.version_slots.items()}
    return _regrouped(replace(days, counts=counts, tallies=tallies), span, groups)


def _regrouped(days: Days, span: range, groups: Mapping[int, Segment]) -> Days:
    """The slots that are in no group count only for the whole stream."""
    numbers = {segment: slot for slot, segment in enumerate(sorted(set(groups.values())), 1)}
    places = {slot: numbers[segment] for slot, segment in groups.items()}

    def merged(cells: Cells) -> Cells:
        slots = np.array([places.get(slot, WHOLE) for slot in cells.slots.tolist()])
        if not (kept := slots != WHOLE).any():
            return Cells(ONLY_WHOLE, cells.rows[:1])
        ((_, found),) = by_pane(0 * slots[kept], slots[kept], summing(cells.rows[kept]))
        found.rows[WHOLE] = cells.rows[WHOLE]
        return found

    def table(old: Mapping[int, Cells]) -> dict[int, Cells]:
        return {day: merged(cells) for day, cells in old.items() if day in span}

    def tally(old: ModelTally) -> ModelTally:
        cells = merged(Cells(old.slots, old.rows))
        return msgspec.structs.replace(old, slots=cells.slots, rows=cells.rows)

    return replace(
        days,
        segments={WHOLE: ((), ())} | {slot: segment for segment, slot in numbers.items()},
        counts=table(days.counts),
        tallies={day: list(map(tally, own)) for day, own in days.tallies.items() if day in span},
        guesses=table(days.guesses),
        labels=table(days.labels),
        answers=table(days.answers),
        outcomes=table(days.outcomes),
        outcome_answers=table(days.outcome_answers),
        presolved=table(days.presolved),
    )
