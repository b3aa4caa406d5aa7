"""The server's side of a worker's queue. Each has its own bounds, so a flood stays in one."""

import asyncio
from dataclasses import replace
from typing import Any

from monitor._base.clock import SYSTEM
from monitor._base.errors import Refusal
from monitor._base.logs import printable
from monitor._jobs.daemon.limits import QUEUE_BYTES, QUEUE_REQUESTS
from monitor._jobs.daemon.worker import Job, Worker
from monitor._stream.snapshot import RefusedPost, Snapshot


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
        worker.instruments.queue_bytes.set_function(lambda: self.bytes)
        worker.instruments.queue_requests.set_function(lambda: self.requests)

    def snapshot(self) -> Snapshot:
        return replace(self.worker.snapshot, refused=self._refused)

    def note(self, refusal: Refusal) -> None:
        """Remembers that a post of records was turned down."""
        self._refused = RefusedPost(SYSTEM.now(), refusal.status, printable(str(refusal)))

    def check_room(self) -> None:
        if self.bytes > QUEUE_BYTES or self.requests > QUEUE_REQUESTS:
            limits = f"{QUEUE_BYTES >> 20} MiB or {QUEUE_REQUESTS:,} requests"
            raise Refusal(429, f"this stream's queue is at its limit of {limits}")

    async def ask(self, task: Any) -> Any:
        if self._closed:
            raise Refusal(503, "this stream is stopping")
        future = self._loop.create_future()
        self.worker.submit(Job(task, future))
        if isinstance(reply := await future, Refusal):
            raise Refusal(reply.status, str(reply))  # several requests may share one
        return reply

    def close(self) -> None:
        self._closed = True
        self.worker.stop()
