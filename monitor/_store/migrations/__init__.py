"""Brings a state file of an earlier format up to date, one version at a time.

A migration works on plain values and names, never on today's classes, so that it stays right.
"""

import sqlite3

from monitor._store.migrations import from_1, from_2

_MIGRATIONS = [from_1.migrate, from_2.migrate]
STATE_VERSION = len(_MIGRATIONS) + 1


def migrate(db: sqlite3.Connection) -> None:
    """Inside the caller's transaction, so that a failure leaves the file as it was."""
    (version,) = db.execute("pragma user_version").fetchone()
    for number, step in enumerate(_MIGRATIONS[version - 1 :], version + 1):
        step(db)
        db.execute(f"pragma user_version = {number}")
