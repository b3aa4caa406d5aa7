"""The closed periods. Each revision is stored as it was, and a final one never changes."""

from collections.abc import Callable, Iterable
from functools import cache
from math import inf
from typing import cast

import msgspec

from monitor._base.clock import Clock
from monitor._base.state import State, States, TrackedDict
from monitor._config.stream import Period, StreamConfig
from monitor._data.figures import Recomputation
from monitor._data.periods import SolvedPeriod, Waits
from monitor._periods.calendar import PERIODS, Calendar
from monitor._periods.reading import PeriodReader
from monitor._store.revisions import Revisions

_REVISIONS_AT_ONCE = 100
_SECONDS_PER_REVISION = 60
"""Late records that trickle in make a revision only this often, once there have been that many."""
_LONGEST = 32
"""More days than any period has."""


def _no_periods() -> TrackedDict[SolvedPeriod]:
    return TrackedDict(SolvedPeriod)


class LedgerState(State):
    closed_days: TrackedDict[SolvedPeriod] = msgspec.field(default_factory=_no_periods)
    closed_weeks: TrackedDict[SolvedPeriod] = msgspec.field(default_factory=_no_periods)
    closed_months: TrackedDict[SolvedPeriod] = msgspec.field(default_factory=_no_periods)
    """The latest revisions, by their first days."""
    newest: int = 0
    """The periods that end by this time have closed."""
    with_new_records: set[int] = set()
    with_new_labels: set[int] = set()
    """The days that have changed since their periods were last brought up to date."""


class Ledger:
    def __init__(
        self,
        config: StreamConfig,
        calendar: Calendar,
        revisions: Revisions,
        states: States,
        clock: Clock,
    ) -> None:
        self._kinds = config.periods
        self._waits = Waits(config.settles_for, config.audit.retention if config.audit else 0)
        self._calendar = calendar
        self.revisions = revisions
        self._clock = clock
        self.state = state = states.keep("ledger", LedgerState())
        self.closed: dict[Period, TrackedDict[SolvedPeriod]] = {
            "day": state.closed_days,
            "week": state.closed_weeks,
            "month": state.closed_months,
        }
        self._open_days: set[int] = set()
        """Those with records, and with a period that has not closed."""
        self._unfinished: set[tuple[Period, int]] = set()
        """The closed periods that are not final."""
        self.final_until = -inf
        """No final period ends later."""
        self._rested_at = -inf
        """When the allowance of revisions will be whole again, in elapsed seconds."""

    def resume(self, counted_days: Iterable[int]) -> None:
        self._open_days = {day for day in counted_days if len(self.holding(day)) < len(PERIODS)}
        self._unfinished = {
            (kind, first)
            for kind, closed in self.closed.items()
            for first, period in closed.items()
            if not period.is_final
        }
        periods = (period for closed in self.closed.values() for period in closed.values())
        self.final_until = max((x.end_time for x in periods if x.is_final), default=-inf)
        self.put_back(self._clock.now())

    @property
    def first_unfinished(self) -> float:
        """The first day from which a period may yet be solved."""
        firsts = [day - _LONGEST for day in self._open_days]
        return min([inf, *firsts, *(first for _, first in self._unfinished)])

    def _closed_around(self, kind: Period, day: int) -> SolvedPeriod | None:
        closed = self.closed[kind]
        firsts = range(day, day - (1 if kind == "day" else _LONGEST), -1)
        period = next((closed[first] for first in firsts if first in closed), None)
        return period if period and day < period.stop else None

    def holding(self, day: int) -> list[SolvedPeriod]:
        """The closed periods that have this day."""
        return list(filter(None, (self._closed_around(kind, day) for kind in PERIODS)))

    def takes_records(self, day: int) -> bool:
        periods = (self._closed_around(kind, day) for kind in self._kinds)
        return any(not (period and period.is_settled) for period in periods)

    def takes_labels(self, day: int) -> bool:
        periods = (self._closed_around(kind, day) for kind in self._kinds)
        return not self._kinds or any(not (period and period.is_final) for period in periods)

    def note_records(self, day: int) -> None:
        self.state.with_new_records.add(day)
        self._open_days.add(day)

    @property
    def is_outdated(self) -> bool:
        """Whether something has come for a day that has ended."""
        state = self.state
        days = state.with_new_labels | (state.with_new_records if self._may_revise else set())
        return bool(days) and self._calendar.start(min(days) + 1) <= state.newest

    @property
    def _may_revise(self) -> bool:
        return self._rested_at - self._clock.elapsed() < _REVISIONS_AT_ONCE * _SECONDS_PER_REVISION

    def settle(
        self, reader: Callable[[], PeriodReader], moment: int, at_once: bool = False
    ) -> None:
        """Close the periods that end by ``moment``, and revise those that have had news."""
        state = self.state
        state.newest = max(state.newest, moment)
        read = cache(reader)
        with_records = self._unfinished_with(state.with_new_records)
        with_labels = self._unfinished_with(state.with_new_labels)
        may_revise = at_once or self._may_revise
        for kind, first in sorted(with_labels | (with_records if may_revise else set())):
            old = self.closed[kind][first]
            if (kind, first) not in with_records:
                self._revise(old, read().relabelled(old))
                continue
            new = self._solved_again(read(), old)
            if (kind, first) in with_labels or _facts(new) != _facts(old):
                self._revise(old, new)
        if with_records and may_revise:
            self._rested_at = max(self._rested_at, self._clock.elapsed()) + _SECONDS_PER_REVISION
        if may_revise:
            state.with_new_records = set()
        state.with_new_labels = set()
        self._close(read)

    def _unfinished_with(self, days: Iterable[int]) -> set[tuple[Period, int]]:
        periods = (period for day in days for period in self.holding(day) if not period.is_final)
        return {(cast(Period, period.kind), period.first) for period in periods}

    def _close(self, read: Callable[[], PeriodReader]) -> None:
        for day in sorted(self._open_days):
            for kind in (kind for kind in PERIODS if not self._closed_around(kind, day)):
                closed = self.closed[kind]
                near = (closed[x].span for x in closed.keys() & range(day - 14, day + 14))
                span = self._calendar.around(kind, day, list(near))
                if self._calendar.start(span.stop) <= self.state.newest and read().within(span):
                    self._calendar.pin(span.stop - 1)
                    self._calendar.pin(span.start)
                    changes = {
                        "is_open": False,
                        "revision": self.revisions.next_number(kind, span.start),
                        "closed_at": self._clock.now(),
                        "waits": self._waits,
                    }
                    self._put(msgspec.structs.replace(read().solved(kind, span), **changes))
            if len(self.holding(day)) == len(PERIODS):
                self._open_days.discard(day)

    def _solved_again(self, reader: PeriodReader, old: SolvedPeriod) -> SolvedPeriod:
        """It keeps the settings under which it closed."""
        new = reader.solved(old.kind, old.span, old.parts[0].terms)
        solved = ("parts", "days", "covers", "missing", "left_out")
        return msgspec.structs.replace(old, **{name: getattr(new, name) for name in solved})

    def _revise(self, old: SolvedPeriod, new: SolvedPeriod) -> None:
        self.revisions.add(old)
        number = self.revisions.next_number(old.kind, old.first)
        self._put(msgspec.structs.replace(new, revision=number))

    def _put(self, period: SolvedPeriod) -> None:
        kind = cast(Period, period.kind)
        self.closed[kind].put(period.first, period)
        if period.is_final:
            self._unfinished.discard((kind, period.first))
            self.final_until = max(self.final_until, period.end_time)
        else:
            self._unfinished.add((kind, period.first))

    def _standing(self, period: SolvedPeriod, now: float) -> tuple[bool, bool]:
        """Whether it is settled by this time, and whether it is final."""
        settle, retention = map(max, period.waits, self._waits)
        waited = now - period.closed_at
        return period.is_settled or waited >= settle, waited >= max(settle, retention)

    def due(self, now: float) -> list[tuple[Period, int]]:
        """The periods that have waited long enough to settle, or to become final."""
        periods = ((key, self.closed[key[0]][key[1]]) for key in self._unfinished)
        return [key for key, x in periods if self._standing(x, now) != (x.is_settled, False)]

    def finalise(self, now: float) -> None:
        """They must be up to date."""
        for kind, first in self.due(now):
            period = self.closed[kind][first]
            is_settled, is_final = self._standing(period, now)
            self._put(msgspec.structs.replace(period, is_settled=is_settled, is_final=is_final))

    def publish(self, period: SolvedPeriod) -> None:
        self._put(msgspec.structs.replace(period, is_settled=True, is_final=True))

    def recompute(self, reader: PeriodReader, old: SolvedPeriod) -> None:
        recomputed = [*old.recomputed, Recomputation(self._clock.now(), old.is_final)]
        new = self._solved_again(reader, old)
        self._revise(old, msgspec.structs.replace(new, recomputed=recomputed, left_out_since={}))

    def adopt(self, other: "Ledger") -> list[SolvedPeriod]:
        """Take the final periods of the state that a restore replaced, and give them. Its other
        revisions can still be read."""
        self.revisions.take_from(other.revisions)
        finals = []
        for kind, closed in other.closed.items():
            for first, theirs in closed.items():
                ours = self.closed[kind].get(first)
                if theirs.is_final:
                    finals.append(theirs)
                    self._put(theirs)
                elif not ours or (ours.revision < theirs.revision and not ours.is_final):
                    self.revisions.add(theirs)
                    if ours:
                        self._revise(ours, ours)
        return finals

    def keep_left_out(self, reader: PeriodReader, firsts: range) -> None:
        """Note it with the periods that start on these days, which are about to be dropped."""
        for closed in self.closed.values():
            for period in [period for first, period in closed.items() if first in firsts]:
                if (left_out := reader.left_out_of(period)) != period.left_out:
                    self._put(msgspec.structs.replace(period, left_out_since=left_out))

    def put_back(self, now: int) -> None:
        """Let no period seem to have closed after this time, since the clock had run ahead."""
        for kind, first in list(self._unfinished):
            if (period := self.closed[kind][first]).closed_at > now:
                self._put(msgspec.structs.replace(period, closed_at=now))

    def reopen(self, now: int) -> None:
        """Open the periods that end after ``now`` again, since event time had run ahead."""
        self.state.newest = now
        for kind, first in list(self._unfinished):
            if (period := self.closed[kind][first]).end_time > now:
                self.revisions.add(period)
                self.closed[kind].take(first)
                self._unfinished.discard((kind, first))
                self._open_days.update(period.span)


def _facts(period: SolvedPeriod) -> tuple[object, ...]:
    return period.records, period.left_out, period.covers
