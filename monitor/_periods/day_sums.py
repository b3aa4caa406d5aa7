"""Takes tallies, records and labels into their days."""

from collections import Counter
from collections.abc import Mapping

import msgspec
import numpy as np

from mlquantify.typing import Bools, Ints
from monitor._base.arrays import numbered
from monitor._base.clock import HOUR
from monitor._base.state import States, TrackedDict
from monitor._data.batch import OTHER, SegmentKey
from monitor._data.cells import FIRST_VERSION_SLOT, Cells, Summer, Table, by_bucket, summing
from monitor._data.label_rows import LabelRows
from monitor._data.periods import Counts
from monitor._data.rows import WHOLE
from monitor._labels.panel import Resolved
from monitor._labels.sample import Sample
from monitor._labels.sums import BucketSums, FoldedSums, Placing
from monitor._periods.calendar import Calendar
from monitor._periods.days import Days, DaysState, Guesses, KeptColumns
from monitor._plan.layout import RECORDS, REJECTED, UNANSWERED
from monitor._plan.plan import Plan


class DaySums:
    """It is the periods' cache of the label rows."""

    def __init__(self, plan: Plan, states: States) -> None:
        self._plan = plan
        self._index = plan.index
        self.state = states.keep("days", DaysState({WHOLE: ((), ())}))
        self._labels = BucketSums(plan.index.k, states.keep("days/labels", FoldedSums()))
        folded = states.keep("days/outcomes", FoldedSums())
        self._outcomes = BucketSums(plan.index.k, folded, of_outcomes=True)
        self._labels_by_hour = Table()
        starts = (columns.start for columns in plan.layout.columns)
        self._kept_columns = list(map(KeptColumns, plan.versions, starts))
        self.with_new_records: set[int] = set()
        self.with_new_labels: set[int] = set()
        """The days that have changed since their periods were last settled."""

    def resume(self, calendar: Calendar) -> None:
        self.calendar = calendar
        segments = self.state.segments
        self._slots = {segment: slot for slot, segment in segments.items()}
        fields = self._plan.config.segment_by
        self._taken = sum(by == fields and OTHER not in key for by, key in segments.values())

    def add_tallies(self, day: int, cells: Cells, keys: Mapping[int, SegmentKey]) -> None:
        """Take tallies, by slots that have these ``keys``."""
        state = self.state
        problems = self._index.problems
        if len(cells.rows) > problems:
            segments = [keys[slot] for slot in self._index.slots_of(cells.rows)[1:].tolist()]
            cells = cells.regrouped(np.array([WHOLE, *map(self._claim, segments)]), problems)
        sums = cells.sums[::problems]
        weight = self._plan.layout.weight(sums)
        counts = Counts(sums[:, RECORDS], sums[:, REJECTED], sums[:, UNANSWERED], weight)
        self.calendar.pin(day)
        state.counts.add(day, Cells(self._index.slots_of(cells.rows), np.column_stack(counts)))
        tallies = state.tallies.get(day, [])
        for columns in self._kept_columns:
            tallies = columns.added(tallies, cells)
        state.tallies.put(day, tallies)
        self.with_new_records.add(day)

    def _claim(self, key: SegmentKey) -> int:
        """A segment's slot. It keeps that for as long as it has a day, whatever the cap becomes."""
        fields = self._plan.config.segment_by
        segments = self.state.segments
        other = (OTHER,) * len(fields)
        if (fields, key) not in self._slots:
            key = key if self._taken < self._plan.config.max_segments else other
        if (fields, key) not in self._slots:
            slot = self._slots[fields, key] = next(reversed(segments)) + 1
            segments[slot] = (fields, key)
            self._taken += key != other
        return self._slots[fields, key]

    def add_guesses(self, sample: Sample, raw_problems: list[int]) -> None:
        """Take the records' ``expected`` chances, after their tallies."""
        is_placed = self._are_placed(sample.rows)
        if not is_placed.any():
            return
        rows = sample.rows.where(is_placed)
        placing, hours = self._placing(rows)
        columns = Guesses.columns(rows, sample.is_chosen[is_placed], self._index)
        summer = summing(columns, self._index.problems)
        for day, cells in by_bucket(placing.buckets, placing.slots, summer, placing.versions):
            self.state.guesses.add(day, cells)
            self.state.raw.update((day, problem) for problem in raw_problems)
        self._add_by_hour(self.state.guesses_by_hour, placing.buckets, hours, summer)

    def add(self, labels: Resolved, is_new: bool) -> None:
        days = self._sum(labels, folds=False)
        if is_new:
            self.with_new_labels |= days

    def fold(self, labels: Resolved) -> None:
        self._sum(labels, folds=True)
        rows = labels.rows
        if rows.answers is not None and rows.expected is not None:
            self.note_dropped(rows.ts[rows.answers.astype(bool) & ~labels.has_truth[:, 0]])

    def clear(self, changed: Ints) -> None:
        self._labels.clear()
        self._outcomes.clear()
        self._labels_by_hour.clear()
        self._labels_by_hour.update(self.state.folded_by_hour)
        if len(changed):
            self.with_new_labels.update(self.calendar.days(changed).tolist())

    def _sum(self, labels: Resolved, folds: bool) -> set[int]:
        """Add label rows to their days, and give those days."""
        if not (is_placed := self._are_placed(labels.rows)).any():
            return set()
        labels = labels.where(is_placed)
        assert labels.rows.expected is not None
        scores = self._index.chances(labels.rows.expected)
        placing, hours = self._placing(labels.rows)
        days = self._labels.add(labels, scores, placing, folds)
        self._outcomes.add(labels, scores, placing, folds)
        if labels.has_truth.any():
            columns = np.stack([labels.has_truth, labels.weight * labels.has_truth], axis=-1)
            summer = summing(columns.reshape(-1, 2), self._index.problems)
            table = self.state.folded_by_hour if folds else self._labels_by_hour
            self._add_by_hour(table, placing.buckets, hours, summer)
        return days

    def _add_by_hour(self, table: Table, days: Ints, hours: Ints, summer: Summer) -> None:
        problems = self._index.problems
        for day, cells in by_bucket(days, hours + 1, summer):
            table.add(day, Cells(cells.rows[problems:] - problems, cells.sums[problems:]))

    def _are_placed(self, rows: LabelRows) -> Bools:
        """Which records a day has counted, and still keeps."""
        is_placed = rows.in_periods()
        if is_placed.any():
            distinct, at = numbered(self.calendar.days(rows.ts))
            is_placed &= np.array([day in self.state.counts for day in distinct.tolist()])[at]
        return is_placed

    def _placing(self, rows: LabelRows) -> tuple[Placing, Ints]:
        """Where such records count, and their hours of the day."""
        days = self.calendar.days(rows.ts)
        distinct, at = numbered(days)
        starts = np.array([self.calendar.start(day) for day in distinct.tolist()])
        hours = (rows.ts - starts[at]) // HOUR
        slots = None
        if rows.segments is not None:
            fields = rows.segment_by
            other = self._slots.get((fields, (OTHER,) * len(fields)), WHOLE)
            codes, places = numbered(rows.segments.codes)
            keys = (rows.segments.keys[code] for code in codes.tolist())
            slots = np.array([self._slots.get((fields, key), other) for key in keys])[places]
            for i, day in enumerate(distinct.tolist()):  # a segment may have been pooled that day
                slots[(at == i) & ~np.isin(slots, self.state.counts[day].rows)] = other
        return Placing(days, slots, self._version_numbers(rows)), hours

    def _version_numbers(self, rows: LabelRows) -> Ints | None:
        if rows.version is None:
            return None
        known = self.state.version_slots
        numbers = np.zeros(len(rows), dtype=np.int64)
        for name in sorted(filter(None, set(rows.version))):
            slot = known.setdefault(name, FIRST_VERSION_SLOT + 1 + len(known))
            numbers[rows.version == name] = slot - FIRST_VERSION_SLOT
        return numbers

    def note_dropped(self, times: Ints) -> None:
        """Count label rows that are gone, and in no sum, by the times of their records."""
        if len(times):
            dropped = Counter(self.state.dropped_labels)
            dropped.update(self.calendar.days(times).tolist())
            self.state.dropped_labels = dict(dropped)

    def labels_without_rows(self) -> dict[int, int]:
        """How many labels of each day no longer have rows."""
        folded = {day: round(x.sums[WHOLE, 0]) for day, x in self._labels.folded.gold.items()}
        return dict(Counter(folded) + Counter(self.state.dropped_labels))

    def drop_before(self, first: float) -> None:
        state = self.state
        tables = [x for x in msgspec.structs.astuple(state) if isinstance(x, TrackedDict)]
        for table in (*tables, *self._labels.tables, *self._outcomes.tables, self._labels_by_hour):
            table.drop_before(first)
        state.dropped_labels = {day: n for day, n in state.dropped_labels.items() if day >= first}
        state.raw = {(day, problem) for day, problem in state.raw if day >= first}

    def as_they_stand(self) -> Days:
        state = self.state
        return Days(
            index=self._index,
            segments=dict(state.segments),
            counts=dict(state.counts),
            tallies=dict(state.tallies),
            guesses=dict(state.guesses),
            guesses_by_hour=dict(state.guesses_by_hour),
            labels=self._labels.mapped(dict),
            outcomes=self._outcomes.mapped(dict),
            labels_by_hour=dict(self._labels_by_hour),
            version_slots=dict(state.version_slots),
            raw=frozenset(state.raw),
            presolved=dict(state.presolved),
        )
