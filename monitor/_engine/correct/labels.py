"""What the windows know of the label rows: sums by pane, and in ever longer stretches before.

The sums follow from the rows, and are never stored or subtracted from: after a correction or a
restart they are made again. Only those of rows that are no longer kept are state.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.audit import AnswerSums, LabelSums, Part
from mlquantify.typing import Floats, Ints
from monitor._base.state import State
from monitor._data.batch import NO_PANE, Batch
from monitor._engine.correct.randomness import RandomnessCheck, RandomnessState
from monitor._engine.correct.sums import WindowSums, answer_cells, label_cells, with_truth
from monitor._engine.tally.cells import WHOLE, Cells, Table

_MOST_STRETCHES = 32


class Noted(NamedTuple):
    """What was estimated without labels. Its ``rows`` add, by the windows' records."""

    records: Floats
    scores: Floats
    shares: Floats
    variance: Floats

    @property
    def rows(self) -> Floats:
        return np.hstack([self.records, *(self.records * column for column in self[1:])])

    @classmethod
    def of(cls, rows: Floats) -> "Noted":
        records = rows[..., :1]
        return cls(records, *np.split(rows[..., 1:] / np.where(records > 0, records, 1), 3, -1))


class LabelHistory(NamedTuple):
    """Of some slots, for each past stretch, oldest first, and last for the window."""

    sums: LabelSums
    answers: AnswerSums | None
    """Where there are fallible answers or skips."""
    noted: Noted
    """It has no records for the window, nor for a stretch that was not solved."""
    spans: Floats
    """The length of each, in windows."""
    now: float
    biased: bool


class FoldedState(State):
    panes: Table = msgspec.field(default_factory=Table)
    past: Table = msgspec.field(default_factory=Table)


class _Ledger(NamedTuple):
    """One kind of sums."""

    cells: Callable[..., Iterator[tuple[int, Cells]]]
    window: WindowSums
    past: Table
    folded: FoldedState

    def stacked(self, starts: list[int], slots: Ints) -> Floats:
        own = self.window.of(slots)
        past = (self.past[start].of(slots) if start in self.past else 0 * own for start in starts)
        return np.stack([*past, own])


class LabelsState(State):
    randomness: RandomnessState
    claimed: Ints
    """For each slot, the first pane that is its present segment's."""
    folded: FoldedState = msgspec.field(default_factory=FoldedState)
    folded_answers: FoldedState = msgspec.field(default_factory=FoldedState)
    noted: Table = msgspec.field(default_factory=Table)
    ends: dict[int, int] = {}
    """Of each stretch. Stretches start and end at whole windows."""
    closed: int | None = None
    """The last pane of the current window."""


class LabelTallies:
    """The rows that it takes have been through ``Panel.read``."""

    def __init__(
        self, per_window: int, slots: int, k: int, delay: int = 0, has_verdicts: bool = False
    ) -> None:
        """Only a replay has a ``delay``, in windows, so what it holds back is not stored."""
        self._delay = delay * per_window
        self._held: list[Batch] = []
        self._per_window = per_window
        self._k = k
        self._has_verdicts = has_verdicts
        self._is_recounting = False
        self._check = RandomnessCheck(per_window)
        self.state = LabelsState(self._check.state, np.full(slots, NO_PANE))
        window = WindowSums(per_window, slots, k)
        self._gold = _Ledger(label_cells, window, Table(), self.state.folded)
        window = WindowSums(per_window, slots, k, len(Part))
        self._answers = _Ledger(answer_cells, window, Table(), self.state.folded_answers)
        self._ledgers = (self._gold, self._answers)

    def observe(self, batch: Batch) -> None:
        """Notes the scores of all records, labelled or not."""
        assert batch.pane is not None
        self._check.add(False, batch.pane, batch.scores(self._k), np.ones(len(batch)))

    def add(self, rows: Batch) -> None:
        if self._delay:
            self._held.append(rows)
        else:
            self._take(rows)

    def _take(self, rows: Batch) -> None:
        rows = _in_windows(rows)
        for ledger, pane, cells in self._cells(rows):
            if self._has_left(pane):
                ledger.past.add(self._stretch(pane), cells)
            else:
                ledger.window.add(pane, cells)
        if (self._has_verdicts or not self._is_recounting) and len(gold := with_truth(rows)):
            assert gold.pane is not None
            self._check.add(True, gold.pane, gold.scores(self._k), gold.weights)

    def fold(self, rows: Batch) -> None:
        """These rows have been counted, and will not be there to be counted again."""
        for ledger, pane, cells in self._cells(_in_windows(rows)):
            if self._has_left(pane):
                ledger.folded.past.add(self._stretch(pane), cells)
            else:
                ledger.folded.panes.add(pane, cells)

    def start_recount(self) -> None:
        """All the rows that are kept must be added again, and ``end_recount`` must follow."""
        if self._has_verdicts:  # since gold labels then come as changes to rows
            self._check.forget_labels()
        self._is_recounting = True
        for ledger in self._ledgers:
            ledger.window.end_with(None)
            ledger.window.panes.clear()
            ledger.window.panes.update(ledger.folded.panes)
            ledger.past.clear()
            ledger.past.update(ledger.folded.past)

    def end_recount(self) -> None:
        self._is_recounting = False
        for ledger in self._ledgers:
            ledger.window.end_with(self.state.closed)

    def _cells(self, rows: Batch) -> Iterator[tuple[_Ledger, int, Cells]]:
        if not len(rows):
            return
        assert rows.pane is not None
        slots = rows.slot
        if slots is not None:
            slots = np.where(rows.pane >= self.state.claimed[slots], slots, WHOLE)
        times = (rows.pane + 0.5) / self._per_window
        panes = self._coarse(rows.pane)
        for ledger in self._ledgers:
            for pane, cells in ledger.cells(rows, rows.scores(self._k), panes, slots, times):
                yield ledger, pane, cells

    def _coarse(self, panes: Ints) -> Ints:
        """The panes that have left the window become their stretch's first, which is far fewer."""
        state = self.state
        if state.closed is None or not state.ends:
            return panes
        starts, ends = self._per_window * np.array(sorted(state.ends.items())).T
        at = np.searchsorted(starts, panes, "right") - 1
        is_past = (at >= 0) & (panes < ends[at]) & (panes <= state.closed - self._per_window)
        return np.where(is_past, starts[at], panes)

    def _has_left(self, pane: int) -> bool:
        return self.state.closed is not None and pane <= self.state.closed - self._per_window

    def close(self, pane: int) -> None:
        """Make the window the one that ends with a pane."""
        self._release(pane - self._delay)
        state = self.state
        state.closed = pane
        for ledger in self._ledgers:
            for index, cells in ledger.window.end_with(pane):
                ledger.past.add(stretch := self._stretch(index), cells)
                ledger.folded.panes.move(index, ledger.folded.past, stretch)
        while len(state.ends) > _MOST_STRETCHES:
            self._merge()
        self.judge()

    def reopen(self) -> None:
        self.state.closed = None
        for ledger in self._ledgers:
            ledger.window.end_with(None)

    def _release(self, last: int) -> None:
        waiting = []
        for rows in self._held:
            assert rows.pane is not None
            if (due := rows.pane <= last).any():
                self._take(rows[due])
            if not due.all():
                waiting.append(rows[~due] if due.any() else rows)
        self._held = waiting

    def judge(self) -> None:
        if self.state.closed is not None:
            self._check.judge(self.state.closed)

    def history(self, slots: Ints) -> LabelHistory:
        state = self.state
        starts = sorted(self._gold.past)
        has_answers = self._answers.past or self._answers.window.panes
        none = np.zeros((len(slots), 1 + 3 * self._k))
        noted = [state.noted[start].of(slots) if start in state.noted else none for start in starts]
        return LabelHistory(
            sums=LabelSums(self._gold.stacked(starts, slots)),
            answers=AnswerSums(self._answers.stacked(starts, slots)) if has_answers else None,
            noted=Noted.of(np.stack([*noted, none])),
            spans=np.array([*(state.ends[start] - start for start in starts), 1.0]),
            now=((state.closed or 0) + 1) / self._per_window - 0.5,
            biased=self._check.state.biased,
        )

    def note(self, pane: int, slots: Ints, estimates: Noted) -> None:
        """Keeps what was estimated without labels, of windows that do not overlap."""
        if (pane + 1) % self._per_window == 0:
            self.state.noted.add(self._stretch(pane), Cells(slots, estimates.rows))

    def forget(self, slots: list[int]) -> None:
        state = self.state
        state.claimed[slots] = (state.closed or 0) + 1
        state.noted.forget(slots)
        for ledger in self._ledgers:
            for sums in (ledger.window, ledger.past, ledger.folded.panes, ledger.folded.past):
                sums.forget(slots)

    def _stretch(self, pane: int) -> int:
        window = pane // self._per_window
        start = next((a for a, b in self.state.ends.items() if a <= window < b), window)
        self.state.ends.setdefault(start, window + 1)
        return start

    def _merge(self) -> None:
        """Joins the two neighbours that are shortest for their age."""
        state = self.state
        starts = np.array(sorted(state.ends))
        ends = np.array([state.ends[start] for start in starts.tolist()])
        at = int(np.argmin((ends[1:] - starts[:-1]) / (ends[-1] - ends[1:] + 0.5)))
        first, second = starts[at : at + 2].tolist()
        state.noted.move(second, state.noted, first)
        for ledger in self._ledgers:
            for table in (ledger.past, ledger.folded.past):
                table.move(second, table, first)
        state.ends[first] = state.ends.pop(second)


def _in_windows(rows: Batch) -> Batch:
    """Those that have not been left behind by a fresh start."""
    assert rows.pane is not None
    return rows.where(rows.pane != NO_PANE)
