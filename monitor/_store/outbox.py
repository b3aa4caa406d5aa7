"""Windows that have closed, until the sink has them."""

import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

from monitor._store import codec

TABLE = "create table outbox (seq integer primary key autoincrement, rows blob);"


class WindowRows(NamedTuple):
    """One window, as rows of the tidy table."""

    segment_by: tuple[str, ...]
    rows: list[list[Any]]


class Outbox:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __len__(self) -> int:
        ends = "(select max(seq) from outbox) - (select min(seq) from outbox) + 1"
        return int(self._db.execute(f"select {ends}").fetchone()[0] or 0)

    def add(self, window: WindowRows) -> None:
        if window.rows:
            self._db.execute("insert into outbox values (null, ?)", [codec.encode(window)])

    def last(self, most_bytes: float) -> int:
        """The number of the window at which the oldest add up to this size, or of the newest."""
        last = 0
        query = "select seq, length(rows) from outbox order by seq"
        for last, size in self._db.execute(query):  # noqa: B007
            if (most_bytes := most_bytes - size) <= 0:
                break
        return last

    def through(self, last: int) -> Iterator[WindowRows]:
        query = "select rows from outbox where seq <= ? order by seq"
        return (codec.decode(blob, WindowRows) for (blob,) in self._db.execute(query, [last]))

    def drop_through(self, last: int) -> None:
        self._db.execute("delete from outbox where seq <= ?", [last])
