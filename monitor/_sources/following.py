"""Finds the rows of a query that have not been read before.

Rows below the *floor* are done with. Each row from the floor on, and each whose cursor is NULL,
is known by a fingerprint, and is read again in every full pass. So a tie, a late commit and a
pass that broke off are all one case: a row there whose fingerprint is not known.
"""

from collections.abc import Generator, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from pyarrow import compute

from mlquantify.typing import Array, Bools
from monitor._base.errors import InputError, quoted
from monitor._base.hashes import of_rows
from monitor._config.sources import SqlSource
from monitor._read.fields.labels import CURSOR
from monitor._read.sql.cursor import CursorColumn, Key
from monitor._read.sql.query import Query

_NULLS = 0
"""The number of the block for rows without a cursor."""
_SMALL_BLOCK = 4096


class QueryPosition(NamedTuple):
    """How far a query has been read. It is stored as a list of these fields, in this order."""

    cursor: str
    identity: Sequence[str] | None = None
    """The columns that fingerprints are made of, beside the cursor."""
    floor: Key | None = None
    high: Key | None = None


class Block(NamedTuple):
    top: Key | None
    """None of its rows has a higher cursor."""
    fingerprints: Array


class _KnownRows:
    """Fingerprints with their counts, since two rows may be alike in everything."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        fingerprints = np.concatenate([np.zeros(0, np.uint64), *(x.fingerprints for x in blocks)])
        self._values, self._left = np.unique(fingerprints, return_counts=True)

    def __bool__(self) -> bool:
        return bool(self._left.any())

    @property
    def unclaimed(self) -> Array:
        return self._values[self._left > 0]

    def claim(self, fingerprints: Array) -> Bools:
        """Which of these are known. Each that is known answers for one row."""
        claimed = np.zeros(len(fingerprints), dtype=bool)
        if not len(self._values):
            return claimed
        order = np.argsort(fingerprints)
        ordered = fingerprints[order]
        at = np.searchsorted(self._values, ordered).clip(max=len(self._values) - 1)
        earlier = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
        is_known = (self._values[at] == ordered) & (earlier < self._left[at])
        np.subtract.at(self._left, at[is_known], 1)
        claimed[order] = is_known
        return claimed


class Follower:
    """Reads a query's new rows. After each page, ``place`` and ``blocks`` say where to go on."""

    def __init__(
        self,
        config: SqlSource,
        place: QueryPosition,
        blocks: dict[int, Block],
        has_labels: bool = False,
    ) -> None:
        """Goes on from a position. Gone labels are forgotten, so one changed back is new again."""
        self._has_labels = has_labels
        self._config = config
        self.place = place
        self.blocks = blocks
        self.has_lost_rows = False
        """Whether the last full pass found nothing from the floor on."""

    def new_rows(
        self, query: Query, identity: list[str], is_full: bool
    ) -> Generator[Any, None, None]:
        """Gives pages of unread rows. Unless ``is_full``, it starts at the highest cursor."""
        column = CursorColumn(query, self._config.cursor)
        identity = sorted(set(identity) - {column.name})
        if self.place.identity is None or list(self.place.identity) != identity:
            self._learn_again(query, column, identity)
        is_full |= self.place.high is None or _NULLS in self.blocks
        start = self.place.floor if is_full else self.place.high
        target = self._next_floor(query, column) if is_full else None
        former_nulls = _KnownRows([self.blocks[_NULLS]] if _NULLS in self.blocks else [])
        nulls = []
        for page in query.null_pages(column.name) if is_full else ():
            nulls.append(fingerprints := self._fingerprints(page))
            is_new = ~former_nulls.claim(fingerprints)
            self._extend(_NULLS, Block(None, fingerprints[is_new]))
            yield page.filter(is_new)
        yield from self._rows_from(query, column, start, target, former_nulls)
        if _NULLS in self.blocks and len(self.blocks[_NULLS].fingerprints) > sum(map(len, nulls)):
            self._keep_nulls(nulls)

    def _rows_from(
        self,
        query: Query,
        column: CursorColumn,
        start: Key | None,
        target: Key | None,
        nulls: _KnownRows,
    ) -> Iterator[Any]:
        """Gives the unread rows from ``start`` on. ``nulls`` had no cursor, but may by now."""
        high = self.place.high
        known = _KnownRows(
            [x for x in self.blocks.values() if x.top is not None and not _is_below(x.top, start)]
        )
        is_whole = start == self.place.floor
        self.has_lost_rows |= is_whole and start is not None
        for page in query.pages_from(column.name, column.bound(start)):
            self.has_lost_rows = False
            keys = column.keys(page[column.name])
            last = keys[-1].as_py()
            self._advance(last, target)
            old = 0 if high is None else _count(compute.less_equal(keys, high))
            floor = self.place.floor
            done = 0 if floor is None else _count(compute.less(keys, floor))
            is_new = np.ones(len(page), dtype=bool)
            is_new[:old] = ~known.claim(self._fingerprints(page[:old], keys[:old]))
            if is_new[done:].any():
                kept = self._fingerprints(page[done:], keys[done:])[is_new[done:]]
                self._extend(self._open_block(), Block(last, kept))
            if nulls:
                is_new[is_new] = ~nulls.claim(self._fingerprints(page)[is_new])
            if self._has_labels:  # so that an old answer which is read again is known to be old
                page = page.append_column(CURSOR + column.name, keys)
            yield page if is_new.all() else page.filter(is_new)
        if self._has_labels and is_whole and known:
            self._forget(known.unclaimed)

    def _forget(self, gone: Array) -> None:
        for number, block in list(self.blocks.items()):
            if number != _NULLS and (is_gone := np.isin(block.fingerprints, gone)).any():
                self.blocks[number] = Block(block.top, block.fingerprints[~is_gone])

    def _advance(self, last: Key, target: Key | None) -> None:
        place = self.place
        floor = place.floor
        if target is not None and not _is_below(wanted := _lower(last, target), floor):
            floor = wanted
        high = place.high if _is_below(last, place.high) else last
        self.place = place._replace(floor=floor, high=high)
        for number, block in list(self.blocks.items()):
            if block.top is not None and _is_below(block.top, floor):
                del self.blocks[number]

    def _next_floor(self, query: Query, column: CursorColumn) -> Key | None:
        values = query.newest_but(column.name, self._config.overlap_rows)
        if not len(values):
            return None
        return column.before(column.keys(values)[0].as_py(), self._config.overlap)

    def _learn_again(self, query: Query, column: CursorColumn, identity: list[str]) -> None:
        """Fingerprints the rows again, since the query has other columns. All that is there up to
        the highest cursor is taken to have been read."""
        renewed = Follower(self._config, self.place._replace(identity=identity), {})
        if _NULLS in self.blocks:
            renewed._keep_nulls(list(map(renewed._fingerprints, query.null_pages(column.name))))
        high = self.place.high
        pages = query.pages_from(column.name, column.bound(self.place.floor))
        for page in pages if high is not None else ():
            keys = column.keys(page[column.name])
            old = _count(compute.less_equal(keys, high))
            block = Block(high, renewed._fingerprints(page[:old], keys[:old]))
            renewed._extend(renewed._open_block(), block)
        self.place = renewed.place
        self.blocks = renewed.blocks

    def _fingerprints(self, page: Any, *keys: Any) -> Array:
        columns = (page[name] for name in self.place.identity or ())
        return of_rows(chain(columns, keys), len(page))

    def _keep_nulls(self, parts: list[Array]) -> None:
        self.blocks.pop(_NULLS, None)
        if parts:
            self.blocks[_NULLS] = Block(None, np.concatenate(parts))

    def _open_block(self) -> int:
        last = max(self.blocks, default=_NULLS)
        is_small = last != _NULLS and len(self.blocks[last].fingerprints) < _SMALL_BLOCK
        return last if is_small else last + 1

    def _extend(self, number: int, block: Block) -> None:
        if not len(block.fingerprints):
            return
        if old := self.blocks.get(number):
            top = block.top if old.top is None or _is_below(old.top, block.top) else old.top
            block = Block(top, np.concatenate([old.fingerprints, block.fingerprints]))
        self.blocks[number] = block


def _count(mask: Any) -> int:
    return int(mask.true_count)


def _is_below(key: Any, other: Any) -> bool:
    if other is not None and isinstance(key, str) != isinstance(other, str):
        raise InputError(
            f"the cursor has both numbers and texts, such as {quoted(key)} and {quoted(other)}; "
            "cast it to one type in the query"
        )
    return other is not None and bool(key < other)


def _lower(key: Key, other: Key) -> Key:
    return key if _is_below(key, other) else other
