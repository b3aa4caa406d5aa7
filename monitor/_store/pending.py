"""Records that wait for a label: on disk in blocks, and found by hashes of their ids in memory.

An index of random ids on disk would be rewritten nearly whole by every commit.
"""

import sqlite3
from array import array
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple
from zlib import crc32

import numpy as np
from msgspec import Raw

from mlquantify.typing import Array
from monitor._config.stream import AuditConfig
from monitor._store import codec

TABLE = """
create table pending (first integer primary key, time integer, hashes blob, records blob);
create table taken (number integer primary key);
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


class _Block(NamedTuple):
    first: int = 0
    time: int = 0
    records: Sequence[Raw] = ()


class Pending:
    """Records are numbered as they come. Hashes outlast their records by one more turnover, so
    that a label can be known to be too late."""

    def __init__(self, db: sqlite3.Connection, config: AuditConfig) -> None:
        self._db = db
        self._config = config
        self._runs: list[_Run] | None = None
        self._newest = array("Q")
        self._next = self._emptied = 0
        self._opened = _Block()
        """The last that was read, since labels mostly come in their records' order."""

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

    def hold(self, ids: Sequence[str], records: Sequence[Any] | None, now: int) -> None:
        """Without ``records``, it only notes that these ids have come and gone."""
        self._index()
        for at in range(0, len(ids), _BLOCK):
            hashes = hashes_of(ids[at : at + _BLOCK])
            block = records and codec.encode(records[at : at + _BLOCK])
            row = (self._next, now, codec.encode(hashes), block)
            self._db.execute("insert into pending values (?, ?, ?, ?)", row)
            self._note(hashes)

    def find(self, ids: Sequence[str]) -> list[list[int]]:
        """The numbers of the records with each id, oldest first."""
        hashes = hashes_of(ids)
        found = [list[int]() for _ in ids]
        for run in (*self._index(), self._sorted()):
            starts, ends = (np.searchsorted(run.hashes, hashes, side) for side in _SIDES)
            for i in np.flatnonzero(ends > starts).tolist():
                found[i] += (run.first + run.places[starts[i] : ends[i]].astype(int)).tolist()
        return found

    def take(self, numbers: list[int], now: int) -> bytes | None:
        """The first of these records that still waits."""
        query = (
            "select first, time, records from pending where first <= ? order by first desc limit 1"
        )
        for number in (n for n in numbers if n >= self._next - self._config.max_records):
            if not 0 <= number - self._opened.first < len(self._opened.records):
                first, time, block = self._db.execute(query, [number]).fetchone() or (0, 0, None)
                self._opened = _Block(first, time, codec.decode(block, list[Raw]) if block else [])
            first, time, records = self._opened
            if records and time >= now - self._config.retention:
                if not self._db.execute(
                    "insert or ignore into taken values (?)", [number]
                ).rowcount:
                    return None
                return codec.encode(records[number - first])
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
            db.execute("update pending set records = null where first = ?", [first])
            self._emptied = end
        while runs and (end := runs[0].first + len(runs[0].hashes)) <= self._next - 2 * most:
            db.execute("delete from pending where first < ?", [end])
            db.execute("delete from taken where number < ?", [end])
            del runs[0]

    def clear(self) -> None:
        self._db.execute("delete from pending")
        self._db.execute("delete from taken")
        self._opened = _Block()
        self._runs = []
        self._newest = array("Q")


_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
