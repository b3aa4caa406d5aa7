"""Reads blocks of delimited text with Arrow, where that gives just what the csv module would.

Any other block is left to that module: one with a ragged or blank row, a cell that spans lines or
starts with a space.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from mlquantify.typing import Array, Floats
from monitor._read.files.arrow_rows import ArrowRows, arrow_texts, is_imported
from monitor._read.files.rows import MAX_LINE_BYTES

LEAST_PLAIN_BYTES = 1 << 12
_REPAYS_THE_IMPORT = 1 << 19
_SPACE = ord(" ")


class PlainBlock:
    """Rows of one width, each on a line of its own."""

    def __init__(self, columns: list[Any], start: int) -> None:
        self.columns = columns
        self.places = range(start, start + len(columns[0]))
        self.initials = list(map(_initials, columns))

    @classmethod
    def of(cls, block: bytes, separator: str, width: int, start: int) -> "PlainBlock | None":
        """``start`` is the number of its first line."""
        least = LEAST_PLAIN_BYTES if is_imported() else _REPAYS_THE_IMPORT
        if len(block) < least or b"\0" in block:
            return None
        import pyarrow as pa
        from pyarrow import compute, csv

        names = list(map(str, range(width)))
        try:
            table = csv.read_csv(
                pa.py_buffer(block),
                csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
                csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        has_quotes = b'"' in block
        if has_quotes and any(map(_has_line_end, columns)):
            return None
        plain = cls(columns, start)
        if any((initials == _SPACE).any() for initials in plain.initials):
            if has_quotes:
                return None
            plain = cls([compute.ascii_ltrim(column, " ") for column in columns], start)
        has_blank_row = np.maximum.reduce(plain.initials).min() <= _SPACE
        longest = max(np.diff(_offsets(column)).max() for column in plain.columns)
        return None if has_blank_row or longest >= MAX_LINE_BYTES else plain

    def has_any(self, texts: Collection[str]) -> bool:
        """Whether some cell is one of these."""
        from pyarrow import compute

        is_initial = np.zeros(256, dtype=bool)
        is_initial[[text.encode()[0] for text in texts]] = True
        wanted = arrow_texts(list(texts))
        pairs = zip(self.columns, self.initials, strict=True)
        suspects = (column for column, initials in pairs if is_initial[initials].any())
        return any(compute.is_in(column, wanted).true_count for column in suspects)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each with the number of its line."""
        cells = zip(*(column.to_pylist() for column in self.columns), strict=True)
        return zip(self.places, map(list, cells), strict=True)


def _offsets(column: Any) -> Array:
    return np.frombuffer(column.buffers()[1], np.int32, len(column) + 1)


def _initials(column: Any) -> Array:
    """Each cell's first byte, or 0 for an empty one."""
    offsets = _offsets(column)
    if not offsets[-1]:
        return np.zeros(len(column), np.uint8)
    text = np.frombuffer(column.buffers()[2], np.uint8)
    return text.take(offsets[:-1], mode="clip") * (offsets[1:] > offsets[:-1])


def _has_line_end(column: Any) -> bool:
    text = bytes(column.buffers()[2] or b"")[: _offsets(column)[-1]]
    return b"\n" in text or b"\r" in text


class TextRows(ArrowRows):
    """A plain block under its header. Of two columns with one name, the last counts."""

    has_nulls = False

    def __init__(self, header: Sequence[str], block: PlainBlock) -> None:
        import pyarrow as pa

        super().__init__(pa.table(dict(zip(header, block.columns, strict=True))), block.places[0])
        self.keys = tuple(header)
        self._block = block

    def floats_or_column(self, key: str) -> Floats | Sequence[Any] | None:
        import pyarrow as pa

        if (column := self._find(key)) is None:
            return None
        try:
            floats = column.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return self.column(key)
        return floats if np.isfinite(floats).all() else self.column(key)

    def text(self, row: int) -> str:
        return ",".join(column[row].as_py() for column in self._block.columns)
