"""Reads event times."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from email.utils import parsedate_to_datetime
from itertools import repeat
from operator import floordiv, sub
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from mlquantify.typing import Ints
from monitor._errors import InputError, quoted
from monitor._records.batch import Fault, Faults, Reason
from monitor._records.classes import is_blank
from monitor._records.clock import DAY, EPOCH

NO_TIME = np.iinfo(np.int64).min
FORMATS = ("day-first", "month-first", "epoch", "excel")

# The unit of an epoch number follows from its size: 1e11 seconds is the year 5138, and 1e11
# milliseconds is 1973. Each entry is a size limit and the nanoseconds in that unit.
_UNITS = ((10**11, 10**9), (10**14, 10**6), (10**17, 10**3), (10**20, 1))
_EARLIEST, _LATEST = -3000 * 10**12, 10**17
_EXCEL_EPOCH = datetime(1899, 12, 30)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[+-]?\d{1,20}([.,]\d*)?|\d[.,]\d{9,}[eE]\+?\d\d?")
_CLOCK = r"(?:[T ,]+(\d{1,2})[:.](\d\d)(?:[:.](\d\d)([.,]\d+)?)? ?([AP]M)? ?(Z|[+-][\d:]+)?)?"
_NUMERIC_DATE = re.compile(r"(\d{1,4})[/.-](\d{1,2})[/.-](\d{1,4})" + _CLOCK)


@dataclass(frozen=True)
class TimeFormat:
    zone: str = "UTC"
    """Of times that name none."""
    format: str | None = None
    """One of FORMATS, or a strptime pattern."""

    def read(self, values: Sequence[Any], faults: Faults) -> Ints:
        """Microseconds since the epoch, and NO_TIME where a record has no usable time."""
        if self.format in (None, "epoch") and (quick := _all_at_once(values)) is not None:
            return quick
        zone = UTC if self.zone == "UTC" else ZoneInfo(self.zone)
        times = [NO_TIME] * len(values)
        for row, value in enumerate(values):
            if is_blank(value):
                continue
            try:
                if not _EARLIEST < (moment := self._one(value, zone)) < _LATEST:
                    raise ValueError
                times[row] = moment
            except (ValueError, ArithmeticError) as error:
                hint = str(error) if isinstance(error, InputError) else self._expected()
                problem = f"the time {quoted(value)} cannot be read: {hint}"
                faults.setdefault(row, Fault(Reason.BAD_TIMESTAMP, problem))
        return np.array(times, dtype=np.int64)

    def _expected(self) -> str:
        if self.format:
            return f"it does not fit the time format {self.format!r}"
        return "use RFC 3339 or an epoch number in full, or set a time format"

    def _one(self, value: Any, zone: tzinfo) -> int:
        if self.format and "%" in self.format and isinstance(value, str | int):
            value = datetime.strptime(str(value).strip(), self.format)
        elif isinstance(value, str):
            text = value.strip().upper().removesuffix(" UTC")
            numeric = _NUMBER.fullmatch(text)
            value = Decimal(text.replace(",", ".")) if numeric else self._written(text)
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            if self.format != "excel":
                return _epoch(value)
            value = _EXCEL_EPOCH + timedelta(milliseconds=round(value * (DAY // 1000)))
        if not isinstance(value, date):
            raise ValueError
        if not isinstance(value, datetime):
            value = datetime(value.year, value.month, value.day)
        return ((value if value.tzinfo else value.replace(tzinfo=zone)) - EPOCH) // _MICROSECOND

    def _written(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if not (parts := _NUMERIC_DATE.fullmatch(text)):
            return _with_month_name(text)
        a, b, c, hour, minute, second, fraction, half, offset = parts.groups("")
        if len(a) == 4:
            year, month, day = a, b, c
        elif self.format in ("day-first", "month-first"):
            day, month = (a, b) if self.format == "day-first" else (b, a)
            year = c if len(c) == 4 else str(datetime.strptime(c, "%y").year)
        else:
            raise InputError("set the time format to day-first or month-first")
        if half:
            hour = str(int(hour) % 12 + 12 * (half == "PM"))
        clock = f"{hour:0>2}:{minute:0>2}:{second:0>2}{fraction}{offset}"
        return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{clock}")


def _with_month_name(text: str) -> datetime:
    # The mail parser takes an unknown zone, or PM, for UTC.
    if not re.search(r"\d:\d\d( GMT| [+-]\d{4})?$", text):
        raise ValueError
    return parsedate_to_datetime(text)


def _epoch(value: Any) -> int:
    for limit, nanoseconds in _UNITS:
        if abs(value) < limit:
            if isinstance(value, float):
                return round(value * (nanoseconds / 1000))
            return int(value * nanoseconds // 1000)
    raise ValueError


def _all_at_once(values: Sequence[Any]) -> Ints | None:
    """Times that are all epoch numbers of one unit, or all RFC 3339."""
    kinds = set(map(type, values))
    with suppress(ValueError, OverflowError, TypeError):
        if kinds == {str}:
            # A time without a zone cannot be subtracted from EPOCH, and a number has none.
            spans = map(sub, map(datetime.fromisoformat, values), repeat(EPOCH))
            times = np.fromiter(map(floordiv, spans, repeat(_MICROSECOND)), np.int64, len(values))
            return times if times.min() > _EARLIEST and times.max() < _LATEST else None
        if kinds in ({int}, {float}):
            found = np.array(values, dtype=np.int64 if kinds == {int} else float)
            least = 0
            for limit, nanoseconds in _UNITS:
                if least <= found.min() and found.max() < limit:
                    if kinds == {float}:
                        return np.round(found * (nanoseconds / 1000)).astype(np.int64)
                    return found // 1000 if nanoseconds == 1 else found * (nanoseconds // 1000)
                least = limit
    return None


def settle_format(chunks: Iterable[Sequence[Any]]) -> str | None:
    """The format of a whole column of times, where its values are not clear one by one."""
    undecided = None
    for values in chunks:
        texts = [str(value).strip().upper() for value in values if not is_blank(value)]
        dates = [parts for text in texts if (parts := _NUMERIC_DATE.match(text))]
        for parts in (parts for parts in dates if len(parts[1]) < 4):
            if max(int(parts[1]), int(parts[2])) > 12:
                return "day-first" if int(parts[1]) > 12 else "month-first"
            undecided = parts.string
        if texts and undecided is None:
            return _format_of_numbers(texts)
    if undecided:
        raise InputError(
            f"no row shows whether {quoted(undecided)} has the day or the month first. "
            "Say with --time-format day-first or --time-format month-first."
        )
    return None


def _format_of_numbers(texts: Sequence[str]) -> str | None:
    for digits, pattern in (("", "%Y%m%d"), (r"[0-2]\d([0-5]\d){2}", "%Y%m%d%H%M%S")):
        if all(re.fullmatch(rf"(19|20)\d\d[01]\d[0-3]\d{digits}", text) for text in texts):
            return pattern
    if all(re.fullmatch(r"[3-5]\d{4}([.,]\d+)?", text) for text in texts):
        raise InputError(
            f"the time {texts[0]} may be a spreadsheet's day number or epoch seconds. "
            "Say with --time-format excel or --time-format epoch."
        )
    return None


def check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone; use a name such as Europe/Paris") from None
    return name


def check_format(name: str | None) -> str | None:
    if name is not None and name not in FORMATS and "%" not in name:
        raise InputError(
            f"{name!r} is not a time format; use {', '.join(FORMATS)} or a pattern such as "
            "'%d/%m/%Y %H:%M'"
        )
    return name
