"""Reads event times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from email.utils import parsedate_to_datetime
from itertools import repeat
from logging import WARNING
from operator import floordiv, sub
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from mlquantify.typing import Array, Ints
from monitor._base.clock import DAY, EPOCH, SECOND
from monitor._base.errors import InputError, quoted
from monitor._base.logs import log
from monitor._base.state import State
from monitor._data.faults import Fault, Faults, Reason
from monitor._data.names import is_blank, spelling
from monitor._read import questions
from monitor._read.fields.time_formats import DAY_NUMBER, NUMERIC_DATE, order_of, padded
from monitor._read.files.arrow_rows import arrow_texts, is_imported
from monitor._read.files.rows import Rows

NO_TIME = np.iinfo(np.int64).min

# The unit of an epoch number follows from its size: 1e11 seconds is the year 5138, and 1e11
# milliseconds is 1973. Each entry is a size limit and the nanoseconds in that unit.
_UNITS = ((10**11, 10**9), (10**14, 10**6), (10**17, 10**3), (10**20, 1))
_EARLIEST = -3000 * 10**12
_LATEST = 10**17
_EXCEL_EPOCH = datetime(1899, 12, 30)
# As epoch seconds, numbers below the first of these are before 1973, and so may mean something
# else. A stream that has passed the second is counting seconds from 0.
_SMALL = 10**8
_COUNTING = 10**6
_COMPACT = 19 * 10**15
"""From here on, epoch milliseconds have 14 digits that may spell a date and a time."""
_MICROSECOND = timedelta(microseconds=1)
_LOCAL_EPOCH = EPOCH.replace(tzinfo=None)
_QUARTER = 15 * 60 * SECOND
"""Clocks change on a quarter of an hour."""
_NUMBER = re.compile(r"[+-]?\d{1,20}([.,]\d*)?|\d[.,]\d{9,}[eE]\+?\d\d?")
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:.*(Z|[+-]\d\d(:?\d\d)?)$")
_MANY_TEXTS = 200
_REPAY_THE_IMPORT = 100_000
_ABBREVIATED = re.compile(r"(.*\d:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?([A-Z]{3,5})( \d{4}|)")


class TimeState(State):
    settled: str | None = None
    """The format that earlier times have shown, where the config gives none."""
    largest: float | None = None
    """Of the small numbers that have been read as epoch seconds."""


class TimeReader:
    """Reads times, and lets one that is clear in itself settle how later ones are read.

    Until then, one that is not clear is rejected with the setting that reads it.
    """

    def __init__(self, zone: str = "UTC", format: str | None = None) -> None:
        """``zone`` is that of times which name none."""
        self._zone = UTC if zone == "UTC" else ZoneInfo(zone)
        self._given = format
        self.state = TimeState()
        self._has_warned = False
        self._texts_read = 0

    @property
    def format(self) -> str | None:
        return self._given or self.state.settled

    def read(self, rows: Rows, key: str, faults: Faults) -> Ints | None:
        """Microseconds since the epoch, and NO_TIME where a record has no usable time. It is None
        if no record has the key."""
        texts = rows.texts(key)
        values = rows.array_or_column(key) if texts is None else None
        if isinstance(values, list) and values and self._repays_arrow(values):
            with suppress(TypeError, UnicodeError):
                texts = arrow_texts(values)
        if self._is_plain and texts is not None:
            quick = _by_arrow(texts)
            if quick is not None and self._are_clear(quick):
                return quick
        values = rows.array_or_column(key) if values is None else values
        return None if values is None else self.read_values(values, faults)

    def _repays_arrow(self, values: list[Any]) -> bool:
        self._texts_read += len(values) if isinstance(values[0], str) else 0
        return len(values) >= _MANY_TEXTS and (
            is_imported() or self._texts_read > _REPAY_THE_IMPORT
        )

    @property
    def _is_plain(self) -> bool:
        return self.format in (None, "epoch", "day-first", "month-first", "year-first")

    def read_values(self, values: Sequence[Any] | Array, faults: Faults) -> Ints:
        plain = self._is_plain
        if plain and (quick := _all_at_once(values)) is not None and self._are_clear(quick):
            return quick
        if plain and (local := _without_zone(values)) is not None:
            offsets = self._offsets(local)
            if offsets is not None:
                return local - offsets
        values = values.tolist() if isinstance(values, np.ndarray) else values
        times = np.full(len(values), NO_TIME)
        if not (rows := [row for row, value in enumerate(values) if not is_blank(value)]):
            return times
        if plain and len(rows) < len(values):  # the others may all be read at once
            inner = Faults()
            times[rows] = self.read_values([values[row] for row in rows], inner)
            faults |= {rows[i]: fault for i, fault in inner.items() if rows[i] not in faults}
            return times
        for row in rows:
            try:
                if not _EARLIEST < (moment := self._one(values[row])) < _LATEST:
                    raise ValueError
                times[row] = moment
            except (ValueError, ArithmeticError) as error:
                hint = str(error) if isinstance(error, InputError) else self._expected()
                problem = f"the time {quoted(values[row])} cannot be read: {hint}"
                faults.setdefault(row, Fault(Reason.BAD_TIMESTAMP, problem))
        return times

    def _offsets(self, local: Ints) -> Ints | None:
        """The zone's offset at each local time. None if the clocks change at one of them."""
        if not (local.min() > _EARLIEST and local.max() < _LATEST):
            return None
        if self._zone is UTC:
            return np.zeros_like(local)
        quarters, at = np.unique(local // _QUARTER, return_inverse=True)
        offsets = []
        for quarter in quarters.tolist():
            moment = _LOCAL_EPOCH + quarter * _QUARTER * _MICROSECOND
            offset = self._zone.utcoffset(moment)
            if offset is None or offset != self._zone.utcoffset(moment.replace(fold=1)):
                return None
            offsets.append(offset // _MICROSECOND)
        return np.array(offsets)[at]

    def _expected(self) -> str:
        if self.format:
            return f"it does not fit the time format {self.format!r}"
        return (
            "use RFC 3339 or an epoch number in full, set a time format, or name another "
            "column with --field ts=COLUMN"
        )

    def _one(self, value: Any) -> int:
        value = getattr(value, "start_time", value)  # a pandas Period
        if self.format and "%" in self.format and isinstance(value, str | int | float):
            keeps_zeros = isinstance(value, str) and "." in self.format
            text = str(value).strip() if keeps_zeros else spelling(value)
            value = self._by_pattern(text, self.format)
        elif isinstance(value, str):
            text = value.strip().upper().removesuffix(" UTC")
            numeric = _NUMBER.fullmatch(text)
            value = Decimal(text.replace(",", ".")) if numeric else self._written(text)
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            if self.format == "excel":
                value = _EXCEL_EPOCH + timedelta(milliseconds=round(value * (DAY // 1000)))
            elif self.format != "epoch" and (pattern := self._pattern_of(value)):
                value = datetime.strptime(str(int(value)), pattern)
            else:
                return _epoch(value)
        if not isinstance(value, date):
            raise ValueError
        if not isinstance(value, datetime):
            value = datetime(value.year, value.month, value.day)
        if not value.tzinfo:
            value = value.replace(tzinfo=self._zone)
            if not self._has_warned and value.utcoffset() != value.replace(fold=1).utcoffset():
                self._has_warned = True
                message = (
                    f"times such as {value:%Y-%m-%d %H:%M} are ambiguous in {self._zone}, where "
                    "the clocks changed then. They are read by the offset before the change; write "
                    "times with their offset."
                )
                log(WARNING, "ambiguous_time", message)
        return (value - EPOCH) // _MICROSECOND

    def _by_pattern(self, text: str, pattern: str) -> datetime:
        """For %Z, Python knows only the names of this machine's zone."""
        if "%Z" in pattern and "%z" not in pattern:
            for word in re.findall(r"[A-Z]{3,5}", text):
                try:
                    moment = datetime.strptime(text, pattern.replace("%Z", word))
                except ValueError:
                    continue
                return self._in_own_zone(moment, word)
        return datetime.strptime(padded(text, pattern), pattern)

    def _are_clear(self, times: Ints) -> bool:
        """Whether none of these can have been a date that was written as a number."""
        if self.format == "epoch" or (times.min() >= _SMALL * SECOND and times.max() < _COMPACT):
            return True
        before = self.state.largest
        largest = float(times.max()) / SECOND
        if before is None or largest >= _SMALL or (before < _COUNTING <= largest):
            return False
        self.state.largest = max(before, largest)
        return True

    def _pattern_of(self, number: Any) -> str | None:
        """The pattern of a date such as 20250101, unless the stream has counted up to it."""
        before = self.state.largest
        text = f"{number:.0f}" if number % 1 == 0 else str(number)
        pattern = _compact_pattern(text)
        if number >= _SMALL or (pattern and (before or 0) < _COUNTING):
            return pattern
        if before is None and DAY_NUMBER.fullmatch(text):
            raise questions.days_or_seconds(text)
        self.state.largest = max(before or 0, float(number))
        return None

    def _written(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if named := _ABBREVIATED.fullmatch(text):
            return self._in_own_zone(self._written(named[1] + named[3]), named[2])
        if not (parts := NUMERIC_DATE.fullmatch(text)):
            return _with_month_name(text)
        a, b, c, hour, minute, second, fraction, half, offset = parts.groups("")
        if len(a) < 4 and self.format is None:
            self.state.settled = order_of(parts)
        if len(a) == 4 or self.format == "year-first":
            year = a if len(a) == 4 else str(datetime.strptime(a, "%y").year)
            month = b
            day = c
        elif self.format in ("day-first", "month-first"):
            day, month = (a, b) if self.format == "day-first" else (b, a)
            year = c if len(c) == 4 else str(datetime.strptime(c, "%y").year)
        else:
            raise questions.day_or_month(text)
        if half:
            hour = str(int(hour) % 12 + 12 * (half == "PM"))
        clock = f"{hour:0>2}:{minute:0>2}:{second:0>2}{fraction}{offset}"
        return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{clock}")

    def _in_own_zone(self, moment: datetime, abbreviation: str) -> datetime:
        """Reads a zone's abbreviation. They are not unique, so only those of our zone count."""
        if abbreviation in ("GMT", "UTC") and not moment.tzinfo:
            return moment.replace(tzinfo=UTC)
        for fold in () if moment.tzinfo else (0, 1):
            if (local := moment.replace(tzinfo=self._zone, fold=fold)).tzname() == abbreviation:
                return local
        raise InputError(
            f"{abbreviation} is not of the zone {self._zone} then. Name the zone as in "
            "--timezone Europe/Berlin (`timezone` in a config)"
        )


def _with_month_name(text: str) -> datetime:
    # The mail parser takes an unknown zone, or PM, for UTC.
    if not re.search(r"\d:\d\d( [+-]?\d{4})?$", text):
        raise ValueError
    return parsedate_to_datetime(text)


def _epoch(value: Any) -> int:
    for limit, nanoseconds in _UNITS:
        if abs(value) < limit:
            if isinstance(value, float):
                return round(value * (nanoseconds / 1000))
            return int(value * nanoseconds // 1000)
    raise ValueError


def _all_at_once(values: Any) -> Ints | None:
    """Times that are all epoch numbers of one unit, or all RFC 3339."""
    kinds = set(map(type, values[:1].tolist() if isinstance(values, np.ndarray) else values))
    with suppress(ValueError, OverflowError, TypeError):
        if kinds == {str}:
            # A time without a zone cannot be subtracted from EPOCH, and a number has none.
            times = _since(EPOCH, values)
            return times if times.min() > _EARLIEST and times.max() < _LATEST else None
        if kinds in ({int}, {float}):
            epochs = np.array(values, dtype=np.int64 if kinds == {int} else float)
            least = 0
            for limit, nanoseconds in _UNITS:
                if least <= epochs.min() and epochs.max() < limit:
                    if kinds == {float}:
                        return np.round(epochs * (nanoseconds / 1000)).astype(np.int64)
                    return epochs // 1000 if nanoseconds == 1 else epochs * (nanoseconds // 1000)
                least = limit
    return None


def _by_arrow(texts: Any) -> Ints | None:
    """Times that are all RFC 3339, or all whole epoch numbers. It is seven times as fast."""
    import pyarrow as pa
    from pyarrow import compute

    with suppress(pa.ArrowException):
        if _RFC_3339.match(texts[0].as_py()):
            times = texts.cast(pa.timestamp("us", "UTC")).cast(pa.int64()).to_numpy().copy()
            return times if times.min() > _EARLIEST and times.max() < _LATEST else None
        if compute.ascii_is_decimal(texts).to_numpy(zero_copy_only=False).all():
            epochs = texts.cast(pa.int64()).to_numpy()
            return _all_at_once(epochs) if epochs.min() >= _SMALL else None
    return None


def _without_zone(values: Any) -> Ints | None:
    """Times that all name no zone, and are stored as times or written as ISO 8601."""
    if isinstance(values, np.ndarray):
        return values.astype("datetime64[us]").view(np.int64) if values.dtype.kind == "M" else None
    with suppress(ValueError, TypeError, LookupError):
        if values[0][4] == "-":
            return _since(_LOCAL_EPOCH, values)
    return None


def _since(epoch: datetime, texts: Sequence[str]) -> Ints:
    """The microseconds from an epoch to each ISO 8601 time."""
    spans = map(sub, map(datetime.fromisoformat, texts), repeat(epoch))
    return np.fromiter(map(floordiv, spans, repeat(_MICROSECOND)), np.int64, len(texts))


def _compact_pattern(text: str) -> str | None:
    parts = re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d){2})?", text)
    return parts and ("%Y%m%d%H%M%S" if parts[3] else "%Y%m%d")
