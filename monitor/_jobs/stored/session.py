"""A stream with its database. What it takes in is stored together with its effects."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from logging import WARNING
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from monitor._base.clock import SYSTEM, Clock
from monitor._base.errors import InputError, Refusal
from monitor._base.logs import log
from monitor._base.state import State
from monitor._engine.plan import Plan
from monitor._engine.windows import Window, window_documents
from monitor._jobs.stored.intake import Answer, Ending, Intake
from monitor._loop import read, read_in_order
from monitor._outputs.metrics.instruments import StreamInstruments
from monitor._read.formats.deliveries import Delivery
from monitor._sources import BlocksState, Positions
from monitor._store import database
from monitor._store.held import HeldRows
from monitor._store.migrations import migrate
from monitor._store.outbox import Outbox
from monitor._store.restore import StreamState, with_earlier_models
from monitor._store.retries import Requests
from monitor._store.state import Store
from monitor._stream import Stream

STORAGE_ERRORS = (sqlite3.DatabaseError, OSError)
_PROBE_BYTES = 1 << 20


class SessionState(State):
    stream: StreamState
    blocks: BlocksState
    commits: int = 0
    positions: dict[str, Any] = {}
    """Where each source stands."""
    written: dict[str, Any] = {}
    """How each closed period stood when the sink was last given it."""


class _Restored(NamedTuple):
    stream: Stream
    state: SessionState
    store: Store
    changes: list[str]


def _restored(plan: Plan, db: sqlite3.Connection, clock: Clock) -> _Restored:
    migrate(db)
    framing, in_use = with_earlier_models(plan, db)
    stream = Stream.of(framing.plan, db, clock=clock, framing=framing)
    store = Store(db, "daemon", state := SessionState(stream.state, BlocksState()))
    store.fill(state.blocks)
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
        self._intake = Intake(stream, Requests(self._db), self._clock, self.tick)
        self.held = HeldRows(self._db)
        self.outbox = Outbox(self._db)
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

    @property
    def positions(self) -> Positions:
        """Those of the sources, as they are stored."""
        return Positions(self.state.positions, msgspec.structs.asdict(self.state.blocks))

    def note(self, positions: Positions) -> None:
        self.state.positions = positions.places
        for kind, shelf in msgspec.structs.asdict(self.state.blocks).items():
            blocks = positions.blocks.get(kind, {})
            for number in shelf.keys() - blocks.keys():
                shelf.take(number)
            for number, block in blocks.items():
                if number not in shelf or shelf[number][-1] is not block[-1]:
                    shelf.put(number, block)

    def take(self, deliveries: Sequence[Delivery]) -> list[Answer]:
        """As they come."""
        chunks = Ending(self._intake.chunks(deliveries))
        self._keep(read(self.stream, chunks))
        return chunks.end

    def take_before(self, until: int, arrivals: Iterable[Sequence[Delivery]]) -> int:
        """The records from before a time, as a replay would. It says how many windows closed."""
        chunks = self._intake.before(until, self.held, arrivals)
        if not self.stream.plan.config.window.size.is_time:
            return self._keep(read(self.stream, chunks))
        totals = self.stream.state.counters.rejected
        tell = partial(self._intake.log.add, "record", text=lambda _: "", totals=totals)
        return self._keep(read_in_order(self.stream, chunks, tell))

    def close_before(self, moment: int) -> int:
        return self._keep(self.stream.close_before(moment))

    def tick(self, silent: bool) -> None:
        self._keep(self.stream.tick(silent))

    def _keep(self, windows: Iterator[Window]) -> int:
        """Works them out, and puts them by for the sink."""
        plan = self.stream.plan
        started = time.perf_counter()
        count = 0
        for window in windows:
            count += window.complete
            if plan.config.sink:
                self.outbox.add(list(window_documents(plan, window)))
        if count:
            self._instruments.solve.observe(time.perf_counter() - started)
        return count
