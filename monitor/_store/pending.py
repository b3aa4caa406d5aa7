"""Records that wait for a label."""

import sqlite3
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import inf

from monitor._config.stream import AuditConfig
from monitor._data.counters import Counters
from monitor._data.label_rows import LabelRows
from monitor._store import codec
from monitor._store.blocks import RowBlocks, table_of_blocks
from monitor._store.ids import IdIndex, hashes_of

TABLE = f"""
create table pending (first integer primary key, time integer, hashes blob, rows integer);
create table taken (number integer primary key);
{table_of_blocks("pending_rows")}
"""
_BLOCK = 1024


class Pending:
    """Records are numbered as they come. Hashes outlast their records by one more turnover, so
    that a label can be known to be too late."""

    def __init__(self, db: sqlite3.Connection, config: AuditConfig, counters: Counters) -> None:
        self._db = db
        self._most = config.max_records
        self._emptied = 0
        self.rows = RowBlocks(db, "pending_rows", counters)

    @cached_property
    def index(self) -> IdIndex:
        index = IdIndex(self._most)
        for first, blob in self._db.execute("select first, hashes from pending order by first"):
            index.add(first, codec.decode(blob))
        return index

    def hold(self, ids: Sequence[str], rows: LabelRows | None, now: int) -> None:
        """Keep records for their labels. Without ``rows``, only note that they came and went."""
        index = self.index
        for at in range(0, len(ids), _BLOCK):
            hashes = hashes_of(ids[at : at + _BLOCK])
            entry = (index.end, now, codec.encode(hashes), 0 if rows is None else len(hashes))
            self._db.execute("insert into pending values (?, ?, ?, ?)", entry)
            if rows is not None:
                self.rows.write(index.end, rows[at : at + _BLOCK])
            index.add(index.end, hashes)
        self.sweep(-inf)

    def first_waiting(self, numbers: list[int]) -> int | None:
        """The first of these records that still waits."""
        query = (
            "select rows and not exists (select 1 from taken where number = :number) "
            "from pending where first <= :number order by first desc limit 1"
        )
        for number in (n for n in numbers if n >= self.index.end - self._most):
            if (self._db.execute(query, {"number": number}).fetchone() or [False])[0]:
                return number
        return None

    def release(self, numbers: Iterable[int]) -> None:
        """From now on these records do not wait."""
        self._db.executemany("insert or ignore into taken values (?)", zip(numbers))

    def sweep(self, before: float) -> None:
        """Delete the records that came before a time, and those past the limit."""
        db = self._db
        newest = self.index.end
        query = "select first, time from pending where first >= ? order by first limit 2"
        while blocks := db.execute(query, [self._emptied]).fetchall():
            first, time = blocks[0]
            end = blocks[1][0] if blocks[1:] else newest
            if end > newest - self._most and time >= before:
                break
            db.execute("update pending set rows = 0 where first = ?", [first])
            self.rows.drop_before(end)
            self._emptied = end
        if forgotten := self.index.forget_before(newest - 2 * self._most):
            db.execute("delete from pending where first < ?", [forgotten])
            db.execute("delete from taken where number < ?", [forgotten])
