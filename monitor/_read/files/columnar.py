"""Reads Parquet files, workbooks, Arrow tables and DataFrames."""

from collections.abc import Iterator
from typing import IO, Any

from monitor._base.errors import InputError, listed
from monitor._data.schema import FieldMap
from monitor._read.files import tables
from monitor._read.files.arrow_rows import ArrowRows
from monitor._read.files.rows import Rows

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
