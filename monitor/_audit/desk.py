"""Brings a stream's labels and records together, and hands the result to its engine."""

from dataclasses import replace

import numpy as np

from mlquantify.typing import Ints
from monitor._audit import stored
from monitor._audit.auditor import Labelled
from monitor._audit.join import Entry, JoinStore, Outcome
from monitor._decode.labels import Labels
from monitor._engine.engine import Engine
from monitor._plan import Plan
from monitor._records.batch import Batch


class Desk:
    def __init__(self, plan: Plan, engine: Engine, store: JoinStore, remembers: bool) -> None:
        """Unless it ``remembers``, labels can only be inline or ahead of their records."""
        assert plan.config.audit is not None
        self._plan, self._engine, self.store = plan, engine, store
        self._remembers, self._holds = remembers, plan.config.audit.retention > 0
        self.generation = 0
        """It rises when the stream starts afresh, which leaves older records without a pane."""

    def attach(self, batch: Batch) -> Batch:
        """Gives records the labels that came ahead of them."""
        if batch.label is not None:
            self.store.outcomes[Outcome.INLINE] += int(np.count_nonzero(batch.label >= 0))
        if batch.ids is None or not (found := self.store.claim(batch.ids.tolist())):
            return batch
        label = np.full(len(batch), -1) if batch.label is None else batch.label.copy()
        weight = batch.weights.copy()
        for row, id_ in enumerate(batch.ids.tolist()):
            if waiting := found.pop(id_, None):
                label[row], weight[row] = waiting[0], waiting[1] or weight[row]
        return replace(batch, label=label, weight=weight)

    def remember(self, batch: Batch, panes: Ints, now: int) -> None:
        """Stores records that were counted: for their labels to come, or for a refit."""
        if not (self._remembers and len(batch)):
            return
        k, labelled = len(self._plan.model.classes), batch.input("label")[1]
        if batch.label is not None and labelled.any():
            part = batch[labelled]
            records, segments = stored.pack(part, panes[labelled], self.generation, k)
            entries = map(Entry, records, segments, batch.label[labelled].tolist(), part.weights)
            self.store.keep([None] * len(part) if part.ids is None else part.ids, entries, now)
        if batch.ids is not None and self._holds:
            waits = ~labelled & batch.ids.astype(bool)
            records, segments = stored.pack(batch[waits], panes[waits], self.generation, k)
            self.store.hold(batch.ids[waits].tolist(), records, segments, now)
        self.store.sweep(now)

    def join(self, labels: Labels, now: int) -> None:
        added, withdrawn = map(self._placed, self.store.join(labels, now))
        if added is not None and self._engine.auditor:
            self._engine.auditor.add(added, withdrawn)
        self.store.sweep(now)

    def _placed(self, entries: list[Entry]) -> Labelled | None:
        if not entries:
            return None
        schema, fields = self._plan.model.schema, len(self._plan.config.segment_by)
        batch, panes, generations = stored.unpack(entries, schema, fields)
        current = generations == self.generation
        if not current.any():
            return None
        batch = batch[current]
        assert batch.label is not None
        slots = None if batch.segments is None else self._engine.slots.find(batch.segments)
        scores = batch.scores(len(schema.classes))
        return Labelled(panes[current], slots, scores, batch.label, batch.weights)
