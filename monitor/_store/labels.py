"""Brings a stream's labels and records together, through the join store."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import repeat, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._engine.plan import Plan
from monitor._errors import InputError
from monitor._records import Batch, Labels, Reference, SegmentKey, Segments
from monitor._store import codec, database
from monitor._store.identity import Identity
from monitor._store.join import Entry, JoinStore, LabelOutcome
from monitor._store.state import Store


class StoredRecord(NamedTuple):
    generation: int
    """It rises when the stream starts afresh, which leaves older records without a pane."""
    pane: int
    weight: float
    pred: int
    proba: list[float]
    features: list[float]
    segment: SegmentKey


class LabelJoiner:
    def __init__(self, plan: Plan, store: JoinStore, remembers: bool) -> None:
        """Unless it ``remembers``, labels can only be inline or ahead of their records."""
        assert plan.config.audit is not None
        self._plan, self.store = plan, store
        self._remembers, self._holds = remembers, plan.config.audit.retention > 0

    def attach(self, batch: Batch) -> Batch:
        """Gives records the labels that came ahead of them."""
        if batch.label is not None:
            self.store.outcomes[LabelOutcome.INLINE] += int(np.count_nonzero(batch.label >= 0))
        if batch.ids is None or not (found := self.store.claim(batch.ids.tolist())):
            return batch
        label = np.full(len(batch), -1) if batch.label is None else batch.label.copy()
        weight = batch.weights.copy()
        for row, id_ in enumerate(batch.ids.tolist()):
            if waiting := found.pop(id_, None):
                label[row], weight[row] = waiting[0], waiting[1] or weight[row]
        return replace(batch, label=label, weight=weight)

    def remember(self, batch: Batch, panes: Ints, generation: int, now: int) -> None:
        """Stores records that were counted: for their labels to come, or for a refit."""
        if not (self._remembers and len(batch)):
            return
        labelled = batch.input("label")[1]
        if batch.label is not None and labelled.any():
            part = batch[labelled]
            records = _packed(part, panes[labelled], generation)
            entries = map(Entry, records, batch.label[labelled].tolist(), part.weights)
            self.store.keep([None] * len(part) if part.ids is None else part.ids, entries, now)
        if batch.ids is not None and self._holds:
            waits = ~labelled & batch.ids.astype(bool)
            records = _packed(batch[waits], panes[waits], generation)
            self.store.hold(batch.ids[waits].tolist(), records, now)
        self.store.sweep(now)

    def join(self, labels: Labels, generation: int, now: int) -> Iterator[tuple[Batch, Ints, int]]:
        """The records that gain a label, with their panes and 1; with -1, those that lose one."""
        for entries, sign in zip(self.store.join(labels, now), (1, -1), strict=True):
            if entries:
                batch, panes, generations = _unpacked(entries, self._plan)
                if (current := generations == generation).any():
                    yield batch[current], panes[current], sign
        if self._remembers:
            self.store.sweep(now)


def _packed(batch: Batch, panes: Ints, generation: int) -> Iterator[bytes]:
    vectors = (repeat(()) if x is None else x.tolist() for x in (batch.proba, batch.features))
    segments = batch.segments
    keys = map(segments.keys.__getitem__, segments.codes.tolist()) if segments else repeat(())
    columns = (panes.tolist(), batch.weights.tolist(), batch.pred.tolist(), *vectors, keys)
    return map(codec.encode, zip(repeat(generation), *columns))


def _unpacked(entries: Sequence[Entry], plan: Plan) -> tuple[Batch, Ints, Ints]:
    """The labelled records, their panes and their generations."""
    records = (codec.decode(entry.record, StoredRecord) for entry in entries)
    generations, panes, own, pred, proba, features, keys = zip(*records, strict=True)
    schema, n, places = plan.model.schema, len(entries), dict[SegmentKey, int]()
    codes = np.array([places.setdefault(key, len(places)) for key in keys])
    given = np.array([entry.weight for entry in entries], dtype=float)

    def matrix(vectors: Sequence[list[float]], width: int) -> Floats:
        return np.array([vector or [np.nan] * width for vector in vectors])

    batch = Batch(
        rows=np.arange(n),
        ts=np.zeros(n, dtype=np.int64),
        pred=np.array(pred),
        proba=matrix(proba, len(schema.classes)),
        features=matrix(features, len(schema.features)) if schema.features else None,
        segments=Segments(codes, list(places)) if plan.config.segment_by else None,
        label=np.array([entry.label for entry in entries]),
        weight=np.where(np.isnan(given), own, given),
    )
    return batch, np.array(panes), np.array(generations)


def recent_reference(path: Path, plan: Plan, most: int, since: int) -> Reference:
    """From the labelled records in a stream's state. It only reads, so the daemon may run."""
    query = "select record, label, weight from labelled where time >= ? order by seq desc limit ?"
    try:
        with closing(database.current(path)) as db:
            old = Store(db, "daemon.stream.identity", new := Identity.of(plan)).stored(new)
            rows = db.execute(query, (since, most)).fetchall()
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"the state {path} cannot be read ({error}); has the stream run?"
        ) from None
    if not (rows and old and new.reads_records_of(Identity(**old))):
        raise InputError(f"{path} has no labelled records for this stream as it is now configured")
    fields, records = plan.config.segment_by, _unpacked(list(starmap(Entry, rows)), plan)[0]
    records = records[::-1]  # oldest first
    assert records.label is not None
    return Reference(plan.model.schema, records, records.label, fields)
