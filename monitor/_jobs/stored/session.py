"""A stream with its database. What it takes in is stored together with its effects."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging import INFO, WARNING
from pathlib import Path
from typing import Any

import msgspec

from monitor._base.clock import Clock
from monitor._base.errors import InputError, Refusal
from monitor._base.logs import log
from monitor._base.state import State
from monitor._data.reference import ENOUGH_PER_CLASS
from monitor._jobs.stored.receiver import Receiver
from monitor._outputs.announcing import announce
from monitor._outputs.metrics.instruments import StreamInstruments
from monitor._outputs.tables import tidy_rows
from monitor._plan.decoding import arrival_decoder, decoder_for
from monitor._plan.plan import Plan
from monitor._read.decoder import Decoder
from monitor._sources import BlocksState, Positions
from monitor._store import database
from monitor._store.migrations import migrate
from monitor._store.outbox import Outbox, WindowRows
from monitor._stream.pipeline import Pipeline
from monitor._stream.restore import restore, with_earlier_models
from monitor._stream.step import Step

STORAGE_ERRORS = (sqlite3.DatabaseError, OSError)
_PROBE_BYTES = 1 << 20


class SessionState(State):
    commits: int = 0
    positions: dict[str, Any] = {}
    """Where each source stands."""
    written: dict[str, Any] = {}
    """How each closed period stood when the sink was last given it."""


@contextmanager
def _explained(path: Path | None, verb: str) -> Iterator[None]:
    """Turn what can go wrong in opening a state into an error for the user."""
    try:
        yield
    except InputError:
        raise
    except (sqlite3.OperationalError, OSError) as error:
        raise InputError(f"the state {path} cannot be {verb}: {error}") from None
    except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
        raise database.damaged(path, str(error)) from None


def pipeline_as_stored(plan: Plan, path: Path) -> Pipeline:
    """A stream for reading. It is a copy, so its daemon may run, and nothing is changed."""
    with _explained(path, "read"):
        migrate(db := database.copied(path), plan)
        plan = with_earlier_models(plan, db)
        pipeline = Pipeline(plan, decoder_for(plan), lambda _: None, db)
        restore(pipeline, db)
        pipeline.engine.expire()
        pipeline.intake.settle()
        return pipeline


class Session:
    def __init__(
        self,
        plan: Plan,
        path: Path | None,
        instruments: StreamInstruments,
        clock: Clock,
        decoding: Callable[[Plan], Decoder] = arrival_decoder,
    ) -> None:
        """Without a ``path`` nothing outlives the process."""
        self.path = path
        self._clock = clock
        self._instruments = instruments
        self._decoding = decoding
        self.windows = 0
        """How many have closed in this process."""
        with _explained(path, "written"), ExitStack() as undo:
            self._db = database.writing(path) if path else database.temporary()
            undo.callback(self.close)
            self.reconfigure(plan)
            undo.pop_all()

    def reconfigure(self, plan: Plan) -> None:
        """Take the stored state up with this plan, as a restart does."""
        db = self._db
        db.execute("begin immediate")
        migrate(db, plan)
        self.plan = with_earlier_models(plan, db)
        self.pipeline = Pipeline(
            self.plan, self._decoding(self.plan), self._output, db, self._clock
        )
        self.state = self.pipeline.states.keep("session", SessionState())
        self._blocks = self.pipeline.states.keep("source_blocks", BlocksState())
        self._store, changes = restore(self.pipeline, db)
        self.receiver = Receiver(self.pipeline, db, self._clock)
        self.outbox = Outbox(db)
        self._has_asked = False
        self._awaits_labels = not plan.model.has_reference
        self.pipeline.intake.settle()
        self._store.save()
        db.execute("commit")
        self._saved = self.pipeline.engine.revision
        if changes:
            message = f"its {' and '.join(changes)} changed, so its windows and alerts start afresh"
            log(WARNING, "stream_reset", message, stream=plan.name, changed=changes)

    def recover(self, plan: Plan) -> None:
        """Go back to what was last stored. It raises while the disk still cannot be written."""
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
        engine = self.pipeline.engine
        self._db.execute("begin immediate")
        windows = self.windows
        started = time.perf_counter()
        yield
        if self.windows > windows:
            self._instruments.solve.observe(time.perf_counter() - started)
        self.settle()
        with self._instruments.commit.time():
            self._store.save(stepped=self._saved != engine.revision)
            self._saved = engine.revision
            self._db.execute("commit")

    def settle(self) -> None:
        """Bring what readers see up to all that has come. Every transaction ends with this."""
        pipeline = self.pipeline
        pipeline.engine.expire()
        pipeline.intake.settle()
        if not self._has_asked and (question := pipeline.intake.decoder.question):
            self._has_asked = True
            log(WARNING, "question", str(question), stream=self.plan.name)
        reviewers = pipeline.engine.labels.reviewers
        if self._awaits_labels and reviewers.gold_labels.min() >= ENOUGH_PER_CLASS:
            self._awaits_labels = False
            message = "every class now has enough labels for a model. Make one with `refit`."
            log(INFO, "refit_ready", message, stream=self.plan.name)

    def _output(self, step: Step) -> None:
        config = self.plan.config
        announce(self.plan, step)
        if step.faults:
            self.receiver.log.add(
                "record", step.faults, lambda _: "", self.pipeline.counters.rejected
            )
        for figures in step.closed:
            self.windows += figures.is_shown
            if config.sink:
                rows = list(tidy_rows(figures, config.segment_by))
                self.outbox.add(WindowRows(config.segment_by, rows))

    def close(self) -> None:
        self._db.close()

    def read(self, task: Callable[[Pipeline], Any]) -> Any:
        """What a task gives, or its Refusal. It must change nothing."""
        try:
            return task(self.pipeline)
        except Refusal as refusal:
            return refusal
        except InputError as error:
            return Refusal(409, str(error))

    def change(self, task: Callable[[Pipeline], Any]) -> Any:
        """The same for a task whose changes are to be stored."""
        with self.transaction():
            return self.read(task)

    @property
    def positions(self) -> Positions:
        """Those of the sources, as they are stored."""
        return Positions(self.state.positions, msgspec.structs.asdict(self._blocks))

    def note(self, positions: Positions) -> None:
        self.state.positions = positions.places
        for kind, stored in msgspec.structs.asdict(self._blocks).items():
            blocks = positions.blocks.get(kind, {})
            for number in stored.keys() - blocks.keys():
                stored.take(number)
            for number, block in blocks.items():
                if number not in stored or stored[number][-1] is not block[-1]:
                    stored.put(number, block)
