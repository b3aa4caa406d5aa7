"""A table of results, and the ways in which one stream's rows get into it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import pyarrow as pa

from monitor._base.errors import InputError, listed, quoted
from monitor._read.sql.dialects import Connection, name

_STAGED = "prevalence_staged"
_NULLABLE = ("reviewer",)
"""Of the columns in keys."""
_ARROW = {
    "text": pa.string(),
    "time": pa.timestamp("us", "UTC"),
    "whole": pa.int64(),
    "real": pa.float64(),
    "flag": pa.bool_(),
}


class ResultTable:
    def __init__(
        self,
        connection: Connection,
        table: str,
        stream: str,
        columns: Mapping[str, str],
        addable: Sequence[str],
    ) -> None:
        """Describes a table by its ``columns`` and their kinds. The ``addable`` ones, such as a
        stream's segment fields, are added to a table that lacks them."""
        self._connection = connection
        self._table = table
        self._stream = stream
        self._columns = {connection.stored_name(x): kind for x, kind in columns.items()}
        self._addable = list(map(connection.stored_name, addable))
        if len(self._columns) < len(columns):
            cut = [x for x in columns if connection.stored_name(x) != x]
            raise InputError(
                f"{connection.address.name} cuts long names, so that some of {listed(cut)} would "
                "be alike. Give those fields shorter names."
            )
        self._stream_rows = f'{table} where "stream" = {connection.mark}'

    def missing(self) -> list[str]:
        """The columns that are yet to be made. It refuses a table of another shape."""
        connection = self._connection
        listing = connection.table(connection.columns, self._table).columns
        existing = dict(zip(*(column.to_pylist() for column in listing), strict=True))
        if not existing:
            return list(self._columns)
        for column, kind in self._columns.items():
            wanted = connection.types[kind]
            actual = existing.get(column, wanted if column in self._addable else None)
            if actual is None or actual.lower() != wanted:
                has = f"is {actual}, and not {wanted}" if actual is not None else "is missing"
                raise InputError(
                    f"{connection.address.name}: the table {self._table} has another shape, so "
                    f"nothing was written: its column {quoted(column)} {has}. It has "
                    f"{listed(existing)}. Rename or drop it, or give the sink another `prefix`."
                )
        return [column for column in self._columns if column not in existing]

    def prepare(self, indexed: str) -> None:
        types = self._connection.types
        missing = [f"{name(column)} {types[self._columns[column]]}" for column in self.missing()]
        run = self._connection.run
        if len(missing) < len(self._columns):
            for column in missing:
                run(f"alter table {self._table} add column {column}")
        else:
            self._connection.check_creating()
            run(f"create table {self._table} ({', '.join(missing)})")
            index = f"{self._table}_by_{indexed}"
            run(f'create index {index} on {self._table} ("stream", {name(indexed)})')
        self._connection.allow_deletes(self._table)

    def check(self) -> None:
        """Refuses a table of another shape, and one that is not there and cannot be made."""
        if len(self.missing()) == len(self._columns):
            self._connection.check_creating()

    @property
    def is_empty(self) -> bool:
        query = f"select 1 from {self._stream_rows} limit 1"
        return not len(self._connection.table(query, self._stream))

    def rows_like(self, values: Mapping[str, Any], columns: Sequence[str]) -> list[dict[str, Any]]:
        """Some columns of the stream's rows that have these values."""
        wanted = {"stream": self._stream, **values}
        same = " and ".join(map(self._same, wanted))
        names = ", ".join(f"kept.{name(column)}" for column in columns)
        query = f"select {names} from {self._table} as kept join {_STAGED} as given on {same}"
        with self._staged([list(map(wanted.get, self._columns))]):
            return self._connection.table(query).to_pylist()

    def delete(self, flag: str | None = None) -> None:
        """Deletes all the stream's rows, or those in which a column is true."""
        only = f" and {name(flag)}" if flag else ""
        self._connection.run(f"delete from {self._stream_rows}{only}", self._stream)

    def append(self, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            with self._staged(rows):
                self._insert("true")

    def merge(
        self,
        rows: Sequence[Sequence[Any]],
        key: Sequence[str],
        replacing: str | None = None,
        updating: Mapping[str, str] | None = None,
    ) -> None:
        """Add the rows whose ``key`` is new. Its first column is the indexed one.

        Where the table has the key, its rows are replaced if they meet the condition ``replacing``.
        Otherwise they stay, with the columns of ``updating`` set. Both are SQL, which calls the two
        sides ``kept`` and ``given``.
        """
        if not rows:
            return
        run = self._connection.run
        same = " and ".join(map(self._same, key))
        near = f'kept."stream" = {self._connection.mark} and kept.{name(key[0])} in '
        near += f"(select {name(key[0])} from {_STAGED})"
        with self._staged(rows):
            if replacing:
                match = f"exists (select 1 from {_STAGED} as given where {same} and ({replacing}))"
                run(f"delete from {self._table} as kept where {near} and {match}", self._stream)
            if updating:
                changes = ", ".join(f"{name(column)} = {x}" for column, x in updating.items())
                sides = f"{self._table} as kept set {changes} from {_STAGED} as given"
                run(f"update {sides} where {near} and {same}", self._stream)
            same += ' and kept."stream" = given."stream"'
            self._insert(f"not exists (select 1 from {self._table} as kept where {same})")

    def _same(self, column: str) -> str:
        if column in _NULLABLE:
            return f"coalesce(kept.{name(column)}, '') = coalesce(given.{name(column)}, '')"
        return f"kept.{name(column)} = given.{name(column)}"

    @contextmanager
    def _staged(self, rows: Sequence[Sequence[Any]]) -> Iterator[None]:
        """An ingest straight into the table would not check its types."""
        columns = map(self._array, self._columns.values(), zip(*rows, strict=True))
        self._connection.stage(_STAGED, pa.table(list(columns), list(self._columns)))
        yield
        self._connection.run(f"drop table {_STAGED}")

    def _insert(self, condition: str) -> None:
        names = ", ".join(map(name, self._columns))
        rows = f"select {names} from {_STAGED} as given where {condition}"
        self._connection.run(f"insert into {self._table} ({names}) {rows}")

    def _array(self, kind: str, values: Sequence[Any]) -> Any:
        if kind == "time" and self._connection.types[kind] != "text":
            times = {text: datetime.fromisoformat(text) for text in set(values) if text}
            return pa.array(map(times.get, values), _ARROW[kind])
        if kind in ("time", "text"):  # PostgreSQL takes no NUL
            return pa.array([x and x.replace("\0", "\ufffd") for x in values], pa.string())
        return pa.array(values, _ARROW[kind])
