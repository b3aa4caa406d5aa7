"""Brings the sink up to the state. What it lacks is worked out from the state, so a write that
failed or was cut off is simply made again."""

import time
from concurrent.futures import Future
from logging import INFO, WARNING
from math import inf
from typing import Any, NamedTuple

from monitor._base.logs import log
from monitor._base.runtime import in_background
from monitor._data.answers import ReviewEntry
from monitor._jobs.stored.session import Session, WrittenState
from monitor._outputs.sink import tables as sink_tables
from monitor._outputs.sink.tables import SinkResults
from monitor._periods.calendar import PERIODS
from monitor._periods.reading import Mark
from monitor._stream.pipeline import Pipeline
from monitor._stream.snapshot import SinkStatus

_BYTES_AT_ONCE = 8 << 20
_BLOCKS_AT_ONCE = 400
_LEAST_SECONDS = 1.0
_REST = 10
"""The next write waits this many times as long as the last one took."""
_RETRY_SECONDS = 2.0


class _Due(NamedTuple):
    results: SinkResults
    last_window: int
    target: str
    periods: dict[int, Mark]
    labels: int
    """What the session will have written, once these are."""


def _due(session: Session, most_bytes: float, most_blocks: int) -> _Due:
    config = session.plan.config
    assert config.sink
    pipeline = session.pipeline
    target = f"{config.sink.address.name} {config.sink.prefix}"
    written = session.written if session.written.target == target else WrittenState()
    calendar = pipeline.periods() if config.periods else None
    marks = calendar.marks() if calendar else {}
    keys = {x: x[1].start * len(PERIODS) + PERIODS.index(x[0]) for x in marks}
    unchanged = {x for x, mark in marks.items() if written.periods.get(keys[x]) == mark}
    last = session.outbox.last(most_bytes)
    labels, turn = pipeline.engine.labels.kept.store.changed_since(written.labels, most_blocks)
    windows = session.outbox.through(last)
    results = SinkResults(
        windows, calendar, unchanged, _queues(pipeline), labels, written.labels > 0
    )
    return _Due(results, last, target, {keys[x]: mark for x, mark in marks.items()}, turn)


def _queues(pipeline: Pipeline) -> dict[str | None, list[ReviewEntry]]:
    audit = pipeline.plan.config.audit
    if not (audit and audit.has_lists):
        return {}
    return {name: pipeline.review(name) for name in (None, *audit.names)}


def _acknowledge(session: Session, due: _Due, has_lost_labels: bool) -> bool:
    """Note what has been written. It says whether some windows or labels are still to be."""
    written = session.written
    with session.transaction():
        session.outbox.drop_through(due.last_window)
        written.target = due.target
        written.labels = 0 if has_lost_labels else due.labels
        for key in written.periods.keys() - due.periods.keys():
            written.periods.take(key)
        for key, mark in due.periods.items() - written.periods.items():
            written.periods.put(key, mark)
    return (
        len(session.outbox) > 0 or written.labels < session.pipeline.engine.labels.kept.store.turn
    )


def flush(session: Session) -> None:
    has_more = True
    while has_more:
        due = _due(session, inf, _BLOCKS_AT_ONCE)
        has_more = _acknowledge(session, due, sink_tables.write(session.plan, due.results))


class Writer:
    """A daemon's. It writes in a thread, so that a slow database holds nothing up."""

    def __init__(self) -> None:
        self._writing: tuple[Future[bool], _Due] | None = None
        self._started = 0.0
        self._next = 0.0
        self._progress: Any = None
        self._queues: Any = None
        self._problem: str | None = None

    def renewed(self) -> "Writer":
        """A writer for a new config. A write that is under way must end before its first."""
        writer = Writer()
        writer._writing = self._writing
        writer._started = self._started
        return writer

    def status(self, session: Session) -> SinkStatus:
        return SinkStatus(self._problem, len(session.outbox))

    def tend(self, session: Session) -> None:
        """Start or finish a write. The stream's thread calls it between its transactions."""
        if self._writing and self._writing[0].done():
            self._finish(session, *self._writing)
        counters = session.pipeline.counters
        engine = session.pipeline.engine
        taken = (counters.accepted, counters.rejected.total(), counters.labels.total())
        progress = (taken, engine.revision, engine.labels.queue.changes)
        if self._writing or time.monotonic() < self._next or progress == self._progress:
            return
        self._progress = progress
        self._started = time.monotonic()
        due = _due(session, _BYTES_AT_ONCE, _BLOCKS_AT_ONCE)
        results = due.results._replace(windows=list(due.results.windows))
        if results.queues == self._queues:
            results = results._replace(queues=None)
        plan = session.plan
        self._writing = in_background(lambda: sink_tables.write(plan, results)), due

    def _finish(self, session: Session, outcome: Future[bool], due: _Due) -> None:
        self._writing = None
        now = time.monotonic()
        problem = str(error) if (error := outcome.exception()) else None
        if problem != self._problem:
            stream = session.plan.name
            if problem:
                log(
                    WARNING,
                    "sink_down",
                    f"{problem}. Results wait in the state.",
                    stream=stream,
                )
            else:
                log(INFO, "sink_up", "the sink is being written again", stream=stream)
        self._problem = problem
        if problem:
            self._progress = None
            self._queues = None
            self._next = now + _RETRY_SECONDS
            return
        has_more = _acknowledge(session, due, outcome.result())
        self._queues = due.results.queues if self._progress else None
        self._next = now + max(_LEAST_SECONDS, _REST * (now - self._started))
        if has_more and (due.last_window or due.results.labels or outcome.result()):
            self._progress = None
            self._next = now + _LEAST_SECONDS
