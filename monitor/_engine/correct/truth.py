"""What all of a log's labels say of each window, for a report to compare the estimates with."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlquantify.audit import LabelSums, corrected
from mlquantify.typing import Floats, Ints
from monitor._data.batch import Batch
from monitor._engine.correct.sums import WindowSums, label_cells


class Truth(NamedTuple):
    shares: Floats
    labels: Floats
    """Where a row has none, its shares mean nothing."""

    @classmethod
    def of(cls, sums: LabelSums, scores: Floats, records: Floats) -> "Truth":
        factors = np.maximum(records / np.maximum(sums.records[:, 0], 1), 1)
        found = corrected(sums.expanded(factors), scores, np.maximum(records, 1))
        return cls(found.shares, sums.labels[:, 0])


class TruthTallies:
    def __init__(self, per_window: int, slots: int, k: int) -> None:
        self._sums = WindowSums(per_window, slots, k)
        self._k = k

    def add(self, batch: Batch) -> None:
        if batch.label is None:
            return
        assert batch.pane is not None
        rows = replace(batch, weight=batch.truth_weight)
        for pane, cells in label_cells(rows, rows.scores(self._k), batch.pane, rows.slot):
            self._sums.add(pane, cells)

    def close(self, pane: int) -> None:
        self._sums.end_with(pane)

    def of(self, slots: Ints) -> Floats:
        return self._sums.of(slots)
