"""Every label as a fact, with what was known of its record, on disk in blocks of columns."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._data.answers import RecordAnswers
from monitor._data.batch import NO_PANE, Batch, LabelRows, SegmentKey, Segments
from monitor._data.names import spelt
from monitor._store import codec

TABLE = "create table label_rows (first integer primary key, block blob);"
_MOST_ROWS = 4096
_MOST_NUMBERS = 1 << 19
_JOINED_BELOW = 64
"""New rows go into the last block while that has fewer, so that single labels make few blocks."""


class Block(msgspec.Struct):
    """Its field names are the file format."""

    generation: int
    """It rises when the stream starts afresh, which leaves older rows without a pane."""
    fields: tuple[str, ...]
    ids: list[str | None]
    versions: list[str]
    keys: list[SegmentKey]
    codes: Ints
    times: Ints
    """The wall time at which each label came."""
    ts: Ints
    pane: Ints
    slot: Ints
    pred: Ints
    label: Ints
    weight: Floats
    amount: Floats | None
    proba: Floats | None
    features: Floats | None
    expected: Floats | None
    sheets: list[RecordAnswers | None] | None = None

    @classmethod
    def of(cls, rows: LabelRows, versions: list[str], times: Ints, generation: int) -> Self:
        batch = rows.batch
        assert batch.label is not None
        assert batch.pane is not None
        none = np.zeros(len(batch), dtype=np.int64)
        segments = batch.segments or Segments(none, [()])
        used, codes = np.unique(segments.codes, return_inverse=True)
        return cls(
            generation=generation,
            fields=rows.fields,
            ids=[None] * len(batch) if batch.ids is None else spelt(batch.ids),
            versions=versions,
            keys=[segments.keys[code] for code in used.tolist()],
            codes=codes,
            times=times,
            ts=batch.ts,
            pane=batch.pane,
            slot=none if batch.slot is None else batch.slot,
            pred=batch.pred,
            label=batch.label,
            weight=batch.weights,
            amount=batch.amount,
            proba=batch.proba,
            features=batch.features,
            expected=batch.expected,
            sheets=None if batch.answers is None else batch.answers.tolist(),
        )

    def rows(self, generation: int) -> LabelRows:
        is_current = generation == self.generation
        batch = Batch(
            rows=np.arange(len(self.ids)),
            ts=self.ts,
            pred=self.pred,
            proba=self.proba,
            features=self.features,
            segments=Segments(self.codes, self.keys) if self.fields else None,
            label=self.label,
            weight=self.weight,
            ids=np.array(self.ids, dtype=object),
            version_name=np.array(self.versions, dtype=object) if any(self.versions) else None,
            amount=self.amount,
            expected=self.expected,
            answers=None if self.sheets is None else np.fromiter(self.sheets, object),
            pane=self.pane if is_current else np.full(len(self.ids), NO_PANE),
            slot=self.slot if self.fields and is_current else None,
        )
        return LabelRows(batch, self.fields)

    @property
    def shape(self) -> tuple[object, ...]:
        """Blocks can be joined where this is the same."""
        matrices = (self.amount, self.proba, self.features, self.expected)
        return self.generation, self.fields, *(x if x is None else x.shape[1:] for x in matrices)

    def joined(self, other: "Block") -> "Block":
        batch = Batch.joined([block.rows(self.generation).batch for block in (self, other)])
        times = np.concatenate([self.times, other.times])
        return Block.of(
            LabelRows(batch, self.fields), self.versions + other.versions, times, self.generation
        )


class Place(NamedTuple):
    """Where one row is. Changes are stored by ``LabelStore.rewrite``."""

    first: int
    block: Block
    at: int

    @property
    def sheet(self) -> RecordAnswers:
        """A copy."""
        sheets = self.block.sheets
        return RecordAnswers.of(int(self.block.label[self.at]), sheets[self.at] if sheets else None)

    @property
    def ts(self) -> int:
        return int(self.block.ts[self.at])

    @property
    def weight(self) -> float:
        return float(self.block.weight[self.at])

    @property
    def amount(self) -> float:
        return 1.0 if self.block.amount is None else float(self.block.amount[self.at])

    def put(self, sheet: RecordAnswers, weight: float, now: int) -> None:
        block = self.block
        block.label[self.at], kept = sheet.stored
        block.weight[self.at] = weight
        block.times[self.at] = now
        if kept or block.sheets:
            block.sheets = block.sheets or [None] * len(block.ids)
            block.sheets[self.at] = kept


class LabelStore:
    """Rows are numbered as they come. The index of their ids is in memory, once it is needed."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._index: dict[str, int] | None = None

    def blocks(self, newest_first: bool = False) -> Iterator[Block]:
        query = f"select block from label_rows order by first {'desc' if newest_first else ''}"
        return (codec.decode(blob, Block) for (blob,) in self._db.execute(query))

    def all_rows(self, generation: int) -> Iterator[LabelRows]:
        """In runs of blocks, since labels that came one by one have made small ones."""
        for _, alike in groupby(self.blocks(), lambda block: block.shape):
            run: list[Batch] = []
            for block in alike:
                run.append(replace(block.rows(generation).batch, features=None))
                if sum(map(len, run)) >= _MOST_ROWS:
                    yield LabelRows(Batch.joined(run), block.fields)
                    run = []
            if run:
                yield LabelRows(Batch.joined(run), block.fields)

    def add(self, rows: LabelRows, versions: list[str], now: int, generation: int) -> None:
        batch = rows.batch
        width = sum(x.shape[1] for x in (batch.proba, batch.features) if x is not None)
        size = min(max(_MOST_NUMBERS // (width + 1), 1), _MOST_ROWS)
        for part in (slice(at, at + size) for at in range(0, len(batch), size)):
            times = np.full(len(versions[part]), now)
            self._append(
                Block.of(LabelRows(batch[part], rows.fields), versions[part], times, generation)
            )

    def _append(self, block: Block) -> None:
        first, last = self._holding(1 << 62) or (0, None)
        end = first + (len(last.ids) if last else 0)
        self._note(end, block)
        if (
            last
            and max(len(last.ids), len(block.ids)) < _JOINED_BELOW
            and last.shape == block.shape
        ):
            self._write(first, last.joined(block))
        else:
            self._write(end, block)

    def find(self, ids: list[str]) -> dict[str, Place]:
        """For each id that has a row, in the rows' order. Of two rows with one id, the first."""
        if self._index is None:
            self._index = {}
            for first, blob in self._db.execute("select * from label_rows order by first"):
                self._note(first, codec.decode(blob, Block))
        found = {}
        first = 0
        block = None
        for number, id_ in sorted((self._index[id_], id_) for id_ in {*ids} & self._index.keys()):
            if block is None or number >= first + len(block.ids):
                first, block = self._holding(number) or (0, None)
            assert block
            found[id_] = Place(first, block, number - first)
        return found

    def rewrite(self, places: Iterable[Place]) -> None:
        for first, block in {place.first: place.block for place in places}.items():
            self._write(first, block)

    def batch_of(self, places: Iterable[Place], generation: int) -> Batch:
        """It shares the blocks' sheets, and has no segments."""
        parts = []
        for _, group in groupby(places, lambda place: place.first):
            own = list(group)
            batch = replace(own[0].block.rows(generation).batch, segments=None, features=None)
            parts.append(batch[np.array([place.at for place in own])])
        return Batch.joined(parts)

    def trim(self, most: int) -> Iterator[Block]:
        """Takes out the oldest blocks, as long as ``most`` rows are left."""
        query = "select first from label_rows where first <= ? order by first desc limit 1"
        if not (last := self._holding(1 << 62)):
            return
        (kept,) = self._db.execute(query, [last[0] + len(last[1].ids) - most]).fetchone() or [0]
        query = "delete from label_rows where first < ? returning first, block"
        for first, blob in sorted(self._db.execute(query, [kept]).fetchall()):
            block = codec.decode(blob, Block)
            if self._index is not None:
                for number, id_ in enumerate(block.ids, first):
                    if id_ and self._index.get(id_) == number:
                        del self._index[id_]
            yield block

    def leave_out_of_periods(self, chosen: Callable[[Ints], Bools]) -> None:
        """``chosen`` is given the times of the records."""
        for first, blob in self._db.execute("select * from label_rows").fetchall():
            block = codec.decode(blob, Block)
            if block.expected is not None:
                block.expected[chosen(block.ts)] = np.nan
                self._write(first, block)

    def clear(self) -> None:
        self._db.execute("delete from label_rows")
        self._index = None

    def _note(self, first: int, block: Block) -> None:
        if self._index is not None:
            for number, id_ in enumerate(block.ids, first):
                if id_:
                    self._index.setdefault(id_, number)

    def _holding(self, number: int) -> tuple[int, Block] | None:
        query = "select first, block from label_rows where first <= ? order by first desc limit 1"
        row = self._db.execute(query, [number]).fetchone()
        return row and (row[0], codec.decode(row[1], Block))

    def _write(self, first: int, block: Block) -> None:
        self._db.execute("replace into label_rows values (?, ?)", (first, codec.encode(block)))
