"""Takes tallies, records and labels into their days."""

from collections.abc import Sequence

import msgspec
import numpy as np

from mlquantify.typing import Bools, Ints
from monitor._base.arrays import numbered
from monitor._base.clock import HOUR
from monitor._base.state import States, TrackedDict
from monitor._config.stream import StreamConfig
from monitor._data.basis import Basis
from monitor._data.batch import OTHER, Segment, SegmentKey
from monitor._data.cells import FIRST_VERSION_SLOT, Cells, Summer, Table, by_bucket, summing
from monitor._data.label_rows import LabelRows
from monitor._data.periods import Counts
from monitor._data.rows import WHOLE
from monitor._labels.resolved import Resolved
from monitor._labels.sample import Sample
from monitor._labels.sums import BucketSums, Entry, FoldedSums, Placing, enter_cells
from monitor._periods.calendar import Calendar
from monitor._periods.days import Days, DaysState, Guesses, KeptColumns
from monitor._plan.layout import RECORDS, UNANSWERED
from monitor._plan.plan import Plan


class DaySums:
    """Those under one basis."""

    def __init__(self, basis: Basis, calendar: Calendar, states: States) -> None:
        self._basis = basis
        self._index = basis.index
        self._calendar = calendar
        key = f"days/{basis.key}"
        self.state = states.keep(key, DaysState())
        self.state.segments.put(WHOLE, ((), ()))
        self._labels = BucketSums(self._index.k, states.keep(f"{key}/labels", FoldedSums()))
        folded = states.keep(f"{key}/outcomes", FoldedSums())
        self._outcomes = BucketSums(self._index.k, folded, of_outcomes=True)
        self._labels_by_hour = Table()
        self.resume()

    def resume(self) -> None:
        self._slots = {segment: slot for slot, segment in self.state.segments.items()}

    def add_tallies(
        self,
        day: int,
        cells: Cells,
        keys: Sequence[SegmentKey],
        plan: Plan,
        kept: Sequence[KeptColumns],
    ) -> None:
        """Take tallies of the plan's layout, whose segments have these ``keys``."""
        state = self.state
        problems = self._index.problems
        if keys:
            cells = cells.regrouped(
                np.array([WHOLE, *self._claim(day, keys, plan.config)]), problems
            )
        sums = cells.sums[::problems]
        counts = Counts(sums[:, RECORDS], sums[:, UNANSWERED], plan.layout.weight(sums))
        state.counts.add(day, Cells(self._index.slots_of(cells.rows), np.column_stack(counts)))
        tallies = state.tallies.get(day, [])
        for columns in kept:
            tallies = columns.added(tallies, cells)
        state.tallies.put(day, tallies)

    def _claim(self, day: int, keys: Sequence[SegmentKey], config: StreamConfig) -> list[int]:
        """Each segment's slot. Every day has room for ``max_segments`` of its own."""
        fields = config.segment_by
        other = self._slot((fields, (OTHER,) * len(fields)))
        present = set(self.state.counts[day].rows.tolist()) if day in self.state.counts else set()
        slots = [self._slots.get((fields, key), -1) for key in keys]
        if present.issuperset(slots):
            return slots
        segments = self.state.segments
        room = config.max_segments - sum(segments[x][0] == fields for x in present - {other})
        for at, key in enumerate(keys):
            if slots[at] not in present and slots[at] != other:
                slots[at] = self._slot((fields, key)) if room > 0 else other
                room -= 1
        return slots

    def _slot(self, segment: Segment) -> int:
        if segment not in self._slots:
            self._slots[segment] = next(reversed(self.state.segments)) + 1
            self.state.segments.put(self._slots[segment], segment)
        return self._slots[segment]

    def add_guesses(self, sample: Sample, raw_problems: list[int]) -> None:
        """Take the records' ``expected`` chances, after their tallies."""
        is_placed = self._are_placed(sample.rows)
        if not is_placed.any():
            return
        rows = sample.rows.where(is_placed)
        placing, hours = self._placing(rows)
        columns = Guesses.columns(rows, sample.is_chosen[is_placed], self._index)
        if sample.counts is not None:
            columns *= sample.counts[is_placed].repeat(self._index.problems)[:, None]
        summer = summing(columns, self._index.problems)
        for day, cells in by_bucket(placing.buckets, placing.slots, summer, placing.versions):
            self.state.guesses.add(day, cells)
            self.state.raw.update((day, problem) for problem in raw_problems)
        self._add_by_hour(self.state.guesses_by_hour, placing.buckets, hours, summer)

    def clear(self) -> None:
        self._labels.clear()
        self._outcomes.clear()
        self._labels_by_hour.clear()
        self._labels_by_hour.update(self.state.folded_by_hour)

    def enter(self, labels: Resolved, entry: Entry) -> set[int]:
        """Enter label rows in their days, and give those days."""
        if not (is_placed := self._are_placed(labels.rows)).any():
            return set()
        labels = labels.where(is_placed)
        assert labels.rows.expected is not None
        scores = self._index.chances(labels.rows.expected)
        placing, hours = self._placing(labels.rows)
        days = self._labels.add(labels, scores, placing, entry)
        self._outcomes.add(labels, scores, placing, entry)
        if labels.has_truth.any():
            columns = np.stack([labels.has_truth, labels.weight * labels.has_truth], axis=-1)
            summer = summing(columns.reshape(-1, 2), self._index.problems)
            table = self.state.folded_by_hour if entry.is_stored else self._labels_by_hour
            self._add_by_hour(table, placing.buckets, hours, summer, entry)
        return days

    def _add_by_hour(
        self, table: Table, days: Ints, hours: Ints, summer: Summer, entry: Entry = Entry.NEW
    ) -> None:
        problems = self._index.problems
        for day, cells in by_bucket(days, hours + 1, summer):
            by_hour = Cells(cells.rows[problems:] - problems, cells.sums[problems:])
            enter_cells(table, day, by_hour, entry, cells.sums.shape[1])

    def _are_placed(self, rows: LabelRows) -> Bools:
        """Which records a day has counted, and still keeps."""
        is_placed = rows.in_periods()
        if is_placed.any():
            distinct, at = numbered(self._calendar.days(rows.ts))
            is_placed &= np.array([day in self.state.counts for day in distinct.tolist()])[at]
        return is_placed

    def _placing(self, rows: LabelRows) -> tuple[Placing, Ints]:
        """Where such records count, and their hours of the day."""
        days = self._calendar.days(rows.ts)
        distinct, at = numbered(days)
        starts = np.array([self._calendar.start(day) for day in distinct.tolist()])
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

    def drop(self, days: range) -> None:
        state = self.state
        tables = [x for x in msgspec.structs.astuple(state) if isinstance(x, TrackedDict)]
        tables += [*self._labels.tables, *self._outcomes.tables, self._labels_by_hour]
        for table in tables:
            for day in [day for day in table if day in days and table is not state.segments]:
                table.take(day)
        state.raw = {(day, problem) for day, problem in state.raw if day not in days}

    def drop_unused_segments(self) -> None:
        used = {slot for cells in self.state.counts.values() for slot in cells.rows.tolist()}
        for slot, (_, key) in list(self.state.segments.items())[1:-1]:  # numbers are not used again
            if slot not in used and OTHER not in key:
                self.state.segments.take(slot)
        self.resume()

    @property
    def labelled_days(self) -> set[int]:
        return set(self._labels.gold)

    def as_they_stand(self, doubted: frozenset[int]) -> Days:
        state = self.state
        return Days(
            basis=self._basis,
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
            doubted=doubted,
        )
