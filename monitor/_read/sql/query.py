"""A user's query, read as Arrow tables of a bounded size."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import pairwise
from typing import Any, Self

import pyarrow as pa

from monitor._base.errors import InputError, listed
from monitor._read.sql.dialects import PAGE_ROWS, Connection, name

_PAGE_BYTES = 2 << 20


class Query:
    def __init__(self, connection: Connection, text: str) -> None:
        self._connection = connection
        self._from = f"from ({text.strip().rstrip(';')}\n) as q"
        self._condition = "1 = 1"
        self.declared = connection.table(f"select * {self._from} limit 0").schema
        self.columns: list[str] = self.declared.names
        # SQLite renames the second of two columns that are alike.
        twins = (x.removesuffix(":1") for x in self.columns if x.endswith(":1"))
        names = [*self.columns, *twins]
        if repeated := {column for column in self.columns if names.count(column) > 1}:
            raise InputError(f"the query has {listed(repeated)} twice; rename one with AS")
        readable = (
            f"{connection.readable(_column(x.name), x.type)} as {name(x.name)}"
            for x in self.declared
        )
        self._select = f"select {', '.join(readable)}"
        self.schema = connection.table(f"{self._select} {self._from} limit 0").schema
        """That of the pages."""

    def having_any(self, columns: Sequence[str]) -> Self:
        """The rows that have a value in one of these columns."""
        fewer = copy(self)
        fewer._condition = " or ".join(f"{_column(x)} is not null" for x in columns)
        return fewer

    def _where(self, condition: str) -> str:
        return f"{self._from} where ({self._condition}) and {condition}"

    def all_pages(self) -> Iterator[Any]:
        return self._pages(self._from)

    def null_pages(self, cursor: str) -> Iterator[Any]:
        return self._pages(self._where(f"{_column(cursor)} is null"))

    def pages_from(self, cursor: str, start: Any) -> Iterator[Any]:
        """The pages in order of the cursor. A ``start`` of None is the beginning."""
        rows, values = self._from_on(cursor, start)
        return self._pages(f"{rows} order by {_column(cursor)}", *values)

    def first_row(self, cursor: str) -> Any:
        rows, _ = self._from_on(cursor, None)
        return self._connection.table(f"{self._select} {rows} order by {_column(cursor)} limit 1")

    def newest_but(self, cursor: str, rows: int) -> Any:
        """The cursor that has this many rows after it, as a column. It is empty if none has."""
        column = _column(cursor)
        every, _ = self._from_on(cursor, None)
        query = f"select {column} {every} order by {column} desc limit 1 offset {rows:d}"
        return self._connection.table(query).column(0)

    def counts(self, cursor: str, edges: Sequence[Any]) -> list[int]:
        """How many rows lie from each cursor to the next. The first may be None."""
        column = _column(cursor)
        start, *ends = edges
        wanted = [*ends, ends[-1], *([] if start is None else [start])]
        marks, values = self._connection.bound(wanted, self.declared.field(cursor).type)
        below = (f"count(case when {column} < {mark} then 1 end)" for mark in marks[: len(ends)])
        bounds = zip(("<", ">="), marks[len(ends) :], strict=False)
        within = " and ".join(f"{column} {sign} {mark}" for sign, mark in bounds)
        row = self._connection.table(f"select {', '.join(below)} {self._where(within)}", *values)
        return [b - a for a, b in pairwise([0, *(x[0].as_py() for x in row.columns)])]

    def _from_on(self, cursor: str, start: Any) -> tuple[str, Sequence[Any]]:
        if start is None:
            return self._where(f"{_column(cursor)} is not null"), ()
        (mark,), values = self._connection.bound([start], self.declared.field(cursor).type)
        return self._where(f"{_column(cursor)} >= {mark}"), values

    def _pages(self, rows: str, *values: Any) -> Iterator[Any]:
        parts: list[Any] = []
        for batch in self._connection.batches(f"{self._select} {rows}", *values):
            if parts and (batch.schema != parts[0].schema or _fill_a_page(parts)):
                yield pa.concat_tables(parts).combine_chunks()
                parts = []
            if len(batch):
                parts.append(pa.table(batch))
        if parts:
            yield pa.concat_tables(parts).combine_chunks()


def _column(column: str) -> str:
    return f"q.{name(column)}"


def _fill_a_page(parts: list[Any]) -> bool:
    size = sum(part.get_total_buffer_size() for part in parts)
    return sum(map(len, parts)) >= PAGE_ROWS or size >= _PAGE_BYTES
