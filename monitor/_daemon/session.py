"""A live stream with its database. What it takes in is stored together with its effects."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from logging import WARNING
from pathlib import Path
from typing import Any

import msgspec

from monitor._daemon.instruments import StreamInstruments
from monitor._daemon.intake import Intake, Receipt
from monitor._daemon.live import LiveStream
from monitor._daemon.merging import merge
from monitor._errors import InputError, Refusal
from monitor._logs import log
from monitor._plan import Plan
from monitor._records import clock
from monitor._sources.base import Delivery
from monitor._state import database
from monitor._state.repeats import Requests, Sequences
from monitor._state.store import Store

STORAGE_ERRORS = (sqlite3.DatabaseError, OSError)
_PROBE_BYTES = 1 << 20
Answer = Receipt | Refusal


class Session:
    def __init__(self, plan: Plan, path: Path | None, instruments: StreamInstruments) -> None:
        """Without a ``path`` nothing outlives the process."""
        self.path, self._instruments = path, instruments
        try:
            self._db = database.writing(path) if path else database.temporary()
            try:
                self._open(plan)
            except BaseException:
                self.close()
                raise
        except InputError:
            raise
        except (sqlite3.OperationalError, OSError) as error:
            raise InputError(f"the state {path} cannot be written: {error}") from None
        except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
            raise database.damaged(path, str(error)) from None

    def _open(self, plan: Plan) -> None:
        live = LiveStream(plan, self._db)
        store = Store(self._db, live)
        self._db.execute("begin immediate")
        changes = store.load()
        live.resets += bool(changes)
        live.resume()
        live.results()
        if self.path:
            store.track()
            store.save()
        self._db.execute("commit")
        live.stream.engine.timer = self._instruments.solve.time
        self.live, self._store = live, store
        self._requests, self._sequences = Requests(self._db), Sequences(self._db)
        self._records, self._labels = Intake.of_records(plan), Intake.of_labels(plan)
        if changes:
            message = f"its {' and '.join(changes)} changed, so its windows and alerts start afresh"
            log(WARNING, "stream_reset", message, stream=plan.name, changed=changes)

    def reconfigure(self, plan: Plan) -> None:
        """The same as a restart."""
        if not self.path:
            with self.transaction():
                self._store.save_all()
        self._open(plan)

    def recover(self, plan: Plan) -> None:
        """Goes back to what was last stored. Raises while the disk still cannot be written."""
        with suppress(sqlite3.Error):
            self._db.execute("rollback")
        if self.path:
            self._db.close()
            self._db = database.writing(self.path, check=False)
            self._db.execute("pragma wal_checkpoint(restart)")
        self._db.execute("replace into parts values ('probe', zeroblob(?))", [_PROBE_BYTES])
        self._db.execute("delete from parts where name = 'probe'")
        self.reconfigure(plan)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("begin immediate")
        yield
        self.live.results()
        with self._instruments.commit.time():
            if self.path:
                self._store.save()
            self._db.execute("commit")

    def close(self) -> None:
        self._db.close()

    def command(self, task: Callable[[LiveStream], Any]) -> Any:
        with self.transaction():
            try:
                return task(self.live)
            except Refusal as refusal:
                return refusal

    def take(self, deliveries: Sequence[Delivery]) -> list[Answer]:
        if not any(delivery.key for delivery in deliveries):
            return self._apply(deliveries)
        first: dict[str | None, int] = {}
        for i, delivery in enumerate(deliveries):
            first.setdefault(delivery.key, i)
        fresh = [
            i
            for i, d in enumerate(deliveries)
            if d.key is None or (first[d.key] == i and not self._requests.find(d.key, d.body))
        ]
        answers = dict(zip(fresh, self._apply([deliveries[i] for i in fresh]), strict=True))
        now = clock.now()
        for i, answer in answers.items():
            if (key := deliveries[i].key) and isinstance(answer, Receipt) and answer.accepted:
                self._requests.add(key, deliveries[i].body, msgspec.msgpack.encode(answer), now)
        return [
            answers.get(i) or self._repeat(delivery) or answers[first[delivery.key]]
            for i, delivery in enumerate(deliveries)
        ]

    def _repeat(self, delivery: Delivery) -> Answer | None:
        if not (found := self._requests.find(str(delivery.key), delivery.body)):
            return None
        if not found[0]:
            return Refusal(422, "this Idempotency-Key or event id was used for another body")
        receipt = msgspec.msgpack.decode(found[1], type=Receipt)
        receipt.duplicate = True
        self.live.duplicates += 1
        return receipt

    def _apply(self, deliveries: Sequence[Delivery]) -> list[Answer]:
        answers: list[Answer] = []
        for kind, run in groupby(deliveries, lambda delivery: delivery.kind):
            if kind == "records":
                answers += self._records.take(list(run), self.live.consume)
            else:
                answers += map(self._label if kind == "labels" else self._merge, run)
        return answers

    def _label(self, delivery: Delivery) -> Answer:
        if not self.live.plan.config.audit:
            return Refusal(409, "this stream takes no labels; turn on its `audit`")
        before = Counter(self.live.labels)
        (receipt,) = self._labels.take([delivery], self.live.label)
        receipt.outcomes = {str(key): n for key, n in (self.live.labels - before).items()}
        return receipt

    def _merge(self, delivery: Delivery) -> Answer:
        try:
            return merge(self.live, delivery.body, self._sequences)
        except Refusal as refusal:
            return refusal
