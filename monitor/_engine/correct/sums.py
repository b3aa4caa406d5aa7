"""The sums of label rows, by position and slot."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mlquantify.audit import LabelSums, Part, by_outcome, hinted
from mlquantify.typing import Bools, Floats, Ints
from monitor._data.answers import GONE, UNSURE
from monitor._data.batch import Batch
from monitor._engine.correct.panel import GONE_EARLY
from monitor._engine.tally.cells import Cells, Table, by_pane
from monitor._engine.tally.sliding import SlidingSum


def with_truth(rows: Batch) -> Batch:
    """Those with a gold label that counts."""
    return rows.where(rows.input("label")[1] & (rows.mass > 0))


def are_enough(labels: Floats, verdicts: Floats | float, least: int) -> Bools:
    """Whether gold labels are used. Beside that many verdicts, half as many will do."""
    return labels > np.where(verdicts > least - 0.5, least / 2, least) - 0.25


def label_cells(
    rows: Batch,
    scores: Floats,
    positions: Ints,
    slots: Ints | None,
    times: Floats | None = None,
    are_outcomes: bool = False,
) -> Iterator[tuple[int, Cells]]:
    """Of ``LabelSums``, from rows that have been through ``Panel.read``. They are of the
    classes, or else of the classifier's outcomes."""
    counts = rows.input("label")[1] & (rows.mass > 0)
    if not counts.any():
        return iter(())
    own: Any = slice(None) if counts.all() else counts
    assert rows.label is not None
    labels = rows.label
    if are_outcomes:
        labels = labels + scores.shape[1] * (labels != rows.pred)
        scores = by_outcome(scores, rows.pred)

    def summer(groups: Ints, n_groups: int) -> Floats:
        given = (scores[own], labels[own], rows.weights[own], rows.amounts[own])
        return LabelSums.of(*given, None if times is None else times[own], groups, n_groups).rows

    return by_pane(positions[own], None if slots is None else slots[own], summer)


def answer_cells(
    rows: Batch,
    scores: Floats,
    positions: Ints,
    slots: Ints | None,
    times: Floats | None = None,
    are_outcomes: bool = False,
) -> Iterator[tuple[int, Cells]]:
    """The same of ``AnswerSums``."""
    if rows.votes is None or rows.first_weight is None or rows.label is None:
        return iter(())
    label = rows.label
    is_judged = rows.first_weight * rows.amounts > 0
    counts = rows.mass > 0
    is_checked = is_judged & counts & (label >= 0)
    voters = rows.votes.sum(axis=1, keepdims=True)
    hints = hinted(scores, rows.votes)
    lifts = hints - scores
    errors = (label[:, None] == np.arange(scores.shape[1])) - scores
    parts = {
        Part.VOTES: _Set(is_judged & (voters[:, 0] > 0), scores, rows.votes / voters.clip(1), True),
        Part.JUDGED: _Set(is_judged, scores, hints, True),
        Part.CHECKED: _Set(is_checked, scores, hints),
        Part.ERRORS: _Set(is_checked, lifts, lifts + errors),
        Part.UNSURE: _Set(counts & (label == UNSURE), scores, hints),
        Part.GONE: _Set(counts & (label == GONE), scores, hints),
        Part.GONE_EARLY: _Set(counts & (label == GONE_EARLY), scores, hints),
    }
    used = np.any([own.members for own in parts.values()], axis=0)
    if not used.any():
        return iter(())

    def summed(own: _Set, groups: Ints, n_groups: int) -> Floats:
        assert rows.first_weight is not None
        at = own.members
        weights = rows.first_weight if own.is_first_phase else rows.weights
        given = (own.scores[at], own.labels[at])
        if are_outcomes:
            given = (by_outcome(given[0], rows.pred[at]), by_outcome(given[1], rows.pred[at]))
        return LabelSums.of(
            *given, weights[at], rows.amounts[at], None, groups[at[used]], n_groups
        ).rows

    def summer(groups: Ints, n_groups: int) -> Floats:
        return np.hstack([summed(parts[part], groups, n_groups) for part in Part])

    return by_pane(positions[used], None if slots is None else slots[used], summer)


class _Set(NamedTuple):
    members: Bools
    scores: Floats
    labels: Floats
    is_first_phase: bool = False


class WindowSums:
    """By pane, with the sum of the panes in the window."""

    def __init__(self, per_window: int, slots: int, k: int, sets: int = 1) -> None:
        """A row has this many ``sets`` of ``LabelSums``."""
        self._per_window = per_window
        self.panes = Table()
        width = LabelSums.width(k)
        columns = LabelSums(np.arange(1.0 * width))
        squares = [int(columns.unlabelled.total[0]), int(columns.own.total[0])]
        starts = range(0, sets * width, width)
        self._total = SlidingSum(
            slots, sets * width, [at + x for at in starts for x in squares], starts
        )
        self._is_zero = True
        """Known to be, which spares a wide sum that is never used from being cleared."""
        self._last: int | None = None

    def add(self, pane: int, cells: Cells) -> None:
        self.panes.add(pane, cells)
        if self._last is not None and pane <= self._last:
            self._total.add(cells)
            self._is_zero = False

    def end_with(self, pane: int | None) -> list[tuple[int, Cells]]:
        """Moves the window, and gives the panes that have left it."""
        is_step = pane is not None and self._last == pane - 1 and pane % self._per_window > 0
        self._last = pane
        if self._is_zero and not self.panes:
            return []
        self._is_zero = False
        if pane is None:
            self._total.reset(())
            return []
        oldest = pane - self._per_window
        leaving = [oldest] if is_step else sorted(at for at in self.panes if at <= oldest)
        left = [(at, cells) for at in leaving if (cells := self.panes.take(at))]
        inside = (cells for at, cells in self.panes.items() if at <= pane)
        if not is_step:
            self._total.reset(inside)
            return left
        if pane in self.panes:
            self._total.add(self.panes[pane])
        for _, cells in left:
            self._total.remove(cells, inside)
        return left

    def forget(self, slots: list[int]) -> None:
        self.panes.forget(slots)
        self._total.rows[slots] = 0

    def of(self, slots: Ints) -> Floats:
        return self._total.rows[slots]
