"""Reads a Parquet or Arrow body, unless it would grow past the limits as it is decoded."""

from typing import Any, NamedTuple

import numpy as np

from monitor._base.errors import Refusal
from monitor._read.files.opening import PARQUET

_ARROW_FILE = b"ARROW1"
_ARROW_STREAM = b"\xff\xff\xff\xff"
COLUMNAR = (PARQUET, _ARROW_FILE, _ARROW_STREAM)
_COMPRESSED = (0x184D2204, 0xFD2FB528)
"""How a frame of LZ4 and of Zstandard starts."""


class Size(NamedTuple):
    bytes: int = 0
    rows: int = 0
    values: int = 0

    def check(self, limit: "Size") -> None:
        for what, size, most in zip(self._fields, self, limit, strict=True):
            if size > most:
                amount = f"{most >> 20} MiB" if what == "bytes" else f"{most:,} {what}"
                raise Refusal(
                    413, f"the decoded body is over the limit of {amount}; send it in parts"
                )


def table_in(body: bytes, limit: Size) -> Any:
    import pyarrow as pa

    try:
        table = _parquet(body, limit) if body.startswith(PARQUET) else _arrow(body, limit)
        Size(rows=len(table), values=len(table) * table.num_columns).check(limit)
        table.validate(full=True)
        sizes = [_size(chunk, limit) for column in table.columns for chunk in column.chunks]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        kind = "Parquet" if body.startswith(PARQUET) else "Arrow"
        raise Refusal(400, f"the body's {kind} is damaged or cut short ({error})") from None
    _total(sizes).check(limit)
    return table


def _parquet(body: bytes, limit: Size) -> Any:
    import pyarrow as pa
    from pyarrow import parquet

    about = parquet.read_metadata(pa.BufferReader(body))
    groups = [about.row_group(i) for i in range(about.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    sizes = (Size(x.total_uncompressed_size, 0, x.num_values) for x in chunks)
    _total([Size(rows=about.num_rows), *sizes]).check(limit)
    # A repeated text is stored once, and stays so until its size is known.
    texts = {x.path_in_schema for x in chunks if x.has_dictionary_page}
    file = parquet.ParquetFile(pa.BufferReader(body), metadata=about, read_dictionary=list(texts))
    return file.read(use_threads=False)


def _arrow(body: bytes, limit: Size) -> Any:
    """Reads Arrow's file or stream, unless its compressed buffers would grow past the limit."""
    from pyarrow import ipc

    # Each such buffer starts on a multiple of 8, with its full length and then its frame.
    words = np.frombuffer(body, "<i8", len(body) // 8)
    lengths = words[:-1][np.isin(words[1:] & 0xFFFFFFFF, _COMPRESSED)]
    Size(int(lengths[(lengths > 0) & (lengths < 1 << 40)].sum())).check(limit)
    return (ipc.open_file if body.startswith(_ARROW_FILE) else ipc.open_stream)(body).read_all()


def _size(values: Any, limit: Size) -> Size:
    """The size of a column, with each use of a shared text counted."""
    import pyarrow as pa
    from pyarrow import compute

    kind = values.type
    Size(values=len(values)).check(limit)
    if isinstance(kind, pa.BaseExtensionType):
        return _size(values.storage, limit)
    if pa.types.is_struct(kind):
        return _total([_size(field, limit) for field in values.flatten()])
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return _size(values.values, limit)
    if pa.types.is_dictionary(kind) and not pa.types.is_nested(kind.value_type):
        lengths = compute.take(_lengths(values.dictionary), values.indices)
        return Size(compute.sum(lengths).as_py() or 0, 0, len(values))
    if (
        pa.types.is_nested(kind)
        or pa.types.is_dictionary(kind)
        or pa.types.is_run_end_encoded(kind)
    ):
        raise Refusal(415, f"a column of the type {kind} cannot be read")
    return Size(int(_lengths(values).sum()), 0, len(values))


def _lengths(values: Any) -> Any:
    """Each value's length in bytes."""
    import pyarrow as pa
    from pyarrow import compute

    kind = values.type
    if kind in (pa.string_view(), pa.binary_view()) and len(values):
        views = np.frombuffer(values.buffers()[1], "<u4", 4 * (values.offset + len(values)))
        return views[4 * values.offset :: 4].astype(np.int64)
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return compute.binary_length(values).fill_null(0).to_numpy().astype(np.int64)
    return np.full(len(values), values.nbytes // max(len(values), 1))


def _total(sizes: list[Size]) -> Size:
    return Size(*map(sum, zip(*sizes, strict=True)))
