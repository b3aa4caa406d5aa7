"""Joins labels to records by id, in tables on disk that are bounded by age and size."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any

from monitor._config.stream import AuditConfig
from monitor._snapshot import Counters
from monitor._store.pending import Pending

TABLES = """
create table waiting (
    seq integer primary key, id text unique, time integer, label integer, weight real);
create table review (
    seq integer primary key, id text unique, time integer, record blob,
    ts integer, chance real, rank real);
"""
# Rows are deleted in this many runs for each turnover, which is far cheaper than one by one.
_SWEEPS = 64
_AT_ONCE = 900


class LabelOutcome(StrEnum):
    """What became of a label. The values are metric labels."""

    INLINE = "inline"
    JOINED = "joined"
    WAITING = "waiting"
    REPEATED = "repeated"
    CORRECTED = "corrected"
    EXPIRED = "expired"
    UNKNOWN = "unknown"
    REJECTED = "rejected"


class ReviewOutcome(StrEnum):
    """What became of a record that was chosen for review. The values are metric labels."""

    CHOSEN = "chosen"
    LABELLED = "labelled"
    UNLABELLED = "unlabelled"


class JoinStore:
    """``pending`` has records without a label, ``review`` those that were chosen to get one, and
    ``waiting`` labels without a record."""

    def __init__(self, db: sqlite3.Connection, config: AuditConfig, counters: Counters) -> None:
        self._db = db
        self._config = config
        self.pending = Pending(db, config)
        self.outcomes = counters.labels
        self.reviews = counters.reviews

    @property
    def has_early_labels(self) -> bool:
        return bool(self._db.execute("select 1 from waiting limit 1").fetchone())

    def claim(self, ids: Sequence[str | None]) -> dict[str, tuple[int, float | None]]:
        """Takes the labels that were waiting for these ids."""
        found = {id_: (a, b) for id_, a, b in self._select("id, label, weight", "waiting", ids)}
        self._db.executemany("delete from waiting where id = ?", zip(found))
        self.outcomes[LabelOutcome.JOINED] += len(found)
        return found

    def choose(self, rows: Iterable[tuple[str, int, bytes, int, float, float]]) -> None:
        """Of two records with one id, the first is kept."""
        query = "insert or ignore into review values (null, ?, ?, ?, ?, ?, ?)"
        self.reviews[ReviewOutcome.CHOSEN] += self._db.executemany(query, rows).rowcount

    def queue(self, limit: int | None, now: int) -> list[tuple[str, int, float]]:
        """Each record's id, time and chance. The order is random, and stays the same."""
        self.sweep(now)
        query = "select id, ts, chance from review order by rank limit ?"
        return self._db.execute(query, [limit or -1]).fetchall()

    def take(self, id_: str, numbers: list[int], now: int) -> tuple[bytes, bool] | None:
        """The waiting record with this id, and whether it was chosen for review. ``numbers`` are
        what ``pending`` found for it."""
        query = "delete from review where id = ? returning record"
        if rows := self._db.execute(query, [id_]).fetchall():
            return rows[0][0], True
        record = self.pending.take(numbers, now)
        return (record, False) if record else None

    def wait(self, id_: str, label: int, weight: float | None, now: int) -> None:
        old = self._db.execute("select label from waiting where id = ?", [id_]).fetchone()
        again = LabelOutcome.REPEATED if old == (label,) else LabelOutcome.CORRECTED
        self.outcomes[again if old else LabelOutcome.WAITING] += 1
        self._db.execute(
            "insert into waiting values (null, ?, ?, ?, ?) "
            "on conflict (id) do update set label = excluded.label",
            [id_, now, label, weight],
        )

    def clear(self) -> None:
        self.pending.clear()
        self.reviews[ReviewOutcome.UNLABELLED] += self._db.execute("delete from review").rowcount
        self._db.execute("delete from waiting")

    def sweep(self, now: int) -> None:
        """Deletes what is past its bounds."""
        db = self._db
        config = self._config
        self.pending.sweep(now)
        if last := self._excess("review", config.max_labels, now):
            gone = [
                id_
                for (id_,) in db.execute("delete from review where seq <= ? returning id", [last])
            ]
            self.reviews[ReviewOutcome.UNLABELLED] += len(gone)
            self.pending.hold(gone, None, now)
        if last := self._excess("waiting", config.max_labels, now):
            dropped = db.execute("delete from waiting where seq <= ?", [last]).rowcount
            self.outcomes[LabelOutcome.UNKNOWN] += dropped

    def _excess(self, table: str, most: int, now: int) -> int:
        """The last row to delete, or 0 while too little is past the bounds to be worth it."""
        first = self._db.execute(f"select seq, time from {table} order by seq limit 1").fetchone()
        if first is None:
            return 0
        last = self._last(table)
        retention = self._config.retention
        if first[1] < now - retention - retention // _SWEEPS:
            query = f"select seq from {table} where time >= ? order by seq limit 1"
            (young,) = self._db.execute(query, [now - retention]).fetchone() or [last + 1]
            return int(max(young - 1, last - most))
        return last - most if last - first[0] >= most + most // _SWEEPS else 0

    def _last(self, table: str) -> int:
        return int(self._db.execute(f"select max(seq) from {table}").fetchone()[0] or 0)

    def _select(self, columns: str, table: str, ids: Sequence[Any]) -> Iterator[Any]:
        for at in range(0, len(ids), _AT_ONCE):
            part = list(ids[at : at + _AT_ONCE])
            marks = ",".join("?" * len(part))
            yield from self._db.execute(
                f"select {columns} from {table} where id in ({marks})", part
            )
