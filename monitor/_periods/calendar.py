"""Where days, weeks and months start and end. Days are counted from 1970-01-01, locally."""

from calendar import monthrange
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np

from mlquantify.typing import Ints
from monitor._base.arrays import numbered
from monitor._base.clock import DAY, EPOCH
from monitor._base.errors import InputError
from monitor._base.state import TrackedDict
from monitor._config.stream import Period, Weekday

PERIODS: tuple[Period, ...] = get_args(Period)
Midnights = TrackedDict[tuple[int, str]]
"""The start of some days, each with the time zone that gave it."""


@lru_cache(maxsize=4096)
def _midnight(day: int, zone: str) -> int:
    moment = (EPOCH + timedelta(days=day)).replace(tzinfo=ZoneInfo(zone))
    return (moment - EPOCH) // timedelta(microseconds=1)


def date_of(day: int) -> date:
    return EPOCH.date() + timedelta(days=day)


def day_of(text: object, option: str) -> int:
    """
    >>> day_of("1970-01-03", "from")
    2
    """
    try:
        return (date.fromisoformat(str(text).removesuffix(" 00:00:00")) - EPOCH.date()).days
    except ValueError:
        raise InputError(f"`{option}` must be a date such as 2026-11-02, not {text!r}") from None


def days_between(first: object = None, stop: object = None) -> range:
    """From the options ``from`` and ``to``, either of which may be absent."""
    days = range(
        -(10**6) if first is None else day_of(first, "from"),
        10**7 if stop is None else day_of(stop, "to"),
    )
    if not days:
        raise InputError(
            f"`to` is not included, so it must be after `from`; they are {stop} and {first}"
        )
    return days


@dataclass(frozen=True, eq=False)
class Calendar:
    zone: str
    week_start: Weekday
    pinned: Midnights
    """Those of the periods that have records. Another time zone does not move them."""

    def start(self, day: int) -> int:
        return self.pinned[day][0] if day in self.pinned else _midnight(day, self.zone)

    def zone_of(self, day: int) -> str:
        return self.pinned[day][1] if day in self.pinned else self.zone

    def text(self, day: int) -> str:
        moment = EPOCH + timedelta(microseconds=self.start(day))
        return moment.astimezone(ZoneInfo(self.zone_of(day))).isoformat().replace("+00:00", "Z")

    def days(self, ts: Ints) -> Ints:
        """The day of each time."""
        near, at = numbered(utc := ts // DAY)
        starts = np.array([[self.start(day + i) for i in (0, 1)] for day in near.tolist()])
        return utc + (ts >= starts[at, 1]) - (ts < starts[at, 0])

    def around(self, period: Period, day: int, closed: Collection[range] = ()) -> range:
        """The period that has this day. After a change of ``week_start``, one week is cut short so
        that it leaves the ``closed`` ones as they are.

        >>> calendar = Calendar("UTC", "monday", Midnights(tuple))
        >>> calendar.around("week", 0), calendar.around("month", 40)
        (range(-3, 4), range(31, 59))
        """
        today = date_of(day)
        if period == "day":
            return range(day, day + 1)
        if period == "month":
            first = day - today.day + 1
            return range(first, first + monthrange(today.year, today.month)[1])
        if holding := next((span for span in closed if day in span), None):
            return holding
        first = day - (today.weekday() - get_args(Weekday).index(self.week_start)) % 7
        return range(
            max([first, *(span.stop for span in closed if span.stop <= day)]),
            min([first + 7, *(span.start for span in closed if span.start > day)]),
        )

    def pin(self, day: int) -> None:
        for edge in (day, day + 1):
            if edge not in self.pinned:
                self.pinned.put(edge, (self.start(edge), self.zone))
