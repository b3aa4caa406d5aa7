"""A replay's reviewers. They answer from the log's own labels, so nothing waits for an answer."""

from dataclasses import dataclass, replace

import numpy as np

from mlquantify.audit import LabelSums, corrected
from mlquantify.typing import Ints
from monitor._data.cells import by_bucket, summing
from monitor._data.figures import Truth
from monitor._data.label_rows import LabelRows
from monitor._labels.resolved import Resolved
from monitor._labels.sums import BucketSums, Entry, Placing, sliding_sums
from monitor._labels.windows import WindowLabels
from monitor._plan.plan import Plan
from monitor._tally.sliding import SlidingSum, SlidingTable


@dataclass(frozen=True)
class Simulation:
    fraction: float = 1.0
    """Of the labels, which is used."""
    seed: int = 0
    delay: int = 0
    """The windows for which each label is held back."""
    knows_truth: bool = False
    """Whether every label is also summed as it is, for a report to compare with."""


class Thinning:
    """Leaves a random part of the labels unused."""

    def __init__(self, simulation: Simulation) -> None:
        self._fraction = simulation.fraction
        self._random = np.random.Generator(np.random.PCG64(simulation.seed))

    def __call__(self, rows: LabelRows) -> LabelRows:
        is_used = self._random.random(len(rows)) < self._fraction
        return replace(rows, weight=rows.weight * is_used)


class DelayedLabels:
    """Gives the windows each label only once they have moved on by the delay."""

    def __init__(self, windows: WindowLabels, panes: int) -> None:
        self._windows = windows
        self._panes = panes
        self._held: list[Resolved] = []

    def enter(self, labels: Resolved, entry: Entry) -> None:
        """A simulation stores no rows, so all are new."""
        self._held.append(labels)

    def clear(self) -> None:
        self._held = []
        self._windows.clear()

    def release(self, closed: int) -> None:
        """Hand on those that are due as a pane closes."""
        held = self._held
        self._held = []
        for labels in held:
            is_due = labels.rows.pane <= closed - self._panes
            if is_due.any():
                self._windows.enter(labels.where(is_due), Entry.NEW)
            if not is_due.all():
                self._held.append(labels.where(~is_due))


class TruthSums:
    """What all of a log's labels say of each window."""

    def __init__(self, plan: Plan) -> None:
        self._index = plan.index
        self._labels = BucketSums(plan.index.k)
        self._gold = self._labels.gold = sliding_sums(plan)
        total = SlidingSum(plan.rows, 2 + plan.index.k, guard=[1])
        self._scores = SlidingTable(plan.config.window.panes, total)
        """Of all records: their number, their amount, and their scores by amount."""

    def add(self, labels: Resolved) -> None:
        """Take all the records, labelled or not."""
        rows = labels.rows
        scores = rows.scores(self._index)
        stated = np.broadcast_to(rows.weight[:, None], labels.label.shape)
        gold = Resolved(rows, labels.label, stated)
        self._labels.add(gold, scores, Placing(rows.pane, rows.slot))
        amounts = labels.amounts.ravel()
        weighted = amounts[:, None] * scores.reshape(len(amounts), -1)
        summer = summing(np.c_[np.ones(len(amounts)), amounts, weighted], self._index.problems)
        for pane, cells in by_bucket(rows.pane, rows.slot, summer):
            self._scores.add(pane, cells)

    def close(self, pane: int) -> None:
        self._gold.end_with(pane)
        self._scores.end_with(pane)

    def of(self, rows: Ints) -> Truth | None:
        """By slot and the stream's class. It is None for a window without labels."""
        sums = LabelSums(self._gold.total(rows))
        if not sums.rows[: self._index.problems].any():
            return None
        records, amount, scores = np.split(self._scores.total(rows), [1, 2], axis=1)
        factors = np.maximum(records / np.maximum(sums.records, 1), 1)[:, 0]
        means = scores / np.maximum(amount, 1e-100)
        shares = corrected(sums.expanded(factors), means, np.maximum(records[:, 0], 1)).shares
        is_labelled = sums.labels > 0
        fewest = self._index.by_slot(np.where(is_labelled, sums.labels, np.inf)[:, 0]).min(axis=1)
        by_class = self._index.by_class(np.where(is_labelled, shares, np.nan))
        return Truth(by_class, np.nan_to_num(fewest, posinf=0))
