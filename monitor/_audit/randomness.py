"""Checks that the labelled records' scores look like those of the records around them."""

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._engine.grouping import by_pane, summing
from monitor._engine.table import Table

_WINDOWS_KEPT = 1000
_LABELS_JUDGED = 2000
# A gap must be this many standard errors, and this many standard deviations of one score.
_SIGNIFICANT, _MATERIAL = 5.0, 0.15


class RandomnessCheck:
    """Watches each class's score, and the classifier's confidence, in the whole stream."""

    def __init__(self) -> None:
        self.stream, self.labelled = Table(), Table()
        self.biased = False

    def observe(self, windows: Ints, scores: Floats) -> None:
        self._add(self.stream, windows, scores, np.ones((len(scores), 1)))

    def label(self, windows: Ints, scores: Floats, weights: Floats) -> None:
        self._add(self.labelled, windows, scores, weights[:, None])

    def _add(self, table: Table, windows: Ints, scores: Floats, w: Floats) -> None:
        values = np.column_stack([scores, np.einsum("nc,nc->n", scores, scores)])
        rows = np.hstack([w, w**2, w * values, w * values**2])
        for window, cells in by_pane(windows, None, summing(rows)):
            table.add(window, cells)

    def judge(self) -> None:
        if len(self.stream) > _WINDOWS_KEPT:
            for window in sorted(self.stream)[:-_WINDOWS_KEPT]:
                self.stream.take(window)
        for window in self.labelled.keys() - self.stream.keys():
            self.labelled.take(window)
        if not (windows := sorted(self.labelled, reverse=True)):
            return
        sample = np.array([self.labelled[window].rows[0] for window in windows])
        newer = np.cumsum(sample[:, 0] ** 2 / sample[:, 1])
        sample = sample[: np.searchsorted(newer, _LABELS_JUDGED) + 1]
        stream = np.array([self.stream[window].rows[0] for window in windows[: len(sample)]])
        weight, squares = sample[:, :2].sum(axis=0)
        mean, square = np.split(stream[:, 2:] / stream[:, :1], 2, axis=1)
        gap = (np.split(sample[:, 2:], 2, axis=1)[0] - sample[:, :1] * mean).sum(axis=0) / weight
        each = squares / weight**2
        # Two imagined extremes keep a rare class's first labelled record from looking strange.
        deviation = np.sqrt(sample[:, 0] @ np.maximum(square - mean**2, 0) / weight + 2 * each)
        size = (np.abs(gap) / deviation).max() / max(_SIGNIFICANT * each**0.5, _MATERIAL)
        self.biased = bool(size > (0.6 if self.biased else 1))
