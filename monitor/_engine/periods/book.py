"""Keeps a stream's periods: takes sums into its days, closes periods, and revises closed ones."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.typing import Bools, Ints
from monitor._base.clock import HOUR
from monitor._base.state import State
from monitor._config.stream import AuditConfig, Period
from monitor._data.batch import OTHER, Batch, SegmentKey
from monitor._engine.correct.sums import answer_cells, label_cells
from monitor._engine.periods.calendar import PERIODS, Calendar, Midnights
from monitor._engine.periods.days import Counts, Days, DaysState, Guesses, LabelTables, Share
from monitor._engine.periods.figure import Figure
from monitor._engine.periods.labelled import labelled
from monitor._engine.periods.reading import PeriodReader
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import (
    WHOLE,
    Cells,
    Shelf,
    Summer,
    Table,
    by_pane,
    numbered,
    summing,
)
from monitor._engine.tally.layout import RECORDS, REJECTED, UNANSWERED
from monitor._model.model import Model

DAYS_KEPT = 431
"""So that every month which reaches into the last 400 days is whole."""
_NEVER = -(10**9)
_EVER = 1 << 62
_VERSION_SLOTS = 1 << 40


class Wait(NamedTuple):
    """The days before ``day`` had closed by this wall time."""

    day: int
    time: int
    patience: int
    """How long data was then awaited. A reload can lengthen that, but not cut it short."""

    def is_over(self, now: int, patience: int) -> bool:
        return self.time + max(self.patience, patience) <= now


class PeriodsState(State):
    days: DaysState
    closed_days: Shelf[Figure] = msgspec.field(default_factory=lambda: Shelf(Figure))
    closed_weeks: Shelf[Figure] = msgspec.field(default_factory=lambda: Shelf(Figure))
    closed_months: Shelf[Figure] = msgspec.field(default_factory=lambda: Shelf(Figure))
    midnights: Midnights = {}
    models: dict[str, int] = {}
    """The last day on which each has tallies."""
    gaps: list[tuple[int, int]] = msgspec.field(default_factory=lambda: [(-_EVER, _EVER)])
    """The spans of time in which records were not being counted."""
    newest: int = 0
    """No record from before this time is still waited for."""
    waits: list[Wait] = []
    final_before: int = _NEVER
    """Nothing more is accepted for the days before this one."""
    dropped_labels: dict[int, int] = {}
    """By day, the rows that are gone and are not in ``days.folded``: those without a gold label
    that counts, and those that went with other classes or amounts."""


class Periods:
    """It is there even while ``periods`` is off, so that closed ones are kept."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.state = PeriodsState(DaysState({WHOLE: ((), ())}))
        self.models: dict[str, Model] = {
            x.model.fingerprint: x.model for x in plan.versions.values()
        }
        """Also the earlier ones whose days may yet be solved."""
        self._shares = list(map(Share.of, plan.versions.values(), plan.row.stretches))
        self._sums = LabelTables(*(Table() for _ in LabelTables._fields))
        self._with_new_records: set[int] = set()
        self._with_new_labels: set[int] = set()
        self.left_out = 0
        """Records for days that were already final."""
        self.resume()

    def resume(self) -> None:
        config = self._plan.config
        self.calendar = Calendar(config.timezone, config.week_start, self.state.midnights)
        segments = self.state.days.segments
        self._slots = {segment: slot for slot, segment in segments.items()}
        self._taken = sum(
            fields == config.segment_by and OTHER not in key for fields, key in segments.values()
        )
        if not config.periods and self.state.gaps[-1][1] < _EVER:
            self.state.gaps.append((self.state.newest, _EVER))

    @property
    def closed(self) -> dict[Period, Shelf[Figure]]:
        state = self.state
        return {"day": state.closed_days, "week": state.closed_weeks, "month": state.closed_months}

    @property
    def is_outdated(self) -> bool:
        """Whether data has come for a day that has closed."""
        changed = self._with_new_records | self._with_new_labels
        is_closed = bool(changed) and self.calendar.start(min(changed) + 1) <= self.state.newest
        return is_closed or self.left_out > 0

    def is_final(self, ts: Ints) -> Bools:
        if self.state.final_before == _NEVER:
            return np.zeros(len(ts), dtype=bool)
        return ts < self.calendar.start(self.state.final_before)

    def begin(self, ts: Ints) -> None:
        """Records have come, so the latest gap is over."""
        start, end = self.state.gaps[-1]
        self.state.gaps[-1] = (start, int(ts.min(initial=end, where=ts >= start)))

    def add(self, day: int, cells: Cells, keys: Mapping[int, SegmentKey]) -> None:
        """Takes rows of tallies, by slots that have these ``keys``."""
        state = self.state
        if day < state.final_before:
            self.left_out += round(cells.rows[WHOLE, RECORDS])
            return
        if len(cells.slots) > 1:
            own = self._claim([keys[slot] for slot in cells.slots[1:].tolist()])
            ((_, cells),) = by_pane(np.zeros_like(own), own, summing(cells.rows[1:]))
        self.put(day, cells)

    def put(self, day: int, cells: Cells) -> None:
        """The same, by its own slots."""
        state = self.state
        rows = cells.rows
        pairs = zip(self._shares, self._plan.row.stretches, strict=True)
        weight = sum(share.plan.layout.weight(rows[:, stretch]) for share, stretch in pairs)
        counts = Counts(
            rows[:, RECORDS], rows[:, REJECTED], rows[:, UNANSWERED], np.asarray(weight)
        )
        self.calendar.pin(day)
        state.days.counts.add(day, Cells(cells.slots, np.column_stack(counts)))
        tallies = state.days.tallies.get(day, [])
        for share in self._shares:
            tallies = share.added(tallies, cells)
        state.days.tallies.put(day, tallies)
        for tally in tallies:
            state.models[tally.fingerprint] = max(state.models.get(tally.fingerprint, day), day)
        self._with_new_records.add(day)

    def _claim(self, keys: Sequence[SegmentKey]) -> Ints:
        """A segment keeps its slot for as long as it has a day, even if ``max_segments`` falls."""
        fields = self._plan.config.segment_by
        segments = self.state.days.segments
        other = (OTHER,) * len(fields)
        slots = []
        for key in keys:
            if (fields, key) not in self._slots:
                key = key if self._taken < self._plan.config.max_segments else other
            if (fields, key) not in self._slots:
                slot = self._slots[fields, key] = next(reversed(segments)) + 1
                segments[slot] = (fields, key)
                self._taken += key != other
            slots.append(self._slots[fields, key])
        return np.array(slots)

    def expect(self, given: Batch, is_raw: bool) -> Batch:
        """Takes the records' ``expected`` chances, after their tallies. It gives the records back,
        without those chances where they came too late, so that their labels do not count either."""
        assert given.expected is not None
        days = self.state.days
        batch = given
        if (is_late := self.is_final(given.ts)).any():
            given = replace(given, expected=np.where(is_late[:, None], np.nan, given.expected))
            batch = given[~is_late]
        batch, day, slots, hours = self._placed(batch, self._plan.config.segment_by)
        if len(batch):
            summer = summing(Guesses.rows(batch))
            for at, cells in self._with_versions(
                partial(by_pane, day, summer=summer), slots, batch
            ):
                days.guesses.add(at, cells)
                if is_raw:
                    days.raw.add(at)
            for at, cells in _by_hour(day, hours, summer):
                days.guesses_by_hour.add(at, cells)
        return given

    def label(self, rows: Batch, fields: tuple[str, ...]) -> list[int]:
        """Takes label rows whose segments are by these ``fields``, and gives their days."""
        return self._count(rows, fields, self._sums)

    def revise(self, days: Iterable[int]) -> None:
        """Labels have come for these."""
        self._with_new_labels.update(days)

    def fold(self, rows: Batch, fields: tuple[str, ...]) -> None:
        self._count(rows, fields, self.state.days.folded_tables)
        if rows.answers is not None and rows.expected is not None:
            others = rows.ts[
                rows.answers.astype(bool) & ~(rows.input("label")[1] & (rows.mass > 0))
            ]
            self._note_dropped([others] if len(others) else [])

    def start_recount(self) -> None:
        """All the rows that are kept must be given to ``label`` again."""
        for total, folded in zip(self._sums, self.state.days.folded_tables, strict=True):
            total.clear()
            total.update(folded)

    def _count(self, rows: Batch, fields: tuple[str, ...], into: LabelTables) -> list[int]:
        if rows.expected is None:
            return []
        rows, day, slots, hours = self._placed(rows.where(rows.input("expected")[1]), fields)
        if not len(rows):
            return []
        days = []
        for table, summed, are_outcomes in (
            (into.labels, label_cells, False),
            (into.answers, answer_cells, False),
            (into.outcomes, label_cells, True),
            (into.outcome_answers, answer_cells, True),
        ):
            assert rows.expected is not None
            by_slots = partial(summed, rows, rows.expected, day, are_outcomes=are_outcomes)
            for at, cells in self._with_versions(by_slots, slots, rows):
                table.add(at, cells)
                days.append(at)
        if (counts := rows.input("label")[1] & (rows.mass > 0)).any():
            weights = np.column_stack([counts, rows.weights * counts])
            for at, cells in _by_hour(day, hours, summing(weights)):
                into.by_hour.add(at, cells)
        return days

    def _with_versions(
        self,
        by_slots: Callable[[Ints | None], Iterator[tuple[int, Cells]]],
        slots: Ints | None,
        batch: Batch,
    ) -> Iterator[tuple[int, Cells]]:
        """Each day's sums by segment, and then by model version."""
        yield from by_slots(slots)
        if batch.version_name is None:
            return
        known = self.state.days.version_slots
        numbers = np.zeros(len(batch), dtype=np.int64)
        for name in sorted(filter(None, set(batch.version_name))):
            slot = known.setdefault(name, _VERSION_SLOTS + 1 + len(known))
            numbers[batch.version_name == name] = slot - _VERSION_SLOTS
        for day, cells in by_slots(numbers):
            if len(cells.slots) > 1:
                yield day, Cells(cells.slots[1:] + _VERSION_SLOTS, cells.rows[1:])

    def _placed(
        self, batch: Batch, fields: tuple[str, ...]
    ) -> tuple[Batch, Ints, Ints | None, Ints]:
        """The records that a day has counted, with their days, slots and hours."""
        if not len(batch):
            return batch, batch.ts, None, batch.ts
        counts = self.state.days.counts
        distinct, at = numbered(days := self.calendar.days(batch.ts))
        if not (kept := np.array([day in counts for day in distinct.tolist()])).all():
            return self._placed(batch[kept[at]], fields)
        starts = np.array([self.calendar.start(day) for day in distinct.tolist()])
        hours = (batch.ts - starts[at]) // HOUR
        if batch.segments is None:
            return batch, days, None, hours
        other = self._slots.get((fields, (OTHER,) * len(fields)), WHOLE)
        codes, places = numbered(batch.segments.codes)
        keys = (batch.segments.keys[code] for code in codes.tolist())
        slots = np.array([self._slots.get((fields, key), other) for key in keys])[places]
        for i, day in enumerate(distinct.tolist()):  # a segment may have been pooled that day
            slots[(at == i) & ~np.isin(slots, counts[day].slots)] = other
        return batch, days, slots, hours

    def settle(self, moment: int, now: int, has_ended: bool = False) -> PeriodReader:
        """Closes the periods that end by ``moment``, and revises those that data has come for."""
        state = self.state
        state.newest = max(state.newest, moment)
        reader = self.reader()
        for period in PERIODS:
            for span in reader.spans(period):
                self._settle(reader, period, span)
        self.forget_changes()
        self._finalise(now, has_ended)
        if self._plan.is_live and len(state.closed_days) > DAYS_KEPT:  # counted, as clocks can err
            self._drop_before(sorted(state.closed_days)[-DAYS_KEPT])
        return self.reader()

    def forget_changes(self) -> None:
        self._with_new_records.clear()
        self._with_new_labels.clear()

    def _settle(self, reader: PeriodReader, period: Period, span: range) -> None:
        shelf = self.closed[period]
        if (old := shelf.get(span.start)) is None:
            if self.calendar.start(span.stop) <= self.state.newest:
                self.calendar.pin(span.stop - 1)
                shelf.put(
                    span.start, msgspec.structs.replace(reader.solved(period, span), open=False)
                )
            return
        if any(day in span for day in self._with_new_records):
            new = reader.solved(period, span, old.terms)
            changes = {"scored": new.scored, "labelled": new.labelled, "days": new.days}
            changes["covers"] = max(old.covers, new.covers)
        elif any(day in span for day in self._with_new_labels):
            terms = old.terms
            changes = {
                "labelled": labelled(
                    reader.days, span, old.scored, terms.min_labels, terms.confidence
                )
            }
        else:
            return
        shelf.put(span.start, msgspec.structs.replace(old, revision=old.revision + 1, **changes))

    def _finalise(self, now: int, has_ended: bool) -> None:
        """Count windows take records of any age, so they get as long as labels do by default."""
        state = self.state
        config = self._plan.config
        if not state.closed_days:
            return
        today = int(self.calendar.days(np.array([state.newest]))[0])
        patience = 0
        if config.audit or not config.window.size.is_time:
            patience = (config.audit or AuditConfig()).retention
        if today > max([state.final_before, *(x.day for x in state.waits[-1:])]):
            state.waits.append(Wait(today, now, patience))
        while state.waits and (has_ended or state.waits[0].is_over(now, patience)):
            state.final_before = state.waits.pop(0).day

    def rewind(self, now: int) -> None:
        """The clock had run ahead, so periods that end after ``now`` were never closed."""
        state = self.state
        today = int(self.calendar.days(np.array([now]))[0])
        state.newest = now
        state.final_before = min(state.final_before, today)
        state.waits = [x._replace(time=min(x.time, now)) for x in state.waits if x.day <= today]
        for shelf in self.closed.values():
            for first in [first for first, figure in shelf.items() if figure.end_time > now]:
                shelf.take(first)

    def start_afresh(self, label_times: Iterable[Ints]) -> None:
        """For other classes or amounts. Closed periods stay as they are, and become final. The
        label rows, which have these times, can no longer be read."""
        state = self.state
        state.dropped_labels = dict(self.labels_without_rows())
        self._note_dropped(label_times)
        stops = [figure.stop for shelf in self.closed.values() for figure in shelf.values()]
        state.final_before = max([state.final_before, *stops])
        for table in state.days.tables:
            table.drop_before(-_NEVER)
        state.models.clear()
        state.days.raw.clear()
        state.gaps = [(-_EVER, _EVER)]

    def keep_step_with(self, other: "Periods") -> None:
        """For a problem that is new to its stream, whose days begin and end with the others'."""
        self.state.final_before = other.state.final_before
        self.state.midnights = dict(other.state.midnights)
        self.state.waits = list(other.state.waits)

    def _note_dropped(self, label_times: Iterable[Ints]) -> None:
        dropped = Counter(self.state.dropped_labels)
        for times in label_times:
            dropped.update(self.calendar.days(times).tolist())
        self.state.dropped_labels = dict(dropped)

    def labels_without_rows(self) -> dict[int, int]:
        """By day."""
        folded = {day: round(x.rows[WHOLE, 0]) for day, x in self.state.days.folded.items()}
        return Counter(folded) + Counter(self.state.dropped_labels)

    def _drop_before(self, first: int) -> None:
        state = self.state
        for table in (
            *state.days.tables,
            *self.closed.values(),
            *self._sums,
        ):
            table.drop_before(first)
        state.final_before = max(state.final_before, first)
        state.midnights = {day: x for day, x in state.midnights.items() if day >= first}
        state.dropped_labels = {day: n for day, n in state.dropped_labels.items() if day >= first}
        state.days.raw = {day for day in state.days.raw if day >= first}
        state.models = {key: day for key, day in state.models.items() if day >= first}
        slots = [cells.slots for cells in state.days.counts.values()]
        slots += [figure.scored.slots for figure in state.closed_days.values()]
        used = set(np.unique(np.concatenate(slots)).tolist())
        state.days.segments = {slot: x for slot, x in state.days.segments.items() if slot in used}
        self.resume()

    def reader(self) -> PeriodReader:
        state = self.state
        own = state.days
        days = Days(
            segments=dict(own.segments),
            counts=dict(own.counts),
            tallies=dict(own.tallies),
            guesses=dict(own.guesses),
            guesses_by_hour=dict(own.guesses_by_hour),
            labels=dict(self._sums.labels),
            labels_by_hour=dict(self._sums.by_hour),
            answers=dict(self._sums.answers),
            outcomes=dict(self._sums.outcomes),
            outcome_answers=dict(self._sums.outcome_answers),
            version_slots=dict(own.version_slots),
            raw=frozenset(own.raw),
            presolved=dict(own.presolved),
        )
        calendar = replace(self.calendar, pinned=dict(state.midnights))
        closed = {period: dict(shelf) for period, shelf in self.closed.items()}
        return PeriodReader(
            self._plan,
            calendar,
            days,
            self.models,
            closed,
            tuple(state.gaps),
            state.final_before,
            state.newest,
        )


def _by_hour(days: Ints, hours: Ints, summer: Summer) -> Iterator[tuple[int, Cells]]:
    for day, cells in by_pane(days, hours + 1, summer):
        yield day, Cells(cells.slots[1:] - 1, cells.rows[1:])
