"""Brings a stream's labels and records together, through the join store."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, repeat
from logging import WARNING
from typing import Any, NamedTuple

import numpy as np

from mlquantify.typing import Floats
from monitor._engine.engine import Engine
from monitor._engine.plan import Plan
from monitor._logs import log
from monitor._records import NO_PANE, Batch, LabelRows, Labels, SegmentKey, Segments, spelt
from monitor._store import codec
from monitor._store.join import JoinStore, LabelOutcome, ReviewOutcome
from monitor._store.label_rows import Block, LabelStore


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
    def __init__(
        self, plan: Plan, store: JoinStore, rows: LabelStore, engine: Engine, remembers: bool
    ) -> None:
        """Unless it ``remembers``, labels can only be inline or ahead of their records."""
        assert plan.config.audit is not None
        self._plan = plan
        self._config = plan.config.audit
        self.store = store
        self._rows = rows
        self._engine = engine
        self._remembers = remembers
        self._has_warned = False
        self.overruled = 0
        """Labels on records, for which another label had come ahead."""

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
                self.overruled += 0 <= label[row] != waiting[0]
                label[row] = waiting[0]
                weight[row] = waiting[1] or weight[row]
        return replace(batch, label=label, weight=weight)

    def remember(self, batch: Batch, generation: int, now: int) -> None:
        """Stores records that were counted: as label rows, or for their labels to come."""
        if not (self._remembers and len(batch)):
            return
        labelled = batch.input("label")[1]
        chosen = np.zeros(len(batch), dtype=bool) if batch.rank is None else batch.rank < 1
        if labelled.any():
            part = batch if labelled.all() else batch[labelled]
            self._keep(part, _version_names(part, self._plan), generation, now)
            answered = int(np.count_nonzero(labelled & chosen))
            self.store.reviews.update(
                {ReviewOutcome.CHOSEN: answered, ReviewOutcome.LABELLED: answered}
            )
        if (chosen := chosen & ~labelled).any():
            self._choose(batch[chosen], generation, now)
        if batch.ids is not None and self._config.keeps_all and not (labelled | chosen).all():
            part = batch[~labelled & ~chosen]
            ids = spelt(batch.ids[~labelled & ~chosen])
            records = _packed(part, generation, self._plan)
            self.store.pending.hold(list(filter(None, ids)), list(compress(records, ids)), now)
        self.store.sweep(now)

    def _choose(self, batch: Batch, generation: int, now: int) -> None:
        assert batch.rank is not None
        ids: list[Any] = [None] * len(batch) if batch.ids is None else spelt(batch.ids)
        records = map(codec.encode, _packed(batch, generation, self._plan))
        figures = (x.tolist() for x in (batch.ts, 1 / batch.weights, batch.rank))
        self.store.choose(compress(zip(ids, repeat(now), records, *figures), ids))
        if not (all(ids) or self._has_warned):
            self._has_warned = True
            log(
                WARNING,
                "review",
                "records without an id cannot be reviewed",
                stream=self._plan.name,
            )

    def _keep(self, batch: Batch, versions: list[str], generation: int, now: int) -> None:
        """The engine has counted them. Past the bound on rows, the oldest fold into its sums."""
        self._rows.add(LabelRows(batch, self._plan.config.segment_by), versions, now, generation)
        for block in self._rows.trim(self._config.max_labels):
            self._engine.fold(block.rows(generation))

    def join(self, labels: Labels, generation: int, now: int) -> None:
        """Each label finds its record, replaces an earlier one, or waits."""
        outcomes = self.store.outcomes
        ids = [id_ for id_, *_ in labels]
        known = self._rows.find(ids)
        corrections: dict[str, int] = {}
        added: dict[str, _Entry] = {}
        for (id_, label, weight), numbers in zip(labels, self.store.pending.find(ids), strict=True):
            if id_ in added:
                is_same = added[id_].label == label
                outcomes[LabelOutcome.REPEATED if is_same else LabelOutcome.CORRECTED] += 1
                added[id_] = added[id_]._replace(label=label)
            elif id_ in known:
                outcomes[outcome := self._revised(*known[id_], label)] += 1
                if outcome == LabelOutcome.CORRECTED:
                    corrections[id_] = label
            elif entry := self._joined(id_, label, weight, numbers, now):
                added[id_] = entry
        if corrections:
            changed = self._rows.correct(corrections, now)
            self._engine.recount(lambda: (x.rows(generation) for x in self._rows.blocks()), changed)
        if added:
            batch = _unpacked(added, generation, self._plan)
            slots = None if batch.segments is None else self._engine.slots.find(batch.segments)
            self._engine.label(batch := replace(batch, slot=slots))
            self._keep(batch, [entry.record.version for entry in added.values()], generation, now)
        if self._remembers:
            self.store.sweep(now)

    def _revised(self, block: Block, at: int, label: int) -> LabelOutcome:
        if block.label[at] == label:
            return LabelOutcome.REPEATED
        if block.expected is not None and self._engine.periods.is_final(block.ts[[at]])[0]:
            return LabelOutcome.EXPIRED
        block.label[at] = label
        return LabelOutcome.CORRECTED

    def _joined(
        self, id_: str, label: int, weight: float | None, numbers: list[int], now: int
    ) -> "_Entry | None":
        store = self.store
        if not (found := store.take(id_, numbers, now)):
            if numbers:
                store.outcomes[LabelOutcome.EXPIRED] += 1
            else:
                store.wait(id_, label, weight, now)
            return None
        record = codec.decode(found[0], StoredRecord)
        is_late = bool(record.expected) and self._engine.periods.is_final(np.array([record.ts]))[0]
        store.outcomes[LabelOutcome.EXPIRED if is_late else LabelOutcome.JOINED] += 1
        if was_chosen := found[1]:
            store.reviews[ReviewOutcome.UNLABELLED if is_late else ReviewOutcome.LABELLED] += 1
        own = record.weight if was_chosen or weight is None or np.isnan(weight) else weight
        return None if is_late else _Entry(record, label, own)


class _Entry(NamedTuple):
    record: StoredRecord
    label: int
    weight: float


def _version_names(batch: Batch, plan: Plan) -> list[str]:
    names = list(plan.config.models)
    if batch.version is None:
        return [""] * len(batch)
    return list(map(names.__getitem__, batch.version.tolist()))


def _packed(batch: Batch, generation: int, plan: Plan) -> list[Any]:
    """The fields of each one's StoredRecord, without those at the end that have their defaults."""
    assert batch.pane is not None
    matrices = (batch.proba, batch.features, batch.expected)
    proba, features, expected = (repeat(()) if x is None else _lists(x) for x in matrices)
    segments = batch.segments
    keys = map(segments.keys.__getitem__, segments.codes.tolist()) if segments else repeat(())
    columns = [batch.pane.tolist(), batch.weights.tolist(), batch.pred.tolist(), proba, features]
    columns += [keys, batch.ts.tolist()]
    if not (batch.amount is None and batch.version is None and batch.expected is None):
        columns += [batch.amounts.tolist(), _version_names(batch, plan), expected]
    return list(zip(repeat(generation), *columns))


def _lists(matrix: Floats) -> list[Any]:
    if (present := ~np.isnan(matrix[:, 0])).all():
        return matrix.tolist()
    return [row.tolist() if has else () for row, has in zip(matrix, present, strict=True)]


def _unpacked(entries: Mapping[str, _Entry], generation: int, plan: Plan) -> Batch:
    records = [entry.record for entry in entries.values()]
    schema = plan.model.schema
    places = dict[SegmentKey, int]()
    codes = np.array([places.setdefault(record.segment, len(places)) for record in records])

    def matrix(vectors: Sequence[Sequence[float]], width: int) -> Floats | None:
        if not (width and any(vectors)):
            return None
        return np.array([x if len(x) == width else [np.nan] * width for x in vectors])

    return Batch(
        rows=np.arange(len(records)),
        ts=np.array([record.ts for record in records]),
        pred=np.array([record.pred for record in records]),
        proba=matrix([record.proba for record in records], len(schema.classes)),
        features=matrix([record.features for record in records], len(schema.features)),
        segments=Segments(codes, list(places)) if plan.config.segment_by else None,
        label=np.array([entry.label for entry in entries.values()]),
        weight=np.array([entry.weight for entry in entries.values()]),
        ids=np.array(list(entries), dtype=object),
        amount=np.array([record.amount for record in records]) if plan.config.weight_by else None,
        expected=matrix([record.expected for record in records], len(schema.classes)),
        pane=np.array([x.pane if x.generation == generation else NO_PANE for x in records]),
    )
