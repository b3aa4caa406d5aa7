"""The thread that owns one stream, and its queue. Nothing else touches the stream's state."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from monitor._base.clock import SYSTEM
from monitor._base.errors import Refusal
from monitor._base.logs import log
from monitor._data.faults import Reason
from monitor._jobs.stored.session import STORAGE_ERRORS, Session
from monitor._outputs.metrics.instruments import StreamInstruments
from monitor._plan.plan import Plan
from monitor._read.formats.deliveries import Delivery
from monitor._sources import Sources
from monitor._stream.snapshot import SinkStatus, Snapshot

_GROUP_BYTES = 4 << 20
_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1.0
_SWEEP_SECONDS = 1.0
_ATTEMPTS = 3
_BEHIND_SECONDS = 30
_CROWD = 16
_GATHER_SECONDS = 0.01
_EVER = 1 << 62
_PANES_AHEAD = 1000
"""A partition is paused while it is this far ahead of the slowest."""


@dataclass(frozen=True, eq=False)
class Reload:
    plan: Plan
    sources: Sources


class Job(NamedTuple):
    task: Delivery | Reload | Callable[[Session], Any]
    ticket: Any
    """Handed back with the result."""


Replier = Callable[[list[tuple[Any, Any]]], None]


class Worker(threading.Thread):
    """Everything that is waiting is handled in one transaction, and answered after its commit."""

    snapshot: Snapshot

    def __init__(
        self, plan: Plan, path: Path | None, instruments: StreamInstruments, reply: Replier
    ) -> None:
        super().__init__(name=f"stream {plan.name}", daemon=True)
        self.plan = plan
        self.instruments = instruments
        self._reply = reply
        self.sources = Sources(plan, SYSTEM)
        self._session = Session(plan, path, instruments, SYSTEM)
        self.sources.resume(self._session.positions)
        self._has_held_rows = len(self._session.receiver.held) > 0
        self._writer = _writer(plan)
        self._jobs: deque[Job] = deque()
        self._wake = threading.Event()
        self._stopping = False
        self._polled: list[Delivery] = []
        """What the sources have given, until it is stored."""
        self._retry_at: float | None = None
        self._next_look = 0.0
        self._next_sweep = 0.0
        self._awaited = 1
        self._failures = 0
        self._dropped = 0
        self._attempt = (0, 0)
        """The number of the commit that is under way, and how many polled deliveries it has."""
        self._busy_since: float | None = None
        instruments.behind.set_function(lambda: self.is_behind)
        self._publish()

    @property
    def is_behind(self) -> bool:
        return time.monotonic() - (self._busy_since or inf) > _BEHIND_SECONDS

    def submit(self, job: Job) -> None:
        self._jobs.append(job)
        if len(self._jobs) >= self._awaited and not self._wake.is_set():
            self._wake.set()

    def stop(self) -> None:
        """The thread ends once its queue is empty."""
        self._stopping = True
        self._wake.set()

    def close(self) -> None:
        self.sources.close()
        self._session.close()

    def run(self) -> None:
        while self._jobs or not self._stopping:
            self._wake.clear()
            self._busy_since = self._busy_since or time.monotonic()
            jobs = self._next_jobs()
            busy = False
            try:
                busy = self._work(jobs)
            except STORAGE_ERRORS as error:
                self._fail(jobs, f"the state cannot be stored: {error}")
            except BaseException:  # a KafkaError is no Exception
                logging.getLogger("monitor").exception("stream %s failed", self.plan.name)
                self.instruments.errors.inc()
                self._suspect_polled()
                self._fail(jobs, "the stream has failed; the log says why")
            if len(jobs) >= _CROWD:
                self._gather(len(jobs) + len(self._jobs))
            elif not busy and not self._jobs:
                self._busy_since = None
                self._wake.wait(self._pause())
        self.close()

    def _gather(self, expected: int) -> None:
        """A group's fixed cost is that of a dozen small requests. Under load, it pays to wait for
        the clients that have just been answered."""
        if sum(len(getattr(job.task, "body", b"")) for job in list(self._jobs)) < _GROUP_BYTES:
            self._awaited = expected
            self._wake.clear()
            if len(self._jobs) < expected:
                self._wake.wait(_GATHER_SECONDS)
            self._awaited = 1

    def _next_jobs(self) -> list[Job]:
        """Some deliveries, or one other task."""
        jobs = list[Job]()
        size = 0
        while self._jobs and size < _GROUP_BYTES:
            if not isinstance(task := self._jobs[0].task, Delivery):
                return jobs or [self._jobs.popleft()]
            size += len(task.body)
            jobs.append(self._jobs.popleft())
        return jobs

    def _work(self, jobs: list[Job]) -> bool:
        task = jobs[0].task if jobs else None
        if isinstance(task, Reload):
            reached = self._session.positions.counted_until
            positions = self.sources.positions()._replace(counted_until=reached)
            self.sources.close(but=task.sources)
            self.plan = task.plan
            self._writer = _writer(task.plan, self._writer)
            self.sources = task.sources
            self.sources.resume(positions)
        if self._retry_at is not None and not self._recover():
            self._refuse(jobs)
            return False
        posted = [job.task for job in jobs if isinstance(job.task, Delivery)]
        results: list[Any] = []
        if isinstance(task, Reload):
            self._session.reconfigure(self.plan)
            results = [None]
        elif callable(task):
            results = [self._do(task)]
        if self._has_held_rows:  # an `update` has left them
            with self._session.transaction():
                self._session.receiver.take_before(_EVER, ())
            self._has_held_rows = False
        busy, receipts = self._ingest(posted)
        if self._retry_at is not None:
            self._retry_at = self._published = None
            log(logging.INFO, "stream_recovered", "it is working again", stream=self.plan.name)
        if jobs or busy or self._news() != self._published:
            self._publish(keeps_results=self.sources.records.is_in_history and not jobs)
        if jobs:
            self._reply(
                [(job.ticket, r) for job, r in zip(jobs, results or receipts, strict=False)]
            )
        if self._writer and self._session.is_stored:
            self._writer.tend(self._session)
        return busy

    def _do(self, task: Callable[[Session], Any]) -> Any:
        before = self._session.state.positions.get("records")
        result = task(self._session)
        if self._session.state.positions.get("records") != before:  # it has read the source itself
            self.sources.close_records()
            older = self.sources
            self.sources = Sources(self.plan, SYSTEM, older)
            older.close(but=self.sources)
            self.sources.resume(self._session.positions)
            self._has_held_rows = len(self._session.receiver.held) > 0
        return result

    def _ingest(self, posted: list[Delivery]) -> tuple[bool, list[Any]]:
        session = self._session
        source = self.sources.records
        pipeline = session.pipeline
        intake = pipeline.intake
        state = session.state
        self._polled = self._polled or self.sources.poll()
        deliveries = posted + self._polled
        results = []
        giving = {delivery.partition for delivery in self._polled if delivery.kind == "records"}
        intake.watermarks.wait_for({*source.active(), *filter(None, giving)})
        silent = source.is_caught_up and not any(d.kind != "labels" for d in deliveries)
        before = pipeline.engine.revision
        if not deliveries:
            intake.tick(silent, source.complete_until)
        has_expired = not deliveries and self._has_expired()
        if (
            deliveries
            or has_expired
            or pipeline.engine.revision != before
            or source.gaps
            or self._has_moved()
            or not (session.is_stored or session.is_on_trial)
        ):
            with session.transaction():
                session.note(self.sources.positions())
                state.commits = state.commits + 1
                self._attempt = (state.commits, len(self._polled))
                if self._dropped:
                    pipeline.counters.rejected[Reason.DROPPED.value] += self._dropped
                pipeline.counters.gaps += source.gaps
                loads = [x for x in self._polled if source.gives_loads and x.kind == "records"]
                results = session.receiver.take([x for x in deliveries if x not in loads])
                if loads:
                    session.receiver.take_before(_EVER, [loads])
                source.counted(intake.take_moving())
                intake.watermarks.wait_for(source.active())
                intake.tick(silent, source.complete_until)
                if self.sources.has_all_labels:
                    pipeline.expiry.run(is_behind=not source.is_caught_up)
            source.gaps = 0
            self._polled = []
            self._attempt = (0, 0)
            self._failures = 0
            self._dropped = 0
        self.sources.stored()
        source.hold_back(intake.ahead(_PANES_AHEAD))
        return bool(deliveries), results

    def _suspect_polled(self) -> None:
        """What the sources gave may be the cause, and must not block the stream for ever."""
        self._failures += bool(self._polled)
        if self._failures == _ATTEMPTS:
            records = (d for d in self._polled if d.kind == "records")
            self._dropped += sum(delivery.rows for delivery in records)
            self._polled = []
            self._failures = 0

    def _has_expired(self) -> bool:
        """Whether an idle stream needs a transaction, since something has run out by the clock."""
        if time.monotonic() < self._next_sweep:
            return False
        self._next_sweep = time.monotonic() + _SWEEP_SECONDS
        session = self._session
        session.scrub()
        expiry = session.pipeline.expiry
        if not (self.sources.has_all_labels and self.sources.records.is_caught_up):
            return expiry.has_old_text() or session.pipeline.engine.periods.ledger.is_outdated
        has_jumped = session.pipeline.clock.is_due and not session.is_on_trial
        return has_jumped or expiry.has_old_text() or expiry.is_due()

    def _has_moved(self) -> bool:
        """A source can move without giving records, as `start: end` makes it do."""
        if time.monotonic() < self._next_look:
            return False
        started = time.monotonic()
        has_moved = self.sources.positions().places != self._session.state.positions
        self._next_look = started + max(_RETRY_SECONDS, 100 * (time.monotonic() - started))
        return has_moved

    def _recover(self) -> bool:
        if time.monotonic() < (self._retry_at or 0):
            self._polled += self.sources.poll(waiting=True)
            return False
        self._session.recover(self.plan)
        # A commit can report failure and yet be on the disk. Then it must not be repeated.
        number, taken = self._attempt
        if self._session.state.commits == number:
            del self._polled[:taken]
        self._attempt = (0, 0)
        return True

    def _fail(self, jobs: list[Job], problem: str) -> None:
        if problem != self.snapshot.problem:
            message = f"{problem}. Nothing is acknowledged until that is put right."
            log(logging.ERROR, "stream_failed", message, stream=self.plan.name)
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        self.snapshot = replace(self.snapshot, problem=problem)
        self._refuse(jobs)

    def _refuse(self, jobs: list[Job]) -> None:
        refusal = Refusal(503, self.snapshot.problem or "")
        self._reply([(job.ticket, refusal) for job in jobs])

    def _pause(self) -> float:
        is_timely = self.plan.config.window.idle_timeout or self._retry_at
        return _POLL_SECONDS if is_timely else self.sources.pause

    def _news(self) -> Any:
        source = self.sources.records
        return (
            self._session.pipeline.engine.revision,
            self._session.state.commits,
            source.connected,
            source.lag,
            source.is_in_history,
            self.sources.problem,
            self._sink_status(),
        )

    def _sink_status(self) -> SinkStatus | None:
        return self._writer.status(self._session) if self._writer else None

    def _publish(self, keeps_results: bool = False) -> None:
        self._published = self._news()
        source = self.sources.records
        snapshot = self._session.pipeline.snapshot()
        self.snapshot = replace(
            snapshot,
            results=self.snapshot.results if keeps_results else snapshot.results,
            connected=source.connected,
            backlog=source.lag,
            source_problem=self.sources.problem,
            sink=self._sink_status(),
        )


def _writer(plan: Plan, before: Any = None) -> Any:
    if not plan.config.sink:
        return None
    from monitor._jobs.stored.sink import Writer  # it needs an extra

    return before.renewed() if before else Writer()
