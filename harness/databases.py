"""Real databases: SQLite, DuckDB, and a PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path

import adbc_driver_duckdb
import pandas as pd
import pyarrow as pa
import pytest
from adbc_driver_manager import dbapi

from harness.processes import free_port, program, until
from monitor._config.databases import Address

PASSWORD = "s3cret-Pa55word"
KINDS = ["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.long)]


class Postgres:
    """It refuses to run as root, so there it runs as the package's own user."""

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._bin = (debian[-1] if debian else Path(program("initdb")).resolve()).parent
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp())
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self._databases = 0
        self._run("initdb", "-U", "monitor", "-A", "md5", "--pwfile=password", "--no-sync")
        self.start()

    def _run(self, name, *arguments):
        command = [self._bin / name, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c timezone=Asia/Tokyo"
        options += " -c wal_level=logical"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-m", "fast")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        self._databases += 1
        server = f"postgresql://monitor:{PASSWORD}@127.0.0.1:{self.port}"
        Database(f"{server}/postgres").run(f"create database d{self._databases}")
        return Database(f"{server}/d{self._databases}", self)


@contextmanager
def pooled(database):
    """The same database, through a PgBouncer in transaction mode."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    port = free_port()
    (folder / "users").write_text(f'"monitor" "{PASSWORD}"\n')
    (folder / "pool.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={database.server.port}\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = md5\nauth_file = users\npool_mode = transaction\n"
        "default_pool_size = 3\nserver_round_robin = 1\n"
    )
    debian = Path("/usr/sbin/pgbouncer")
    command = [debian if debian.exists() else program("pgbouncer"), "--quiet", "pool.ini"]
    user = "postgres" if os.geteuid() == 0 else None
    with subprocess.Popen(command, cwd=folder, user=user) as process:
        try:
            until(lambda: _listens(port))
            yield Database(database.uri.replace(f":{database.server.port}/", f":{port}/"))
        finally:
            process.kill()
            shutil.rmtree(folder)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Database:
    def __init__(self, uri, server=None):
        self.uri = uri
        self.server = server
        self._address = Address.of(uri)
        self.kind = self._address.driver

    @contextmanager
    def cursor(self):
        connection = self._connect()
        with closing(connection), closing(connection.cursor()) as cursor:
            if self.kind == "sqlite":
                cursor.execute("pragma busy_timeout = 10000")
            yield cursor

    def _connect(self):
        path = str(self._address.path)
        if self.kind == "duckdb":
            library = adbc_driver_duckdb.driver_path()
            settings = {"entrypoint": "duckdb_adbc_init", "db_kwargs": {"path": path}}
            return dbapi.connect(library, **settings, autocommit=True)
        driver = import_module(f"adbc_driver_{self.kind}.dbapi")
        return driver.connect(path if self.kind == "sqlite" else self._address.uri, autocommit=True)

    def run(self, *statements):
        with self.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)

    def add(self, table, frame):
        with self.cursor() as cursor:
            self.add_with(cursor, table, frame)

    def add_with(self, cursor, table, frame):
        rows = pa.Table.from_pandas(pd.DataFrame(frame), preserve_index=False)
        cursor.adbc_ingest(table, rows, "create_append")

    def frame(self, query):
        with self.cursor() as cursor:
            if self.kind == "sqlite":
                cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": "1000000"})
            cursor.execute(query)
            return cursor.fetch_arrow_table().to_pandas()

    @contextmanager
    def down(self):
        """A server is stopped. A file's folder goes missing, as when its volume does."""
        folder = self._address.path and self._address.path.parent
        self.server.stop() if self.server else folder.rename(f"{folder}.away")
        try:
            yield
        finally:
            self.server.start() if self.server else Path(f"{folder}.away").rename(folder)
