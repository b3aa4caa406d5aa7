"""What the windows know of the label rows: sums by pane, and in ever longer stretches before.

The sums follow from the rows, and are never stored or subtracted from: after a correction or a
restart they are made again. Only those of rows that are no longer kept are state.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.audit import LabelSums
from mlquantify.typing import Floats, Ints
from monitor._engine.correct.randomness import RandomnessCheck, RandomnessState
from monitor._engine.correct.sums import WindowSums, label_cells
from monitor._engine.tally.cells import WHOLE, Cells, Table
from monitor._records import NO_PANE, Batch
from monitor._state import State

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
    noted: Noted
    """It has no records for the window, nor for a stretch that was not solved."""
    spans: Floats
    """The length of each, in windows."""
    now: float
    biased: bool


class LabelsState(State):
    randomness: RandomnessState
    claimed: Ints
    """For each slot, the first pane that is its present segment's."""
    folded_panes: Table = msgspec.field(default_factory=Table)
    folded_past: Table = msgspec.field(default_factory=Table)
    noted: Table = msgspec.field(default_factory=Table)
    ends: dict[int, int] = {}
    """Of each stretch. Stretches start and end at whole windows."""
    closed: int | None = None
    """The last pane of the current window."""


class LabelTallies:
    def __init__(self, per_window: int, slots: int, k: int, delay: int = 0) -> None:
        """Only a replay has a ``delay``, in windows, so what it holds back is not stored."""
        self._delay = delay * per_window
        self._held: list[Batch] = []
        self._per_window = per_window
        self._k = k
        self._window = WindowSums(per_window, slots, k)
        self._past = Table()
        self._check = RandomnessCheck(per_window)
        self.state = LabelsState(self._check.state, np.full(slots, NO_PANE))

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
        if len(rows := _in_windows(rows)):
            assert rows.pane is not None
            self._count(rows)
            self._check.add(True, rows.pane, rows.scores(self._k), rows.weights)

    def fold(self, rows: Batch) -> None:
        """These rows have been counted, and will not be there to be counted again."""
        for pane, cells in self._cells(_in_windows(rows)):
            if self._has_left(pane):
                self.state.folded_past.add(self._stretch(pane), cells)
            else:
                self.state.folded_panes.add(pane, cells)

    def recount(self, rows: Iterable[Batch]) -> None:
        """From all the rows that are kept."""
        self._window.end_with(None)
        self._window.panes.clear()
        self._window.panes.update(self.state.folded_panes)
        self._past.clear()
        self._past.update(self.state.folded_past)
        for part in rows:
            self._count(_in_windows(part))
        self._window.end_with(self.state.closed)

    def _count(self, rows: Batch) -> None:
        for pane, cells in self._cells(rows):
            if self._has_left(pane):
                self._past.add(self._stretch(pane), cells)
            else:
                self._window.add(pane, cells)

    def _cells(self, rows: Batch) -> Iterator[tuple[int, Cells]]:
        if not len(rows):
            return iter(())
        assert rows.pane is not None
        slots = rows.slot
        if slots is not None:
            slots = np.where(rows.pane >= self.state.claimed[slots], slots, WHOLE)
        times = (rows.pane + 0.5) / self._per_window
        return label_cells(rows, rows.scores(self._k), rows.pane, slots, times)

    def _has_left(self, pane: int) -> bool:
        return self.state.closed is not None and pane <= self.state.closed - self._per_window

    def close(self, pane: int) -> None:
        """Make the window the one that ends with a pane."""
        self._release(pane - self._delay)
        state = self.state
        state.closed = pane
        for index, cells in self._window.end_with(pane):
            self._past.add(stretch := self._stretch(index), cells)
            state.folded_panes.move(index, state.folded_past, stretch)
        while len(state.ends) > _MOST_STRETCHES:
            self._merge()
        self.judge()

    def reopen(self) -> None:
        self.state.closed = None
        self._window.end_with(None)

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
        starts = sorted(self._past)
        sums = [*(self._past[start].of(slots) for start in starts), self._window.of(slots)]
        none = np.zeros((len(slots), 1 + 3 * self._k))
        noted = [state.noted[start].of(slots) if start in state.noted else none for start in starts]
        return LabelHistory(
            sums=LabelSums(np.stack(sums)),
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
        for sums in (self._window, self._past, state.folded_panes, state.folded_past, state.noted):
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
        for table in (self._past, state.folded_past, state.noted):
            table.move(second, table, first)
        state.ends[first] = state.ends.pop(second)


def _in_windows(rows: Batch) -> Batch:
    """Those that are part of the sample, and have not been left behind by a fresh start."""
    counts = (rows.pane != NO_PANE) & (rows.mass > 0)
    return rows if counts.all() else rows[counts]
