"""Finds the rows of a query that have not been read before.

Each row from the *floor* on, and each whose cursor is NULL, is known by a fingerprint. So a tie, a
late commit and a pass that broke off are all one case: a row whose fingerprint is not known.

A full pass reads the newest of those rows again: the *overlap*. The rows before it are only
counted, in *spans*. If a span has grown, the pass reads from the floor.
"""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from pyarrow import compute

from mlquantify.typing import Array, Bools, Ints
from monitor._base.hashes import of_rows
from monitor._config.sources import SqlSource
from monitor._read.fields.labels import CURSOR
from monitor._read.fields.numbers import numbers
from monitor._read.fields.values import are_counts
from monitor._read.files.arrow_rows import ArrowRows
from monitor._read.sql.cursor import CursorColumn, Key, is_below
from monitor._read.sql.query import Query
from monitor._sources.columns import Identity
from monitor._sources.known_rows import NULLS, Block, Blocks, KnownRows

_REMEMBERED = 1_000_000
"""Rows before the overlap whose fingerprints are kept."""
_SPANS = 10
"""Among those rows, at most."""
_ROWS = 1
_LABELS = -1


class QueryPosition(NamedTuple):
    """How far a query has been read. It is stored as a list of these fields, in this order."""

    cursor: str
    identity: Sequence[str] | None = None
    """The columns that fingerprints are made of, beside the cursor."""
    floor: Key | None = None
    high: Key | None = None
    types: Sequence[str] = ()
    """Of the identity's columns."""
    labels: Sequence[str] = ()
    """The columns of a record's own label."""
    outputs: Sequence[str] = ()
    """The classifier's. Whether a row has any is a part of its fingerprint."""
    checksum: int = 0
    """Of the query's text. The rest holds only while that is the same."""
    edges: Sequence[Key | None] = ()
    """Of the spans. The last is where the overlap starts."""
    counts: Sequence[int] = ()
    first: Sequence[Any] = ()
    """The cursor and the fingerprint of the query's first row."""


class Page(NamedTuple):
    rows: Any
    is_again: bool = False
    """Whether these are records that have been read, and whose labels are new."""


class Follower:
    """Reads a query's new rows. After each page, ``place`` and ``blocks`` say where to go on."""

    def __init__(
        self, config: SqlSource, place: QueryPosition, blocks: Blocks, has_labels: bool = False
    ) -> None:
        """Goes on from a position. Gone labels are forgotten, so one changed back is new again."""
        self._has_labels = has_labels
        self._config = config
        self.place = place
        self.blocks = blocks
        self._count: str | None = None
        self.missed = 0
        """Rows that have appeared below the floor, where they cannot be told from the others."""

    def new_rows(
        self, query: Query, identity: Identity, is_full: bool
    ) -> Generator[Page, None, None]:
        """Gives pages of unread rows. Unless ``is_full``, it starts at the highest cursor."""
        column = CursorColumn(query, self._config.cursor)
        self._count = identity.counted_in
        self._follow_changes(query, column, identity)
        if not (is_full or self.place.high is None or NULLS in self.blocks):
            yield from self._rows_from(query, column, self.place.high, None, KnownRows([]))
            return
        self._notice_replacement(query, column)
        start = self._start(query, column)
        overlap = self._newest_but(query, column, self._config.overlap_rows)
        if not self.place.edges:
            self.place = self.place._replace(edges=[start])
        has_moved = is_below(self.place.edges[-1], overlap)
        target = self._next_floor(query, column) if has_moved else None
        nulls = KnownRows(self.blocks.of(NULLS).values())
        still_null = []
        for page in query.null_pages(column.name):
            still_null.append(fingerprints := self._fingerprints(page))
            is_new = ~nulls.claim(fingerprints)
            self.blocks.add(Block(None, fingerprints[is_new]), NULLS)
            yield Page(page.filter(is_new))
        yield from self._rows_from(query, column, start, target, nulls)
        self.blocks.keep_only(still_null, NULLS)
        if has_moved or start != self.place.edges[-1]:
            self._count_spans(query, column, overlap)
        yield from self._later_labels(query, column)

    def _rows_from(
        self,
        query: Query,
        column: CursorColumn,
        start: Key | None,
        target: Key | None,
        nulls: KnownRows,
    ) -> Iterator[Page]:
        """Gives the unread rows from ``start`` on, and raises the floor towards ``target``.
        ``nulls`` had no cursor, but may by now."""
        high = self.place.high
        known = self.blocks.rows_from(start)
        is_whole = start == self.place.floor
        for page in query.pages_from(column.name, column.bound(start)):
            keys = column.keys(page[column.name])
            last = keys[-1].as_py()
            self._advance(last, target)
            old = 0 if high is None else _count(compute.less_equal(keys, high))
            floor = self.place.floor
            done = 0 if floor is None else _count(compute.less(keys, floor))
            records = self._records(page)
            new = records.copy()
            new[:old] -= known.claim_records(self._fingerprints(page[:old], keys[:old]), new[:old])
            is_new = new > 0
            if (is_kept := is_new[done:]).any():
                kept = self._fingerprints(page[done:], keys[done:])[is_kept]
                counts = new[done:][is_kept] if self._count else None
                self.blocks.add(Block(last, kept, counts), _ROWS)
            if (has_grown := is_new & (new < records)).any():
                page = self._with_counts(page, has_grown, new)
            if nulls:
                is_new[is_new] = ~nulls.claim(self._fingerprints(page)[is_new])
            if self._has_labels:  # so that an old answer which is read again is known to be old
                page = page.append_column(CURSOR + column.name, keys)
            page = page if is_new.all() else page.filter(is_new)
            if self.place.labels:
                labelled = page.filter(_have_any(page, self.place.labels))
                self.blocks.add(Block(None, self._with_labels(labelled)), _LABELS)
            yield Page(page)
        if self._has_labels and is_whole and known:
            self.blocks.forget(known.unclaimed)

    def _records(self, page: Any) -> Ints:
        """Of each row. One whose count will be rejected is one record."""
        if not self._count:
            return np.ones(len(page), np.int64)
        counts = numbers(ArrowRows(page, 1).array_or_column(self._count))[0]
        return np.where(are_counts(counts), counts, 1).astype(np.int64)

    def _with_counts(self, page: Any, is_replaced: Bools, counts: Ints) -> Any:
        name = str(self._count)
        given = numbers(ArrowRows(page, 1).array_or_column(name))[0]
        column = np.where(is_replaced, counts, given)
        return page.set_column(page.schema.get_field_index(name), name, [column])

    def _advance(self, last: Key, target: Key | None) -> None:
        place = self.place
        wanted = last if is_below(last, target) else target
        self.place = place._replace(
            floor=wanted if is_below(place.floor, wanted) else place.floor,
            high=last if is_below(place.high, last) else place.high,
        )
        self.blocks.forget_below(self.place.floor)

    def _newest_but(self, query: Query, column: CursorColumn, rows: int) -> Key | None:
        key = column.key_of(query.newest_but(column.name, rows))
        return None if key is None else column.before(key, self._config.overlap)

    def _next_floor(self, query: Query, column: CursorColumn) -> Key | None:
        """It is the start of a span, unless it is past them all."""
        key = self._newest_but(query, column, self._config.overlap_rows + _REMEMBERED)
        edges = self.place.edges
        if is_below(edges[-1], key):
            return key
        return next((edge for edge in reversed(edges) if not is_below(key, edge)), None)

    def _start(self, query: Query, column: CursorColumn) -> Key | None:
        """Where a full pass must start. A label may be changed at any time."""
        place = self.place
        if not place.counts:
            return place.floor
        edges = [*place.edges]
        counts = query.counts(column.name, list(map(column.bound, edges)))
        gains = np.subtract(counts, place.counts).clip(0)
        is_remembered = np.array([not is_below(edge, place.floor) for edge in edges[:-1]])
        self.missed += int(gains[~is_remembered].sum())
        counts = np.where(is_remembered, np.minimum(counts, place.counts), counts).tolist()
        self.place = place._replace(counts=counts)
        if gains[is_remembered].any() or self._has_labels or is_below(edges[-1], place.floor):
            return place.floor
        return edges[-1]

    def _count_spans(self, query: Query, column: CursorColumn, overlap: Key | None) -> None:
        """Counts the rows before the overlap, which have all been read. There are a few spans, so
        that deleting old rows does not hide new ones."""
        place = self.place
        edges = [*place.edges]
        is_last_small = place.counts and place.counts[-1] < _REMEMBERED / _SPANS
        if is_last_small and is_below(edges[-1], overlap) and edges[-1] != place.floor:
            del edges[-1]
        is_old = [rows > 2 * _REMEMBERED for rows in accumulate(reversed(place.counts))]
        del edges[: max(sum(is_old) - 1, 0)]
        for edge in (place.floor, overlap):
            if is_below(edges[-1], edge):
                edges.append(edge)
        counts = query.counts(column.name, list(map(column.bound, edges))) if edges[1:] else []
        self.place = place._replace(edges=edges, counts=counts)

    def _notice_replacement(self, query: Query, column: CursorColumn) -> None:
        """Starts afresh if the table has been emptied, and its cursor has started again."""
        if not len(row := query.first_row(column.name)):
            return
        first = [column.key_of(row[column.name]), str(self._fingerprints(row)[0])]
        before = list(self.place.first) or first
        is_other = before != first and not is_below(before[0], first[0])
        if is_other and not self._has_any_known(query, column):
            self.place = self.place._replace(floor=None, high=None, edges=(), counts=())
            self.blocks = Blocks(self.blocks.of(NULLS))
        self.place = self.place._replace(first=first)

    def _has_any_known(self, query: Query, column: CursorColumn) -> bool:
        """Whether the row that was first is still there, or any that is remembered."""
        key, fingerprint = self.place.first
        for page in query.pages_from(column.name, column.bound(key)):
            if is_below(key, column.key_of(page[column.name])):
                break
            if np.uint64(fingerprint) in self._fingerprints(page):
                return True
        known = self.blocks.rows_from(None)
        pages = query.pages_from(column.name, column.bound(self.place.floor))
        return any(
            known.claim(self._fingerprints(page, column.keys(page[column.name]))).any()
            for page in pages
        )

    def _later_labels(self, query: Query, column: CursorColumn) -> Iterator[Page]:
        """Gives the records whose labels are new, among the newest that have any."""
        if not self.place.labels:
            return
        labelled = query.having_any(self.place.labels)
        start = column.key_of(labelled.newest_but(column.name, self._config.overlap_rows))
        known = KnownRows(self.blocks.of(_LABELS).values())
        every = []
        for page in labelled.pages_from(column.name, column.bound(start)):
            every.append(fingerprints := self._with_labels(page))
            is_new = ~known.claim(fingerprints)
            self.blocks.add(Block(None, fingerprints[is_new]), _LABELS)
            yield Page(page.filter(is_new), is_again=True)
        self.blocks.keep_only(every, _LABELS)

    def _follow_changes(self, query: Query, column: CursorColumn, identity: Identity) -> None:
        """Goes on after a change to the query, its columns or their types."""
        place = self.place
        columns = sorted(set(identity.columns) - {column.name})
        types = [str(query.declared.field(name).type) for name in columns]
        is_other = place.identity is None or list(place.identity) != columns
        is_other |= list(place.types or types) != types
        checksum = crc32(self._config.query.encode())
        self.place = place._replace(
            identity=columns, types=types, labels=identity.labels, outputs=identity.outputs
        )
        if is_other or checksum != place.checksum:
            self.place = self.place._replace(checksum=checksum, edges=(), counts=(), first=())
        try:
            if is_other:
                self._learn_again(query, column)
            if place.high is not None and (is_other or [*place.labels] != [*identity.labels]):
                deque(self._later_labels(query, column), maxlen=0)
        except Exception:
            self.place = place
            raise

    def _learn_again(self, query: Query, column: CursorColumn) -> None:
        """All that is there up to the highest cursor is taken to have been read."""
        blocks = Blocks(self.blocks.of(_LABELS))
        for page in query.null_pages(column.name) if NULLS in self.blocks else ():
            blocks.add(Block(None, self._fingerprints(page)), NULLS)
        high = self.place.high
        pages = (
            () if high is None else query.pages_from(column.name, column.bound(self.place.floor))
        )
        for page in pages:
            keys = column.keys(page[column.name])
            if old := _count(compute.less_equal(keys, high)):
                fingerprints = self._fingerprints(page[:old], keys[:old])
                counts = self._records(page[:old]) if self._count else None
                blocks.add(Block(keys[old - 1].as_py(), fingerprints, counts), _ROWS)
        self.blocks = blocks

    def _fingerprints(self, page: Any, *others: Any) -> Array:
        columns = (page[name] for name in self.place.identity or ())
        fingerprints = of_rows(chain(columns, others), len(page))
        if self.place.outputs:
            fingerprints[~_have_any(page, self.place.outputs)] += np.uint64(1)
        return fingerprints

    def _with_labels(self, page: Any) -> Array:
        return self._fingerprints(page, *(page[name] for name in self.place.labels))


def _have_any(page: Any, columns: Sequence[str]) -> Bools:
    return np.any([page[name].is_valid() for name in columns], axis=0)


def _count(mask: Any) -> int:
    return int(mask.true_count)
