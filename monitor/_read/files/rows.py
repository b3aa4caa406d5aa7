"""Records that have been parsed but not yet checked."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET

from mlquantify.typing import Bools, Floats, Ints
from monitor._data.faults import Fault, Faults, Reason

MAX_LINE_BYTES = 1 << 20
TOO_LONG = Fault(Reason.TOO_LONG, f"the record is over the limit of {MAX_LINE_BYTES >> 20} MiB")


class Vectors(NamedTuple):
    matrix: Floats
    ready: Bools
    """The rows that the matrix holds. The rest are NaN."""
    others: dict[int, Any]
    """The values of the rest, where they have one."""


class Coded(NamedTuple):
    """A column as positions among its distinct values, which are in order of their first rows."""

    codes: Ints
    values: list[Any]


class Rows(ABC):
    """A run of records. One that could not be parsed keeps its place, and has a fault."""

    faults: Faults
    places: Sequence[int]
    """Each record's line or row number, from 1."""
    is_table = True
    has_nulls = False
    """Whether its format marks a value as absent, so that a blank is no slip."""
    keys: tuple[str, ...] = ()
    """A table's header. For JSON, the keys that a look at the file has found, if any."""

    def __len__(self) -> int:
        return len(self.places)

    def parse(self, decoder: Any) -> None:  # noqa: B027
        """JSON is parsed only once it is known which of its keys are wanted."""

    @abstractmethod
    def column(self, key: str) -> Sequence[Any] | None:
        """The values under a key, with UNSET where a record lacks it; None if all do."""

    def has(self, key: str) -> bool:
        return self.array_or_column(key) is not None

    def head(self, most: int) -> "Rows":
        """At least that many of the first, in which any key is quick to find."""
        return self

    def parts(self, most: int) -> Iterator["Rows"]:
        """Tables are cut by their cells as they are read, so only JSON needs this."""
        yield self

    def array_or_column(self, key: str) -> Any:
        """As ``column``, but numbers that are stored as an array stay one."""
        return self.column(key)

    def floats_or_column(self, key: str) -> Any:
        """As ``array_or_column``, for a column in which a dot is always for decimals."""
        return self.array_or_column(key)

    def texts(self, key: str) -> Any:
        """The column as an Arrow array, if it is stored as one and is all text."""
        return None

    def coded(self, key: str) -> Coded | None:
        """The column by its distinct values, where that is quick to make."""
        return None

    def sparse(self, key: str) -> dict[int, Any] | None:
        """The values by row, where it is known that only a few records have the key."""
        return None

    def vectors(self, key: str, width: int) -> Vectors | None:
        """The column, where it should hold lists of that many numbers."""
        if (values := self.column(key)) is None:
            return None
        matrix = np.full((len(values), width), np.nan)
        ready = np.zeros(len(values), dtype=bool)
        others = {row: value for row, value in enumerate(values) if value is not UNSET}
        rows = [i for i, v in others.items() if isinstance(v, list) and len(v) == width]
        numbers = list(chain.from_iterable(map(values.__getitem__, rows)))
        if set(map(type, numbers)) == {float}:
            matrix[rows] = np.reshape(numbers, (-1, width))
            ready[rows] = True
            others = {row: others[row] for row in others.keys() - rows}
        return Vectors(matrix, ready, others)

    @abstractmethod
    def text(self, row: int) -> str:
        """The record as it came."""


Text = Callable[[int], str]
"""Gives a row as it came."""


class TableRows(Rows):
    """Rows of cells under a header."""

    def __init__(self, header: Sequence[str], cells: list[Sequence[Any]], places: Sequence[int]):
        self.keys = self._header = tuple(header)
        self._cells = cells
        self.places = places
        self.faults = {}
        self._even = cells
        width = len(header)
        if set(map(len, cells)) - {width}:
            # Some writers end each row at its last value. One short row among others was cut.
            usual, count = Counter(map(len, cells)).most_common(1)[0]
            least = usual if count > 2 and 1 < usual < width else width
            self._even = [self._evened(i, row, least, width) for i, row in enumerate(cells)]

    def column(self, key: str) -> Sequence[Any] | None:
        return self._columns.get(key)

    def text(self, row: int) -> str:
        return ",".join(map(str, self._cells[row]))

    @cached_property
    def _columns(self) -> dict[str, Sequence[Any]]:
        return dict(zip(self._header, zip(*self._even, strict=True), strict=False))

    def _evened(self, i: int, row: Sequence[Any], least: int, width: int) -> Sequence[Any]:
        if len(row) >= least and not any(row[width:]):
            return [*row[:width], *[""] * (width - len(row))]
        problem = f"it has {len(row)} cells where the header has {width}"
        if len(row) == 1 and '"' in str(row[0]):
            problem = "it has a quote that is never closed"
        long = len(str(row[0])) > MAX_LINE_BYTES
        self.faults[i] = TOO_LONG if long else Fault(Reason.MALFORMED, problem)
        return [None] * width
