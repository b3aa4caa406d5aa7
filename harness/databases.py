"""Real databases: SQLite, DuckDB, and a PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from harness.processes import free_port, program
from monitor._config.databases import Address
from monitor._read.sql.dialects import dialect_of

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


class Database:
    def __init__(self, uri, server=None):
        self.uri = uri
        self.server = server
        self._address = Address.of(uri)
        self.kind = self._address.driver

    @contextmanager
    def cursor(self):
        connection = dialect_of(self._address).connect(self._address, writes=True)
        with closing(connection), closing(connection.cursor()) as cursor:
            if self.kind == "sqlite":
                cursor.execute("pragma busy_timeout = 10000")
            yield cursor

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
