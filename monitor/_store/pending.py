"""Records that wait for a label: on disk in blocks, and numbers by hashes of their ids in memory.

An index of random ids on disk would be rewritten nearly whole by every commit.
"""

import sqlite3
from array import array
from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple
from zlib import crc32

import numpy as np

from mlquantify.typing import Array
from monitor._config.stream import AuditConfig
from monitor._data.counters import Counters
from monitor._data.label_rows import LabelRows
from monitor._store import codec
from monitor._store.blocks import RowBlocks, table_of_blocks

TABLE = f"""
create table pending (first integer primary key, time integer, hashes blob, rows integer);
create table taken (number integer primary key);
{table_of_blocks("pending_rows")}
"""
_BLOCK = 1024
_RUN = 1 << 16


def hashes_of(ids: Iterable[str]) -> Array:
    data = map(str.encode, ids)
    return np.fromiter((crc32(id_) << 32 | crc32(id_[::-1]) for id_ in data), "<u8")


class _Run(NamedTuple):
    first: int
    hashes: Array
    """Sorted."""
    places: Array


class Pending:
    """Records are numbered as they come. Hashes outlast their records by one more turnover, so
    that a label can be known to be too late."""

    def __init__(self, db: sqlite3.Connection, config: AuditConfig, counters: Counters) -> None:
        self._db = db
        self._config = config
        self._runs: list[_Run] | None = None
        self._newest = array("Q")
        self._next = 0
        self._emptied = 0
        self.rows = RowBlocks(db, "pending_rows", counters)

    def _index(self) -> list[_Run]:
        if self._runs is None:
            self._runs = []
            for first, blob in self._db.execute("select first, hashes from pending order by first"):
                self._next = first
                self._note(codec.decode(blob))
        return self._runs

    def _note(self, hashes: Array) -> None:
        self._newest.frombytes(hashes.tobytes())
        self._next += len(hashes)
        if len(self._newest) >= min(_RUN, self._config.max_records):
            self._index().append(self._sorted())
            self._newest = array("Q")

    def _sorted(self) -> _Run:
        order = np.argsort(hashes := np.array(self._newest, "<u8"), kind="stable")
        return _Run(self._next - len(hashes), hashes[order], order.astype(np.uint32))

    def hold(self, ids: Sequence[str], rows: LabelRows | None, now: int) -> None:
        """Keep records for their labels. Without ``rows``, only note that they came and went."""
        self._index()
        for at in range(0, len(ids), _BLOCK):
            hashes = hashes_of(ids[at : at + _BLOCK])
            entry = (self._next, now, codec.encode(hashes), 0 if rows is None else len(hashes))
            self._db.execute("insert into pending values (?, ?, ?, ?)", entry)
            if rows is not None:
                self.rows.write(self._next, rows[at : at + _BLOCK])
            self._note(hashes)

    def find(self, ids: Sequence[str]) -> list[list[int]]:
        """The numbers of the records with each id, oldest first."""
        hashes = hashes_of(ids)
        numbers = [list[int]() for _ in ids]
        for run in (*self._index(), self._sorted()):
            starts = np.searchsorted(run.hashes, hashes, "left")
            ends = np.searchsorted(run.hashes, hashes, "right")
            for i in np.flatnonzero(ends > starts).tolist():
                numbers[i] += (run.first + run.places[starts[i] : ends[i]].astype(int)).tolist()
        return numbers

    def claim(self, numbers: list[int], now: int) -> int | None:
        """The first of these records that still waits. From now on it does not."""
        query = "select rows, time from pending where first <= ? order by first desc limit 1"
        for number in (n for n in numbers if n >= self._next - self._config.max_records):
            rows, time = self._db.execute(query, [number]).fetchone() or (0, 0)
            if rows and time >= now - self._config.retention:
                inserted = self._db.execute("insert or ignore into taken values (?)", [number])
                return number if inserted.rowcount else None
        return None

    def sweep(self, now: int) -> None:
        db = self._db
        runs = self._index()
        most = self._config.max_records
        query = "select first, time from pending where first >= ? order by first limit 2"
        while blocks := db.execute(query, [self._emptied]).fetchall():
            first, time = blocks[0]
            end = blocks[1][0] if blocks[1:] else self._next
            if end > self._next - most and time >= now - self._config.retention:
                break
            db.execute("update pending set rows = 0 where first = ?", [first])
            self.rows.drop_before(end)
            self._emptied = end
        while runs and (end := runs[0].first + len(runs[0].hashes)) <= self._next - 2 * most:
            db.execute("delete from pending where first < ?", [end])
            db.execute("delete from taken where number < ?", [end])
            del runs[0]

    def clear(self) -> None:
        self._db.execute("delete from pending")
        self._db.execute("delete from taken")
        self.rows.drop_before(inf)
        self._runs = []
        self._newest = array("Q")
