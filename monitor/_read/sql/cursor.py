"""A query's cursor column. Its values are kept as numbers or texts, which can be stored."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
from pyarrow import compute

from monitor._base.clock import DAY, EPOCH
from monitor._base.errors import InputError, listed, quoted
from monitor._read.sql.dialects import is_numeric
from monitor._read.sql.query import Query

_FIRST_TIME = -700_000 * DAY
_LAST_TIME = 2_932_897 * DAY
"""The end of the year 9999."""

Key = int | float | str


class CursorColumn:
    def __init__(self, query: Query, wanted: str) -> None:
        matches = [x for x in query.columns if x == wanted]
        matches = matches or [x for x in query.columns if x.lower() == wanted.lower()]
        if not matches:
            raise InputError(
                f"the cursor {quoted(wanted)} is not among the query's columns, which are "
                f"{listed(query.columns)}"
            )
        self.name = matches[0]
        self._type = kind = query.declared.field(self.name).type
        self._is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
        self._is_decimal = is_numeric(kind) or pa.types.is_decimal(kind)
        is_plain = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind)
        if not (self._is_time or self._is_decimal or is_plain or pa.types.is_string(kind)):
            raise InputError(
                f"the cursor {quoted(self.name)} is of the type {kind}. It must rise as rows are "
                "added: a serial number, or the time of loading."
            )

    def keys(self, values: Any) -> Any:
        """Checks a page's cursors and gives them as keys. Times become microseconds."""
        values = values.combine_chunks()
        if self._is_time:
            values = values.cast(pa.timestamp("us", getattr(self._type, "tz", None)), safe=False)
            values = values.cast(pa.int64())
            first = values[0].as_py()
            last = values[-1].as_py()
            if values.null_count or not _FIRST_TIME < first <= last < _LAST_TIME:
                raise InputError(
                    f"the cursor {quoted(self.name)} has a time such as infinity. Mend that row, "
                    "or leave it out of the query."
                )
            return values
        if pa.types.is_string(values.type) and _are_unpadded_numbers(values):
            raise InputError(
                f"the cursor {quoted(self.name)} holds numbers as text, in which 10 comes before "
                "9. Cast it to a number in the query."
            )
        if self._is_decimal:
            values = getattr(values, "storage", values).cast(pa.string()).cast(pa.float64())
        if compute.any(compute.less(values[1:], values[:-1])).as_py():
            raise InputError(
                f"the database does not order the cursor {quoted(self.name)} as its values are "
                "written. Use a serial number, or a time in one form throughout."
            )
        return values

    def key_of(self, values: Any) -> Key | None:
        """The first of a column's cursors, if it has any."""
        return self.keys(values[:1])[0].as_py() if len(values) else None

    def bound(self, key: Key | None) -> Any:
        """A key as the database takes it."""
        if key is None or not self._is_time:
            return key
        moment = EPOCH + timedelta(microseconds=int(key))
        if pa.types.is_date(self._type):
            return moment.date()
        return moment if self._type.tz else moment.replace(tzinfo=None)

    def before(self, key: Key, span: int) -> Key:
        """The key a duration earlier. Only a time, or a text that spells one, can go back."""
        if self._is_time:
            unit = DAY if pa.types.is_date(self._type) else 1
            return (int(key) - span) // unit * unit
        with suppress(ValueError, OverflowError):
            if isinstance(key, str) and key[4:5] == "-":
                moment = datetime.fromisoformat(key) - timedelta(microseconds=span)
                return min(moment.isoformat(key[10:11] or " ")[: min(len(key), 19)], key)
        return key


def _are_unpadded_numbers(texts: Any) -> bool:
    lengths = compute.min_max(compute.binary_length(texts)).as_py()
    return lengths["min"] < lengths["max"] and compute.all(compute.ascii_is_decimal(texts)).as_py()


def is_below(key: Any, other: Any) -> bool:
    """Compares two keys. None is below all others."""
    if key is None or other is None:
        return other is not None
    if isinstance(key, str) != isinstance(other, str):
        raise InputError(
            f"the cursor has both numbers and texts, such as {quoted(key)} and {quoted(other)}; "
            "cast it to one type in the query"
        )
    return bool(key < other)
