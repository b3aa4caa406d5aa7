"""Brings a stream's labels and records together, through the join store."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import compress, islice, repeat, starmap
from logging import WARNING
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._engine.engine import NO_PANE
from monitor._engine.plan import Plan
from monitor._errors import InputError
from monitor._logs import log
from monitor._records import Batch, Labels, Reference, SegmentKey, Segments, spelt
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
    ts: int = 0
    amount: float = 1.0
    version: str = ""
    expected: tuple[float, ...] = ()


class LabelJoiner:
    def __init__(self, plan: Plan, store: JoinStore, remembers: bool) -> None:
        """Unless it ``remembers``, labels can only be inline or ahead of their records."""
        assert plan.config.audit is not None
        self._plan, self.store = plan, store
        self._remembers, self._holds = remembers, plan.config.audit.keeps_all
        self._has_warned = False

    def attach(self, batch: Batch) -> Batch:
        """Gives records the labels that came ahead of them."""
        if batch.label is not None:
            self.store.outcomes[LabelOutcome.INLINE] += int(np.count_nonzero(batch.label >= 0))
        if batch.ids is None or not self.store.has_early_labels:
            return batch
        if not (found := self.store.claim(ids := spelt(batch.ids))):
            return batch
        label = np.full(len(batch), -1) if batch.label is None else batch.label.copy()
        weight = np.full(len(batch), np.nan) if batch.weight is None else batch.weight.copy()
        for row, id_ in enumerate(ids):
            if waiting := found.pop(id_ or "", None):
                label[row], weight[row] = waiting[0], waiting[1] or weight[row]
        return replace(batch, label=label, weight=weight)

    def remember(self, batch: Batch, panes: Ints, generation: int, now: int) -> None:
        """Stores records that were counted: for their labels to come, or for a refit."""
        if not (self._remembers and len(batch)):
            return
        labelled = batch.input("label")[1]
        chosen = np.zeros(len(batch), dtype=bool) if batch.rank is None else batch.rank < 1

        def packed(rows: Bools) -> tuple[Batch, list[Any], list[Any]]:
            part = batch[rows]
            ids = [None] * len(part) if part.ids is None else spelt(part.ids)
            return part, ids, _packed(part, panes[rows], generation, self._plan)

        if batch.label is not None and labelled.any():
            part, ids, records = packed(labelled)
            entries = map(
                Entry, map(codec.encode, records), batch.label[labelled].tolist(), part.weights
            )
            self.store.keep(ids, entries, now)
        if batch.rank is not None and chosen.any():
            part, ids, records = packed(chosen)
            figures = (x.tolist() for x in (part.ts, 1 / part.weights, batch.rank[chosen]))
            self.store.choose(
                compress(zip(ids, repeat(now), map(codec.encode, records), *figures), ids)
            )
            if not (all(ids) or self._has_warned):
                self._has_warned = True
                log(
                    WARNING,
                    "review",
                    "records without an id cannot be reviewed",
                    stream=self._plan.name,
                )
        if batch.ids is not None and self._holds:
            _, ids, records = packed(~labelled & ~chosen)
            self.store.pending.hold(list(filter(None, ids)), list(compress(records, ids)), now)
        self.store.sweep(now)

    def join(self, labels: Labels, generation: int, now: int) -> Iterator[tuple[Batch, Ints, int]]:
        """The records that gain a label, with their panes and 1; with -1, those that lose one."""
        for entries, sign in zip(self.store.join(labels, now), (1, -1), strict=True):
            if entries:
                batch, records = _unpacked(entries, self._plan)
                panes = [r.pane if r.generation == generation else NO_PANE for r in records]
                yield batch, np.array(panes), sign
        if self._remembers:
            self.store.sweep(now)


def _packed(batch: Batch, panes: Ints, generation: int, plan: Plan) -> list[Any]:
    """The fields of each one's StoredRecord."""
    matrices = (batch.proba, batch.features, batch.expected)
    proba, features, expected = (repeat(()) if x is None else _lists(x) for x in matrices)
    segments, names = batch.segments, list(plan.config.models)
    keys = map(segments.keys.__getitem__, segments.codes.tolist()) if segments else repeat(())
    versions = (
        repeat("") if batch.version is None else map(names.__getitem__, batch.version.tolist())
    )
    columns = (panes.tolist(), batch.weights.tolist(), batch.pred.tolist(), proba, features, keys)
    later = (batch.ts.tolist(), batch.amounts.tolist(), versions, expected)
    is_plain = batch.amount is None and batch.version is None and batch.expected is None
    return list(zip(repeat(generation), *columns, *(() if is_plain else later)))


def _lists(matrix: Floats) -> list[Any]:
    if (present := ~np.isnan(matrix[:, 0])).all():
        return matrix.tolist()
    return [row.tolist() if has else () for row, has in zip(matrix, present, strict=True)]


def _unpacked(entries: Sequence[Entry], plan: Plan) -> tuple[Batch, list[StoredRecord]]:
    records = [codec.decode(entry.record, StoredRecord) for entry in entries]
    _, _, own, pred, proba, features, keys, ts, amounts, _, expected = zip(*records, strict=True)
    schema, places = plan.model.schema, dict[SegmentKey, int]()
    codes = np.array([places.setdefault(key, len(places)) for key in keys])
    given = np.array([entry.weight for entry in entries], dtype=float)

    def matrix(vectors: Sequence[Sequence[float]], width: int) -> Floats:
        return np.array([x if len(x) == width else [np.nan] * width for x in vectors])

    batch = Batch(
        rows=np.arange(len(entries)),
        ts=np.array(ts),
        pred=np.array(pred),
        proba=matrix(proba, len(schema.classes)),
        features=matrix(features, len(schema.features)) if schema.features else None,
        segments=Segments(codes, list(places)) if plan.config.segment_by else None,
        label=np.array([entry.label for entry in entries]),
        weight=np.where(np.isnan(given), own, given),
        amount=np.array(amounts) if plan.config.weight_by else None,
        expected=matrix(expected, len(schema.classes)),
    )
    return batch, records


def recent_reference(path: Path, plan: Plan, most: int, since: int) -> Reference:
    """From the labelled records of the plan's version. It only reads, so the daemon may run."""
    query = "select record, label, weight from labelled where time >= ? order by seq desc"
    try:
        with closing(database.current(path)) as db:
            old = Store(db, "daemon.stream.identity", new := Identity.of(plan)).stored(new)
            entries = starmap(Entry, db.execute(query, [since]))
            own = (
                e
                for e in entries
                if not plan.version or codec.decode(e.record, StoredRecord).version == plan.version
            )
            rows = list(islice(own, most))
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"the state {path} cannot be read ({error}); has the stream run?"
        ) from None
    if not (rows and old and new.reads_records_of(Identity(**old))):
        raise InputError(f"{path} has no labelled records for this stream as it is now configured")
    fields, records = plan.config.segment_by, _unpacked(rows, plan)[0]
    records = records[records.mass > 0][::-1]  # oldest first
    assert records.label is not None
    return Reference(plan.model.schema, records, records.label, fields, plan.config.weight_by)
