"""Opens SQLite files. One that is not sound is refused, and left as it is."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from monitor._base.errors import Busy, InputError
from monitor._plan.plan import Plan
from monitor._store import held, label_rows, outbox, pending, queue, revisions, waiting
from monitor._store.migrations import STATE_VERSION, migrate

_APPLICATION_ID = int.from_bytes(b"PrvM")
_TABLES = f"""
create table parts (name text primary key, value blob);
create table tallies (name text, position integer, value blob, primary key (name, position));
create table requests (
    seq integer primary key, digest blob unique, time integer, body integer, receipt blob);
create table senders (name text primary key, time integer, sequences blob);
create index senders_by_time on senders (time);
create table models (fingerprint text primary key, content blob);
{waiting.TABLES}
{queue.TABLE}
{pending.TABLE}
{label_rows.TABLES}
{revisions.TABLE}
{held.TABLE}
{outbox.TABLE}
pragma application_id = {_APPLICATION_ID};
pragma user_version = {STATE_VERSION};
"""
_LOG_BYTES = 16 << 20
WAYS_OUT = (
    "Set `state_dir` to a folder that can be written, or to `false` to keep nothing through a "
    "restart."
)


def path_of(folder: Path, stream: str) -> Path:
    return folder / f"{stream}.sqlite"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock a folder. The system drops the lock when the process ends, however it ends."""
    from filelock import FileLock, Timeout  # slow to import, and only a stored stream needs it

    lock = FileLock(folder / ".lock", blocking=False, mode=0o666, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        lock.acquire()
    except Timeout:
        raise Busy(
            f"another daemon is using the state_dir {folder}, or an `update` is. Stop it or "
            "wait for it, or choose another state_dir."
        ) from None
    except OSError as error:
        raise InputError(
            f"the state_dir {folder} cannot be used: {error.strerror}. {WAYS_OUT}"
        ) from None
    try:
        yield
    finally:
        lock.release()


def temporary() -> sqlite3.Connection:
    """An empty state, which SQLite keeps in a nameless file once it outgrows the cache."""
    db = _connect("")
    db.executescript(_TABLES)
    return db


def writing(path: Path, check: bool = True) -> sqlite3.Connection:
    if not path.exists():
        _create(path)
    elif check:
        reading(path).close()
    db = _connect(str(path))
    try:
        db.executescript(
            "pragma journal_mode = wal; pragma synchronous = full; pragma secure_delete = on;"
            f"pragma journal_size_limit = {_LOG_BYTES};"
        )
    except sqlite3.Error:
        db.close()
        raise
    return db


def emptied_log(db: sqlite3.Connection) -> bool:
    """Move the log into the file and cut it off, unless a reader still needs it."""
    (patience,) = db.execute("pragma busy_timeout").fetchone()
    db.execute("pragma busy_timeout = 0")
    try:
        return not db.execute("pragma wal_checkpoint(truncate)").fetchone()[0]
    except sqlite3.OperationalError:  # what has been committed is safe in the log
        return False
    finally:
        db.execute(f"pragma busy_timeout = {patience}")


def reading(path: Path) -> sqlite3.Connection:
    """A read-only connection to a file that has been checked."""
    with path.open("rb") as file:
        header = file.read(100)
    if not header.startswith(b"SQLite format 3\0") or header[68:72] != b"PrvM":
        raise damaged(path, "it does not start as a state file does")
    db = _connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
    try:
        if (version := db.execute("pragma user_version").fetchone()[0]) > STATE_VERSION:
            raise InputError(
                f"the state {path} has format version {version}, from a newer release; this one "
                f"reads up to {STATE_VERSION}. It was left as it is: upgrade prevalence-monitor."
            )
        if (verdict := db.execute("pragma quick_check(1)").fetchone()[0]) != "ok":
            raise damaged(path, " ".join(verdict.split()))
    except (InputError, sqlite3.Error) as error:
        db.close()
        if isinstance(error, InputError | sqlite3.OperationalError):
            raise
        raise damaged(path, str(error)) from None
    return db


def current(path: Path, plan: Plan) -> sqlite3.Connection:
    """Open a file for reading in today's format. One of an earlier format is migrated in a copy."""
    db = reading(path)
    if db.execute("pragma user_version").fetchone()[0] == STATE_VERSION:
        return db
    db.close()
    migrate(copy := copied(path), plan)
    return copy


def copied(path: Path) -> sqlite3.Connection:
    """Copy a state into a nameless file."""
    with closing(reading(path)) as db:
        db.backup(copy := _connect(""))
    return copy


class Damaged(InputError):
    pass


def damaged(path: Path | None, cause: str) -> Damaged:
    return Damaged(
        f"the state {path} is damaged or cut short ({cause}). It was left as it is: `restore` "
        "a backup, or move it away to start that stream afresh."
    )


def _connect(name: str, uri: bool = False) -> sqlite3.Connection:
    # One thread opens it and another uses it, but never both at once.
    return sqlite3.connect(name, uri=uri, isolation_level=None, check_same_thread=False)


def _create(path: Path) -> None:
    """Make an empty state. It appears whole, so that no crash leaves one that looks damaged."""
    draft = path.with_name(f".{path.name}.tmp")
    for stale in (draft, *(Path(f"{path}-{suffix}") for suffix in ("wal", "shm"))):
        stale.unlink(missing_ok=True)
    with closing(_connect(str(draft))) as db:
        db.executescript(f"pragma journal_mode = off; begin; {_TABLES} commit;")
        db.execute("pragma journal_mode = wal")
    draft.replace(path)
    if hasattr(os, "O_DIRECTORY"):  # Windows cannot open a folder
        folder = os.open(path.parent, os.O_DIRECTORY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
