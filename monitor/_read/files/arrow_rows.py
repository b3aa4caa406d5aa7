"""Records in an Arrow table."""

import json
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from monitor._base.errors import InputError
from monitor._read.files.rows import Coded, Rows, Vectors


def is_imported() -> bool:
    """Arrow takes a tenth of a second to import, which only a large input repays."""
    return "pyarrow.compute" in sys.modules


def arrow_texts(texts: Sequence[str]) -> Any:
    """As ``pyarrow.array``, which would also import pandas."""
    import pyarrow as pa

    joined = "".join(texts)
    encoded = texts if joined.isascii() else map(str.encode, texts)
    offsets = np.zeros(len(texts) + 1, np.int32)
    np.fromiter(map(len, encoded), np.int32, len(texts)).cumsum(out=offsets[1:])
    buffers = (pa.py_buffer(offsets), pa.py_buffer(joined.encode()))
    return pa.StringArray.from_buffers(len(texts), *buffers)


def _simplest(column: Any) -> Any:
    """The same values, in the nearest type that can be read without a loop."""
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind):
        if pa.types.is_string_view(kind.value_type):  # Arrow cannot take from those
            column = column.cast(pa.dictionary(kind.index_type, pa.large_string()))
            return column.cast(pa.large_string())
        return _simplest(column.cast(kind.value_type))
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_decimal(kind):  # whole ones may be ids, which must keep every digit
        return column.cast(pa.float64() if kind.scale > 0 else pa.string())
    if pa.types.is_decimal(getattr(kind, "value_type", pa.null())):
        return column.cast(pa.list_(pa.float64()))
    return column


def _is_text(column: Any) -> bool:
    """Whether every row has some."""
    import pyarrow as pa

    is_string = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return is_string and not column.null_count


class ArrowRows(Rows):
    has_nulls = True

    def __init__(self, table: Any, start: int) -> None:
        self._table = table
        self.faults = {}
        self.places = range(start, start + len(table))

    def has(self, key: str) -> bool:
        return self._find(key) is not None

    def column(self, key: str) -> Sequence[Any] | None:
        values = self.array_or_column(key)
        return values.tolist() if isinstance(values, np.ndarray) else values

    def array_or_column(self, key: str) -> Any:
        import pyarrow as pa

        if (column := self._find(key)) is None:
            return None
        if frequency := self._period_of(key):
            return _periods(column, frequency)
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
            # Numbers are far quicker, and from 1973 on their unit is plain from their size.
            ticks = column.cast(pa.int64())
            if column.type.tz and not column.null_count and ticks.to_numpy().min() >= 10**14:
                column = ticks
            elif not (column.type.tz or column.null_count):
                return column.to_numpy()
        elif pa.types.is_binary(column.type):
            column = column.cast(pa.string())
        if not column.null_count:
            is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            if is_number or pa.types.is_date(column.type):
                return column.to_numpy()
            if _is_text(column):
                return column.to_numpy().tolist()  # ten times as fast
        return column.to_pylist(maps_as_pydicts="lossy")

    def texts(self, key: str) -> Any:
        column = self._find(key)
        return column if column is not None and _is_text(column) else None

    def coded(self, key: str) -> Coded | None:
        import pyarrow as pa

        if (column := self._find(key)) is None or column.null_count or self._period_of(key):
            return None
        if not (_is_text(column) or pa.types.is_integer(column.type)):
            return None
        encoded = column.combine_chunks().dictionary_encode()
        return Coded(encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist())

    def vectors(self, key: str, width: int) -> Vectors | None:
        import pyarrow as pa
        from pyarrow import compute

        column = self._find(key)
        if column is None or column.null_count:
            return super().vectors(key, width)
        numeric = pa.types.is_floating(getattr(column.type, "value_type", pa.null()))
        if not numeric or (compute.list_value_length(column).to_numpy() != width).any():
            return super().vectors(key, width)
        matrix = compute.list_flatten(column).to_numpy().reshape(-1, width).astype(float, order="F")
        return Vectors(matrix, np.ones(len(matrix), dtype=bool), {})

    def _period_of(self, key: str) -> str | None:
        """The frequency of a column of pandas Periods, which Arrow holds as plain counts."""
        schema = self._table.schema
        if (at := schema.get_field_index(key)) < 0:
            return None
        about = schema[at].metadata or {}
        if about.get(b"ARROW:extension:name") == b"pandas.period":
            return json.loads(about[b"ARROW:extension:metadata"])["freq"]
        return getattr(schema[at].type, "freq", None)

    def _find(self, key: str) -> Any:
        table = self._table if self._table.schema.get_field_index(key) >= 0 else self._flat
        return _simplest(table[key]) if table.schema.get_field_index(key) >= 0 else None

    @cached_property
    def _flat(self) -> Any:
        return self._table.flatten()

    def text(self, row: int) -> str:
        return ",".join(str(column[row]) for column in self._table.columns)


def _periods(column: Any, frequency: str) -> list[Any]:
    try:
        import pandas as pd
    except ImportError:
        raise InputError("it has a column of pandas Periods; install pandas to read it") from None
    counts = column.cast("int64").to_pylist()
    periods = {x: pd.Period(ordinal=x, freq=frequency) for x in set(counts) - {None}}
    return list(map(periods.get, counts))
