"""A query that is read again and again. A thread waits for the database, and reads ahead."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from logging import INFO, WARNING
from typing import Any, NamedTuple

from monitor._base.clock import SECOND
from monitor._base.errors import Unreachable, counted
from monitor._base.logs import log
from monitor._config.sources import SqlSource
from monitor._read.formats.deliveries import Delivery
from monitor._read.sql.connection import transaction
from monitor._read.sql.query import Query
from monitor._sources.base import Source
from monitor._sources.columns import Identity
from monitor._sources.following import Follower, Page, QueryPosition
from monitor._sources.known_rows import Block, Blocks

_PAGES_AHEAD = 2
_REST_FACTOR = 5
"""The next full pass waits this many times as long as the last one took."""
_RETRY_SECONDS = (1, 2, 4)

Identify = Callable[[Any], Identity]
"""Takes a query's schema, and gives the columns that tell its rows apart. It may refuse them."""


class _Progress(NamedTuple):
    position: QueryPosition
    blocks: Mapping[int, Block]
    page: Page | None = None
    """None at the end of a pass."""
    error: Exception | None = None
    missed: int = 0


class FollowedQuery(Source):
    gives_loads = True

    def __init__(
        self, stream: str, config: SqlSource, identify: Identify, has_labels: bool
    ) -> None:
        self._has_labels = has_labels
        self._stream = stream
        self._config = config
        self._identify = identify
        self._latest = _Progress(QueryPosition(config.cursor), {})
        self._queue: queue.Queue[_Progress] = queue.Queue(_PAGES_AHEAD)
        self._thread: threading.Thread | None = None
        self._closed = threading.Event()
        self._is_at_end = False

    def position(self) -> Any:
        return self._latest.position

    def blocks(self) -> Mapping[int, Any]:
        return self._latest.blocks

    def resume(self, position: Any, blocks: Mapping[int, Any]) -> None:
        if position is None:
            return
        stored = QueryPosition(*position)
        if stored.cursor == self._config.cursor:
            stored_blocks = {n: x if isinstance(x, Block) else Block(*x) for n, x in blocks.items()}
            self._latest = _Progress(stored, stored_blocks)
        else:
            message = (
                f"the cursor was {stored.cursor!r}, so the query is read from its start. Rows that "
                "are not late count again, unless `unique_ids` knows them."
            )
            log(WARNING, "source_gap", message, stream=self._stream)

    @property
    def is_caught_up(self) -> bool:
        return self.connected and self._is_at_end

    def poll(self) -> list[Delivery]:
        self._start(self._follow)
        try:
            progress = self._queue.get_nowait()
        except queue.Empty:
            return []
        problem = str(progress.error or "")
        if problem and problem != self.problem:
            log(WARNING, "source_down", problem, stream=self._stream)
        elif self.problem and not problem:
            log(INFO, "source_up", "it is back", stream=self._stream)
        self.problem = problem
        self.connected = not problem
        return self._taken(progress)

    def drain(self) -> Iterator[list[Delivery]]:
        self._start(self._read_once)
        while (progress := self._queue.get()).page is not None:
            yield self._taken(progress)
        if progress.error:
            raise progress.error
        self._taken(progress)

    def close(self) -> None:
        self._closed.set()

    def _taken(self, progress: _Progress) -> list[Delivery]:
        self._latest = progress._replace(page=None)
        self._is_at_end = progress.page is None
        if missed := progress.missed - self.missed:
            self.missed += missed
            self.gaps += 1
            message = (
                f"{counted(missed, 'row')} came with a cursor too far below those already read, "
                "and cannot be told from them. `recompute` counts their days again."
            )
            log(WARNING, "source_gap", message, stream=self._stream)
        if progress.page is None:
            return []
        rows, is_again = progress.page
        return [Delivery(b"", table=rows, kind="labelled" if is_again else "records")]

    def _start(self, work: Callable[[Follower], None]) -> None:
        if self._thread is None:
            follower = Follower(
                self._config, self._latest.position, Blocks(self._latest.blocks), self._has_labels
            )
            self._thread = threading.Thread(target=work, args=[follower], daemon=True)
            self._thread.start()

    def _read_once(self, follower: Follower) -> None:
        error = self._pass(follower, is_full=True)
        for seconds in _RETRY_SECONDS:
            if isinstance(error, Unreachable) and not self._closed.wait(seconds):
                error = self._pass(follower, is_full=True)
        self._send(follower, error=error)

    def _follow(self, follower: Follower) -> None:
        next_full = 0.0
        while not self._closed.is_set():
            started = time.monotonic()
            is_full = started >= next_full
            self._send(follower, error=self._pass(follower, is_full))
            if is_full:
                next_full = time.monotonic() + _REST_FACTOR * (time.monotonic() - started)
            self._closed.wait(self._config.every / SECOND)

    def _pass(self, follower: Follower, is_full: bool) -> Exception | None:
        try:
            with transaction(self._config.address) as connection:
                query = Query(connection, self._config.query)
                identity = self._identify(query.schema)
                with closing(follower.new_rows(query, identity, is_full)) as pages:
                    for page in pages:
                        if self._closed.is_set():
                            break
                        if len(page.rows):
                            self._send(follower, page)
        except Exception as error:  # the other thread must hear of any
            return error
        return None

    def _send(
        self, follower: Follower, page: Page | None = None, error: Exception | None = None
    ) -> None:
        progress = _Progress(follower.place, dict(follower.blocks), page, error, follower.missed)
        while not self._closed.is_set():
            with suppress(queue.Full):
                self._queue.put(progress, timeout=self.pause)
                return
