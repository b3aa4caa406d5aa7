"""Takes records and labels into their days, as long as a period is open to them."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cache, partial

import msgspec
import numpy as np

from mlquantify.typing import Array, Bools, Ints
from monitor._base.arrays import numbered
from monitor._base.clock import DAY, Clock
from monitor._base.state import State, States, TrackedDict
from monitor._data.basis import Basis
from monitor._data.batch import SegmentKey
from monitor._data.cells import Cells
from monitor._data.faults import Reason
from monitor._data.periods import SolvedPeriod
from monitor._data.rows import WHOLE
from monitor._labels.resolved import Resolved
from monitor._labels.sample import Sample
from monitor._labels.sums import Entry
from monitor._periods.calendar import Calendar, Midnights
from monitor._periods.day_sums import DaySums
from monitor._periods.days import KeptColumns
from monitor._periods.gaps import Gaps
from monitor._periods.ledger import Ledger
from monitor._periods.left_out import LeftOut
from monitor._periods.reading import PeriodReader
from monitor._plan.layout import RECORDS
from monitor._plan.plan import Plan
from monitor._store.models import stored_model
from monitor._store.revisions import Revisions
from monitor._store.state import stored_fields

DAYS_KEPT = 431
"""So that every month which reaches into the last 400 days is whole."""
_LATEST = 400 * DAY
"""A record from before the stream began makes no period if it is this much older than the rest."""
_NEVER = -(10**9)


class PeriodsState(State):
    bases: list[Basis] = []
    """All under which days have been counted."""
    midnights: Midnights = msgspec.field(default_factory=lambda: TrackedDict(tuple[int, str]))
    models: dict[str, int] = {}
    """The last day on which each has tallies."""
    dropped_before: int = _NEVER
    dropped_labels: dict[int, int] = {}
    """By day, the labels whose rows an earlier release deleted."""


class Periods:
    """It is there even while ``periods`` is off, so that closed ones are kept."""

    def __init__(self, plan: Plan, db: sqlite3.Connection, states: States, clock: Clock) -> None:
        config = plan.config
        self._plan = plan
        stored = stored_fields(db, "periods", PeriodsState).get("bases", [])
        self.state = states.keep("periods", PeriodsState())
        self.calendar = Calendar(config.timezone, config.week_start, self.state.midnights)
        bases = dict.fromkeys([*stored, plan.basis])
        self._days = {basis: DaySums(basis, self.calendar, states) for basis in bases}
        starts = (columns.start for columns in plan.layout.columns)
        self._kept_columns = list(map(KeptColumns, plan.versions, starts))
        self.gaps = Gaps(states)
        self.left_out = LeftOut(states)
        self.ledger = Ledger(config, self.calendar, Revisions(db), states, clock)
        self.models = {version.model.fingerprint: version.model for version in plan.versions}
        """Also the earlier ones that have been needed."""
        self._stored_model = cache(partial(stored_model, db))
        self._counted_again = range(0)
        self._doubted = frozenset[int]()

    def resume(self) -> None:
        for days in self._days.values():
            days.resume()
        self.left_out.resume()
        self.ledger.resume(self._counted_days())
        if not self._plan.config.periods:
            self.gaps.suspect(self.ledger.state.newest)
        self.load_models(self.ledger.first_unfinished)

    def _counted_days(self) -> set[int]:
        return {day for days in self._days.values() for day in days.state.counts}

    def load_models(self, since: float) -> None:
        """Have those at hand that have tallies from this day on."""
        for name, day in self.state.models.items():
            if day >= since and name not in self.models and (model := self._stored_model(name)):
                self.models = {**self.models, name: model}

    def take_records(self, ts: Ints) -> Bools:
        """For which of these times a period still takes records."""
        return (ts >= self._earliest()) & self._by_day(ts, self._takes_records)

    def _earliest(self) -> int:
        """It goes by the records, since ``update`` may have closed time far beyond them."""
        if not (days := self._counted_days()):
            return self.ledger.state.newest - _LATEST
        return min(self.calendar.start(min(days)), self.calendar.start(max(days)) - _LATEST)

    def take_labels(self, ts: Ints) -> Bools:
        return self._by_day(ts, self.ledger.takes_labels)

    def _takes_records(self, day: int) -> bool:
        is_open = self.ledger.takes_records(day) or day in self._counted_again
        was_lost = self.records_of(day) < self.left_out.state.before_restore.get(day, 0)
        return day >= self.state.dropped_before and (is_open or was_lost)

    def records_of(self, day: int) -> int:
        counts = (days.state.counts.get(day) for days in self._days.values())
        return round(sum(cells.sums[WHOLE, RECORDS] for cells in counts if cells))

    def _by_day(self, ts: Ints, test: Callable[[int], bool]) -> Bools:
        days, positions = numbered(self.calendar.days(ts))
        return np.array(list(map(test, days.tolist())))[positions]

    def final_spans(self, ts: Ints) -> list[tuple[int, int]]:
        if ts.min() >= self.ledger.final_until:
            return []
        days = np.unique(self.calendar.days(ts)).tolist()
        finals = {x.span for day in days for x in self.ledger.holding(day) if x.is_final}
        return list(map(self.times_of, finals))

    def times_of(self, span: range) -> tuple[int, int]:
        return self.calendar.start(span.start), self.calendar.start(span.stop)

    def note_times(self, ts: Ints, records: Array | None) -> None:
        """Take the times of records that are being counted, or of that many each."""
        self.gaps.add(ts, records)
        left_out = self.left_out.state
        if not left_out.before_restore:
            return
        last = int(self.calendar.days(np.array([left_out.lost_until]))[0])
        if last in left_out.before_restore:
            is_new = (ts > left_out.lost_until) & (ts < self.calendar.start(last + 1))
            left_out.before_restore[last] += round(
                np.sum(is_new * (1 if records is None else records))
            )

    def add_tallies(self, day: int, cells: Cells, keys: Sequence[SegmentKey]) -> None:
        """``keys`` are those of the segments that the tallies have."""
        state = self.state
        if not self._takes_records(day):
            self.note_left_out(day, Reason.LATE, round(cells.sums[WHOLE, RECORDS]))
            return
        if self._plan.basis not in state.bases:
            state.bases.append(self._plan.basis)
        self.calendar.pin(day)
        days = self._days[self._plan.basis]
        days.add_tallies(day, cells, keys, self._plan, self._kept_columns)
        for tally in days.state.tallies[day]:
            state.models[tally.fingerprint] = max(state.models.get(tally.fingerprint, day), day)
        self.ledger.note_records(day)

    def add_guesses(self, sample: Sample, raw_problems: list[int]) -> Sample:
        """Take the records' ``expected`` chances. It gives the sample back without those of records
        that came too late, so that their labels do not count either."""
        rows = sample.rows
        assert rows.expected is not None
        if rows.ts.min() < self.ledger.state.newest:
            is_taken = self._by_day(rows.ts, self._takes_records)
            expected = np.where(is_taken[:, None], rows.expected, np.nan)
            sample = sample._replace(rows=replace(rows, expected=expected))
        self._days[rows.basis].add_guesses(sample, raw_problems)
        return sample

    def note_left_out(self, day: int, reason: str, records: int, ids: Iterable[str] = ()) -> None:
        if day >= self.state.dropped_before:
            self.left_out.add(day, str(reason), records, ids)
            self.ledger.state.with_new_records.add(day)

    def note_counted(self, ids: Array) -> None:
        """Records that were rejected before no longer lack."""
        self.ledger.state.with_new_records |= self.left_out.mend(ids)

    def enter(self, labels: Resolved, entry: Entry) -> None:
        if days := self._days.get(labels.rows.basis):
            changed = days.enter(labels, entry)
            if entry in (Entry.NEW, Entry.REMOVED):
                self.ledger.state.with_new_labels |= changed

    def leave_labels_out(self, problems: Bools, is_news: bool) -> None:
        """Note the problems whose gold labels do not count."""
        self._doubted = frozenset(np.flatnonzero(problems).tolist())
        if is_news:
            self.ledger.state.with_new_labels |= self._days[self._plan.basis].labelled_days

    def clear(self) -> None:
        for days in self._days.values():
            days.clear()

    @contextmanager
    def counting_again(self, span: range) -> Iterator[None]:
        """Empty some days, and open them to records for now."""
        for days in self._days.values():
            days.drop(span)
        self.left_out.forget(span)
        self.gaps.forget(*self.times_of(span))
        self._counted_again = span
        yield
        self._counted_again = range(0)

    def adopt(self, other: "Periods", newest: int) -> list[SolvedPeriod]:
        """Take the final periods of the state that a restore replaced, and give them. The other
        periods learn how many records they have lost, up to the time ``newest``."""
        had = {day: other.records_of(day) for day in other._counted_days()}
        for day, records in other.left_out.state.before_restore.items():
            had[day] = max(had.get(day, 0), records)
        lost = {day: records for day, records in had.items() if records > self.records_of(day)}
        self.left_out.state.before_restore |= lost
        self.left_out.state.lost_until = max(newest, other.left_out.state.lost_until)
        self.ledger.state.with_new_records.update(lost)
        finals = self.ledger.adopt(other.ledger)
        for day in {day for period in finals for day in range(period.first, period.stop + 1)}:
            if day in other.state.midnights:
                self.state.midnights.put(day, other.state.midnights[day])
        return finals

    def drop_old_days(self) -> None:
        """Keep DAYS_KEPT days, and all that a period may yet be solved from. They are counted,
        since clocks can err."""
        state = self.state
        if len(counted := self._counted_days()) <= DAYS_KEPT:
            return
        first = int(min(sorted(counted)[-DAYS_KEPT], self.ledger.first_unfinished))
        if first <= state.dropped_before:
            return
        self.ledger.keep_left_out(self.reader(), range(state.dropped_before, first))
        for days in self._days.values():
            days.drop(range(_NEVER, first))
            days.drop_unused_segments()
        self.left_out.forget(range(_NEVER, first))
        self.gaps.state.hours.drop_before(first - 1)
        state.dropped_before = first
        state.models = {key: day for key, day in state.models.items() if day >= first}

    def reader(self) -> PeriodReader:
        return PeriodReader(
            plan=self._plan,
            calendar=replace(self.calendar, pinned=copy(self.state.midnights)),
            days=[
                days.as_they_stand(self._doubted if basis == self._plan.basis else frozenset())
                for basis, days in self._days.items()
            ],
            models=self.models,
            closed={kind: dict(closed) for kind, closed in self.ledger.closed.items()},
            coverage=self.gaps.as_they_stand(),
            left_out=dict(self.left_out.state.counts),
            before_restore=dict(self.left_out.state.before_restore),
            dropped_before=self.state.dropped_before,
            newest=self.ledger.state.newest,
        )
