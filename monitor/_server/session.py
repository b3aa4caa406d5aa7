"""A stream with its database. What it takes in is stored together with its effects."""

import json
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, groupby, islice
from logging import WARNING
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from monitor._clock import MINUTE, SYSTEM, Clock, rfc3339
from monitor._config.stream import DeadLetterConfig
from monitor._decode.deliveries import Delivery, Receipt, events_in, unpack
from monitor._decode.rows import Rows
from monitor._engine.plan import Plan
from monitor._engine.windows import Window
from monitor._errors import InputError, Refusal
from monitor._logs import log
from monitor._records import Faults
from monitor._server.metrics import StreamInstruments
from monitor._state import State
from monitor._store import database
from monitor._store.migrations import migrate
from monitor._store.restore import StreamState, with_earlier_models
from monitor._store.retries import Requests
from monitor._store.state import Store
from monitor._stream import Stream

STORAGE_ERRORS = (sqlite3.DatabaseError, OSError)
_PROBE_BYTES = 1 << 20
Answer = Receipt | Refusal


class SessionState(State):
    stream: StreamState
    commits: int = 0
    positions: dict[str, Any] = {}
    """Where each source stands."""


class _Restored(NamedTuple):
    stream: Stream
    state: SessionState
    store: Store
    changes: list[str]


def _restored(plan: Plan, db: sqlite3.Connection, clock: Clock) -> _Restored:
    migrate(db)
    plan, in_use = with_earlier_models(plan, db)
    stream = Stream.of(plan, db, clock=clock)
    store = Store(db, "daemon", state := SessionState(stream.state))
    for name, value in store.stored(state).items():
        setattr(state, name, value)
    return _Restored(stream, state, store, stream.restore(store, in_use))


def stream_as_stored(plan: Plan, path: Path) -> Stream:
    """From a copy, so that the daemon may run, and nothing is changed."""
    try:
        return _restored(plan, database.copied(path), SYSTEM).stream
    except InputError:
        raise
    except (sqlite3.OperationalError, OSError) as error:
        raise InputError(f"the state {path} cannot be read: {error}") from None
    except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
        raise database.damaged(path, str(error)) from None


class Session:
    def __init__(
        self, plan: Plan, path: Path | None, instruments: StreamInstruments, clock: Clock
    ) -> None:
        """Without a ``path`` nothing outlives the process."""
        self.path = path
        self._clock = clock
        self._instruments = instruments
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
        self._db.execute("begin immediate")
        stream, state, store, changes = _restored(plan, self._db, self._clock)
        stream.snapshot()
        store.save()
        self._db.execute("commit")
        self.stream = stream
        self.state = state
        self._store = store
        self._saved = stream.revision
        self._requests = Requests(self._db)
        self._log = RejectionLog(plan.name, plan.config.dead_letter, self._clock)
        if changes:
            message = f"its {' and '.join(changes)} changed, so its windows and alerts start afresh"
            log(WARNING, "stream_reset", message, stream=plan.name, changed=changes)

    def reconfigure(self, plan: Plan) -> None:
        """The same as a restart."""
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
        self.stream.snapshot()  # which notes the alerts that have ended between windows
        with self._instruments.commit.time():
            self._store.save(stepped=self._saved != self.stream.revision)
            self._saved = self.stream.revision
            self._db.execute("commit")

    def close(self) -> None:
        self._db.close()

    def command(self, task: Callable[[Stream], Any]) -> Any:
        with self.transaction():
            try:
                return task(self.stream)
            except Refusal as refusal:
                return refusal
            except InputError as error:
                return Refusal(409, str(error))

    def take(self, deliveries: Sequence[Delivery]) -> list[Answer]:
        groups = [events_in(delivery, self.stream.plan.config.fields) for delivery in deliveries]
        if all(len(group) == 1 for group in groups):
            return self._take_once([delivery for (delivery,) in groups])
        answers = iter(self._take_once(list(chain.from_iterable(groups))))
        found = list[Answer]()
        for group in groups:
            own = list(islice(answers, len(group)))
            receipts = [answer for answer in own if isinstance(answer, Receipt)]
            found.append(Receipt.of(receipts) if len(receipts) == len(own) else own[0])
        return found

    def _take_once(self, deliveries: Sequence[Delivery]) -> list[Answer]:
        if not any(delivery.key for delivery in deliveries):
            return self._apply(deliveries)
        first: dict[str | None, int] = {}
        for i, delivery in enumerate(deliveries):
            first.setdefault(delivery.key, i)
        fresh = [
            i
            for i, d in enumerate(deliveries)
            if d.key is None or (first[d.key] == i and not self._known(d))
        ]
        answers = dict(zip(fresh, self._apply([deliveries[i] for i in fresh]), strict=True))
        now = self._clock.now()
        for i, answer in answers.items():
            if (key := deliveries[i].key) and isinstance(answer, Receipt) and answer.accepted:
                self._requests.add(key, deliveries[i].body, answer, now)
        return [
            answers.get(i) or self._repeat(delivery) or answers[first[delivery.key]]
            for i, delivery in enumerate(deliveries)
        ]

    def _known(self, delivery: Delivery) -> tuple[bool, Receipt] | None:
        found = self._requests.find(key := str(delivery.key), delivery.body)
        if not found and delivery.event:  # a state of version 1 has events under their ids alone
            found = self._requests.find(key.rsplit("\n", 2)[0], delivery.body)
            return found if found and found[0] else None
        return found

    def _repeat(self, delivery: Delivery) -> Answer | None:
        if not (found := self._known(delivery)):
            return None
        if not found[0]:
            return Refusal(422, "this Idempotency-Key was used for another body")
        self.stream.state.counters.duplicates += 1
        return msgspec.structs.replace(found[1], duplicate=True)

    def _apply(self, deliveries: Sequence[Delivery]) -> list[Answer]:
        answers: list[Answer] = []
        for kind, run in groupby(deliveries, lambda delivery: delivery.kind):
            if kind == "records":
                answers += unpack(list(run), self.stream.decoder, self._records)
            else:
                answers += map(self._label if kind == "labels" else self._merge, run)
        return answers

    def tick(self, silent: bool) -> None:
        self._solve(self.stream.tick(silent))

    def _solve(self, windows: Iterator[Window]) -> None:
        started = time.perf_counter()
        if deque(windows, maxlen=1):
            self._instruments.solve.observe(time.perf_counter() - started)

    def _records(self, rows: Rows, partition: str | None) -> Faults:
        faults, windows = self.stream.take(rows, partition)
        self._solve(windows)
        self._log.add("record", faults, rows.text, self.stream.state.counters.rejected)
        return faults

    def _label(self, delivery: Delivery) -> Answer:
        def consume(rows: Rows, _: str | None) -> Faults:
            self._log.add("label", faults := self.stream.take_labels(rows), rows.text, {})
            return faults

        if not self.stream.plan.config.audit:
            return Refusal(409, "this stream takes no labels; turn on its `audit`")
        before = (outcomes := self.stream.state.counters.labels).copy()
        (receipt,) = unpack([delivery], self.stream.decoder, consume)
        receipt.outcomes = {str(key): n for key, n in (outcomes - before).items()}
        receipt.unmatched, receipt.warnings = self.stream.label_remarks()
        return receipt

    def _merge(self, delivery: Delivery) -> Answer:
        try:
            receipt, faults, text = self.stream.take_tallies(delivery.body)
        except Refusal as refusal:
            return refusal
        self._log.add("record", faults, text, self.stream.state.counters.rejected)
        self.tick(silent=False)
        return receipt


_LOG_INTERVAL = MINUTE


class RejectionLog:
    """Tells the operator about rejected records: in the log, and in a dead-letter file."""

    def __init__(self, stream: str, dead_letter: DeadLetterConfig | None, clock: Clock) -> None:
        self._clock = clock
        self._stream = stream
        self._file = dead_letter
        self._logged: dict[str, int] = {}

    def add(
        self, what: str, faults: Faults, text: Callable[[int], str], totals: Mapping[str, int]
    ) -> None:
        """``what`` is "record" or "label"."""
        now = self._clock.now()
        for reason, row in {fault.reason: row for row, fault in reversed(faults.items())}.items():
            if self._is_due(f"{what} {reason}", now):
                so_far = f" ({totals[reason]:,} so far for this reason)" if totals else ""
                message = f"rejected a {what}: {faults[row].message}{so_far}"
                fields = {"stream": self._stream, "reason": reason, "example": text(row)[:300]}
                log(WARNING, f"{what}_rejected", message, **fields)
        if self._file and faults:
            time = rfc3339(now)
            entries = (
                {"time": time, **faults[row]._asdict(), what: text(row)} for row in sorted(faults)
            )
            try:
                _append(self._file, [json.dumps(entry).encode() + b"\n" for entry in entries])
            except OSError as error:
                if self._is_due("dead letter", now):
                    message = f"{self._file.path} cannot be written: {error.strerror}"
                    log(WARNING, "dead_letter", message, stream=self._stream)

    def _is_due(self, subject: str, now: int) -> bool:
        if now - self._logged.get(subject, 0) < _LOG_INTERVAL:
            return False
        self._logged[subject] = now
        return True


def _append(config: DeadLetterConfig, lines: list[bytes]) -> None:
    """The file and its one predecessor each hold up to half of ``max_bytes``."""
    half = config.max_bytes // 2
    path = config.path
    lines = [line for line in reversed(lines) if len(line) <= half]
    path.parent.mkdir(parents=True, exist_ok=True)
    while lines:
        with path.open("ab") as file:
            size = file.tell()
            while lines and size + len(lines[-1]) <= half:
                size += file.write(lines.pop())
        if lines:
            path.replace(f"{path}.1")
