"""What the windows know of the label rows: sums by pane, and in ever longer stretches before."""

from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.audit import AnswerSums, LabelSums, Part
from mlquantify.typing import Floats, Ints
from monitor._base.state import State, States
from monitor._data.cells import Cells, Table, stacked
from monitor._data.label_rows import NO_PANE
from monitor._data.rows import WHOLE
from monitor._labels.randomness import RandomnessCheck
from monitor._labels.resolved import Resolved
from monitor._labels.sums import BucketSums, Entry, FoldedSums, Placing, sliding_sums
from monitor._plan.plan import Plan

_MOST_STRETCHES = 32


class Unlabelled(NamedTuple):
    """What was estimated without labels. Its ``sums`` add, by the windows' records."""

    records: Floats
    scores: Floats
    shares: Floats
    variance: Floats

    @property
    def sums(self) -> Floats:
        return np.hstack([self.records, *(self.records * column for column in self[1:])])

    @classmethod
    def of(cls, sums: Floats) -> "Unlabelled":
        records = sums[..., :1]
        return cls(records, *np.split(sums[..., 1:] / np.where(records > 0, records, 1), 3, -1))


class LabelHistory(NamedTuple):
    """Of some rows, for each past stretch, oldest first, and last for the window."""

    sums: LabelSums
    answers: AnswerSums | None
    """Where there are fallible answers or skips."""
    unlabelled: Unlabelled
    """It has no records for the window, nor for a stretch that was not solved."""
    spans: Floats
    """The length of each, in windows."""
    now: float


class WindowLabelsState(State):
    claimed: Ints
    """For each slot, the first pane that is its present segment's."""
    unlabelled: Table = msgspec.field(default_factory=Table)
    ends: dict[int, int] = {}
    """Of each stretch. Stretches start and end at whole windows."""
    closed: int | None = None
    """The last pane of the current window."""


class WindowLabels:
    def __init__(self, plan: Plan, states: States) -> None:
        assert plan.config.audit
        self._index = plan.index
        self._per_window = plan.config.window.panes
        self.randomness = RandomnessCheck(plan, states)
        self.state = states.keep("window_labels", WindowLabelsState(np.full(plan.slots, NO_PANE)))
        self._past = BucketSums(plan.index.k, states.keep("window_labels/past", FoldedSums()))
        self._panes = BucketSums(plan.index.k, states.keep("window_labels/panes", FoldedSums()))
        self._gold = self._panes.gold = sliding_sums(plan)
        self._answers = self._panes.answers = sliding_sums(plan, len(Part))

    def enter(self, labels: Resolved, entry: Entry) -> None:
        if not (has_pane := labels.rows.pane != NO_PANE).any():
            return
        labels = labels.where(has_pane)
        self._sum(labels, entry)
        if entry in (Entry.NEW, Entry.REMOVED):
            self.randomness.add_labels(labels, entry.sign)

    def clear(self) -> None:
        self._past.clear()
        self._panes.clear()
        for table in (self._gold, self._answers):
            table.end_with(None)
            table.end_with(self.state.closed)

    def _sum(self, labels: Resolved, entry: Entry) -> None:
        closed = self.state.closed
        has_left = labels.rows.pane <= (NO_PANE if closed is None else closed - self._per_window)
        for sums, chosen in ((self._past, has_left), (self._panes, ~has_left)):
            if not chosen.any():
                continue
            part = labels.where(chosen)
            panes = part.rows.pane
            slots = part.rows.slot
            if slots is not None:
                slots = np.where(panes >= self.state.claimed[slots], slots, WHOLE)
            buckets = self._stretches(panes) if sums is self._past else panes
            placing = Placing(buckets, slots, times=(panes + 0.5) / self._per_window)
            for start in sums.add(part, part.rows.scores(self._index), placing, entry):
                if sums is self._past:
                    self.state.ends.setdefault(start, start + 1)

    def close(self, pane: int) -> None:
        """Make the window the one that ends with a pane."""
        self.state.closed = pane
        for sliding, past, folded, folded_past in (
            (self._gold, self._past.gold, self._panes.folded.gold, self._past.folded.gold),
            (
                self._answers,
                self._past.answers,
                self._panes.folded.answers,
                self._past.folded.answers,
            ),
        ):
            for left, cells in sliding.end_with(pane):
                stretch = self._stretch(left)
                past.add(stretch, cells)
                folded.move(left, folded_past, stretch)
        while len(self.state.ends) > _MOST_STRETCHES:
            self._merge()
        self.judge()

    def reopen(self) -> None:
        self.state.closed = None
        self._gold.end_with(None)
        self._answers.end_with(None)

    def judge(self) -> None:
        if self.state.closed is not None:
            self.randomness.judge(self.state.closed)

    def history(self, rows: Ints) -> LabelHistory:
        state = self.state
        starts = sorted(self._past.gold)
        gold = [self._past.gold_of(starts, rows).rows, self._gold.total(rows)[None]]
        answers = None
        if self._past.answers or self._answers:
            parts = [self._past.answers_of(starts, rows).rows, self._answers.total(rows)[None]]
            answers = AnswerSums(np.concatenate(parts))
        unlabelled = stacked(state.unlabelled, [*starts, NO_PANE], rows, 1 + 3 * self._index.k)
        return LabelHistory(
            sums=LabelSums(np.concatenate(gold)),
            answers=answers,
            unlabelled=Unlabelled.of(unlabelled),
            spans=np.array([*(state.ends[start] - start for start in starts), 1.0]),
            now=((state.closed or 0) + 1) / self._per_window - 0.5,
        )

    def note(self, pane: int, rows: Ints, estimates: Unlabelled) -> None:
        """Keep what was estimated without labels, of windows that do not overlap."""
        if (pane + 1) % self._per_window == 0:
            self.state.unlabelled.add(self._stretch(pane), Cells(rows, estimates.sums))

    def forget(self, slots: list[int]) -> None:
        self.state.claimed[slots] = (self.state.closed or 0) + 1
        for sums in (self.state.unlabelled, self._past, self._panes):
            sums.forget(self._index.rows_of(slots))

    def _stretches(self, panes: Ints) -> Ints:
        """The first window of each pane's stretch. Outside all, that is the pane's own window."""
        windows = panes // self._per_window
        if not self.state.ends:
            return windows
        starts, ends = np.array(sorted(self.state.ends.items())).T
        at = np.searchsorted(starts, windows, "right") - 1
        return np.where((at >= 0) & (windows < ends[at]), starts[at], windows)

    def _stretch(self, pane: int) -> int:
        """The same for one pane. Its stretch is made if need be."""
        start = int(self._stretches(np.array([pane]))[0])
        self.state.ends.setdefault(start, start + 1)
        return start

    def _merge(self) -> None:
        """Join the two neighbours that are shortest for their age."""
        state = self.state
        starts, ends = np.array(sorted(state.ends.items())).T
        at = int(np.argmin((ends[1:] - starts[:-1]) / (ends[-1] - ends[1:] + 0.5)))
        first, second = starts[at : at + 2].tolist()
        state.unlabelled.move(second, state.unlabelled, first)
        self._past.move(second, self._past, first)
        state.ends[first] = state.ends.pop(second)
