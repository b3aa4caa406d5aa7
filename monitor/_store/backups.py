"""Copies of state files, and their way back."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from logging import INFO
from pathlib import Path

from monitor._base.errors import InputError
from monitor._base.logs import log
from monitor._store import codec, database

_WAITING = ".restored"
"""Ends the name of a copy that is to take a state's place."""
_REPLACED = ".replaced"
_PARTS = ("", "-wal", "-shm")


_OF_STREAM = "backup_of"
_JUST_RESTORED = "just_restored"
"""These two parts mark a copy. A stream's first commit deletes them."""


def back_up(state: Path, target: Path, stream: str) -> None:
    _copy(state, target, _OF_STREAM, stream)


def _copy(source: Path, target: Path, mark: str, value: str = "") -> None:
    """The copy is one whole file, as of one commit, even while a daemon writes to the source."""
    draft = target.with_name(f".{target.name}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
        with closing(database.reading(source)) as db, closing(sqlite3.connect(draft)) as copy:
            db.backup(copy)
            copy.execute("pragma journal_mode = delete")
            copy.execute("delete from parts where name = ?", [_JUST_RESTORED])
            copy.execute("replace into parts values (?, ?)", (mark, codec.encode(value)))
            copy.commit()
        draft.replace(target)
    except (OSError, sqlite3.Error) as error:
        if os.access(draft, os.F_OK):
            draft.unlink()
        raise InputError(f"{source} cannot be copied to {target}: {error}") from None


def _mark(db: sqlite3.Connection, name: str) -> str | None:
    row = db.execute("select value from parts where name = ?", [name]).fetchone()
    return row and codec.decode(row[0])


def is_just_restored(db: sqlite3.Connection) -> bool:
    return _mark(db, _JUST_RESTORED) is not None


def replaced(state: Path) -> Path:
    """Where a restore keeps the state that it replaces."""
    return Path(f"{state}{_REPLACED}")


def stream_of(backup: Path) -> str | None:
    """Check a backup. One from an earlier release does not know its stream."""
    try:
        with closing(database.reading(backup)) as db:
            return _mark(db, _OF_STREAM)
    except (database.Damaged, ValueError):
        raise InputError(f"the backup {backup} is damaged or cut short; use another") from None
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{backup} cannot be read: {error}") from None


def stage(backup: Path, state: Path) -> None:
    """The next process that holds the folder puts it in place."""
    _copy(backup, waiting := Path(f"{state}{_WAITING}"), _JUST_RESTORED)
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # the daemon's user must be able to write it
        folder = state.parent.stat()
        os.chown(waiting, folder.st_uid, folder.st_gid)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Locks a state_dir, and first puts in place the copies that wait there."""
    with database.locked(folder):
        for waiting in sorted(folder.glob(f"*.sqlite{_WAITING}")):
            _put_in_place(waiting)
        yield


def _has_never_run(state: Path) -> bool:
    with suppress(InputError, OSError, sqlite3.Error), closing(database.reading(state)) as db:
        return is_just_restored(db)
    return False


def _put_in_place(waiting: Path) -> None:
    """SQLite would apply an old log to the new file, so the log goes aside with the old one.
    After a crash here, the next start finishes the work."""
    state = waiting.with_suffix("")
    aside = replaced(state)
    try:
        if aside.exists() and _has_never_run(state):  # nothing has been rescued from the last one
            for part in reversed(_PARTS):
                Path(f"{state}{part}").unlink(missing_ok=True)
        if state.exists():
            for part in _PARTS:
                Path(f"{aside}{part}").unlink(missing_ok=True)
        for part in _PARTS:
            if (file := Path(f"{state}{part}")).exists():
                file.replace(f"{aside}{part}")
        waiting.replace(state)
    except OSError as error:
        raise InputError(f"{waiting} cannot take the place of {state}: {error.strerror}") from None
    kept = f" The one that it replaced is {aside}." if aside.exists() else ""
    log(INFO, "restored", f"the state {state} has been restored from a backup.{kept}")
