"""Checks that the labelled records of the latest windows are a random sample."""

import msgspec
import numpy as np

from mlquantify.audit import strangeness
from mlquantify.typing import Bools, Floats, Ints
from monitor._base.state import State, States
from monitor._data.cells import Table, by_bucket, summing
from monitor._data.label_rows import LabelRows
from monitor._labels.resolved import Resolved
from monitor._plan.plan import Plan

_WINDOWS_KEPT = 1000
_LABELS_JUDGED = 2000
_CLEARS_BELOW = 0.6


class RandomnessState(State):
    biased: Bools
    """For each problem."""
    stream: Table = msgspec.field(default_factory=Table)
    labelled: Table = msgspec.field(default_factory=Table)
    stream_ahead: Table = msgspec.field(default_factory=Table)
    labelled_ahead: Table = msgspec.field(default_factory=Table)
    """The same by pane, until it closes. How far the input has run ahead must not matter."""


class RandomnessCheck:
    """Watches each class's score, and the classifier's confidence, in the whole stream."""

    def __init__(self, plan: Plan, states: States) -> None:
        self._per_window = plan.config.window.panes
        self._index = plan.index
        biased = np.zeros(plan.index.problems, dtype=bool)
        self.state = states.keep("randomness", RandomnessState(biased))

    def add_records(self, rows: LabelRows, count: Ints | None) -> None:
        weights = np.ones(len(rows)) if count is None else 1.0 * count
        self._add(self.state.stream_ahead, rows, weights.repeat(self._index.problems))

    def add_labels(self, labels: Resolved, sign: int) -> None:
        gold = labels.where(np.asarray(labels.has_truth.any(axis=1)))
        if len(gold.rows):
            self._add(
                self.state.labelled_ahead, gold.rows, (gold.weight * gold.has_truth).ravel(), sign
            )

    def _add(self, table: Table, rows: LabelRows, weights: Floats, sign: int = 1) -> None:
        k = self._index.k
        columns = np.empty((2 * k + 4, len(weights)))
        values, squares = np.split(columns[2:], 2)
        values[:k] = rows.scores(self._index).reshape(-1, k).T
        np.einsum("cn,cn->n", values[:k], values[:k], out=values[k])
        np.square(values, out=squares)
        columns[0] = 1
        columns[1] = weights
        columns *= sign * weights
        for pane, cells in by_bucket(rows.pane, None, summing(columns.T, self._index.problems)):
            table.add(pane, cells)

    def judge(self, closed: int) -> None:
        """Take in the panes up to this one, and test the latest labels."""
        state = self.state
        for ahead, table in (
            (state.stream_ahead, state.stream),
            (state.labelled_ahead, state.labelled),
        ):
            for pane in [pane for pane in ahead if pane <= closed]:
                ahead.move(pane, table, pane // self._per_window)
        if len(state.stream) > _WINDOWS_KEPT:
            state.stream.drop_before(sorted(state.stream)[-_WINDOWS_KEPT])
        for window in state.labelled.keys() - state.stream.keys():
            state.labelled.take(window)
        if not (windows := np.array(sorted(state.labelled, reverse=True))).size:
            return
        samples = np.array([state.labelled[window].sums for window in windows.tolist()])
        for problem, sample in enumerate(samples.transpose(1, 0, 2)):
            if (has_labels := sample[:, 0] > 0.5).any():
                size = self._strangeness(problem, windows[has_labels], sample[has_labels])
                state.biased[problem] = size > (_CLEARS_BELOW if state.biased[problem] else 1)

    def _strangeness(self, problem: int, windows: Ints, sample: Floats) -> float:
        """Of one problem's labels. The windows come newest first."""
        newer = np.cumsum(sample[:, 0] ** 2 / sample[:, 1])
        sample = sample[: np.searchsorted(newer, _LABELS_JUDGED) + 1]
        judged = windows[: len(sample)].tolist()
        stream = np.array([self.state.stream[window].sums[problem] for window in judged])
        weight, squares = sample[:, :2].sum(axis=0)
        mean, square = np.split(stream[:, 2:] / stream[:, :1], 2, axis=1)
        gap = (np.split(sample[:, 2:], 2, axis=1)[0] - sample[:, :1] * mean).sum(axis=0) / weight
        variances = sample[:, 0] @ np.maximum(square - mean**2, 0) / weight
        return strangeness(gap, variances, weight**2 / squares)
