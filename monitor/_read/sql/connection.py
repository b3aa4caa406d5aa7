"""One transaction with a database. Each has a connection of its own, so none is ever stale."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import pyarrow as pa
from adbc_driver_manager import dbapi

from monitor._base.errors import InputError, Unreachable
from monitor._config.databases import Address
from monitor._read.sql.dialects import Dialect, dialect_of

_ERRORS = (dbapi.Error, OSError, pa.ArrowException)
_PASSING_STATES = ("08", "40", "53", "55", "57", "58")
"""The classes of SQLSTATE that tell of the connection or the server, and not of the statement."""
_PASSING_WORDS = re.compile(r"lock|closed the connection|no connection|terminating|I/O|is full")
_MISTAKEN = re.compile(r"password|does not exist|invalid|pg_hba|Could not load|not a valid")
"""A connection fails with no SQLSTATE, so only its words show that a retry is of no use."""
_LOCK_SECONDS = 10
_FILES: dict[Path, Any] = defaultdict(threading.RLock)
"""Within one process, a file cannot be open for reading and for writing at once."""


class Connection:
    def __init__(self, address: Address, dialect: Dialect, cursor: Any) -> None:
        self.address = address
        self.dialect = dialect
        self.cursor = cursor

    def run(self, statement: str, *values: Any) -> None:
        self.cursor.execute(statement, values or None)

    def table(self, statement: str, *values: Any) -> Any:
        self.run(statement, *values)
        return self.cursor.fetch_arrow_table()

    def stage(self, name: str, rows: Any) -> None:
        """Makes a temporary table of the rows."""
        # With our usual cursor, DuckDB would ingest them again at its next statement.
        with closing(self.cursor.connection.cursor()) as cursor:
            cursor.adbc_ingest(name, rows, "create", temporary=True)


@contextmanager
def transaction(address: Address, writes: bool = False) -> Iterator[Connection]:
    """Opens a transaction, read-only unless it ``writes``. Its errors name no password."""
    dialect = dialect_of(address)
    turn: AbstractContextManager[Any] = _FILES[address.path] if address.path else nullcontext()
    try:
        with turn, ExitStack() as stack:
            raw = stack.enter_context(closing(_connect(address, dialect, writes)))
            connection = Connection(address, dialect, stack.enter_context(closing(raw.cursor())))
            for statement in dialect.begin_writing if writes else dialect.begin_reading:
                connection.run(statement)
            yield connection
            if writes:
                connection.run("commit")
    except _ERRORS as error:
        problem = _text(address, error)
        state = getattr(error, "sqlstate", None) or _state_in(problem)
        is_passing = state.startswith(_PASSING_STATES) if state else _PASSING_WORDS.search(problem)
        kind = Unreachable if is_passing else InputError
        raise kind(f"{address.name}: {problem}") from None


def _connect(address: Address, dialect: Dialect, writes: bool) -> Any:
    if address.path and not (address.path.parent if writes else address.path).exists():
        raise InputError(
            f"there is no {address.path.parent if writes else address.path}. After "
            f"{address.driver}:/// comes a relative path; an absolute one has a fourth slash."
        )
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return dialect.connect(address, writes)
        except _ERRORS as error:
            is_locked = address.path and "lock" in str(error)
            if not is_locked or time.monotonic() > deadline:
                problem = f"{address.name} cannot be opened: {_text(address, error)}"
                raise (InputError if _MISTAKEN.search(problem) else Unreachable)(problem) from None
            time.sleep(0.1)


def _text(address: Address, error: Exception) -> str:
    """An error's text, without the driver's own prefixes and its copy of our statement."""
    text = re.split(r"\n(?:LINE \d|Query was|query:)|\. Query was", address.scrubbed(str(error)))[0]
    return " ".join(re.sub(r"^[A-Z_]+: |\[libpq\] |\[SQLite\] ", "", text).split())[:500]


def _state_in(text: str) -> str:
    match = re.search(r"SQLSTATE: (\w{5})", text)
    return match[1] if match else ""
