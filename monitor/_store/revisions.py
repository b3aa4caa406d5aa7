"""The revisions of closed periods that later ones have replaced."""

import sqlite3
import zlib

from monitor._data.periods import SolvedPeriod
from monitor._store import codec

TABLE = """
create table revisions (
    kind text, first integer, revision integer, period blob, primary key (kind, first, revision));
"""


class Revisions:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, period: SolvedPeriod) -> None:
        blob = zlib.compress(codec.encode(period), level=1)
        row = (period.kind, period.first, period.revision, blob)
        self._db.execute("insert or ignore into revisions values (?, ?, ?, ?)", row)

    def get(self, kind: str, first: int, revision: int) -> SolvedPeriod | None:
        query = "select period from revisions where (kind, first, revision) = (?, ?, ?)"
        row = self._db.execute(query, (kind, first, revision)).fetchone()
        return row and codec.decode(zlib.decompress(row[0]), SolvedPeriod)

    def next_number(self, kind: str, first: int) -> int:
        """No number is used twice, even after a restore."""
        query = "select max(revision) + 1 from revisions where (kind, first) = (?, ?)"
        return self._db.execute(query, (kind, first)).fetchone()[0] or 0

    def take_from(self, other: "Revisions") -> None:
        rows = other._db.execute("select * from revisions")
        self._db.executemany("insert or ignore into revisions values (?, ?, ?, ?)", rows)
