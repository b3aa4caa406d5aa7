"""Reads Parquet files, workbooks, Arrow tables and DataFrames."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import IO, Any

import numpy as np

from monitor._base.errors import InputError, listed
from monitor._data.schema import FieldMap
from monitor._read.files import tables
from monitor._read.files.rows import Rows, Vectors

_ROWS_PER_CHUNK = 65_536
_CELLS_PER_CHUNK = 1 << 22
_NESTED_WIDTH = 256
"""The cells that a row is taken to have where it holds lists, whose lengths are not known."""


def from_parquet(file: IO[bytes]) -> tuple[list[str], Iterator[Rows]]:
    import pyarrow as pa  # slow to import, and most files are text
    from pyarrow import parquet

    def pages() -> Iterator[Any]:
        rows_read = 0
        try:
            is_nested = any(map(pa.types.is_nested, source.schema_arrow.types))
            width = max(source.metadata.num_columns, _NESTED_WIDTH if is_nested else 1)
            size = min(_ROWS_PER_CHUNK, _CELLS_PER_CHUNK // width)
            for batch in source.iter_batches(size, use_threads=False):
                yield pa.table(batch)
                rows_read += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"it is damaged after row {rows_read} ({error})") from None

    try:
        source = parquet.ParquetFile(file)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"it starts as Parquet, but is damaged or cut short ({error})") from None
    return from_pages(source.schema_arrow, pages())


def from_frame(frame: Any) -> tuple[list[str], Iterator[Rows]]:
    """Takes a pandas DataFrame, or any table that Arrow can."""
    import pyarrow as pa

    def column(values: Any) -> Any:
        values = values.sparse.to_dense() if hasattr(values, "sparse") else values
        kind = getattr(values.dtype, "categories", values).dtype
        if str(kind).startswith(("interval", "period")):
            values = values.astype(kind if hasattr(kind, "freq") else object)
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # values of several types are read as text
            return pa.array(values.map(str, na_action="ignore"), from_pandas=True)

    if hasattr(frame, "collect_schema"):  # polars, which may be lazy
        frame = frame.lazy().collect().to_arrow()
    elif hasattr(frame, "reset_index"):
        is_timed = frame.index.dtype.kind == "M" or hasattr(frame.index, "start_time")
        if is_timed and not frame.index.name and "ts" not in frame:
            frame = frame.rename_axis("ts")
        frame = frame.reset_index(drop=not {*frame.index.names} - {None, *frame.columns})
        names = map(str, frame.columns)
        arrays = (column(values) for _, values in frame.items())
        frame = pa.Table.from_arrays(list(arrays), list(names))
    table = pa.table(frame)
    starts = range(0, len(table), _ROWS_PER_CHUNK)
    return _keys(table), (ArrowRows(table.slice(at, _ROWS_PER_CHUNK), at + 1) for at in starts)


def from_pages(schema: Any, pages: Iterator[Any]) -> tuple[list[str], Iterator[Rows]]:
    def chunks() -> Iterator[Rows]:
        start = 1
        for page in pages:
            yield ArrowRows(page, start)
            start += len(page)

    return _keys(schema.empty_table()), chunks()


def _keys(table: Any) -> list[str]:
    names = set(table.column_names)
    return [*table.column_names, *(n for n in table.flatten().column_names if n not in names)]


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


class ArrowRows(Rows):
    has_nulls = True

    def __init__(self, table: Any, start: int) -> None:
        self._table = table
        self.faults = {}
        self.places = range(start, start + len(table))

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
            if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
                return column.to_numpy().tolist()  # ten times as fast
        return column.to_pylist(maps_as_pydicts="lossy")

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


def from_workbook(file: IO[bytes], given: FieldMap) -> tuple[list[str], Iterator[Rows]]:
    """Reads the one sheet that has records."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except CalamineError as error:
        raise InputError(
            f"it is a zip file, but not a workbook that can be read ({error})"
        ) from None
    merits = {
        name: tables.find_header(sheet.to_python(nrows=tables.HEADER_WITHIN), given)[0][0]
        for name, sheet in sheets.items()
        if sheet.height
    }
    best = [name for name, merit in merits.items() if merit == max(merits.values())]
    if not best:
        raise InputError("it is empty")
    if len(best) > 1 and merits[best[0]]:
        raise InputError(f"the sheets {listed(best)} all hold records; keep one of them")
    return tables.from_cells(enumerate(sheets[best[0]].iter_rows(), 1), given)
