"""A query's cursor column. Its values are kept as numbers or texts, which can be stored."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
from pyarrow import compute

from monitor._clock import EPOCH
from monitor._errors import InputError, listed, quoted
from monitor._sql.query import Query, is_numeric

Key = int | float | str


class CursorColumn:
    def __init__(self, query: Query, wanted: str) -> None:
        found = [x for x in query.columns if x == wanted]
        found = found or [x for x in query.columns if x.lower() == wanted.lower()]
        if not found:
            raise InputError(
                f"the cursor {quoted(wanted)} is not among the query's columns, which are "
                f"{listed(query.columns)}"
            )
        self.name = found[0]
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
        """Times become microseconds."""
        values = values.combine_chunks()
        if self._is_time:
            values = values.cast(pa.timestamp("us", getattr(self._type, "tz", None)), safe=False)
            return values.cast(pa.int64())
        if self._is_decimal:
            values = getattr(values, "storage", values).cast(pa.string()).cast(pa.float64())
        if compute.any(compute.less(values[1:], values[:-1])).as_py():
            raise InputError(
                f"the database does not order the cursor {quoted(self.name)} as its values are "
                "written. Use a serial number, or a time in one form throughout."
            )
        return values

    def bound(self, key: Key | None) -> Any:
        """As the database takes it."""
        if key is None or not self._is_time:
            return key
        moment = EPOCH + timedelta(microseconds=int(key))
        if pa.types.is_date(self._type):
            return moment.date()
        return moment if self._type.tz else moment.replace(tzinfo=None)

    def before(self, key: Key, span: int) -> Key:
        """Only a time, or a text that spells one, can go back by a duration."""
        if self._is_time:
            return int(key) - span
        with suppress(ValueError, OverflowError):
            if isinstance(key, str) and key[4:5] == "-":
                moment = datetime.fromisoformat(key) - timedelta(microseconds=span)
                return min(moment.isoformat(key[10:11] or " ")[: min(len(key), 19)], key)
        return key
