"""The records that reviewers are asked about. One stays until nobody owes it an answer."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from monitor._config.stream import AuditConfig
from monitor._data.answers import ReviewEntry, ReviewOutcome
from monitor._data.counters import Counters
from monitor._store import codec
from monitor._store.blocks import RowBlocks, table_of_blocks
from monitor._store.bounds import excess

TABLE = f"""
create table review (
    seq integer primary key, id text unique, time integer, record integer,
    ts integer, chance real, rank real, carried blob,
    is_open integer default 1, owed text, gold_chance real default 1);
create index review_by_record on review (record) where record is not null;
{table_of_blocks("review_rows")}
"""
_CUT = "…"


class Chosen(NamedTuple):
    id: str
    time: int
    record: int
    """Its number among the queue's rows."""
    ts: int
    chance: float
    rank: float
    carried: bytes | None


class Needs(NamedTuple):
    """Of a record that has a label row."""

    is_open: bool
    """Whether it is without any answer, since all have been withdrawn."""
    is_undrawn: bool
    owed: list[str]
    gold_chance: float


class ReviewQueue:
    def __init__(self, db: sqlite3.Connection, config: AuditConfig, counters: Counters) -> None:
        self._db = db
        self._config = config
        self._counts = counters.reviews
        self.rows = RowBlocks(db, "review_rows", counters)
        """The chosen records, until they have label rows."""
        self._owed: dict[str, int] | None = None

    def choose(self, rows: Iterable[Chosen]) -> None:
        """Add records. Of two with one id, the first is kept."""
        query = f"insert or ignore into review ({', '.join(Chosen._fields)}) values (?,?,?,?,?,?,?)"
        self._counts[ReviewOutcome.CHOSEN] += self._db.executemany(query, rows).rowcount

    def record(self, id_: str) -> int | None:
        """The number of a chosen record which has no label row yet."""
        row = self._db.execute("select record from review where id = ?", [id_]).fetchone()
        return row[0] if row else None

    def update(self, id_: str, needs: Needs, ts: int, weight: float, now: int) -> None:
        """Note what a record still needs. ``weight`` is 1 over its chance of being judged."""
        db = self._db
        old = db.execute("select is_open from review where id = ?", [id_]).fetchone()
        was_open = bool(old and old[0])
        self._counts[ReviewOutcome.LABELLED] += was_open and not needs.is_open
        self._counts[ReviewOutcome.CHOSEN] += needs.is_open and not was_open
        self._owed = None
        if not (needs.is_open or needs.is_undrawn or needs.owed):
            db.execute("delete from review where id = ?", [id_])
            return
        if not old:
            query = "insert into review (id, time, ts, chance, rank) values (?, ?, ?, ?, ?)"
            db.execute(query, [id_, now, ts, 1 / weight, crc32(id_.encode()[::-1]) / 2**32])
        owed = json.dumps(needs.owed) if needs.owed else None
        db.execute(
            "update review set (record, is_open, owed, gold_chance) = (null, ?, ?, ?) where id = ?",
            [needs.is_open, owed, needs.gold_chance, id_],
        )

    def drop(self, ids: Iterable[str | None]) -> None:
        query = "delete from review where id = ? returning is_open"
        for id_ in ids:
            self._counts[ReviewOutcome.UNLABELLED] += sum(
                is_open for (is_open,) in self._db.execute(query, [id_]).fetchall()
            )
        self._owed = None

    def entries(self, with_open: bool, names: list[str], limit: int | None) -> list[ReviewEntry]:
        """A list, in a random order that stays the same. A gold list has no open records."""
        query = (
            "select id, ts, chance * iif(:open, 1, gold_chance), carried from review "
            "where (is_open and :open) or exists (select 1 from json_each(owed) "
            "where value in (select value from json_each(:names))) order by rank limit :limit"
        )
        rows = self._db.execute(
            query, {"open": with_open, "names": json.dumps(names), "limit": limit or -1}
        )
        return [
            ReviewEntry(id_, ts, chance, codec.decode(blob) if blob else {})
            for id_, ts, chance, blob in rows
        ]

    def answered(self) -> list[str]:
        return [id_ for (id_,) in self._db.execute("select id from review where not is_open")]

    def owed(self) -> dict[str, int]:
        """By reviewer, apart from the records that nobody has answered."""
        if self._owed is None:
            query = "select value, count(*) from review, json_each(owed) group by value"
            self._owed = dict(self._db.execute(query))
        return self._owed

    def padded(self, id_: str) -> str | None:
        """An id that is this one with zeros before it."""
        query = "select id from review where id >= '0' and id < '1' and ltrim(id, '0') = ? limit 1"
        row = self._db.execute(query, [id_]).fetchone()
        return row[0] if row else None

    def has_expired(self, now: int) -> bool:
        return bool(excess(self._db, "review", self._config, now))

    def sweep(self, now: int) -> list[str]:
        """Delete what is past its bounds, and give the ids that never had a label row."""
        last = excess(self._db, "review", self._config, now)
        unanswered = self._delete(last) if last else []
        query = "select min(record) from review where record is not null"
        (oldest,) = self._db.execute(query).fetchone()
        self.rows.drop_before(inf if oldest is None else oldest)
        return unanswered

    def clear(self) -> None:
        self._delete(1 << 62)
        self.rows.drop_before(inf)

    def _delete(self, last: int) -> list[str]:
        query = "delete from review where seq <= ? returning id, is_open, record is not null"
        rows = self._db.execute(query, [last]).fetchall()
        self._counts[ReviewOutcome.UNLABELLED] += sum(is_open for _, is_open, _ in rows)
        self._owed = None
        return [id_ for id_, _, is_new in rows if is_new]


def carried_blob(fields: Sequence[str], values: Sequence[Any], most: int) -> bytes:
    """Encode carried values. They share ``most`` bytes, and the longest are cut short.

    >>> codec.decode(carried_blob(["url", "text"], ["a/b", "é" * 50], 12))
    {'url': 'a/b', 'text': 'ééé…'}
    """
    plain = [_plain(value) for value in values]
    texts = [
        x.encode(errors="replace") if isinstance(x, str) else msgspec.json.encode(x) for x in plain
    ]
    for done, at in enumerate(sorted(range(len(texts)), key=lambda at: len(texts[at]))):
        room = most // (len(texts) - done)
        if len(texts[at]) > room:
            plain[at] = (
                texts[at][: max(room - len(_CUT.encode()), 0)].decode(errors="ignore") + _CUT
            )
        most -= min(len(texts[at]), room)
    return codec.encode(dict(zip(fields, plain, strict=True)))


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if value is msgspec.UNSET:
        return None
    try:
        plain = msgspec.json.decode(msgspec.json.encode(value))
        msgspec.msgpack.encode(plain)  # which refuses a whole number of over 64 bits
    except (TypeError, ValueError, OverflowError):
        return ascii(value)
    return plain
