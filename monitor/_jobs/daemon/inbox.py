"""The server's side of a worker's queue. Each has its own bounds, so a flood stays in one."""

import asyncio
import time
from dataclasses import replace
from logging import WARNING
from typing import Any

from monitor._base.clock import SYSTEM
from monitor._base.errors import MODEL_UNKNOWN, Refusal
from monitor._base.logs import log, printable
from monitor._jobs.daemon.limits import QUEUE_BYTES, QUEUE_REQUESTS
from monitor._jobs.daemon.worker import Job, Worker
from monitor._stream.snapshot import RefusedPost, Snapshot

_WARNING_SECONDS = 60


class Inbox:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._loop = asyncio.get_running_loop()
        self.requests = 0
        self.bytes = 0
        """Both count the requests that are being read, or wait for the worker."""
        self.inflating = asyncio.Lock()
        self._closed = False
        self._refused: RefusedPost | None = None
        self._next_warning = 0.0
        worker.instruments.queue_bytes.set_function(lambda: self.bytes)
        worker.instruments.queue_requests.set_function(lambda: self.requests)

    def snapshot(self) -> Snapshot:
        return replace(self.worker.snapshot, refused=self._refused)

    def note(self, refusal: Refusal) -> None:
        """Remembers that a post of records was turned down."""
        self._refused = RefusedPost(SYSTEM.now(), refusal.status, printable(str(refusal)))
        if refusal.status == MODEL_UNKNOWN and time.monotonic() > self._next_warning:
            self._next_warning = time.monotonic() + _WARNING_SECONDS
            log(WARNING, "model_unknown", str(refusal), stream=self.worker.plan.name)

    def check_room(self) -> None:
        if self.bytes > QUEUE_BYTES or self.requests > QUEUE_REQUESTS:
            limits = f"{QUEUE_BYTES >> 20} MiB or {QUEUE_REQUESTS:,} requests"
            raise Refusal(429, f"this stream's queue is at its limit of {limits}")

    def submit(self, task: Any) -> asyncio.Future[Any]:
        future = self._loop.create_future()
        self.worker.submit(Job(task, future))
        return future

    async def ask(self, task: Any) -> Any:
        if self._closed:
            raise Refusal(503, "this stream is stopping")
        if isinstance(reply := await self.submit(task), Refusal):
            raise Refusal(reply.status, str(reply))  # several requests may share one
        return reply

    def close(self) -> None:
        self._closed = True
        self.worker.stop()
