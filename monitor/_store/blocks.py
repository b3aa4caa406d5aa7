"""Label rows on disk: numbered as they come, in blocks of columns."""

import sqlite3
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from math import inf
from typing import Any, Self

import msgspec
import numpy as np

from mlquantify.typing import Array, Ints
from monitor._base.arrays import numbered
from monitor._data.answers import RecordAnswers
from monitor._data.batch import SegmentKey, Segments
from monitor._data.counters import Counters
from monitor._data.label_rows import NO_PANE, LabelRows
from monitor._store import codec

_MOST_ROWS = 4096
_MOST_NUMBERS = 1 << 19
_JOINED_BELOW = 64
"""New rows go into the last block while that has fewer, so that single labels make few blocks."""


def table_of_blocks(name: str) -> str:
    return f"create table {name} (first integer primary key, rows integer, block blob);"


class _Block(msgspec.Struct, omit_defaults=True):
    """The columns of ``LabelRows``, in types that can be stored."""

    generation: int
    """It rises when the stream starts afresh, which leaves older rows without a pane."""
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
        block = cls(generation, arrays)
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
        return LabelRows(**columns)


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
        self._write(first, _Block.of(rows, self._generation))

    def take(self, numbers: Sequence[int], fit: Callable[[LabelRows], LabelRows]) -> LabelRows:
        """The rows with these numbers. ``fit`` gives those of every block one shape."""
        parts = []
        order = []
        for first, block, places in self._blocks_of(numbers):
            rows = fit(block.rows(self._generation))
            parts.append(rows[np.array([numbers[at] - first for at in places])])
            order += places
        return LabelRows.joined(parts)[np.argsort(order)]

    def revise(self, numbers: Sequence[int], rows: LabelRows) -> None:
        """Give the rows with these numbers the answers, the weights and the times of ``rows``."""
        for first, block, places in self._blocks_of(numbers):
            inside = [numbers[at] - first for at in places]
            for name in ("label", "weight", "labelled_at"):
                block.arrays[name][inside] = getattr(rows, name)[places]
            if block.answers or rows.answers is not None:
                block.answers = block.answers or [None] * len(block.arrays["ts"])
                for row, at in zip(inside, places, strict=True):
                    block.answers[row] = None if rows.answers is None else rows.answers[at]
            self._write(first, block)

    def each(
        self, newest_first: bool = False, before: float = inf
    ) -> Iterator[tuple[int, LabelRows]]:
        """The blocks that end by a number, each with its first."""
        order = "desc" if newest_first else "asc"
        query = f"select first, block from {self._table} where first < :end"
        query += f" and first + rows <= :end order by first {order}"
        for first, blob in self._db.execute(query, {"end": before}):
            yield first, codec.decode(blob, _Block).rows(self._generation)

    def in_runs(self) -> Iterator[LabelRows]:
        """All the rows, without their features. Small blocks that are alike are joined."""
        blocks = (replace(rows, features=None) for _, rows in self.each())
        for _, alike in groupby(blocks, lambda rows: rows.shape):
            run: list[LabelRows] = []
            for rows in alike:
                run.append(rows)
                if sum(map(len, run)) >= _MOST_ROWS:
                    yield LabelRows.joined(run)
                    run = []
            if run:
                yield LabelRows.joined(run)

    def drop_before(self, number: float) -> None:
        """Delete the blocks that end by this number."""
        query = f"delete from {self._table} where first < :end and first + rows <= :end"
        self._db.execute(query, {"end": number})

    def _blocks_of(self, numbers: Sequence[int]) -> Iterator[tuple[int, _Block, list[int]]]:
        """Each block that has some of these numbers, with their positions among them."""
        order = sorted(range(len(numbers)), key=numbers.__getitem__)
        start = 0
        while start < len(order):
            first, block = self._holding(numbers[order[start]])
            end = first + len(block.arrays["ts"])
            stop = bisect_left(order, end, start, key=numbers.__getitem__)
            assert stop > start
            yield first, block, order[start:stop]
            start = stop

    def _holding(self, number: int) -> tuple[int, _Block]:
        query = f"select first, block from {self._table} where first <= ? order by first desc"
        first, blob = self._db.execute(f"{query} limit 1", [number]).fetchone()
        return first, codec.decode(blob, _Block)

    def _write(self, first: int, block: _Block) -> None:
        row = (first, len(block.arrays["ts"]), codec.encode(block))
        self._db.execute(f"replace into {self._table} values (?, ?, ?)", row)
