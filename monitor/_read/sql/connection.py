"""One transaction with a database. Each has a connection of its own, so none is ever stale."""

import atexit
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from monitor._base.errors import InputError, Unreachable
from monitor._config.databases import Address
from monitor._read.sql.dialects import Connection, kind_of

_PASSING_STATES = ("08", "40", "53", "55", "57", "58")
"""The classes of SQLSTATE that tell of the connection or the server, and not of the statement."""
_PASSING_WORDS = re.compile(
    r"(database|table) is locked|(set|Conflicting) lock|lock timeout|conflict with recovery"
    r"|closed the connection|no connection|terminating connection|SSL SYSCALL|I/O error|is full"
    r"|[Ww]rite-write conflict|Conflict on (tuple|update)"
)
"""For an error without one, as in the middle of a read."""
_MISTAKEN = re.compile(r"password|does not exist|invalid|pg_hba|Could not load|not a valid")
"""A connection fails with no SQLSTATE, so only its words show that a retry is of no use."""
_LOCK_SECONDS = 10
_FILES: dict[Path, Any] = defaultdict(threading.RLock)
"""Within one process, a file cannot be open for reading and for writing at once."""


@atexit.register
def _wait_for_files() -> None:
    """A thread that is inside DuckDB as Python ends would abort the process."""
    for turn in list(_FILES.values()):
        turn.acquire(timeout=_LOCK_SECONDS)


@contextmanager
def transaction(address: Address, writes: bool = False) -> Iterator[Connection]:
    """Opens a transaction, read-only unless it ``writes``. Its errors name no password."""
    turn: AbstractContextManager[Any] = _FILES[address.path] if address.path else nullcontext()
    try:
        with turn, closing(_connect(address, writes)) as connection:
            for statement in connection.begin_writing if writes else connection.begin_reading:
                connection.run(statement)
            yield connection
            if writes:
                connection.commit()
    except kind_of(address).errors() as error:
        kind_of(address).forget()
        problem = _text(address, error)
        state = getattr(error, "sqlstate", None) or _state_in(problem)
        is_passing = state.startswith(_PASSING_STATES) if state else _PASSING_WORDS.search(problem)
        kind = Unreachable if is_passing else InputError
        raise kind(f"{address.name}: {problem}") from None


def _connect(address: Address, writes: bool) -> Connection:
    if address.path and not (address.path.parent if writes else address.path).exists():
        raise InputError(
            f"there is no {address.path.parent if writes else address.path}. After "
            f"{address.driver}:/// comes a relative path; an absolute one has a fourth slash."
        )
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return kind_of(address)(address, writes)
        except kind_of(address).errors() as error:
            is_locked = address.path and re.search(r"\block|another process", str(error))
            if not is_locked or time.monotonic() > deadline:
                problem = f"{address.name} cannot be opened: {_text(address, error)}"
                raise (InputError if _MISTAKEN.search(problem) else Unreachable)(problem) from None
            time.sleep(0.1)


def _text(address: Address, error: Exception) -> str:
    """An error's text, without the driver's own prefixes and its copy of our statement."""
    text = re.split(r"\n(?:LINE \d|Query was|query:)|\. Query was", address.scrubbed(str(error)))[0]
    return " ".join(re.sub(r"^[A-Z_]+: |\[libpq\] ", "", text).split())[:500]


def _state_in(text: str) -> str:
    match = re.search(r"SQLSTATE: (\w{5})", text)
    return match[1] if match else ""
