"""The thread that owns one stream. Nothing else touches the stream's state."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from monitor._daemon.intake import Intake
from monitor._daemon.live import LiveStream
from monitor._plan import Plan
from monitor._sources import open_source
from monitor._sources.base import Delivery

QUEUE_BYTES = 64 << 20
_GROUP_BYTES = 4 << 20
_POLL_SECONDS = 0.05


@dataclass(frozen=True, eq=False)
class Job:
    delivery: Delivery
    ticket: Any
    """Handed back with the result."""


Answers = Callable[[list[tuple[Any, Any]]], None]


class Worker(threading.Thread):
    def __init__(self, plan: Plan, answer: Answers) -> None:
        super().__init__(name=f"stream {plan.name}", daemon=True)
        self.plan, self._answer = plan, answer
        self._live, self._intake = LiveStream(plan), Intake(plan)
        self._source = open_source(plan.name, plan.config.source, plan.config.fields)
        self._inbox: deque[Job] = deque()
        self._bytes_in = self._bytes_out = 0
        self._wake, self._stopping = threading.Event(), False
        self.snapshot = self._live.snapshot(self._source.connected)

    def submit(self, job: Job) -> bool:
        """Called from the server's thread alone. False means that the queue is full."""
        if self._bytes_in - self._bytes_out > QUEUE_BYTES:
            return False
        self._bytes_in += len(job.delivery.body)
        self._inbox.append(job)
        self._wake.set()
        return True

    def stop(self) -> None:
        """The thread ends once its queue is empty."""
        self._stopping = True
        self._wake.set()

    def run(self) -> None:
        while self._inbox or not self._stopping:
            self._wake.clear()
            jobs = self._next_jobs()
            try:
                busy = self._work(jobs)
            except Exception as error:
                logging.getLogger("monitor").exception("stream %s failed", self.plan.name)
                self._answer([(job.ticket, error) for job in jobs])
                busy = False
            if not busy and not self._inbox:
                self._wake.wait(_POLL_SECONDS)
        self._source.close()

    def _next_jobs(self) -> list[Job]:
        jobs, start = [], self._bytes_out
        while self._inbox and self._bytes_out - start < _GROUP_BYTES:
            jobs.append(self._inbox.popleft())
            self._bytes_out += len(jobs[-1].delivery.body)
        return jobs

    def _work(self, jobs: list[Job]) -> bool:
        deliveries = [job.delivery for job in jobs] + self._source.poll()
        receipts = self._intake.take(deliveries, self._live.consume)
        self._live.tick(self._source.connected and not deliveries)
        self.snapshot = self._live.snapshot(self._source.connected)
        if jobs:
            self._answer([(job.ticket, r) for job, r in zip(jobs, receipts, strict=False)])
        return bool(deliveries)
