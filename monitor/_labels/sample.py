"""Chooses records to be labelled, each with a chance that is known.

A record's chance is its part of the last period's traffic, times the budget. It depends only on
the records up to it, and so not on how they were cut into batches. Its luck comes from its id and
its time, so a stream that reads the same records again chooses much the same ones.
"""

from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._base.arrays import clip, mixed
from monitor._base.clock import DAY
from monitor._base.state import State, States
from monitor._config.stream import ReviewConfig
from monitor._data.label_rows import NO_PANE, LabelRows

_SLICES = 48
"""The last period is kept as this many sums."""
# Once a period's budget is spent, chances fall by a factor of e with each further sixth of it.
_BRAKE = 6
_WANTED, _USED, _SPENT = range(3, 6)
"""A slice's columns after the three sums: the chances before the brake, the first sum less what a
chance above 1 could not use, and the chances."""


def even_part(mix: Floats, drifted: bool = False) -> float:
    """The part of the budget that ignores the scores. It finds what a classifier that has gone
    wrong is sure of. Choosing pays only for rare classes, so the part grows with the smaller
    classes, and with drift."""
    return min((0.5 if drifted else 0.15) + 3 * float(1 - np.nan_to_num(mix, nan=1).max()), 1.0)


class Sample(NamedTuple):
    """Records that have been counted, and which of them were chosen for review."""

    rows: LabelRows
    ranks: Floats | None = None
    """A random number, which is below 1 for a record that was chosen."""
    carried: Array | None = None
    is_again: bool = False
    """Whether they had been counted before, and so have had their chance."""
    counts: Ints | None = None
    """How many records each row stands for. One that has a label stands for one."""

    @property
    def is_chosen(self) -> Bools:
        return np.zeros(len(self.rows), dtype=bool) if self.ranks is None else self.ranks < 1


class ReviewState(State):
    drawn: int = 0
    clock: int = 0
    began: int = 0
    slices: dict[int, Floats] = {}
    totals: Floats | None = None
    """The three sums of a whole period, as they stood at the latest record."""
    late: dict[int, Floats] = {}
    """The same sums of the late records, for each of the latest periods that had some."""


class ReviewSampler:
    def __init__(self, config: ReviewConfig, seed: int, states: States) -> None:
        self._budget = config.budget
        self._per = config.per
        self._seed = seed
        self.state = states.keep("review", ReviewState())

    def draw(self, rows: LabelRows, usual: Floats, even: float, now: int) -> tuple[Floats, Floats]:
        """Each record's chance, and its rank, which is below 1 if it was chosen. The ranks are
        uniform, so the chosen records below any rank are a sample of the same design.
        ``usual`` has each class's share, and ``even`` is from :func:`even_part`."""
        assert rows.expected is not None
        n = len(rows)
        rarity = 1 / np.nan_to_num(usual, nan=1)
        doubt = np.sqrt((rows.expected * (1 - rows.expected)).clip(0) @ (rarity / rarity.sum()))
        portions = np.array([1 - even, 2 * even / 3, even / 3])
        sizes = np.vstack([doubt * rows.amounts, rows.amounts, np.ones(n)])
        if rows.pane[0] == NO_PANE and self.state.totals is not None:
            chances = self._late_chances(rows.ts, sizes, portions, self.state.totals)
        else:
            chances = self._timely_chances(rows.ts, sizes, portions, now)
        luck = self._luck(rows)
        return chances, np.divide(luck, chances, out=np.full(n, np.inf), where=chances > 0)

    def _luck(self, rows: LabelRows) -> Floats:
        first = self.state.drawn
        self.state.drawn += len(rows)
        keys = np.arange(first, self.state.drawn, dtype=np.uint64)
        if rows.ids is not None:
            ids = rows.spelt_ids()
            hashes = np.fromiter(map(crc32, (x.encode() for x in filter(None, ids))), np.uint64)
            keys[np.fromiter(map(bool, ids), bool) if None in ids else slice(None)] = hashes
        seeded = mixed(keys + mixed(np.array([self._seed], np.uint64)))
        return (mixed(seeded ^ rows.ts.astype(np.uint64)) >> np.uint64(11)) * 2.0**-53

    def _timely_chances(self, ts: Ints, sizes: Floats, portions: Floats, now: int) -> Floats:
        state = self.state
        n = len(ts)
        clock = state.drawn + np.arange(n)
        if self._per.is_time:
            clock = np.maximum.accumulate(np.clip(ts, min(state.clock, now), now))
        numbers = clock // max(self._per.amount // _SLICES, 1)
        chances: Floats = np.empty(n)
        for a, b in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), n]):
            chances[a:b] = self._chances(int(numbers[a]), clock[a:b], sizes[:, a:b], portions)
        state.clock = int(clock[-1])
        return chances

    def _late_chances(self, ts: Ints, sizes: Floats, portions: Floats, usual: Floats) -> Floats:
        """A late record has the chance that it would have today, and takes nothing from today's
        budget. Once a period's late records outnumber a usual period's, their chances fall."""
        late = self.state.late
        spans = ts // (self._per.amount if self._per.is_time else DAY)
        chances: Floats = np.empty(len(ts))
        for span in np.unique(spans).tolist():
            of_span = sizes[:, spans == span]
            so_far = late.pop(span, np.zeros(3))[:, None] + of_span.cumsum(axis=1)
            totals = np.maximum(so_far, usual[:, None])
            chances[spans == span] = np.minimum(self._budget * (portions @ (of_span / totals)), 1)
            late[span] = so_far[:, -1].copy()
        self.state.late = dict(list(late.items())[-_SLICES:])
        return chances

    def _chances(self, number: int, clock: Ints, sizes: Floats, portions: Floats) -> Floats:
        """The chances of one slice's records. ``sizes`` are how much each label would tell, each
        amount, and 1. Each of those has its portion of the budget."""
        state = self.state
        budget = self._budget
        first = number - self._per.amount // max(self._per.amount // _SLICES, 1)
        state.slices = {at: sums for at, sums in state.slices.items() if first <= at <= number}
        if not state.slices:
            state.began = int(clock[0])
        none = np.zeros(_SPENT + 1)
        used = [_USED, 1, 2]
        current = state.slices.setdefault(number, none.copy())
        oldest = state.slices.get(first, none)
        between = sum((sums for at, sums in state.slices.items() if first < at < number), none)
        totals = np.maximum(current[:3, None] + sizes.cumsum(axis=1), oldest[used, None])
        totals += between[used, None] + 1e-100
        totals /= clip((clock - state.began) / self._per.amount, 1 / _SLICES, 1)
        state.totals = totals[:, -1].copy()
        asked = budget * (portions @ (sizes / totals))
        wanted = np.where(totals[2] <= budget, sizes[2], np.minimum(asked, 1))
        room = budget * (1 + 1 / _SLICES) - between[_SPENT]
        over = np.maximum(current[_WANTED] + wanted.cumsum() - max(room, 0), 0)
        chances = wanted / (np.exp(_BRAKE * max(-room, 0) / budget) + _BRAKE * over / budget)
        current += [*sizes.sum(axis=1), wanted.sum(), sizes[0] @ (1 / asked.clip(1)), chances.sum()]
        return chances
