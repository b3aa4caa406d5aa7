"""Checks that the labelled records of the latest windows are a random sample."""

import msgspec
import numpy as np

from mlquantify.audit import strangeness
from mlquantify.typing import Floats, Ints
from monitor._base.state import State
from monitor._engine.tally.cells import Table, by_pane, summing

_WINDOWS_KEPT = 1000
_LABELS_JUDGED = 2000
_CLEARS_BELOW = 0.6


class RandomnessState(State):
    stream: Table = msgspec.field(default_factory=Table)
    labelled: Table = msgspec.field(default_factory=Table)
    stream_ahead: Table = msgspec.field(default_factory=Table)
    labelled_ahead: Table = msgspec.field(default_factory=Table)
    """The same by pane, until it closes. How far the input has run ahead must not matter."""
    biased: bool = False


class RandomnessCheck:
    """Watches each class's score, and the classifier's confidence, in the whole stream."""

    def __init__(self, per_window: int) -> None:
        self._per_window = per_window
        self.state = RandomnessState()

    def add(self, labelled: bool, panes: Ints, scores: Floats, weights: Floats) -> None:
        k = scores.shape[1]
        columns = np.empty((2 * k + 4, len(scores)))
        values, squares = np.split(columns[2:], 2)
        values[:k] = scores.T
        np.einsum("cn,cn->n", values[:k], values[:k], out=values[k])
        np.square(values, out=squares)
        columns[0] = 1
        columns[1] = weights
        columns *= weights
        for pane, cells in by_pane(panes, None, summing(columns.T)):
            (self.state.labelled_ahead if labelled else self.state.stream_ahead).add(pane, cells)

    def forget_labels(self) -> None:
        for table in (self.state.labelled, self.state.labelled_ahead):
            for position in list(table):
                table.take(position)

    def judge(self, closed: int) -> None:
        state = self.state
        for ahead, table in (
            (state.stream_ahead, state.stream),
            (state.labelled_ahead, state.labelled),
        ):
            for pane in [pane for pane in ahead if pane <= closed]:
                table.add(pane // self._per_window, ahead[pane])
                ahead.take(pane)
        if len(self.state.stream) > _WINDOWS_KEPT:
            for window in sorted(self.state.stream)[:-_WINDOWS_KEPT]:
                self.state.stream.take(window)
        for window in self.state.labelled.keys() - self.state.stream.keys():
            self.state.labelled.take(window)
        if not (windows := sorted(self.state.labelled, reverse=True)):
            return
        sample = np.array([self.state.labelled[window].rows[0] for window in windows])
        newer = np.cumsum(sample[:, 0] ** 2 / sample[:, 1])
        sample = sample[: np.searchsorted(newer, _LABELS_JUDGED) + 1]
        stream = np.array([self.state.stream[window].rows[0] for window in windows[: len(sample)]])
        weight, squares = sample[:, :2].sum(axis=0)
        mean, square = np.split(stream[:, 2:] / stream[:, :1], 2, axis=1)
        gap = (np.split(sample[:, 2:], 2, axis=1)[0] - sample[:, :1] * mean).sum(axis=0) / weight
        variances = sample[:, 0] @ np.maximum(square - mean**2, 0) / weight
        size = strangeness(gap, variances, weight**2 / squares)
        self.state.biased = size > (_CLEARS_BELOW if self.state.biased else 1)
