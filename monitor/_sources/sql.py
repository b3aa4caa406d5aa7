"""A query that is read again and again."""

import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from logging import WARNING
from typing import Any

from monitor._base.errors import counted
from monitor._base.logs import log
from monitor._config.sources import SqlSource
from monitor._read.formats.deliveries import Delivery
from monitor._read.sql.connection import transaction
from monitor._read.sql.query import Query
from monitor._sources.ahead import Mark, ReadingAhead
from monitor._sources.columns import Identity
from monitor._sources.following import Follower, QueryPosition
from monitor._sources.known_rows import Block, Blocks

_REST_FACTOR = 5
"""The next full pass waits this many times as long as the last one took."""

Identify = Callable[[Any], Identity]
"""Takes a query's schema, and gives the columns that tell its rows apart. It may refuse them."""


class FollowedQuery(ReadingAhead):
    def __init__(
        self, stream: str, config: SqlSource, identify: Identify, has_labels: bool
    ) -> None:
        super().__init__(stream, config.every)
        self._has_labels = has_labels
        self._config = config
        self._identify = identify
        self._follower = Follower(config, QueryPosition(config.cursor), Blocks({}), has_labels)
        self._next_full = 0.0

    def resume(self, position: Any, blocks: Mapping[int, Any]) -> None:
        if position is None:
            return
        stored = QueryPosition(*position)
        if stored.cursor == self._config.cursor:
            known = {n: x if isinstance(x, Block) else Block(*x) for n, x in blocks.items()}
            self._follower = Follower(self._config, stored, Blocks(known), self._has_labels)
        else:
            message = (
                f"the cursor was {stored.cursor!r}, so the query is read from its start. Rows that "
                "are not late count again, unless `unique_ids` knows them."
            )
            log(WARNING, "source_gap", message, stream=self._stream)

    def _mark(self) -> Mark:
        follower = self._follower
        return Mark(follower.place, dict(follower.blocks), follower.missed)

    def _note_losses(self, losses: int) -> None:
        super()._note_losses(losses)
        self.missed += losses
        message = (
            f"{counted(losses, 'row')} came with a cursor too far below those already read, "
            "and cannot be told from them. `recompute` counts their days again."
        )
        log(WARNING, "source_gap", message, stream=self._stream)

    def _read(self, is_last: bool) -> Generator[list[Delivery], None, None]:
        started = time.monotonic()
        is_full = is_last or started >= self._next_full
        with transaction(self._config.address) as connection:
            query = Query(connection, self._config.query)
            identity = self._identify(query.schema)
            with closing(self._follower.new_rows(query, identity, is_full)) as pages:
                for rows, is_again in pages:
                    if len(rows):
                        yield [
                            Delivery(b"", table=rows, kind="labelled" if is_again else "records")
                        ]
        if is_full:
            self._next_full = time.monotonic() + _REST_FACTOR * (time.monotonic() - started)
