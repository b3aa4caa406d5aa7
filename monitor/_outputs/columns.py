"""A table by columns, and its forms: rows, Arrow and CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Array, Ints


class Repeated(NamedTuple):
    """A column whose rows each have one of a few values."""

    values: Sequence[Any] | Array
    codes: Ints


@dataclass(frozen=True, eq=False)
class Columns:
    """In a column of floats, NaN stands for no value."""

    names: list[str]
    columns: list[Array | Repeated]
    """There are none where it has no rows."""

    @classmethod
    def joined(cls, names: list[str], parts: Sequence[Sequence[Array | Repeated]]) -> Self:
        return cls(names, list(map(_joined, zip(*parts, strict=True))))

    def rows(self) -> list[list[Any]]:
        return list(map(list, zip(*map(_listed, self.columns), strict=True)))

    def arrow(self) -> Any:
        import pyarrow as pa

        def array(column: Array | Repeated) -> Any:
            if isinstance(column, Repeated):
                return pa.array(column.values, from_pandas=True).take(column.codes)
            return pa.array(column, from_pandas=True)

        arrays = list(map(array, self.columns)) or [pa.nulls(0)] * len(self.names)
        return pa.table(arrays, self.names)

    def csv(self) -> str:
        """Its rows, without the header."""
        lines = map(",".join, zip(*map(_cell_texts, self.columns), strict=True))
        return "\n".join([*lines, ""])


def _joined(parts: Sequence[Any]) -> Array | Repeated:
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], Repeated):
        return np.concatenate(parts)
    values = [part.values for part in parts]
    starts = list(accumulate(map(len, values[:-1]), initial=0))
    codes = np.concatenate([part.codes for part in parts])
    codes += np.repeat(starts, [len(part.codes) for part in parts])
    is_array = isinstance(values[0], np.ndarray)
    return Repeated(np.concatenate(values) if is_array else list(chain(*values)), codes)


def _listed(column: Array | Repeated) -> list[Any]:
    if isinstance(column, Repeated):
        values = _listed(column.values) if isinstance(column.values, np.ndarray) else column.values
        return np.array(values, dtype=object)[column.codes].tolist()
    cells = column.astype(object)
    cells[column != column] = None
    return cells.tolist()


def _cell_texts(column: Array | Repeated) -> list[str]:
    if isinstance(column, Repeated):
        values = column.values
        is_array = isinstance(values, np.ndarray)
        texts = _cell_texts(np.asarray(values)) if is_array else list(map(_cell_text, values))
        return np.array(texts, dtype=object)[column.codes].tolist()
    if column.dtype == bool:
        return _cell_texts(Repeated([False, True], column.astype(np.int64)))
    # JSON has the same numbers, and msgspec writes them ten times as fast as `repr`.
    text = msgspec.json.encode(column.tolist())[1:-1].replace(b"null", b"").decode()
    return text.split(",") if len(column) else []


@lru_cache(maxsize=1 << 14, typed=True)
def _cell_text(value: Any) -> str:
    return as_csv([[value, None]]).removesuffix(",\n")


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Write CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky and not re.fullmatch(r"[+-][\d.]*", value) else value

    # The writer quotes only the characters of its own line end, so that must have both.
    text = io.StringIO()
    lines = SimpleNamespace(write=lambda line: text.write(line.removesuffix("\r\n") + "\n"))
    csv.writer(lines, lineterminator="\r\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()
