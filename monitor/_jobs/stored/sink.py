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
from monitor._jobs.stored.session import Session
from monitor._outputs.sink import tables as sink_tables
from monitor._outputs.sink.tables import SinkResults
from monitor._stream.pipeline import Pipeline
from monitor._stream.snapshot import SinkStatus

_BYTES_AT_ONCE = 8 << 20
_LEAST_SECONDS = 1.0
_REST = 10
"""The next write waits this many times as long as the last one took."""
_RETRY_SECONDS = 2.0


class _Due(NamedTuple):
    results: SinkResults
    last_window: int
    written: dict[str, Any]
    """The session's, once these are."""


def _due(session: Session, most_bytes: float) -> _Due:
    config = session.plan.config
    assert config.sink
    queues = _queues(session.pipeline)
    calendar = session.pipeline.periods() if config.periods else None
    target = f"{config.sink.address.name} {config.sink.prefix}"
    marks = calendar.marks() if calendar else {}
    before = session.state.written.get(target, {})
    written = {f"{period} {span.start}": list(mark) for (period, span), mark in marks.items()}
    unchanged = {key for key, x in zip(marks, written, strict=True) if before.get(x) == written[x]}
    last = session.outbox.last(most_bytes)
    results = SinkResults(session.outbox.through(last), calendar, unchanged, queues)
    return _Due(results, last, {target: written})


def _queues(pipeline: Pipeline) -> dict[str | None, list[ReviewEntry]]:
    audit = pipeline.plan.config.audit
    if not (audit and (audit.review or audit.gold_budget)):
        return {}
    return {name: pipeline.review(name) for name in (None, *audit.reviewers)}


def _acknowledge(session: Session, due: _Due) -> None:
    with session.transaction():
        session.outbox.drop_through(due.last_window)
        session.state.written = due.written


def flush(session: Session) -> None:
    due = _due(session, inf)
    sink_tables.write(session.plan, due.results)
    _acknowledge(session, due)


class Writer:
    """A daemon's. It writes in a thread, so that a slow database holds nothing up."""

    def __init__(self) -> None:
        self._writing: tuple[Future[None], _Due] | None = None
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
        progress = (counters.accepted, counters.labels.total(), session.pipeline.engine.revision)
        if self._writing or time.monotonic() < self._next or progress == self._progress:
            return
        self._progress = progress
        self._started = time.monotonic()
        due = _due(session, _BYTES_AT_ONCE)
        results = due.results._replace(windows=list(due.results.windows))
        if results.queues == self._queues:
            results = results._replace(queues=None)
        plan = session.plan
        self._writing = in_background(lambda: sink_tables.write(plan, results)), due

    def _finish(self, session: Session, outcome: Future[None], due: _Due) -> None:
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
        _acknowledge(session, due)
        self._queues = due.results.queues if self._progress else None
        self._next = now + max(_LEAST_SECONDS, _REST * (now - self._started))
        if len(session.outbox) > 0 and due.last_window:
            self._progress = None
            self._next = now + _LEAST_SECONDS
