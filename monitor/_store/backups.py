"""Copies of state files, and their way back."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from logging import WARNING
from pathlib import Path

from monitor._base.errors import InputError
from monitor._base.logs import log
from monitor._store import database

_WAITING = ".restored"
"""Ends the name of a copy that is to take a state's place."""
_REPLACED = ".replaced"
_PARTS = ("", "-wal", "-shm")


def copy_state(source: Path, target: Path) -> None:
    """The copy is one whole file, as of one commit, even while a daemon writes to the source."""
    draft = target.with_name(f".{target.name}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
        with closing(database.reading(source)) as db, closing(sqlite3.connect(draft)) as copy:
            db.backup(copy)
            copy.execute("pragma journal_mode = delete")
        draft.replace(target)
    except (OSError, sqlite3.Error) as error:
        if os.access(draft, os.F_OK):
            draft.unlink()
        raise InputError(f"{source} cannot be copied to {target}: {error}") from None


def check(backup: Path) -> None:
    try:
        database.reading(backup).close()
    except database.Damaged:
        raise InputError(f"the backup {backup} is damaged or cut short; use another") from None
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"{backup} cannot be read: {error}") from None


def stage(backup: Path, state: Path) -> None:
    """The next process that holds the folder puts it in place."""
    copy_state(backup, waiting := Path(f"{state}{_WAITING}"))
    if os.geteuid() == 0:  # the daemon's user must be able to write it
        folder = state.parent.stat()
        os.chown(waiting, folder.st_uid, folder.st_gid)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Locks a state_dir, and first puts in place the copies that wait there."""
    with database.locked(folder):
        for waiting in sorted(folder.glob(f"*.sqlite{_WAITING}")):
            _put_in_place(waiting)
        yield


def _put_in_place(waiting: Path) -> None:
    """SQLite would apply an old log to the new file, so the log goes aside with the old one.
    After a crash here, the next start finishes the work."""
    state = waiting.with_suffix("")
    aside = Path(f"{state}{_REPLACED}")
    try:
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
    log(WARNING, "restored", f"the state {state} has been restored from a backup.{kept}")
