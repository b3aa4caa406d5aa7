"""The records that reviewers are asked about. One stays until nobody owes it an answer."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from math import inf
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from monitor._config.stream import AuditConfig
from monitor._data.answers import ReviewEntry, ReviewOutcome
from monitor._data.counters import Counters
from monitor._store import codec
from monitor._store.blocks import RowBlocks, table_of_blocks

TABLE = f"""
create table review (
    seq integer primary key, id text unique, time integer, record integer,
    ts integer, chance real, rank real, carried blob,
    is_open integer default 1, owed text, gold_chance real default 1, label_row integer);
create index review_by_time on review (time);
create index review_by_record on review (record) where record is not null;
{table_of_blocks("review_rows")}
"""
_CUT = "…"
_IN_LIST = """time >= :since and ((is_open and :open) or (owed is not null and exists (
    select 1 from json_each(owed) where value in (select value from json_each(:names)))))"""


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
    """Whether its answers have been withdrawn, are missing or leave some label out."""
    must_stay: bool
    """Whether it stays though nobody owes an answer, as until its draw."""
    owed: list[str]
    gold_chance: float
    may_be_disputed: bool
    """Whether a lead may yet need its carried text."""


class Listed(NamedTuple):
    """A record in the queue. It has one of the two numbers."""

    ts: int
    record: int | None
    label_row: int | None


class Place(NamedTuple):
    """Where a record stands in the lists."""

    id: str
    ts: int
    since: tuple[int, int]
    """It orders the records by when they were listed."""
    rank: float
    is_open: bool
    owed: list[str]


class ReviewQueue:
    def __init__(self, db: sqlite3.Connection, config: AuditConfig, counters: Counters) -> None:
        self._db = db
        self._config = config
        self._counts = counters.reviews
        self.rows = RowBlocks(db, "review_rows", counters)
        """The chosen records, until they have label rows."""
        self._owed: dict[str, int] | None = None
        self.changes = 0
        """It rises whenever a list may have changed."""
        self.has_erased = False
        """Whether carried text has been deleted, which SQLite's log may still hold."""

    @property
    def room(self) -> int:
        """How many more records may be chosen."""
        counts = self._counts
        waiting = counts[ReviewOutcome.CHOSEN] - counts[ReviewOutcome.LABELLED]
        return max(self._config.max_labels - waiting + counts[ReviewOutcome.UNLABELLED], 0)

    def choose(self, rows: Iterable[Chosen]) -> None:
        """Add records. Of two with one id, the first is kept."""
        query = f"insert or ignore into review ({', '.join(Chosen._fields)}) values (?,?,?,?,?,?,?)"
        self._counts[ReviewOutcome.CHOSEN] += self._db.executemany(query, rows).rowcount
        self.changes += 1

    def repoint(self, id_: str, ts: int, record: int) -> None:
        """Give a chosen record another row, since it has been counted again."""
        self._db.execute("update review set (ts, record) = (?, ?) where id = ?", (ts, record, id_))
        self.changes += 1

    def between(self, start: float, end: float) -> dict[str, Listed]:
        """The listed records from these times."""
        query = "select id, ts, record, label_row from review where ts >= ? and ts < ?"
        return {id_: Listed(*rest) for id_, *rest in self._db.execute(query, (start, end))}

    def listed(self, id_: str) -> Listed | None:
        row = self._db.execute("select ts, record, label_row from review where id = ?", [id_])
        return next(starmap(Listed, row), None)

    def place(self, id_: str) -> Place | None:
        return next(self._places("id = ?", [id_]), None)

    def above(self, checker: str | None, rank: float, since: int) -> Iterator[Place]:
        """The records above a rank, in a gold reviewer's list or else among those that nothing is
        known of."""
        is_owed = "exists (select 1 from json_each(owed) where value = ?)"
        condition = is_owed if checker else "record is not null and ? is null"
        return self._places(f"{condition} and rank < ? and time >= ?", [checker, rank, since])

    def _places(self, condition: str, values: list[Any]) -> Iterator[Place]:
        query = f"select id, ts, time, seq, rank, is_open, owed from review where {condition}"
        for id_, ts, time, seq, rank, is_open, owed in self._db.execute(query, values).fetchall():
            yield Place(id_, ts, (time, seq), rank, bool(is_open), json.loads(owed or "[]"))

    def update(self, id_: str, needs: Needs, row: int, ts: int, weight: float, now: int) -> None:
        """Note what a label row's record still needs. ``weight`` is 1 over its chance of being
        judged. Another record that is listed under the same id keeps its place."""
        db = self._db
        old = db.execute(
            "select is_open, ts, owed, time, carried is not null from review where id = ?", [id_]
        ).fetchone()
        if old and old[1] != ts:
            return
        was_open = bool(old and old[0])
        self._counts[ReviewOutcome.LABELLED] += was_open and not needs.is_open
        self._counts[ReviewOutcome.CHOSEN] += needs.is_open and not was_open
        keeps_text = needs.may_be_disputed and old and old[4]
        if not (needs.is_open or needs.must_stay or needs.owed or keeps_text):
            if old:
                self._delete("id = ?", id_)
            return
        if not old:
            query = "insert into review (id, time, ts, chance, rank) values (?, ?, ?, ?, ?)"
            db.execute(query, [id_, now, ts, 1 / weight, crc32(id_.encode()[::-1]) / 2**32])
        owed = json.dumps(needs.owed) if needs.owed else None
        # Whoever is newly asked has all of `retention` to answer.
        time = old[3] if old and set(needs.owed) <= set(json.loads(old[2] or "[]")) else now
        db.execute(
            "update review set (record, label_row, is_open, owed, gold_chance, time) = "
            "(null, ?, ?, ?, ?, ?) where id = ?",
            [row, needs.is_open, owed, needs.gold_chance, time, id_],
        )
        self._owed = None
        self.changes += 1

    def drop(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            self._give_up("id = ?", id_)

    def entries(
        self,
        with_open: bool,
        names: list[str],
        limit: int | None,
        since: int,
        without: Sequence[str] = (),
        first: str | None = None,
    ) -> list[ReviewEntry]:
        """A list, in a random order that stays the same. A gold list has no open records."""
        query = (
            f"select id, ts, iif(:open, chance, null), carried from review where {_IN_LIST} "
            "and id not in (select value from json_each(:without)) "
            "order by id is not :first, rank limit :limit"
        )
        chosen = {"limit": limit or -1, "without": json.dumps(without), "first": first}
        rows = self._db.execute(query, _list(with_open, names, since) | chosen)
        return [
            ReviewEntry(id_, ts, chance, codec.decode(blob) if blob else {})
            for id_, ts, chance, blob in rows
        ]

    def times(self, with_open: bool, names: list[str], since: int) -> list[int]:
        """Those of a list's records."""
        query = f"select ts from review where {_IN_LIST}"
        return [ts for (ts,) in self._db.execute(query, _list(with_open, names, since))]

    def carry_again(self, id_: str, fields: dict[str, str]) -> None:
        """Give a record its fields back, once an answer has been undone."""
        query = "update review set carried = ? where id = ? and carried is null"
        self.changes += self._db.execute(query, (codec.encode(fields), id_)).rowcount

    def label_rows(self) -> list[int]:
        """The numbers of those that are listed."""
        query = "select label_row from review where label_row is not null"
        return [number for (number,) in self._db.execute(query)]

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

    def has_any_before(self, time: int, with_text: bool = False) -> bool:
        query = "select 1 from review where time < ? and (carried is not null or not ?) limit 1"
        return bool(self._db.execute(query, (time, with_text)).fetchone())

    def erase_text_before(self, time: int) -> None:
        query = "update review set carried = null where time < ? and carried is not null"
        if self._db.execute(query, [time]).rowcount:
            self.has_erased = True
            self.changes += 1

    def sweep(self, before: int) -> list[str]:
        """Give up the records that were listed before a time. It gives the ids of those that never
        had a label row."""
        unanswered = self._give_up("time < ?", before)
        query = "select min(record) from review where record is not null"
        (oldest,) = self._db.execute(query).fetchone()
        self.rows.drop_before(inf if oldest is None else oldest)
        return unanswered

    def _give_up(self, condition: str, value: Any) -> list[str]:
        rows = self._delete(condition, value)
        self._counts[ReviewOutcome.UNLABELLED] += sum(is_open for _, is_open, _ in rows)
        return [id_ for id_, _, record in rows if record is not None]

    def _delete(self, condition: str, value: Any) -> list[tuple[str, bool, int | None]]:
        query = f"delete from review where {condition} returning id, is_open, record, carried"
        rows = self._db.execute(query, [value]).fetchall()
        if rows:
            self._owed = None
            self.changes += 1
            self.has_erased |= any(carried for *_, carried in rows)
        return [row[:3] for row in rows]


def _list(with_open: bool, names: list[str], since: int) -> dict[str, Any]:
    return {"open": with_open, "names": json.dumps(names), "since": since}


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
