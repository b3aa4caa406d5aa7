"""Keeps tallies of true labels, and checks that the labelled records are a random sample."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from mlquantify.audit import Sample
from mlquantify.typing import Bools, Floats, Ints
from monitor._engine.panes import Cells, Table, by_pane, summing
from monitor._state import State

_MOST_PERIODS = 32


@dataclass(frozen=True, eq=False)
class Labelled:
    """True labels, with what was known of their records."""

    panes: Ints
    slots: Ints | None
    scores: Floats
    labels: Ints
    weights: Floats
    amounts: Floats

    def __getitem__(self, rows: Bools) -> "Labelled":
        columns: list[Any] = [x if x is None else x[rows] for x in vars(self).values()]
        return Labelled(*columns)


class LabelHistory(NamedTuple):
    rows: Floats
    """Some slots' label tallies for each past period, oldest first, and last for the window."""
    spans: Floats
    """The length of each, in windows."""
    now: float
    biased: bool


class RandomnessState(State):
    stream: Table = msgspec.field(default_factory=Table)
    labelled: Table = msgspec.field(default_factory=Table)
    stream_ahead: Table = msgspec.field(default_factory=Table)
    labelled_ahead: Table = msgspec.field(default_factory=Table)
    """The same by pane, until it closes. How far the input has run ahead must not matter."""
    biased: bool = False


class LabelsState(State):
    randomness: RandomnessState
    panes: Table = msgspec.field(default_factory=Table)
    periods: Table = msgspec.field(default_factory=Table)
    ends: dict[int, int] = {}
    """Of each period. Periods start and end at whole windows."""
    closed: int | None = None
    """The last pane of the current window."""


class LabelTallies:
    """By pane inside the window, and in ever longer periods behind it."""

    def __init__(self, per_window: int, slots: int, k: int, delay: int = 0) -> None:
        """Only a replay has a ``delay``, in windows, so what it holds back is not stored."""
        self._delay, self._held = delay * per_window, list[Labelled]()
        self._per_window, self._total = per_window, np.zeros((slots, Sample.width(k)))
        self._check = RandomnessCheck(per_window)
        self.state = LabelsState(self._check.state)

    def observe(self, panes: Ints, scores: Floats) -> None:
        """Notes the scores of all records, labelled or not."""
        self._check.add(False, panes, scores, np.ones(len(scores)))

    def add(self, found: Labelled, sign: int = 1) -> None:
        """A sign of -1 withdraws labels that have been corrected."""
        if self._delay:
            self._held.append(found)
        else:
            self._take(found, sign)

    def _take(self, found: Labelled, sign: int = 1) -> None:
        times = (found.panes + 0.5) / self._per_window
        rows = sign * Sample.rows(found.scores, found.labels, found.weights * found.amounts, times)
        for pane, cells in by_pane(found.panes, found.slots, summing(rows)):
            self._add(pane, cells)
        self._check.add(True, found.panes, found.scores, sign * found.weights)

    def _add(self, pane: int, cells: Cells) -> None:
        if self.state.closed is not None and pane <= self.state.closed - self._per_window:
            self._file(pane, cells)
            return
        self.state.panes.add(pane, cells)
        if self.state.closed is not None and pane <= self.state.closed:
            self._total[cells.slots] += cells.rows

    def close(self, pane: int) -> None:
        """Make the window the one that ends with a pane."""
        held, self._held = self._held, []
        for found in held:
            if (due := found.panes <= pane - self._delay).any():
                self._take(found[due])
            if not due.all():
                self._held.append(found[~due] if due.any() else found)
        before, self.state.closed, leaving = self.state.closed, pane, pane - self._per_window
        if before == pane - 1 and pane % self._per_window:
            if cells := self.state.panes.get(pane):
                self._total[cells.slots] += cells.rows
            if cells := self.state.panes.take(leaving):
                self._total[cells.slots] -= cells.rows
                self._file(leaving, cells)
        else:
            for index in sorted(index for index in self.state.panes if index <= leaving):
                self._file(index, self.state.panes[index])
                self.state.panes.take(index)
            self.recompute()
        while len(self.state.periods) > _MOST_PERIODS:
            self._merge()
        self.judge()

    def judge(self) -> None:
        if self.state.closed is not None:
            self._check.judge(self.state.closed)

    def recompute(self) -> None:
        self._total[:] = 0
        for index, cells in self.state.panes.items():
            if self.state.closed is not None and index <= self.state.closed:
                self._total[cells.slots] += cells.rows

    def history(self, slots: Ints) -> LabelHistory:
        starts = sorted(self.state.periods)
        rows = [*(self.state.periods[start].of(slots) for start in starts), self._total[slots]]
        spans = np.array([*(self.state.ends[start] - start for start in starts), 1.0])
        now = ((self.state.closed or 0) + 1) / self._per_window - 0.5
        return LabelHistory(np.stack(rows), spans, now, self._check.state.biased)

    def note(self, pane: int, estimates: Cells) -> None:
        """Keeps what was estimated without labels, of windows that do not overlap."""
        if (pane + 1) % self._per_window == 0:
            self._file(pane, estimates)

    def forget(self, slots: list[int]) -> None:
        self.state.panes.forget(slots)
        self.state.periods.forget(slots)
        self._total[slots] = 0

    def _file(self, pane: int, cells: Cells) -> None:
        window = pane // self._per_window
        start = next((a for a, b in self.state.ends.items() if a <= window < b), window)
        self.state.ends.setdefault(start, window + 1)
        self.state.periods.add(start, cells)

    def _merge(self) -> None:
        """Joins the two neighbours that are shortest for their age."""
        starts = np.array(sorted(self.state.periods))
        ends = np.array([self.state.ends[start] for start in starts.tolist()])
        at = int(np.argmin((ends[1:] - starts[:-1]) / (ends[-1] - ends[1:] + 0.5)))
        first, second = starts[at : at + 2].tolist()
        self.state.periods.add(first, self.state.periods[second])
        self.state.periods.take(second)
        self.state.ends[first] = self.state.ends.pop(second)


_WINDOWS_KEPT = 1000
_LABELS_JUDGED = 2000
# A gap must be this many standard errors, and this many standard deviations of one score.
_SIGNIFICANT, _MATERIAL = 5.0, 0.15


class RandomnessCheck:
    """Watches each class's score, and the classifier's confidence, in the whole stream."""

    def __init__(self, per_window: int) -> None:
        self._per_window, self.state = per_window, RandomnessState()

    def add(self, labelled: bool, panes: Ints, scores: Floats, weights: Floats) -> None:
        w = weights[:, None]
        values = np.vstack([scores.T, np.einsum("nc,nc->n", scores, scores)]).T
        weighted = w * values
        rows = np.vstack([w.T, w.T**2, weighted.T, (weighted * values).T]).T
        for pane, cells in by_pane(panes, None, summing(rows)):
            (self.state.labelled_ahead if labelled else self.state.stream_ahead).add(pane, cells)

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
        each = squares / weight**2
        # Two imagined extremes keep a rare class's first labelled record from looking strange.
        deviation = np.sqrt(sample[:, 0] @ np.maximum(square - mean**2, 0) / weight + 2 * each)
        size = (np.abs(gap) / deviation).max() / max(_SIGNIFICANT * each**0.5, _MATERIAL)
        self.state.biased = bool(size > (0.6 if self.state.biased else 1))
