"""What differs between databases. A new one is a class here."""

import re
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from adbc_driver_manager import dbapi

from monitor._config.databases import Address

PAGE_ROWS = 65_536
_WAIT_MILLISECONDS = 10_000


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


class Dialect:
    """Standard SQL, for a driver that the config names."""

    begin_reading: tuple[str, ...] = ()
    begin_writing: tuple[str, ...] = ("begin",)
    mark = "?"
    """Of a statement's one parameter."""
    options: dict[str, str] = {}
    """For the statement that reads pages."""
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

    def connect(self, address: Address, writes: bool) -> Any:
        """Connects by a Python package's name, or one that ADBC's driver manager can find."""
        if re.fullmatch(r"adbc_driver_\w+", address.driver) and find_spec(address.driver):
            return import_module(f"{address.driver}.dbapi").connect(address.uri, autocommit=True)
        return dbapi.connect(address.driver, db_kwargs={"uri": address.uri}, autocommit=True)


class Postgresql(Dialect):
    begin_reading = ("begin isolation level repeatable read read only",)
    begin_writing = ("begin", f"set local lock_timeout = {_WAIT_MILLISECONDS}")
    mark = "$1"
    options = {"adbc.postgresql.batch_size_hint_bytes": str(4 << 20)}
    columns = (
        "select attname::text, format_type(atttypid, null) from pg_attribute "
        "where attrelid = to_regclass($1) and attnum > 0 and not attisdropped"
    )

    def connect(self, address: Address, writes: bool) -> Any:
        from adbc_driver_postgresql.dbapi import connect

        start, _, given = address.uri.partition("?")
        usual = "connect_timeout=10&keepalives_idle=30&fallback_application_name=prevalence-monitor"
        uri = f"{start}?{usual}&{given}".removesuffix("&")
        return connect(uri, autocommit=True)


class Sqlite(Dialect):
    begin_reading = (f"pragma busy_timeout = {_WAIT_MILLISECONDS}", "begin")
    begin_writing = (begin_reading[0], "pragma secure_delete = on", "begin immediate")
    options = {"adbc.sqlite.query.batch_rows": str(PAGE_ROWS // 4)}
    types = {"text": "text", "time": "text", "whole": "integer", "real": "real", "flag": "integer"}
    columns = "select name, type from pragma_table_info(?)"

    def connect(self, address: Address, writes: bool) -> Any:
        from adbc_driver_sqlite.dbapi import connect

        assert address.path
        uri = f"{address.path.as_uri()}?mode={'rwc' if writes else 'ro'}"
        return connect(uri, autocommit=True)


class Duckdb(Dialect):
    begin_reading = ("begin",)
    types = Dialect.types | {"text": "varchar", "real": "double"}

    def connect(self, address: Address, writes: bool) -> Any:
        import adbc_driver_duckdb

        mode = "read_write" if writes else "read_only"
        return dbapi.connect(
            adbc_driver_duckdb.driver_path(),
            entrypoint="duckdb_adbc_init",
            db_kwargs={"path": str(address.path), "access_mode": mode},
            autocommit=True,
        )


_DIALECTS = {"postgresql": Postgresql, "sqlite": Sqlite, "duckdb": Duckdb}


def dialect_of(address: Address) -> Dialect:
    return _DIALECTS.get(address.driver, Dialect)()
