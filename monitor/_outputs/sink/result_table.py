"""A table of results, in which one stream's rows are replaced a group at a time."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa

from monitor._base.errors import InputError, listed, quoted
from monitor._read.sql.connection import Connection
from monitor._read.sql.dialects import name

_STAGED = "prevalence_staged"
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
        self._columns = columns
        self._addable = addable
        self._stream_rows = f'{table} where "stream" = {connection.dialect.mark}'

    def missing(self) -> list[str]:
        """The columns that are yet to be made. It refuses a table of another shape."""
        connection = self._connection
        listing = connection.table(connection.dialect.columns, self._table).columns
        existing = dict(zip(*(column.to_pylist() for column in listing), strict=True))
        if not existing:
            return list(self._columns)
        for column, kind in self._columns.items():
            wanted = connection.dialect.types[kind]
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
        types = self._connection.dialect.types
        missing = [f"{name(column)} {types[self._columns[column]]}" for column in self.missing()]
        if len(missing) < len(self._columns):
            for column in missing:
                self._connection.run(f"alter table {self._table} add column {column}")
            return
        self._connection.run(f"create table {self._table} ({', '.join(missing)})")
        index = f"{self._table}_by_{indexed}"
        self._connection.run(f'create index {index} on {self._table} ("stream", {name(indexed)})')

    @property
    def is_empty(self) -> bool:
        query = f"select 1 from {self._stream_rows} limit 1"
        return not len(self._connection.table(query, self._stream))

    def delete(self, flag: str | None = None) -> None:
        """Deletes all the stream's rows, or those in which a column is true."""
        only = f" and {name(flag)}" if flag else ""
        self._connection.run(f"delete from {self._stream_rows}{only}", self._stream)

    def replace(self, rows: Sequence[Sequence[Any]], key: Sequence[str]) -> None:
        """Writes these rows in place of all that share a ``key`` with one of them."""
        if not rows:
            return
        connection = self._connection
        columns = map(self._array, self._columns.values(), zip(*rows, strict=True))
        # An ingest straight into the table would not check its types.
        connection.stage(_STAGED, pa.table(list(columns), list(self._columns)))
        if key:
            same = " and ".join(f"{name(x)} in (select {name(x)} from {_STAGED})" for x in key)
            connection.run(f"delete from {self._stream_rows} and {same}", self._stream)
        names = ", ".join(map(name, self._columns))
        connection.run(f"insert into {self._table} ({names}) select {names} from {_STAGED}")
        connection.run(f"drop table {_STAGED}")

    def _array(self, kind: str, values: Sequence[Any]) -> Any:
        if kind == "time" and self._connection.dialect.types[kind] != "text":
            times = {text: datetime.fromisoformat(text) for text in set(values)}
            return pa.array(map(times.get, values), _ARROW[kind])
        if kind in ("time", "text"):  # PostgreSQL takes no NUL
            return pa.array([x and x.replace("\0", "\ufffd") for x in values], pa.string())
        return pa.array(values, _ARROW[kind])
