"""The label rows that are kept, with the caches that follow from them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Ints
from monitor._data.label_rows import LabelRows
from monitor._labels.panel import Panel, Resolved
from monitor._labels.sums import LabelCache
from monitor._store.label_rows import LabelStore


class KeptLabels:
    def __init__(self, store: LabelStore, panel: Panel, caches: Sequence[LabelCache]) -> None:
        self.store = store
        self.panel = panel
        self._caches = caches

    def count(self, rows: LabelRows) -> None:
        """Add new rows to the caches."""
        self._add(rows, is_new=True)

    def keep(self, rows: LabelRows, most: int, now: int) -> list[LabelRows]:
        """Store rows that have been counted. It gives the oldest, which fold to make room."""
        self.store.append(replace(rows, labelled_at=np.full(len(rows), now)))
        oldest = self.store.trim(most)
        for labels in map(self.panel.resolve, oldest):
            for cache in self._caches:
                cache.fold(labels)
        return oldest

    def take(self, numbers: Iterable[int]) -> LabelRows:
        """Some stored rows, without the columns in which old ones may differ."""
        return self.store.take(
            list(numbers), lambda rows: replace(rows, segments=None, features=None, slot=None)
        )

    def recount(self, changed: Ints) -> None:
        """Sum all the rows again. ``changed`` are the times of those with other answers."""
        for cache in self._caches:
            cache.clear(changed)
        for rows in self.store.in_runs():
            self._add(rows, is_new=False)

    def _add(self, rows: LabelRows, is_new: bool) -> None:
        labels = self.panel.resolve(rows)
        for cache in self._caches:
            cache.add(labels, is_new)


class LabelExport(NamedTuple):
    """The label rows of some days. Any thread may read it."""

    panel: Panel
    parts: list[tuple[Resolved, Ints]]
    """Runs of rows, each with its records' days."""
    folded: dict[int, int]
    """By day, the labels that still count in its figures but no longer have rows."""
