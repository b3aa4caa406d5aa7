"""Labels that wait for their records, and the annotations that tools have sent."""

import sqlite3
from collections.abc import Sequence

from monitor._config.stream import AuditConfig
from monitor._data.answers import RETRACTED, Label, LabelOutcome, RecordAnswers
from monitor._data.counters import Counters
from monitor._store import codec
from monitor._store.bounds import excess

TABLES = """
create table waiting (seq integer primary key, id text unique, time integer, answers blob);
create table annotations (
    seq integer primary key, key text unique, time integer, id text, reviewer text,
    answer integer, updated text);
create index annotations_by_id on annotations (id);
"""
_AT_ONCE = 900


class WaitingLabels:
    """Both tables are bounded by age and size."""

    def __init__(self, db: sqlite3.Connection, config: AuditConfig, counters: Counters) -> None:
        self._db = db
        self._config = config
        self._counters = counters

    @property
    def has_any(self) -> bool:
        return bool(self._db.execute("select 1 from waiting limit 1").fetchone())

    def of(self, ids: Sequence[str | None]) -> dict[str, RecordAnswers]:
        by_id: dict[str, RecordAnswers] = {}
        for at in range(0, len(ids), _AT_ONCE):
            part = list(ids[at : at + _AT_ONCE])
            query = f"select id, answers from waiting where id in ({','.join('?' * len(part))})"
            by_id |= {
                id_: codec.decode(x, RecordAnswers) for id_, x in self._db.execute(query, part)
            }
        return by_id

    def claim(self, ids: Sequence[str | None]) -> dict[str, RecordAnswers]:
        """Take the labels that were waiting for these ids."""
        by_id = self.of(ids)
        self._db.executemany("delete from waiting where id = ?", zip(by_id))
        self._counters.labels[LabelOutcome.JOINED] += sum(
            len(x.by_reviewer) for x in by_id.values()
        )
        return by_id

    def wait(self, id_: str, answers: RecordAnswers, now: int) -> None:
        if not answers.by_reviewer:
            self._db.execute("delete from waiting where id = ?", [id_])
            return
        self._db.execute(
            "insert into waiting values (null, ?, ?, ?) "
            "on conflict (id) do update set answers = excluded.answers",
            [id_, now, codec.encode(answers)],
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
        row = (label.key, now, label.id, label.reviewer, label.answer, label.updated)
        self._db.execute("replace into annotations values (null, ?, ?, ?, ?, ?, ?)", row)
        query = (
            "select answer from annotations where (id, reviewer) = (?, ?) "
            "order by answer = ?, updated desc, seq desc limit 1"
        )
        (answer,) = self._db.execute(query, [label.id, label.reviewer, RETRACTED]).fetchone()
        return label._replace(answer=answer)

    def clear(self) -> None:
        self._db.execute("delete from waiting")

    def has_expired(self, now: int) -> bool:
        return bool(excess(self._db, "waiting", self._config, now))

    def sweep(self, now: int) -> None:
        """Delete what is past its bounds."""
        db = self._db
        if last := excess(db, "waiting", self._config, now):
            rows = db.execute("delete from waiting where seq <= ? returning answers", [last])
            dropped = sum(len(codec.decode(blob, RecordAnswers).by_reviewer) for (blob,) in rows)
            self._counters.labels[LabelOutcome.UNKNOWN] += dropped
        if last := excess(db, "annotations", self._config, now):
            db.execute("delete from annotations where seq <= ?", [last])
