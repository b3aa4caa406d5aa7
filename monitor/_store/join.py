"""Joins labels to records by id, in tables on disk that are bounded by age and size."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from itertools import repeat
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from monitor._config.stream import AuditConfig
from monitor._store import codec

TABLES = """
create table pending (
    seq integer primary key, id text unique, time integer, record blob);
create table labelled (
    seq integer primary key, id text unique, time integer, record blob,
    label integer, weight real);
create table waiting (
    seq integer primary key, id text unique, time integer, label integer, weight real);
create table expired (seq integer primary key, hashes blob);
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


class Entry(NamedTuple):
    """A labelled record. A weight of NaN or None leaves the record's own."""

    record: bytes
    label: int
    weight: float | None


class JoinStore:
    """``pending`` has records without a label, and ``waiting`` labels without a record."""

    def __init__(self, db: sqlite3.Connection, config: AuditConfig, outcomes: Counter[str]) -> None:
        self._db, self._config, self.outcomes = db, config, outcomes

    def claim(self, ids: Sequence[str | None]) -> dict[str, tuple[int, float | None]]:
        """Takes the labels that were waiting for these ids."""
        if not self._db.execute("select 1 from waiting limit 1").fetchone():
            return {}
        found = {id_: (a, b) for id_, a, b in self._select("id, label, weight", "waiting", ids)}
        self._db.executemany("delete from waiting where id = ?", zip(found))
        self.outcomes[LabelOutcome.JOINED] += len(found)
        return found

    def hold(self, ids: Iterable[Any], records: Iterable[bytes], now: int) -> None:
        """Of two records with one id, the first is kept."""
        self._db.executemany(
            "insert or ignore into pending values (null, ?, ?, ?)",
            zip(ids, repeat(now), records),
        )

    def keep(self, ids: Iterable[str | None], entries: Iterable[Entry], now: int) -> None:
        self._db.executemany(
            "insert or ignore into labelled values (null, ?, ?, ?, ?, ?)",
            ((id_, now, *entry) for id_, entry in zip(ids, entries, strict=False)),
        )

    def join(
        self, labels: Iterable[tuple[str, int, float | None]], now: int
    ) -> tuple[list[Entry], list[Entry]]:
        """The entries that these labels add, and those that they withdraw."""
        db, added, withdrawn, unmatched = self._db, list[Entry](), list[Entry](), []
        oldest = (self._last("pending") - self._config.max_records, now - self._config.retention)
        for id_, label, weight in labels:
            known = "select record, label, weight from labelled where id = ?"
            held = "delete from pending where id = ? returning record, seq, time"
            if row := db.execute(known, [id_]).fetchone():
                if (old := Entry(*row)).label == label:
                    self.outcomes[LabelOutcome.REPEATED] += 1
                    continue
                db.execute("update labelled set label = ? where id = ?", [label, id_])
                withdrawn.append(old)
                added.append(old._replace(label=label))
                self.outcomes[LabelOutcome.CORRECTED] += 1
            elif not (rows := db.execute(held, [id_]).fetchall()):
                unmatched.append((id_, label, weight))
            elif rows[0][1] > oldest[0] and rows[0][2] >= oldest[1]:
                added.append(Entry(rows[0][0], label, weight))
                self.keep([id_], added[-1:], now)
                self.outcomes[LabelOutcome.JOINED] += 1
            else:
                self.outcomes[LabelOutcome.EXPIRED] += 1
        self._wait(unmatched, now)
        return added, withdrawn

    def _wait(self, labels: list[tuple[str, int, float | None]], now: int) -> None:
        if not labels:
            return
        hashes, gone = _hashes(id_ for id_, *_ in labels), np.zeros(len(labels), dtype=bool)
        for (blob,) in self._db.execute("select hashes from expired"):
            known = codec.decode(blob)
            gone |= known[np.searchsorted(known, hashes) % len(known)] == hashes
        for (id_, label, weight), is_gone in zip(labels, gone.tolist(), strict=True):
            if is_gone:
                self.outcomes[LabelOutcome.EXPIRED] += 1
                continue
            old = self._db.execute("select label from waiting where id = ?", [id_]).fetchone()
            again = LabelOutcome.REPEATED if old == (label,) else LabelOutcome.CORRECTED
            self.outcomes[again if old else LabelOutcome.WAITING] += 1
            self._db.execute(
                "insert into waiting values (null, ?, ?, ?, ?) "
                "on conflict (id) do update set label = excluded.label",
                [id_, now, label, weight],
            )

    def clear(self) -> None:
        for table in ("pending", "labelled", "waiting", "expired"):
            self._db.execute(f"delete from {table}")

    def sweep(self, now: int) -> None:
        """Deletes what is past its bounds. Hashes of the ids stay for one more turnover."""
        db, config = self._db, self._config
        if last := self._excess("pending", config.max_records, now):
            ids = db.execute("select id from pending where seq <= ?", [last])
            blob = codec.encode(np.sort(_hashes(id_ for (id_,) in ids)))
            db.execute("insert into expired values (null, ?)", [blob])
            db.execute("delete from expired where seq <= ?", [self._last("expired") - _SWEEPS])
            db.execute("delete from pending where seq <= ?", [last])
        if last := self._excess("waiting", config.max_labels, now):
            dropped = db.execute("delete from waiting where seq <= ?", [last]).rowcount
            self.outcomes[LabelOutcome.UNKNOWN] += dropped
        if last := self._excess("labelled", config.max_labels, None):
            db.execute("delete from labelled where seq <= ?", [last])

    def _excess(self, table: str, most: int, now: int | None) -> int:
        """The last row to delete, or 0 while too little is past the bounds to be worth it."""
        first = self._db.execute(f"select seq, time from {table} order by seq limit 1").fetchone()
        if first is None:
            return 0
        last, retention = self._last(table), self._config.retention
        if now is not None and first[1] < now - retention - retention // _SWEEPS:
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


def _hashes(ids: Iterable[str]) -> Any:
    data = map(str.encode, ids)
    return np.fromiter((crc32(id_) << 32 | crc32(id_[::-1]) for id_ in data), "<u8")
