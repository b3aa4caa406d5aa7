"""What waits to be joined by id, in tables on disk that are bounded by age and size."""

import sqlite3
from collections.abc import Sequence

from monitor._config.stream import AuditConfig
from monitor._data.answers import RETRACTED, Label, LabelOutcome, RecordAnswers
from monitor._snapshot import Counters
from monitor._store import codec
from monitor._store.bounds import excess
from monitor._store.pending import Pending
from monitor._store.queue import ReviewQueue

TABLES = """
create table waiting (seq integer primary key, id text unique, time integer, sheet blob);
create table annotations (
    seq integer primary key, key text unique, time integer, id text, reviewer text,
    answer integer, updated text);
create index annotations_by_id on annotations (id);
"""
_AT_ONCE = 900


class JoinStore:
    """``pending`` has records without a label, ``queue`` those that were chosen to get one, and
    ``waiting`` labels without a record."""

    def __init__(
        self, db: sqlite3.Connection, config: AuditConfig, counters: Counters, is_job: bool
    ) -> None:
        """A job reads its labels before its records, so they all wait until it has read those."""
        self._is_job = is_job
        self._db = db
        self._config = config
        self.pending = Pending(db, config)
        self.queue = ReviewQueue(db, config, counters.reviews)
        self.counters = counters

    @property
    def has_early_labels(self) -> bool:
        return bool(self._db.execute("select 1 from waiting limit 1").fetchone())

    def early(self, ids: Sequence[str | None]) -> dict[str, RecordAnswers]:
        found: dict[str, RecordAnswers] = {}
        for at in range(0, len(ids), _AT_ONCE):
            part = list(ids[at : at + _AT_ONCE])
            query = f"select id, sheet from waiting where id in ({','.join('?' * len(part))})"
            found |= {
                id_: codec.decode(x, RecordAnswers) for id_, x in self._db.execute(query, part)
            }
        return found

    def claim(self, ids: Sequence[str | None]) -> dict[str, RecordAnswers]:
        """Takes the labels that were waiting for these ids."""
        found = self.early(ids)
        self._db.executemany("delete from waiting where id = ?", zip(found))
        self.counters.labels[LabelOutcome.JOINED] += sum(len(x.answers) for x in found.values())
        return found

    def wait(self, id_: str, sheet: RecordAnswers, now: int) -> None:
        if not sheet.answers:
            self._db.execute("delete from waiting where id = ?", [id_])
            return
        self._db.execute(
            "insert into waiting values (null, ?, ?, ?) "
            "on conflict (id) do update set sheet = excluded.sheet",
            [id_, now, codec.encode(sheet)],
        )

    def by_key(self, label: Label, now: int) -> Label | None:
        """A tool may hold several of one reviewer's annotations on a record, send an old one again,
        and delete one by its key alone. This gives the newest that stands, if the key is known."""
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
        self.pending.clear()
        self.queue.clear()
        self._db.execute("delete from waiting")

    def has_expired(self, now: int) -> bool:
        return any(excess(self._db, table, self._config, now) for table in ("review", "waiting"))

    def sweep(self, now: int, has_read_all: bool = False) -> None:
        """Deletes what is past its bounds."""
        db = self._db
        self.pending.sweep(now)
        if gone := self.queue.sweep(now):
            self.pending.hold(gone, None, now)
        if self._is_job and not has_read_all:
            return
        if last := excess(db, "waiting", self._config, now):
            rows = db.execute("delete from waiting where seq <= ? returning sheet", [last])
            dropped = sum(len(codec.decode(blob, RecordAnswers).answers) for (blob,) in rows)
            self.counters.labels[LabelOutcome.UNKNOWN] += dropped

    def sweep_keys(self, now: int) -> None:
        if last := excess(self._db, "annotations", self._config, now):
            self._db.execute("delete from annotations where seq <= ?", [last])
