"""64-bit hashes of whole Arrow columns. They are stored, so they must never change."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from mlquantify.typing import Array
from monitor._base.arrays import mixed

_HASHED_BYTES = 1024
"""How much of a text is hashed, beside its length. No id is longer."""
_WORD = 8
_LOW_BYTES = np.array([(1 << 8 * n) - 1 for n in range(_WORD + 1)], np.uint64)


def of_rows(columns: Iterable[Any], rows: int) -> Array:
    """A hash for each row of these columns.

    >>> a, b, c = of_rows([pa.array(["x", "x", None]), pa.array([1, 1, 1])], 3)
    >>> bool(a == b), bool(a == c)
    (True, False)
    """
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        hashes = mixed(hashes ^ of_values(column))
    return hashes


def of_values(column: Any) -> Array:
    """A hash for each value. A number has that of its text, since a column's type may change."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    hashes = _of_present(column)
    if column.null_count:
        hashes[column.is_null().to_numpy(zero_copy_only=False)] = 0
    return hashes


def _of_present(column: Any) -> Array:
    kind = column.type
    if pa.types.is_temporal(kind) and kind.bit_width <= 64:
        return _of_present(column.view(pa.int64() if kind.bit_width == 64 else pa.int32()))
    if pa.types.is_struct(kind):
        return of_rows(column.flatten(), len(column))
    if pa.types.is_map(kind):
        return _of_present(column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return _of_lists(column)
    if pa.types.is_decimal(kind) or pa.types.is_primitive(kind):
        column = column.cast(pa.string())
    try:
        return _of_bytes(column.cast(pa.large_binary()))
    except pa.ArrowNotImplementedError:  # such as an interval, which no field is
        return np.zeros(len(column), np.uint64)


def _of_lists(column: Any) -> Array:
    lengths = compute.list_value_length(column).fill_null(0).to_numpy()
    edges = np.concatenate([[0], lengths.cumsum()])
    positions = np.arange(edges[-1]) - edges[:-1].repeat(lengths)
    items = mixed(of_values(column.flatten()) + positions.astype(np.uint64))
    return mixed(np.diff(np.concatenate([np.zeros(1, np.uint64), items.cumsum()])[edges]) + 1)


def _of_bytes(column: Any) -> Array:
    """Hashes byte strings, taking eight bytes of every value at a time."""
    _, offsets, data = column.buffers()
    edges = np.frombuffer(offsets, np.int64)[column.offset : column.offset + len(column) + 1]
    padded = bytes(data[edges[0] : edges[-1]] if data else b"") + bytes(_WORD)
    words = np.ndarray(len(padded) - _WORD + 1, "<u8", padded, strides=(1,))
    starts = edges[:-1] - edges[0]
    lengths = np.diff(edges)
    hashes = mixed(lengths.astype(np.uint64) + 1)
    shortest = lengths.min(initial=_HASHED_BYTES)
    for at in range(0, min(lengths.max(initial=0), _HASHED_BYTES), _WORD):
        rows = slice(None) if at < shortest else np.flatnonzero(lengths > at)
        word = words[starts[rows] + at]
        if at + _WORD > shortest:
            word &= _LOW_BYTES[np.minimum(lengths[rows] - at, _WORD)]
        hashes[rows] = mixed(hashes[rows] ^ word)
    return hashes
