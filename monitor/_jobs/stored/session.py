"""A stream with its database. What it takes in is stored together with its effects."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from logging import INFO, WARNING
from pathlib import Path
from typing import Any

import msgspec

from monitor._base.clock import Clock
from monitor._base.errors import InputError, Refusal
from monitor._base.logs import log
from monitor._base.state import State, TrackedDict
from monitor._data.figures import Figures
from monitor._data.reference import ENOUGH_PER_CLASS
from monitor._jobs.stored.receiver import Receiver
from monitor._outputs.announcing import announce
from monitor._outputs.metrics.instruments import StreamInstruments
from monitor._outputs.tables import tidy_rows
from monitor._periods.reading import Mark
from monitor._plan.decoding import arrival_decoder, decoder_for
from monitor._plan.plan import Plan
from monitor._read.decoder import Decoder
from monitor._sources import BlocksState, Positions
from monitor._store import backups, database
from monitor._store.migrations import migrate
from monitor._store.outbox import Outbox, WindowRows
from monitor._stream.pipeline import Pipeline
from monitor._stream.rescue import rescue
from monitor._stream.restore import restore, with_earlier_models
from monitor._stream.step import Step

STORAGE_ERRORS = (sqlite3.DatabaseError, OSError)
_PROBE_BYTES = 1 << 20


class SessionState(State):
    commits: int = 0
    positions: dict[str, Any] = {}
    """Where each source stands."""


class WrittenState(State):
    """What the sink has been given."""

    target: str = ""
    labels: int = 0
    """The turn of the last label rows."""
    periods: TrackedDict[Mark] = msgspec.field(default_factory=lambda: TrackedDict(Mark))


@contextmanager
def _explained(path: Path | None, verb: str) -> Iterator[None]:
    """Turn what can go wrong in opening a state into an error for the user."""
    try:
        yield
    except InputError:
        raise
    except (sqlite3.OperationalError, OSError) as error:
        advice = f". {database.WAYS_OUT}" if verb == "written" else ""
        raise InputError(f"the state {path} cannot be {verb}: {error}{advice}") from None
    except (sqlite3.DatabaseError, ValueError, LookupError, TypeError) as error:
        raise database.damaged(path, str(error)) from None


def pipeline_as_stored(plan: Plan, path: Path) -> Pipeline:
    """A stream for reading. It is a copy, so its daemon may run, and nothing is changed."""
    with _explained(path, "read"):
        migrate(db := database.copied(path), plan)
        plan = with_earlier_models(plan, db)
        pipeline = Pipeline(plan, decoder_for(plan), lambda _: None, db)
        restore(pipeline, db)
        _rescue(pipeline, db, path)
        pipeline.intake.settle()
        return pipeline


def _rescue(pipeline: Pipeline, db: sqlite3.Connection, path: Path) -> None:
    """Give a state that has just been restored what can be saved from the one that it replaced."""
    if not backups.is_just_restored(db):
        return
    replaced = None
    if (aside := backups.replaced(path)).exists():
        try:
            replaced = pipeline_as_stored(pipeline.plan, aside)
        except InputError:
            message = f"{aside} cannot be read, so the labels that only it has are lost"
            log(WARNING, "restored", message, stream=pipeline.plan.name)
    rescue(pipeline, replaced)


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
        """Take the stored state up with this plan, as a restart does. Whatever that changes is
        stored only with the first transaction that succeeds."""
        db = self._db
        db.rollback()
        db.execute("begin immediate")
        migrate(db, plan)
        self._configured = plan
        self.plan = with_earlier_models(plan, db)
        decoder = self._decoding(self.plan)
        self.pipeline = Pipeline(self.plan, decoder, self._output, db, self._clock)
        self.state = self.pipeline.states.keep("session", SessionState())
        self.written = self.pipeline.states.keep("written", WrittenState())
        self._blocks = self.pipeline.states.keep("source_blocks", BlocksState())
        self._store, changes = restore(self.pipeline, db)
        if self.path:
            _rescue(self.pipeline, db, self.path)
        self.receiver = Receiver(self.pipeline, db, self._clock)
        self.outbox = Outbox(db)
        self._has_asked = False
        self._awaits_labels = not plan.model.has_reference
        self._saved: tuple[int, ...] | None = None
        self.is_on_trial = bool(changes)
        """Whether the windows have started afresh, and going back to the old plan would undo it."""
        self._unannounced = [self.pipeline.engine.settle()]
        """What the opening did, such as to end an incident. It may yet be undone."""
        if changes and plan.config.has_windows:
            message = f"its windows and alerts start afresh, after a change of {', '.join(changes)}"
            log(WARNING, "stream_reset", message, stream=plan.name, changed=changes)

    @property
    def is_stored(self) -> bool:
        return not self._db.in_transaction

    def undo(self) -> None:
        """Give up a transaction that has failed."""
        self.reconfigure(self._configured)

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
        if self.is_stored:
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
        self.is_on_trial = False
        while self._unannounced:
            announce(self.plan, self._unannounced.pop())
        self.scrub()

    def scrub(self) -> None:
        """Empty SQLite's log, if it may hold carried text that has been deleted."""
        queue = self.pipeline.engine.labels.queue
        if queue.has_erased and self.is_stored:
            queue.has_erased = not database.emptied_log(self._db)

    def settle(self) -> None:
        """Bring what readers see up to all that has come. Every transaction ends with this."""
        pipeline = self.pipeline
        pipeline.expiry.erase_old_text()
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
        for figures in step.closed if config.has_windows else ():
            self.windows += figures.is_shown
            if config.sink:
                rows = tidy_rows(self._numbered_on(figures), config.segment_by)
                self.outbox.add(WindowRows(config.segment_by, rows))

    def _numbered_on(self, window: Figures) -> Figures:
        """Count windows start from 0 again after a reset, but must not meet the sink's old ones."""
        before = self.pipeline.counters.before_reset
        if isinstance(window.start, str) or isinstance(window.end, str):
            return window
        return replace(window, start=before + window.start, end=before + window.end)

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
        """The same for a task whose changes are to be stored. It must refuse before any."""
        was_stored = self.is_stored
        try:
            with self.transaction():
                if isinstance(reply := self.read(task), Refusal) and not was_stored:
                    raise reply
        except Refusal as refusal:
            return refusal
        return reply

    @property
    def positions(self) -> Positions:
        """Those of the sources, as they are stored."""
        timeline = self.pipeline.engine.timeline
        reached = max(timeline.latest, timeline.state.newest or 0)
        return Positions(self.state.positions, msgspec.structs.asdict(self._blocks), reached)

    def note(self, positions: Positions) -> None:
        """Store where some of the sources stand."""
        self.state.positions = self.state.positions | positions.places
        for kind, blocks in positions.blocks.items():
            stored = getattr(self._blocks, kind)
            for number in stored.keys() - blocks.keys():
                stored.take(number)
            for number, block in blocks.items():
                if number not in stored or stored[number][1] is not block[1]:
                    stored.put(number, block)
