"""A user's query, read as Arrow tables of a bounded size."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from monitor._base.errors import InputError, listed
from monitor._read.sql.connection import Connection
from monitor._read.sql.dialects import PAGE_ROWS, Postgresql, Sqlite, name

_PAGE_BYTES = 2 << 20
_SETTING = "'prevalence_monitor.cursor'"
_SAMPLES = {"text": "''", "blob": "''", "real": "0.0"}


class Query:
    def __init__(self, connection: Connection, text: str) -> None:
        self._connection = connection
        self._from = f"from ({text.strip().rstrip(';')}\n) as q"
        self.declared = connection.table(f"select * {self._from} limit 0").schema
        self.columns: list[str] = self.declared.names
        if repeated := {column for column in self.columns if self.columns.count(column) > 1}:
            raise InputError(f"the query has {listed(repeated)} twice; rename one with AS")
        self._readable = f"select {', '.join(map(_readable, self.declared))} {self._from}"
        self.schema = connection.table(f"{self._readable} limit 0").schema
        """That of the pages."""

    def all_pages(self) -> Iterator[Any]:
        return self._pages("", "")

    def null_pages(self, cursor: str) -> Iterator[Any]:
        return self._pages(f"where q.{name(cursor)} is null", "")

    def pages_from(self, cursor: str, start: Any) -> Iterator[Any]:
        """The pages in order of the cursor. A ``start`` of None is the beginning."""
        column = f"q.{name(cursor)}"
        order = f"order by {column}"
        if start is None:
            return self._pages(f"where {column} is not null", order)
        if not isinstance(self._connection.dialect, Postgresql):
            return self._pages(f"where {column} >= ?", order, start)
        # Its driver loads the whole result of a statement that has parameters.
        self._connection.table(f"select set_config({_SETTING}, $1, true)", str(start))
        kind = _postgresql_type(self.declared.field(cursor))
        bound = f"cast(current_setting({_SETTING}) as {kind})"
        return self._pages(f"where {column} >= {bound}", order)

    def newest_but(self, cursor: str, rows: int) -> Any:
        """The cursor that has this many rows after it, as a column. It is empty if none has."""
        column = f"q.{name(cursor)}"
        return self._connection.table(
            f"select {column} {self._from} where {column} is not null "
            f"order by {column} desc limit 1 offset {rows:d}"
        ).column(0)

    def _pages(self, where: str, order: str, *values: Any) -> Iterator[Any]:
        connection = self._connection
        if has_sample := isinstance(connection.dialect, Sqlite):
            statement = self._with_sample(where, order, *values)
        else:
            statement = f"{self._readable} {where} {order}"
        if connection.dialect.options:
            connection.cursor.adbc_statement.set_options(**connection.dialect.options)
        connection.run(statement, *values)
        batches = []
        rows = 0
        size = 0
        for batch in connection.cursor.fetch_record_batch():
            batches.append(batch.slice(has_sample))
            has_sample = False
            rows += len(batches[-1])
            size += batch.get_total_buffer_size()
            if rows >= PAGE_ROWS or (rows and size >= _PAGE_BYTES):
                yield pa.Table.from_batches(batches).combine_chunks()
                batches = []
                rows = 0
                size = 0
        if rows:
            yield pa.Table.from_batches(batches).combine_chunks()

    def _with_sample(self, where: str, order: str, *values: Any) -> str:
        """The statement, with a first row that has each column's widest type.

        SQLite's driver takes the types from the first rows, and fails on a wider one later.
        """
        columns = [f"q.{name(column)}" for column in self.columns]
        widest = ", ".join(f"max(nullif(typeof({column}), 'null'))" for column in columns)
        types = self._connection.table(f"select {widest} {self._from} {where}", *values)
        kinds = [column[0].as_py() for column in types.columns]
        sample = (
            f"{_SAMPLES.get(kind, 0)} as {name(column)}"
            for kind, column in zip(kinds, self.columns, strict=True)
        )
        chosen = (
            f"lower(hex({column}))" if kind == "blob" else column
            for kind, column in zip(kinds, columns, strict=True)
        )
        return (
            f"select {', '.join(sample)} union all "
            f"select * from (select {', '.join(chosen)} {self._from} {where} {order} limit -1)"
        )


def is_numeric(kind: Any) -> bool:
    """Whether a type is PostgreSQL's NUMERIC, which comes as text."""
    return getattr(kind, "type_name", None) == "numeric"


def _readable(field: Any) -> str:
    """Selects a column, as text if Arrow has no plain form of its type, as with uuid and jsonb."""
    column = f"q.{name(field.name)}"
    item = field.type.value_type if pa.types.is_list(field.type) else None
    if is_numeric(item):
        column = f"cast({column} as double precision[])"
    elif pa.types.is_binary(field.type) or any(
        isinstance(kind, pa.BaseExtensionType) for kind in (field.type, item)
    ):
        column = f"cast({column} as text)"
    return f"{column} as {name(field.name)}"


def _postgresql_type(field: Any) -> str:
    kind = field.type
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    if pa.types.is_date(kind):
        return "date"
    if pa.types.is_integer(kind):
        return "bigint"
    if pa.types.is_floating(kind):
        return "double precision"
    return "numeric" if is_numeric(kind) else "text"
