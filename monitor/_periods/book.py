"""Keeps a stream's periods: it closes them, revises closed ones, and makes them final."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf
from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.typing import Ints
from monitor._base.state import State, States, TrackedDict
from monitor._config.stream import AuditConfig, Period
from monitor._data.batch import SegmentKey
from monitor._data.cells import Cells
from monitor._data.periods import SolvedPeriod
from monitor._data.rows import WHOLE
from monitor._labels.sample import Sample
from monitor._periods.calendar import PERIODS, Calendar, Midnights
from monitor._periods.day_sums import DaySums
from monitor._periods.labelled import labelled
from monitor._periods.reading import PeriodReader
from monitor._plan.layout import RECORDS
from monitor._plan.plan import Plan

DAYS_KEPT = 431
"""So that every month which reaches into the last 400 days is whole."""
_NEVER = -(10**9)
_EVER = 1 << 62


class Wait(NamedTuple):
    """The days before ``day`` had closed by this wall time."""

    day: int
    time: int
    patience: int
    """How long data was then awaited. A reload can lengthen that, but not cut it short."""

    def is_over(self, now: int, patience: int) -> bool:
        return self.time + max(self.patience, patience) <= now


def _closed_periods() -> TrackedDict[SolvedPeriod]:
    return TrackedDict(SolvedPeriod)


class PeriodsState(State):
    closed_days: TrackedDict[SolvedPeriod] = msgspec.field(default_factory=_closed_periods)
    closed_weeks: TrackedDict[SolvedPeriod] = msgspec.field(default_factory=_closed_periods)
    closed_months: TrackedDict[SolvedPeriod] = msgspec.field(default_factory=_closed_periods)
    """By their first days."""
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


class Periods:
    """It is there even while ``periods`` is off, so that closed ones are kept."""

    def __init__(self, plan: Plan, states: States) -> None:
        self._plan = plan
        self.state = states.keep("periods", PeriodsState())
        self.days = DaySums(plan, states)
        self.models = {version.model.fingerprint: version.model for version in plan.versions}
        """Also the earlier ones whose days may yet be solved."""
        self.left_out = 0
        """Records that came for days which were already final."""
        config = plan.config
        self._patience = 0
        # Count windows take records of any age, so they get as long as labels do by default.
        if config.audit or not config.window.size.is_time:
            self._patience = (config.audit or AuditConfig()).retention
        self.resume()

    def resume(self) -> None:
        config = self._plan.config
        self.calendar = Calendar(config.timezone, config.week_start, self.state.midnights)
        self.days.resume(self.calendar)
        if not config.periods and self.state.gaps[-1][1] < _EVER:
            self.state.gaps.append((self.state.newest, _EVER))

    @property
    def closed(self) -> dict[Period, TrackedDict[SolvedPeriod]]:
        state = self.state
        return {"day": state.closed_days, "week": state.closed_weeks, "month": state.closed_months}

    @property
    def is_outdated(self) -> bool:
        """Whether data has come for a day that has closed."""
        changed = self.days.with_new_records | self.days.with_new_labels
        is_closed = bool(changed) and self.calendar.start(min(changed) + 1) <= self.state.newest
        return is_closed or self.left_out > 0

    def is_due(self, now: int) -> bool:
        """Whether some days have waited long enough to become final."""
        return any(wait.is_over(now, self._patience) for wait in self.state.waits[:1])

    @property
    def final_until(self) -> float:
        """The time before which the days are final."""
        day = self.state.final_before
        return -inf if day == _NEVER else self.calendar.start(day)

    def days_of(self, ts: Ints) -> Ints:
        """The days of records that have come. Those end the latest gap."""
        start, end = self.state.gaps[-1]
        self.state.gaps[-1] = (start, int(ts.min(initial=end, where=ts >= start)))
        return self.calendar.days(ts)

    def add_tallies(self, day: int, cells: Cells, keys: Mapping[int, SegmentKey]) -> None:
        state = self.state
        if day < state.final_before:
            self.left_out += round(cells.sums[WHOLE, RECORDS])
            return
        self.days.add_tallies(day, cells, keys)
        for tally in self.days.state.tallies[day]:
            state.models[tally.fingerprint] = max(state.models.get(tally.fingerprint, day), day)

    def add_guesses(self, sample: Sample, raw_problems: list[int]) -> Sample:
        """Take the records' ``expected`` chances. It gives the sample back without those of records
        that came too late, so that their labels do not count either."""
        rows = sample.rows
        assert rows.expected is not None
        if (is_late := rows.ts < self.final_until).any():
            expected = np.where(is_late[:, None], np.nan, rows.expected)
            sample = sample._replace(rows=replace(rows, expected=expected))
        self.days.add_guesses(sample, raw_problems)
        return sample

    def settle(self, moment: int, now: int, has_ended: bool = False) -> None:
        """Close the periods that end by ``moment``, and revise those that data has come for."""
        self.state.newest = max(self.state.newest, moment)
        reader = self.reader()
        for kind in PERIODS:
            for span in reader.spans(kind):
                self._settle(reader, kind, span)
        self.days.with_new_records.clear()
        self.days.with_new_labels.clear()
        self._finalise(now, has_ended)

    def _settle(self, reader: PeriodReader, kind: Period, span: range) -> None:
        closed = self.closed[kind]
        if (old := closed.get(span.start)) is None:
            if self.calendar.start(span.stop) <= self.state.newest:
                self.calendar.pin(span.stop - 1)
                solved = reader.solved(kind, span)
                closed.put(span.start, msgspec.structs.replace(solved, is_open=False))
            return
        if any(day in span for day in self.days.with_new_records):
            new = reader.solved(kind, span, old.terms)
            changes = {"scored": new.scored, "labelled": new.labelled, "days": new.days}
            changes["covers"] = max(old.covers, new.covers)
        elif any(day in span for day in self.days.with_new_labels):
            changes = {"labelled": labelled(reader.days, span, old.scored, old.terms)}
        else:
            return
        closed.put(span.start, msgspec.structs.replace(old, revision=old.revision + 1, **changes))

    def _finalise(self, now: int, has_ended: bool) -> None:
        state = self.state
        if not state.closed_days:
            return
        today = int(self.calendar.days(np.array([state.newest]))[0])
        if today > max([state.final_before, *(wait.day for wait in state.waits[-1:])]):
            state.waits.append(Wait(today, now, self._patience))
        while state.waits and (has_ended or self.is_due(now)):
            state.final_before = state.waits.pop(0).day

    def rewind(self, now: int) -> None:
        """Open the periods that end after ``now`` again, since the clock had run ahead."""
        state = self.state
        today = int(self.calendar.days(np.array([now]))[0])
        state.newest = now
        state.final_before = min(state.final_before, today)
        state.waits = [x._replace(time=min(x.time, now)) for x in state.waits if x.day <= today]
        for closed in self.closed.values():
            for first in [first for first, period in closed.items() if period.end_time > now]:
                closed.take(first)

    def start_afresh(self, label_times: Iterable[Ints]) -> None:
        """Drop the days, for other classes or amounts. Closed periods stay, and become final. The
        label rows, which have these times, can no longer be read."""
        state = self.state
        without_rows = self.days.labels_without_rows()
        self.days.drop_before(inf)
        self.days.state.dropped_labels = without_rows
        for times in label_times:
            self.days.note_dropped(times)
        stops = [period.stop for closed in self.closed.values() for period in closed.values()]
        state.final_before = max([state.final_before, *stops])
        state.models.clear()
        state.gaps = [(-_EVER, _EVER)]

    def drop_old_days(self) -> None:
        """Keep DAYS_KEPT days. They are counted, since clocks can err."""
        state = self.state
        if len(state.closed_days) <= DAYS_KEPT:
            return
        first = sorted(state.closed_days)[-DAYS_KEPT]
        self.days.drop_before(first)
        for closed in self.closed.values():
            closed.drop_before(first)
        state.final_before = max(state.final_before, first)
        state.midnights = {day: x for day, x in state.midnights.items() if day >= first}
        state.models = {key: day for key, day in state.models.items() if day >= first}
        days = self.days.state
        slots = [cells.rows for cells in days.counts.values()]
        slots += [period.scored.slots for period in state.closed_days.values()]
        used = set(np.unique(np.concatenate(slots)).tolist())
        days.segments = {slot: x for slot, x in days.segments.items() if slot in used}
        self.resume()

    def reader(self) -> PeriodReader:
        state = self.state
        return PeriodReader(
            self._plan,
            replace(self.calendar, pinned=dict(state.midnights)),
            self.days.as_they_stand(),
            self.models,
            {kind: dict(closed) for kind, closed in self.closed.items()},
            tuple(state.gaps),
            state.final_before,
            state.newest,
        )
