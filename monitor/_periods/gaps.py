"""Notices the hours in which records were lost, as by a restore or a load that failed."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._base.arrays import numbered
from monitor._base.clock import DAY, HOUR
from monitor._base.state import State, States, TrackedDict
from monitor._periods.calendar import date_of

_NEVER = 1 << 62
_WEEK = 7
_LEAST_DAYS = 3
_LEAST_MISSED = 30
"""Empty hours are a gap if they would have had this many records, even on a quiet day."""
_REGULAR = 0.6
_LONGEST = 400
"""In days."""
_WEEKEND = range(47, 73)
"""How many hours one may last."""


def _no_hours() -> TrackedDict[Floats]:
    return TrackedDict(np.ndarray)


class GapsState(State):
    began: int | None = None
    """The earliest record's time."""
    suspect: list[tuple[int, int]] = []
    """Spans in which records may have gone uncounted, so that any empty hour is a gap."""
    hours: TrackedDict[Floats] = msgspec.field(default_factory=_no_hours)
    """The records in each hour of each day, in UTC."""


class Gaps:
    def __init__(self, states: States) -> None:
        self.state = states.keep("gaps", GapsState())

    def add(self, ts: Ints, records: Array | None = None) -> None:
        """Take the times of records, or of that many each. They end the latest suspect span."""
        state = self.state
        state.began = min(int(ts.min()), _NEVER if state.began is None else state.began)
        if state.suspect and state.suspect[-1][1] == _NEVER:
            start = state.suspect[-1][0]
            state.suspect[-1] = (start, int(ts.min(initial=_NEVER, where=ts > start)))
        days, positions = numbered(ts // DAY)
        counts = np.bincount(24 * positions + ts // HOUR % 24, records, 24 * len(days))
        for day, of_day in zip(days.tolist(), counts.reshape(-1, 24), strict=True):
            state.hours.put(day, state.hours.get(day, 0.0) + of_day)

    def suspect(self, start: int, end: int = _NEVER) -> None:
        """By default the span lasts until the next record."""
        spans = self.state.suspect
        if spans and spans[-1][1] == _NEVER:
            spans[-1] = (spans[-1][0], end)
        elif self.state.began is not None:
            spans.append((start, end))

    def forget(self, start: int, end: int) -> None:
        """Empty the hours that lie between these times, since they are to be counted again."""
        hours = self.state.hours
        for day in hours.keys() & range(start // DAY, end // DAY + 1):
            starts = day * DAY + HOUR * np.arange(24)
            hours.put(day, hours[day] * ((starts < start) | (starts + HOUR > end)))

    def as_they_stand(self) -> "Coverage":
        return Coverage(self.state.began, tuple(self.state.suspect), dict(self.state.hours))


@dataclass(frozen=True, eq=False)
class Coverage:
    began: int | None
    suspect: tuple[tuple[int, int], ...]
    hours: Mapping[int, Floats]

    def since_began(self, start: int, end: int) -> float:
        """The part of a span that lies after the stream's first record."""
        return min(max((end - max(self.began or 0, start)) / max(end - start, 1), 0), 1)

    def gap(self, start: int, end: int, newest: int, records: float) -> float:
        """The part of a span's records that fell in gaps, to go by the days before those. Nothing
        is known of the hours after ``newest``."""
        earlier = max((day for day in self.hours if day < start // DAY), default=start // DAY)
        first = max(earlier, start // DAY - _LONGEST) - _WEEK
        last = min(newest, end + 2 * DAY) // HOUR
        days = range(first, last // 24 + 1)
        if last <= start // HOUR:
            return 0.0
        counts = np.concatenate([self.hours.get(day, np.zeros(24)) for day in days])
        times = HOUR * np.arange(24 * first, last)
        counts = counts[: len(times)]
        counts[times < max(self.began or 0, min(self.hours, default=0) * DAY) - HOUR] = np.nan
        is_suspect = np.zeros(len(times), dtype=bool)
        for a, b in self.suspect:
            is_suspect |= (times >= a) & (times + HOUR <= b) & ~(counts > 0)
        is_inside = (times + HOUR // 2 >= start) & (times + HOUR // 2 < end)
        is_regular = self._is_regular(earlier)
        missed = np.zeros(len(times))
        for run in _runs((counts == 0) | is_suspect):
            if is_inside[run].any():
                before = counts[max(run.start - 24 * _WEEK, 0) : run.start]
                is_gap = is_suspect[run] | (is_regular and _is_unusual(before, times[run]))
                missed[run] = np.where(is_gap, _usual(before, run.stop - run.start), 0)
        missed = missed[is_inside]
        rate = records / max(int(np.count_nonzero(missed == 0)), 1)
        total = float(np.nan_to_num(missed, nan=rate).sum())
        return total / max(total + records, 1)

    def _is_regular(self, last: int) -> bool:
        """Whether it has had records on most days until this one. Otherwise silence is usual."""
        days = [day for day in self.hours if last - _LONGEST < day <= last]
        return not days or len(days) >= _REGULAR * (last + 1 - min(days))


def _runs(flags: Bools) -> list[slice]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(map(slice, edges[::2], edges[1::2]))


def _whole_days(before: Floats) -> Floats:
    """The known hours before a run, as rows of 24 that end where it starts."""
    known = before[~np.isnan(before)]
    return known[len(known) % 24 :].reshape(-1, 24)


def _usual(before: Floats, hours: int) -> Floats:
    """The records that each hour of a run would have had. It is NaN where no day shows that."""
    days = _whole_days(before)
    return np.resize(np.median(days, axis=0) if len(days) else np.nan, hours)


def _is_unusual(before: Floats, times: Ints) -> bool:
    """Whether these empty hours had records a week earlier, and on all but one day since."""
    days = _whole_days(before)
    if len(days) < _LEAST_DAYS:
        return False
    least = days.min(axis=0)
    if len(days) == _WEEK:
        least = np.minimum(np.sort(days, axis=0)[1], days[0])
    elif len(times) in _WEEKEND and date_of(int(times.mean()) // DAY).weekday() >= 5:
        return False  # its first weekend, which may always be so
    return bool(np.resize(least, len(times)).sum() >= _LEAST_MISSED)
