"""A source that asks a server again and again. A thread waits for the server, and reads ahead."""

import queue
import threading
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from logging import INFO, WARNING
from typing import Any, NamedTuple

from monitor._base.clock import SECOND
from monitor._base.errors import Unreachable
from monitor._base.logs import log
from monitor._read.formats.deliveries import Delivery
from monitor._sources.base import Source

_PAGES_AHEAD = 2
_RETRY_SECONDS = (1, 2, 4)


class Mark(NamedTuple):
    """Where the reading stands."""

    position: Any
    blocks: Mapping[int, Any]
    losses: int = 0
    """A count that grows whenever something is passed over."""


class _Progress(NamedTuple):
    mark: Mark
    deliveries: list[Delivery] | None
    """None at the end of a pass."""
    error: Exception | None = None


class ReadingAhead(Source):
    gives_loads = True

    def __init__(self, stream: str, every: int) -> None:
        self._stream = stream
        self._every = every
        self._taken: Mark | None = None
        """After all that has been polled. The thread may be further on."""
        self._queue: queue.Queue[_Progress] = queue.Queue(_PAGES_AHEAD)
        self._thread: threading.Thread | None = None
        self._closed = threading.Event()
        self._is_at_end = False

    @abstractmethod
    def _read(self, is_last: bool) -> Generator[list[Delivery], None, None]:
        """One pass over what is new, in the thread. After the last, nothing may be left."""

    @abstractmethod
    def _mark(self) -> Mark:
        """Where the thread stands. Going on must not change what this gives."""

    def _note_losses(self, losses: int) -> None:
        self.gaps += 1

    @property
    def taken(self) -> Mark:
        return self._taken or self._mark()

    def position(self) -> Any:
        return self.taken.position

    def blocks(self) -> Mapping[int, Any]:
        return self.taken.blocks

    @property
    def is_caught_up(self) -> bool:
        return self.connected and self._is_at_end

    def poll(self) -> list[Delivery]:
        self._start(self._follow)
        try:
            progress = self._queue.get_nowait()
        except queue.Empty:
            return []
        self._note_problem(str(progress.error or ""))
        return self._take(progress)

    def _note_problem(self, problem: str) -> None:
        if problem and problem != self.problem:
            log(WARNING, "source_down", problem, stream=self._stream)
        elif self.problem and not problem:
            log(INFO, "source_up", "it is back", stream=self._stream)
        self.problem = problem
        self.connected = not problem

    def drain(self) -> Iterator[list[Delivery]]:
        self._start(self._read_once)
        while (progress := self._queue.get()).deliveries is not None:
            yield self._take(progress)
        if progress.error:
            raise progress.error
        self._take(progress)

    def close(self) -> None:
        self._closed.set()

    def _take(self, progress: _Progress) -> list[Delivery]:
        if losses := progress.mark.losses - self.taken.losses:
            self._note_losses(losses)
        self._taken = progress.mark
        self._is_at_end = progress.deliveries is None
        return progress.deliveries or []

    def _start(self, work: Callable[[], None]) -> None:
        if self._thread is None:
            self._taken = self._mark()
            self._thread = threading.Thread(target=work, daemon=True)
            self._thread.start()

    def _read_once(self) -> None:
        error = self._pass(is_last=True)
        for seconds in _RETRY_SECONDS:
            if isinstance(error, Unreachable) and not self._closed.wait(seconds):
                error = self._pass(is_last=True)
        self._send(None, error)

    def _follow(self) -> None:
        while not self._closed.is_set():
            self._send(None, self._pass(is_last=False))
            self._closed.wait(self._every / SECOND)

    def _pass(self, is_last: bool) -> Exception | None:
        try:
            with closing(self._read(is_last)) as pages:
                for deliveries in pages:
                    if self._closed.is_set():
                        break
                    self._send(deliveries)
        except Exception as error:  # the other thread must hear of any
            return error
        return None

    def _send(self, deliveries: list[Delivery] | None, error: Exception | None = None) -> None:
        progress = _Progress(self._mark(), deliveries, error)
        while not self._closed.is_set():
            with suppress(queue.Full):
                self._queue.put(progress, timeout=self.pause)
                return
