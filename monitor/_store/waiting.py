"""Labels that wait for their records, and the annotations that tools have sent."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from math import inf

from monitor._data.answers import RETRACTED, Label, LabelOutcome, RecordAnswers, translated
from monitor._data.basis import Basis
from monitor._data.counters import Counters
from monitor._data.names import UNKNOWN
from monitor._store import codec

TABLES = """
create table waiting (seq integer primary key, id text unique, time integer, answers blob);
create index waiting_by_time on waiting (time);
create table annotations (
    seq integer primary key, key text unique, time integer, id text, reviewer text,
    answer integer, updated text, basis blob);
create index annotations_by_id on annotations (id);
"""


def key_of(id_: str, ts: int | None) -> str:
    """What a label waits under. It may state its record's time, since ids may repeat."""
    return id_ if ts is None else f"{id_}\x01{ts}"


def id_in(key: str) -> str:
    return key.partition("\x01")[0]


class WaitingLabels:
    """Each answer is stored with the basis that it was given under, and read under today's."""

    def __init__(self, db: sqlite3.Connection, basis: Basis, counters: Counters) -> None:
        self._db = db
        self._basis = basis
        self._counters = counters

    def __len__(self) -> int:
        return int(self._db.execute("select count(*) from waiting").fetchone()[0])

    def has_any_before(self, time: float = inf) -> bool:
        return bool(self._db.execute("select 1 from waiting where time < ?", [time]).fetchone())

    def keys(self) -> list[str]:
        return [key for (key,) in self._db.execute("select id from waiting order by seq")]

    def has_any_timed(self) -> bool:
        return bool(self._db.execute("select 1 from waiting where instr(id, char(1))").fetchone())

    def of(self, keys: Sequence[str | None]) -> dict[str, RecordAnswers]:
        """By key, the oldest first. An id gives those of all times. Those that name a class which
        the stream does not have now are set aside."""
        query = (
            "select distinct seq, waiting.id, answers from json_each(?) cross join waiting "
            "on waiting.id >= value and waiting.id < value || char(2) order by seq"
        )
        by_key: dict[str, RecordAnswers] = {}
        for _, key, blob in self._db.execute(query, [json.dumps(keys)]):
            basis, stored = codec.decode(blob, tuple[Basis, RecordAnswers])
            if answers := stored.translated(basis.index, self._basis.index):
                by_key[key] = answers
        return by_key

    def claim(self, by_key: Mapping[str, RecordAnswers]) -> None:
        """Note that these have found their records."""
        self._db.executemany("delete from waiting where id = ?", zip(by_key))
        joined = sum(len(answers.by_reviewer) for answers in by_key.values())
        self._counters.labels[LabelOutcome.JOINED] += joined

    def wait(self, key: str, answers: RecordAnswers, now: int) -> None:
        if answers.is_empty and not any(x.is_stated or x.cursor for x in answers.given.values()):
            self._db.execute("delete from waiting where id = ?", [key])
            return
        self._db.execute(
            "insert into waiting values (null, ?, ?, ?) "
            "on conflict (id) do update set answers = excluded.answers",
            [key, now, codec.encode((self._basis, answers))],
        )

    def by_key(self, label: Label, now: int) -> Label | None:
        """Note an annotation, and give its reviewer's newest that stands, if its key is known.

        A tool may hold several of one reviewer's on a record, send an old one again, and delete
        one by its key alone.
        """
        query = "select id, reviewer, answer, updated from annotations where key = ?"
        if old := self._db.execute(query, [label.key]).fetchone():
            id_, reviewer, answer, updated = old
            if not label.id:
                label = label._replace(id=id_, reviewer=reviewer, updated=updated)
            elif label.id == id_ and (answer == RETRACTED or label.updated < updated):
                return None
        if not label.id:
            return None
        row = (
            label.key,
            now,
            label.id,
            label.reviewer,
            label.answer,
            label.updated,
            codec.encode(self._basis),
        )
        self._db.execute("replace into annotations values (null, ?, ?, ?, ?, ?, ?, ?)", row)
        query = (
            "select answer, basis from annotations where (id, reviewer) = (?, ?) "
            "order by answer = ?, updated desc, seq desc limit 1"
        )
        answer, basis = self._db.execute(query, [label.id, label.reviewer, RETRACTED]).fetchone()
        answer = translated(answer, codec.decode(basis, Basis).index, self._basis.index)
        return None if answer == UNKNOWN else label._replace(answer=answer)

    def sweep(self, before: int) -> None:
        """Delete what came before a time."""
        db = self._db
        for (blob,) in db.execute("delete from waiting where time < ? returning answers", [before]):
            _, answers = codec.decode(blob, tuple[Basis, RecordAnswers])
            self._counters.labels[LabelOutcome.UNKNOWN] += len(answers.by_reviewer)
        query = "select seq from annotations where time >= ? order by seq limit 1"
        (young,) = db.execute(query, [before]).fetchone() or [inf]
        db.execute("delete from annotations where seq < ?", [young])


def put_back(db: sqlite3.Connection, now: int) -> None:
    """Let nothing that waits seem to have come after this time, since the clock had run ahead."""
    for table in ("waiting", "annotations", "review", "pending"):
        db.execute(f"update {table} set time = :now where time > :now", {"now": now})
