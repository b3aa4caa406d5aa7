"""Label rows on disk: numbered as they come, in blocks of columns."""

import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, groupby
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Array, Bools, Ints
from monitor._base.arrays import numbered
from monitor._data.answers import RecordAnswers
from monitor._data.basis import Basis
from monitor._data.batch import SegmentKey, Segments
from monitor._data.counters import Counters
from monitor._data.label_rows import NO_PANE, LabelRows
from monitor._store import codec

_MOST_ROWS = 256
"""A change to one row rewrites its block."""
_RUN = 4096
_MOST_NUMBERS = 1 << 19
_JOINED_BELOW = 64
"""New rows go into the last block while that has fewer, so that single labels make few blocks."""


def table_of_blocks(name: str) -> str:
    """Beside each block stand its records' earliest and latest times, and its turn of change."""
    return (
        f"create table {name} (first integer primary key, rows integer, earliest integer, "
        "latest integer, turn integer, block blob);"
    )


class Numbered(NamedTuple):
    """Some stored rows of one shape."""

    numbers: list[int]
    rows: LabelRows

    def where(self, wanted: Bools) -> "Numbered":
        return Numbered(list(compress(self.numbers, wanted)), self.rows.where(wanted))


class _Block(msgspec.Struct, omit_defaults=True):
    """The columns of ``LabelRows``, in types that can be stored."""

    generation: int
    """It rises when the stream starts afresh, which leaves older rows without a pane."""
    basis: Basis
    arrays: dict[str, Array]
    ids: list[str | None] | None = None
    version: list[str | None] | None = None
    answers: list[RecordAnswers | None] | None = None
    segment_by: tuple[str, ...] = ()
    keys: list[SegmentKey] = []
    codes: Ints | None = None

    @classmethod
    def of(cls, rows: LabelRows, generation: int) -> Self:
        columns = vars(rows).items()
        arrays = {name: x for name, x in columns if isinstance(x, np.ndarray) and x.dtype != object}
        arrays.pop("ids", None)
        block = cls(generation, rows.basis, arrays)
        block.ids = None if rows.ids is None else rows.spelt_ids()
        block.version = None if rows.version is None else rows.version.tolist()
        block.answers = None if rows.answers is None else rows.answers.tolist()
        if rows.segments:
            used, block.codes = numbered(rows.segments.codes)
            block.keys = [rows.segments.keys[code] for code in used.tolist()]
            block.segment_by = rows.segment_by
        return block

    def rows(self, generation: int) -> LabelRows:
        columns: dict[str, Any] = dict(self.arrays)
        for name in ("ids", "version", "answers"):
            if (values := getattr(self, name)) is not None:
                columns[name] = np.fromiter(values, object, len(values))
        if self.codes is not None:
            columns["segments"] = Segments(self.codes, self.keys, self.segment_by)
        if generation != self.generation:
            columns |= {"pane": np.full(len(columns["ts"]), NO_PANE), "slot": None}
        return LabelRows(basis=self.basis, **columns)


class RowBlocks:
    """One table of label rows."""

    def __init__(self, db: sqlite3.Connection, table: str, counters: Counters) -> None:
        self._db = db
        self._table = table
        self._counters = counters

    @property
    def _generation(self) -> int:
        return self._counters.resets

    def _last(self) -> tuple[int, int]:
        """The number of the last block's first row, and how many it has."""
        query = f"select first, rows from {self._table} order by first desc limit 1"
        return self._db.execute(query).fetchone() or (0, 0)

    @property
    def end(self) -> int:
        return sum(self._last())

    def append(self, rows: LabelRows) -> int:
        """Store rows after the others, and give the number of the first."""
        first, count = self._last()
        if 0 < count < _JOINED_BELOW and len(rows) < _JOINED_BELOW:
            _, block = self._holding(first)
            last = block.rows(self._generation)
            if block.generation == self._generation and last.shape == rows.shape:
                self.write(first, LabelRows.joined([last, rows]))
                return first + count
        width = sum(x.shape[1] for x in (rows.proba, rows.features) if x is not None)
        size = min(max(_MOST_NUMBERS // (width + 1), 1), _MOST_ROWS)
        for at in range(0, len(rows), size):
            self.write(first + count + at, rows[at : at + size])
        return first + count

    def write(self, first: int, rows: LabelRows) -> None:
        """Store rows as one block."""
        times = (int(rows.ts.min()), int(rows.ts.max()))
        blob = codec.encode(_Block.of(rows, self._generation))
        row = (first, len(rows), *times, self._next_turn(), blob)
        self._db.execute(f"replace into {self._table} values (?, ?, ?, ?, ?, ?)", row)

    def _next_turn(self) -> int:
        return 0

    def take(self, numbers: Iterable[int]) -> list[Numbered]:
        """The rows with these numbers, in order within each shape."""
        by_shape = defaultdict[object, list[Numbered]](list)
        for first, rows, inside in self._blocks_of(numbers):
            by_shape[rows.shape].append(Numbered(inside, rows[np.array(inside) - first]))
        return [
            Numbered(
                [n for x in parts for n in x.numbers], LabelRows.joined([x.rows for x in parts])
            )
            for parts in by_shape.values()
        ]

    def revise(self, numbers: Sequence[int], rows: LabelRows) -> None:
        """Put these rows in the place of those with these numbers, whose shape they must have."""
        positions = {number: at for at, number in enumerate(numbers)}
        for first, old, inside in self._blocks_of(numbers):
            order = np.arange(len(old))
            order[np.array(inside) - first] = len(old) + np.arange(len(inside))
            new = rows[np.array([positions[number] for number in inside])]
            self.write(first, LabelRows.joined([old, new])[order])

    def each(
        self, numbers: range = range(1 << 62), newest_first: bool = False
    ) -> Iterator[tuple[int, LabelRows]]:
        """The blocks that start at these numbers, each with its first."""
        order = "desc" if newest_first else "asc"
        return self._where(
            f"first >= ? and first < ? order by first {order}", numbers.start, numbers.stop
        )

    def between(self, start: float, end: float) -> Iterator[Numbered]:
        """The rows of the records from these times. They may be revised as they come."""
        query = f"select first from {self._table} where latest >= ? and earliest < ? order by first"
        for (first,) in self._db.execute(query, (start, end)).fetchall():
            rows = self._holding(first)[1].rows(self._generation)
            if (is_inside := (rows.ts >= start) & (rows.ts < end)).any():
                yield Numbered((first + np.flatnonzero(is_inside)).tolist(), rows.where(is_inside))

    def _where(self, condition: str, *values: Any) -> Iterator[tuple[int, LabelRows]]:
        query = f"select first, block from {self._table} where {condition}"
        for first, blob in self._db.execute(query, values):
            yield first, codec.decode(blob, _Block).rows(self._generation)

    def in_runs(self, numbers: range) -> Iterator[LabelRows]:
        """The rows of some blocks, without their features. Blocks that are alike are joined."""
        blocks = (replace(rows, features=None) for _, rows in self.each(numbers))
        for _, alike in groupby(blocks, lambda rows: rows.shape):
            run: list[LabelRows] = []
            for rows in alike:
                run.append(rows)
                if sum(map(len, run)) >= _RUN:
                    yield LabelRows.joined(run)
                    run = []
            if run:
                yield LabelRows.joined(run)

    def drop_before(self, number: float) -> None:
        """Delete the blocks that end by this number."""
        query = f"delete from {self._table} where first < :end and first + rows <= :end"
        self._db.execute(query, {"end": number})

    def _blocks_of(self, numbers: Iterable[int]) -> Iterator[tuple[int, LabelRows, list[int]]]:
        """Each block that has some of these numbers: its first, its rows, and those numbers."""
        ordered = sorted(numbers)
        start = 0
        while start < len(ordered):
            first, block = self._holding(ordered[start])
            rows = block.rows(self._generation)
            stop = bisect_left(ordered, first + len(rows), start)
            assert stop > start
            yield first, rows, ordered[start:stop]
            start = stop

    def _holding(self, number: int) -> tuple[int, _Block]:
        query = f"select first, block from {self._table} where first <= ? order by first desc"
        first, blob = self._db.execute(f"{query} limit 1", [number]).fetchone()
        return first, codec.decode(blob, _Block)


def encoded(parts: Iterable[LabelRows]) -> bytes:
    """Rows that no window will count again, as one value."""
    return codec.encode([_Block.of(replace(rows, features=None), 0) for rows in parts])


def decoded(blob: bytes) -> list[LabelRows]:
    return [block.rows(-1) for block in codec.decode(blob, list[_Block])]
