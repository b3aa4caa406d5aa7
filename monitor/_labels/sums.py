"""Sums of label rows, by bucket and row.

They are only a cache: after a restart they are made again from the rows. So that this takes a
bounded time, those of all but the newest rows are *folded*, which means that they are stored.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from mlquantify.audit import AnswerSums, LabelSums, Part, by_outcome, hinted
from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._base.state import State
from monitor._data.answers import GONE, GONE_EARLY, UNSURE
from monitor._data.cells import Cells, Table, by_bucket, stacked
from monitor._data.rows import rows_of
from monitor._labels.resolved import Resolved
from monitor._plan.plan import Plan
from monitor._tally.sliding import SlidingSum, SlidingTable


class Entry(Enum):
    """What label rows do to a cache."""

    NEW = auto()
    AGAIN = auto()
    """They come after ``clear``."""
    REMOVED = auto()
    FOLDED = auto()
    """What they have added is to be stored, since they will not come again."""
    UNFOLDED = auto()

    @property
    def is_stored(self) -> bool:
        return self in (Entry.FOLDED, Entry.UNFOLDED)

    @property
    def sign(self) -> int:
        return -1 if self in (Entry.REMOVED, Entry.UNFOLDED) else 1


class LabelCache(Protocol):
    """Something that follows from the label rows."""

    def enter(self, labels: Resolved, entry: Entry) -> None: ...

    def clear(self) -> None:
        """Forget all rows that are not folded."""


def enter_cells(table: Table, bucket: int, cells: Cells, entry: Entry, width: int) -> None:
    if entry.sign > 0:
        table.add(bucket, cells)
    else:
        table.subtract(bucket, cells, width)


class FoldedSums(State):
    """The sums of the older label rows."""

    gold: Table = msgspec.field(default_factory=Table)
    answers: Table = msgspec.field(default_factory=Table)


class Placing(NamedTuple):
    """Where some label rows count."""

    buckets: Ints
    slots: Ints | None = None
    versions: Ints | None = None
    times: Floats | None = None
    """Their place in time, in windows."""


class BucketSums:
    """The ``LabelSums`` of gold labels and the ``AnswerSums`` of the rest, in each bucket."""

    def __init__(self, k: int, folded: FoldedSums | None = None, of_outcomes: bool = False):
        """They are of the ``k`` classes, or else of the classifier's outcomes for each."""
        self.k = k
        self.of_outcomes = of_outcomes
        self.folded = folded or FoldedSums()
        self.gold = Table()
        self.answers = Table()

    @property
    def tables(self) -> tuple[Table, ...]:
        return self.gold, self.answers, self.folded.gold, self.folded.answers

    def add(
        self, labels: Resolved, scores: Floats, placing: Placing, entry: Entry = Entry.NEW
    ) -> set[int]:
        """Enter rows with these scores, and give their buckets."""
        into = self.folded if entry.is_stored else self
        buckets = set()
        for table, groups in (
            (into.gold, _gold_groups(labels, scores, self.of_outcomes)),
            (into.answers, _answer_groups(labels, scores, self.of_outcomes)),
        ):
            times = placing.times if table is into.gold else None
            for bucket, cells in _cells(labels, groups, placing._replace(times=times)):
                enter_cells(table, bucket, cells, entry, LabelSums.width(self._classes))
                buckets.add(bucket)
        return buckets

    def clear(self) -> None:
        """Go back to the folded sums."""
        for table, folded in ((self.gold, self.folded.gold), (self.answers, self.folded.answers)):
            table.clear()
            table.update(folded)

    def gold_of(self, buckets: Sequence[int], rows: Ints) -> LabelSums:
        return LabelSums(stacked(self.gold, buckets, rows, LabelSums.width(self._classes)))

    def answers_of(self, buckets: Sequence[int], rows: Ints) -> AnswerSums:
        return AnswerSums(stacked(self.answers, buckets, rows, AnswerSums.width(self._classes)))

    @property
    def _classes(self) -> int:
        return 2 * self.k if self.of_outcomes else self.k

    def move(self, bucket: int, into: "BucketSums", target: int) -> None:
        for table, other in zip(self.tables, into.tables, strict=True):
            table.move(bucket, other, target)

    def forget(self, rows: Ints) -> None:
        for table in self.tables:
            table.forget(rows)

    def mapped(self, change: Callable[[Table], Mapping[int, Cells]]) -> "BucketSums":
        """A copy for reading, with each table changed."""
        copy = BucketSums(self.k, of_outcomes=self.of_outcomes)
        copy.gold.update(change(self.gold))
        copy.answers.update(change(self.answers))
        return copy


def sliding_sums(plan: Plan, sets: int = 1) -> SlidingTable:
    """A table by pane for this many sets of ``LabelSums``, with the sum of the window's."""
    width = LabelSums.width(plan.index.k)
    columns = LabelSums(np.arange(1.0 * width))
    squares = [int(columns.unlabelled.total[0]), int(columns.own.total[0])]
    starts = range(0, sets * width, width)
    guard = [start + column for start in starts for column in squares]
    return SlidingTable(
        plan.config.window.panes, SlidingSum(plan.rows, sets * width, guard, starts)
    )


def are_enough(labels: Floats, verdicts: Floats | float, least: int) -> Bools:
    """Whether gold labels are used. Beside that many verdicts, half as many will do."""
    return labels > np.where(verdicts > least - 0.5, least / 2, least) - 0.25


class _Group(NamedTuple):
    """What one ``LabelSums`` is made of, by record and problem."""

    members: Bools
    scores: Floats
    labels: Array
    weights: Floats


def _gold_groups(labels: Resolved, scores: Floats, of_outcomes: bool) -> list[_Group]:
    truth = labels.label
    if of_outcomes:
        pred = labels.rows.predictions(labels.index)
        truth = truth + labels.index.k * (truth != pred)
        scores = _by_outcome(scores, pred)
    return [_Group(labels.has_truth, scores, truth, labels.weight)]


def _answer_groups(labels: Resolved, scores: Floats, of_outcomes: bool) -> list[_Group]:
    """One for each ``Part``."""
    votes = labels.votes
    judged_weight = labels.judged_weight
    if votes is None or judged_weight is None:
        return []
    k = labels.index.k
    label = labels.label
    is_judged = judged_weight * labels.amounts > 0
    is_checked = is_judged & labels.has_truth
    voters = votes.sum(axis=-1, keepdims=True)
    hints = hinted(scores.reshape(-1, k), votes.reshape(-1, k)).reshape(scores.shape)
    lifts = hints - scores
    errors = (label[..., None] == np.arange(k)) - scores
    has_votes = is_judged & (voters[..., 0] > 0)

    def skipped(how: int) -> _Group:
        return _Group(labels.has_weight & (label == how), scores, hints, labels.weight)

    parts = {
        Part.VOTES: _Group(has_votes, scores, votes / voters.clip(1), judged_weight),
        Part.JUDGED: _Group(is_judged, scores, hints, judged_weight),
        Part.CHECKED: _Group(is_checked, scores, hints, labels.weight),
        Part.ERRORS: _Group(is_checked, lifts, lifts + errors, labels.weight),
        Part.UNSURE: skipped(UNSURE),
        Part.GONE: skipped(GONE),
        Part.GONE_EARLY: skipped(GONE_EARLY),
    }
    groups = [parts[part] for part in Part]
    if not of_outcomes:
        return groups
    pred = labels.rows.predictions(labels.index)
    return [
        x._replace(scores=_by_outcome(x.scores, pred), labels=_by_outcome(x.labels, pred))
        for x in groups
    ]


def _by_outcome(values: Floats, pred: Ints) -> Floats:
    return by_outcome(values.reshape(pred.size, -1), pred.ravel()).reshape(*pred.shape, -1)


def _cells(labels: Resolved, groups: list[_Group], placing: Placing) -> Iterator[tuple[int, Cells]]:
    if not groups or not (is_used := np.any([x.members for x in groups], axis=(0, 2))).any():
        return iter(())
    problems = labels.index.problems
    times = placing.times
    if times is not None:
        times = np.broadcast_to(times[:, None], labels.label.shape)

    def summer(places: Ints, n_places: int) -> Floats:
        rows = rows_of(places, problems).reshape(-1, problems)
        sums = [
            LabelSums.of(
                _members(group.scores, group.members),
                _members(group.labels, group.members),
                _members(group.weights, group.members),
                _members(labels.amounts, group.members),
                None if times is None else _members(times, group.members),
                _members(rows, group.members[is_used]),
                n_places * problems,
            ).rows
            for group in groups
        ]
        return np.hstack(sums)

    slots, versions = (x if x is None else x[is_used] for x in (placing.slots, placing.versions))
    return by_bucket(placing.buckets[is_used], slots, summer, versions)


def _members(values: Array, members: Bools) -> Array:
    """``values[members]``, without a copy where that is all of them."""
    return values.reshape(-1, *values.shape[2:]) if members.all() else values[members]
