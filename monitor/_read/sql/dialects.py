"""A connection to each kind of database. A new kind is a class here."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa
from adbc_driver_manager import AdbcConnection, dbapi

from monitor._base.errors import InputError, quoted
from monitor._config.databases import Address

PAGE_ROWS = 65_536
_WAIT_SECONDS = 10


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


class Connection:
    """Standard SQL through ADBC, for a driver that the config names."""

    begin_reading: tuple[str, ...] = ()
    begin_writing: tuple[str, ...] = ("begin",)
    mark = "?"
    """Of a statement's one parameter."""
    types = {
        "text": "text",
        "time": "timestamp with time zone",
        "whole": "bigint",
        "real": "double precision",
        "flag": "boolean",
    }
    columns = (
        "select column_name, data_type from information_schema.columns where table_name = ? "
        "and table_schema = current_schema()"
    )

    def __init__(self, address: Address, writes: bool) -> None:
        self.address = address
        self._raw = self._connect(writes)
        self._cursor = self._raw.cursor()

    @classmethod
    def errors(cls) -> tuple[type[Exception], ...]:
        return (dbapi.Error, sqlite3.Error, OSError, pa.ArrowException)

    @classmethod
    def forget(cls) -> None:
        """Drops whatever is kept from one connection to the next."""

    def _connect(self, writes: bool) -> Any:
        """Connects by a Python package's name, or one that ADBC's driver manager can find."""
        address = self.address
        if re.fullmatch(r"adbc_driver_\w+", address.driver) and find_spec(address.driver):
            return import_module(f"{address.driver}.dbapi").connect(address.uri, autocommit=True)
        return dbapi.connect(address.driver, db_kwargs={"uri": address.uri}, autocommit=True)

    def run(self, statement: str, *values: Any) -> None:
        self._cursor.execute(statement, *filter(None, [values]))

    def table(self, statement: str, *values: Any) -> Any:
        self.run(statement, *values)
        return self._cursor.fetch_arrow_table()

    def batches(self, statement: str, *values: Any) -> Iterator[Any]:
        """The result, a little at a time."""
        self.run(statement, *values)
        return iter(self._cursor.fetch_record_batch())

    def stage(self, table: str, rows: Any) -> None:
        """Makes a temporary table of the rows."""
        with closing(self._raw.cursor()) as cursor:
            cursor.adbc_ingest(table, rows, "create", temporary=True)

    def commit(self) -> None:
        self.run("commit")

    def close(self) -> None:
        self._cursor.close()
        self._raw.close()

    def bound(self, values: Sequence[Any], kind: Any) -> tuple[list[str], Sequence[Any]]:
        """How the next statement refers to values of an Arrow type, and its parameters."""
        return ["?"] * len(values), values

    def readable(self, column: str, kind: Any) -> str:
        """Selects a column, as text if Arrow has no plain form of its type, as with uuid."""
        item = kind.value_type if pa.types.is_list(kind) else None
        if is_numeric(item):
            return f"cast({column} as double precision[])"
        is_odd = pa.types.is_binary(kind) or pa.types.is_interval(kind)
        if is_odd or any(isinstance(x, pa.BaseExtensionType) for x in (kind, item)):
            return f"cast({column} as text)"
        return column

    def stored_name(self, column: str) -> str:
        return column

    def use_schema(self, schema: str) -> None:
        raise InputError("`schema` is for PostgreSQL and DuckDB; remove it from the sink")

    def check_creating(self) -> None:
        """Refuses if no table could be made."""

    def allow_deletes(self, table: str) -> None:
        """Does whatever a table needs before its rows can be changed."""


class _Kept:
    """A database that outlives its connections."""

    def close(self) -> None:
        pass


@cache
def _catalogue(uri: str, thread: int) -> Any:
    """The driver reads all the server's types for each of these, and every table is a type.
    Threads cannot share one, since it counts its connections without a lock."""
    from adbc_driver_postgresql import connect

    start, _, given = uri.partition("?")
    usual = "connect_timeout=10&keepalives_idle=30&fallback_application_name=prevalence-monitor"
    return connect(f"{start}?{usual}&{given}".removesuffix("&"))


class Postgresql(Connection):
    """The driver begins the transaction. Under autocommit it would prepare our ``begin`` outside
    of one, and PgBouncer might run that on another server connection."""

    begin_reading = ("set transaction isolation level repeatable read read only",)
    begin_writing = (f"set local lock_timeout = '{_WAIT_SECONDS}s'",)
    mark = "$1"
    columns = (
        "select attname::text, format_type(atttypid, null) from pg_attribute "
        "where attrelid = to_regclass($1) and attnum > 0 and not attisdropped"
    )
    _NAME_BYTES = 63

    @classmethod
    def forget(cls) -> None:
        _catalogue.cache_clear()

    def _connect(self, writes: bool) -> Any:
        kept: Any = _Kept()
        catalogue = _catalogue(self.address.uri, threading.get_ident())
        return dbapi.Connection(kept, AdbcConnection(catalogue))

    def batches(self, statement: str, *values: Any) -> Iterator[Any]:
        hint = {"adbc.postgresql.batch_size_hint_bytes": str(4 << 20)}
        self._cursor.adbc_statement.set_options(**hint)
        return super().batches(statement, *values)

    def commit(self) -> None:
        self._raw.commit()

    def close(self) -> None:
        """A pooler gives up a server connection that is left in a transaction."""
        self._cursor.close()
        with suppress(dbapi.Error):
            self._raw.rollback()
        self._raw.close()

    def bound(self, values: Sequence[Any], kind: Any) -> tuple[list[str], Sequence[Any]]:
        """The driver loads the whole result of a statement that has parameters."""
        settings = [f"'prevalence_monitor.value_{at}'" for at in range(len(values))]
        for setting, value in zip(settings, values, strict=True):
            self.table(f"select set_config({setting}, $1, true)", str(value))
        return [f"cast(current_setting({x}) as {_postgresql_type(kind)})" for x in settings], ()

    def readable(self, column: str, kind: Any) -> str:
        return _finite(column, kind) or super().readable(column, kind)

    def stored_name(self, column: str) -> str:
        return column.encode()[: self._NAME_BYTES].decode(errors="ignore")

    def use_schema(self, schema: str) -> None:
        self.table("select set_config('search_path', $1, true)", name(schema))

    def check_creating(self) -> None:
        query = "select current_schema()::text, has_schema_privilege(current_schema(), 'create')"
        schema, is_allowed = (column[0].as_py() for column in self.table(query).columns)
        if not is_allowed:
            problem = f"it may not create tables in {quoted(schema)}"
            raise InputError(
                f"{self.address.name}: {problem if schema else 'it has no such schema to use'}. "
                "Grant this role USAGE and CREATE on a schema, and name it in the sink's `schema`."
            )

    def allow_deletes(self, table: str) -> None:
        """A publication for all tables refuses them where a table has no replica identity."""
        query = (
            "select 1 from pg_class as c where oid = to_regclass($1) and relreplident = 'd' "
            "and pg_has_role(relowner, 'usage') "
            "and not exists (select 1 from pg_index where indrelid = c.oid and indisprimary)"
        )
        if len(self.table(query, table)):
            self.run(f"alter table {table} replica identity full")


class Sqlite(Connection):
    """Through Python's own module, whose locks other users of the file in this process heed."""

    begin_reading = ("begin",)
    begin_writing = ("pragma secure_delete = on", "begin immediate")
    types = {"text": "text", "time": "text", "whole": "integer", "real": "real", "flag": "integer"}
    columns = "select name, type from pragma_table_info(?)"

    def _connect(self, writes: bool) -> Any:
        path = self.address.path
        assert path
        raw = self._opened(path, "mode=rwc" if writes else "mode=ro")
        if writes or os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists():
            return raw
        try:
            raw.execute("pragma schema_version")
        except sqlite3.OperationalError as error:  # in WAL mode, it must make files beside it
            raw.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise
            return self._opened(path, "immutable=1")
        return raw

    def _opened(self, path: Path, options: str) -> sqlite3.Connection:
        uri = f"{path.as_uri()}?{options}"
        return sqlite3.connect(uri, timeout=_WAIT_SECONDS, isolation_level=None, uri=True)

    def table(self, statement: str, *values: Any) -> Any:
        self.run(statement, *values)
        return self._arrow(self._cursor.fetchall())

    def batches(self, statement: str, *values: Any) -> Iterator[Any]:
        self.run(statement, *values)
        rows = max(PAGE_ROWS // len(self._cursor.description), 1)
        return map(self._arrow, iter(lambda: self._cursor.fetchmany(rows), []))

    def _arrow(self, rows: list[tuple[Any, ...]]) -> Any:
        names = [column[0] for column in self._cursor.description]
        columns = zip(*rows, strict=True) if rows else [()] * len(names)
        return pa.Table.from_arrays(list(map(_of_any_types, columns)), names)

    def stage(self, table: str, rows: Any) -> None:
        kinds = {pa.string(): "text", pa.float64(): "real"}
        columns = (f"{name(x.name)} {kinds.get(x.type, 'integer')}" for x in rows.schema)
        self.run(f"create temporary table {table} ({', '.join(columns)})")
        values = zip(*(column.to_pylist() for column in rows.columns), strict=True)
        marks = ", ".join("?" * rows.num_columns)
        self._cursor.executemany(f"insert into {table} values ({marks})", values)


class Duckdb(Connection):
    """Through its own module, so as to share a file with a notebook that has it open. The file's
    lock keeps out only other processes."""

    begin_reading = ("begin transaction read only",)
    types = Connection.types | {"text": "varchar", "real": "double"}

    @classmethod
    def errors(cls) -> tuple[type[Exception], ...]:
        import duckdb

        return (duckdb.Error, *super().errors())

    def _connect(self, writes: bool) -> Any:
        import duckdb

        path = self.address.path
        assert path
        if not path.exists():  # so that older versions of DuckDB can open it
            duckdb.connect(path, config={"storage_compatibility_version": "v1.2.0"}).close()
        for is_read_only in (False,) if writes else (True, False):
            with suppress(duckdb.ConnectionException):  # it is open in this process, otherwise
                return duckdb.connect(path, is_read_only)
        raise InputError(
            f"{path} is open in this process with other settings, such as read_only. Close that "
            "connection, or open it as plain duckdb.connect(PATH)."
        )

    def table(self, statement: str, *values: Any) -> Any:
        return self._cursor.sql(statement, params=values or None).to_arrow_table()

    def batches(self, statement: str, *values: Any) -> Iterator[Any]:
        result = self._cursor.sql(statement, params=values or None)
        return iter(result.to_arrow_reader(PAGE_ROWS // 8))

    def stage(self, table: str, rows: Any) -> None:
        self._cursor.register(view := f"{table}_rows", rows)
        self.run(f"create temporary table {table} as select * from {view}")
        self._cursor.unregister(view)

    def readable(self, column: str, kind: Any) -> str:
        return _finite(column, kind) or super().readable(column, kind)

    def use_schema(self, schema: str) -> None:
        self.run("set schema = ?", name(schema))


def is_numeric(kind: Any) -> bool:
    """Whether a type is PostgreSQL's NUMERIC, which comes as text."""
    return getattr(kind, "type_name", None) == "numeric"


def _finite(column: str, kind: Any) -> str | None:
    """Selects a column of times, with NULL for infinity, which Arrow cannot hold."""
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    return f"case when isfinite({column}) then {column} end" if is_time else None


def _postgresql_type(kind: Any) -> str:
    if pa.types.is_timestamp(kind):
        return "timestamptz" if kind.tz else "timestamp"
    if pa.types.is_date(kind):
        return "date"
    if pa.types.is_integer(kind):
        return "bigint"
    if pa.types.is_floating(kind):
        return "double precision"
    return "numeric" if is_numeric(kind) else "text"


def _of_any_types(values: Sequence[Any]) -> Any:
    """A column whose cells may differ in type. Among texts, a number is spelt as Arrow spells it,
    so that its hash is the same whatever its neighbours are.

    >>> _of_any_types([1e-5, "", 2.0, 3, b"\\xff", None]).to_pylist()
    ['0.00001', '', '2', '3', 'ff', None]
    """
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        if not pa.types.is_binary((column := pa.array(values)).type):
            return column
    reals = pa.array([x if isinstance(x, float) else None for x in values], pa.float64())
    texts = (x.hex() if isinstance(x, bytes) else x if x is None else str(x) for x in values)
    return reals.cast(pa.string()).fill_null(pa.array(texts, pa.string()))


_KINDS = {"postgresql": Postgresql, "sqlite": Sqlite, "duckdb": Duckdb}


def kind_of(address: Address) -> type[Connection]:
    return _KINDS.get(address.driver, Connection)
