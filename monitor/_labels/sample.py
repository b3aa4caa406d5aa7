"""Chooses records to be labelled, each with a chance that is known.

A record's chance is its part of the last period's traffic, times the budget. It depends only on
the records up to it, and so not on how they were cut into batches.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._base.arrays import clip
from monitor._base.state import States
from monitor._config.stream import ReviewConfig
from monitor._data.label_rows import LabelRows
from monitor._labels.spread import SpreadState, spread, uniforms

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

    @property
    def is_chosen(self) -> Bools:
        return np.zeros(len(self.rows), dtype=bool) if self.ranks is None else self.ranks < 1


class ReviewState(SpreadState):
    drawn: int = 0
    clock: int = 0
    began: int = 0
    slices: dict[int, Floats] = {}


class ReviewSampler:
    def __init__(self, config: ReviewConfig, seed: int, states: States) -> None:
        self._budget = config.budget
        self._per = config.per
        self._seed = seed
        self.state = states.keep("review", ReviewState())

    def draw(
        self, rows: LabelRows, eligible: Bools, usual: Floats, even: float, now: int
    ) -> tuple[Floats, Floats]:
        """Each record's chance, and its rank, which is below 1 if it was chosen. The ranks are
        uniform, so the chosen records below any rank are a sample of the same design.
        ``usual`` has each class's share, and ``even`` is from :func:`even_part`."""
        assert rows.expected is not None
        state = self.state
        n = len(rows)
        clock = np.minimum(rows.ts, now) if self._per.is_time else state.drawn + np.arange(n)
        clock = np.maximum.accumulate(
            np.maximum(clock, min(state.clock, now) if self._per.is_time else 0)
        )
        rarity = 1 / np.nan_to_num(usual, nan=1)
        doubt = np.sqrt((rows.expected * (1 - rows.expected)).clip(0) @ (rarity / rarity.sum()))
        portions = np.array([1 - even, 2 * even / 3, even / 3])
        sizes = np.vstack([doubt * rows.amounts, rows.amounts, np.ones(n)]) * eligible
        numbers = clock // max(self._per.amount // _SLICES, 1)
        chances: Floats = np.empty(n)
        for a, b in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), n]):
            chances[a:b] = self._chances(int(numbers[a]), clock[a:b], sizes[:, a:b], portions)
        chances, is_chosen = spread(chances, state, [self._seed, 2])
        ranks = uniforms([self._seed, 1], state.drawn, n)
        state.drawn += n
        state.clock = int(clock[-1])
        return chances, np.where(is_chosen, ranks, np.inf)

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
        asked = budget * (portions @ (sizes / totals))
        wanted = np.where(totals[2] <= budget, sizes[2], np.minimum(asked, 1))
        room = budget * (1 + 1 / _SLICES) - between[_SPENT]
        over = np.maximum(current[_WANTED] + wanted.cumsum() - max(room, 0), 0)
        chances = wanted / (np.exp(_BRAKE * max(-room, 0) / budget) + _BRAKE * over / budget)
        current += [*sizes.sum(axis=1), wanted.sum(), sizes[0] @ (1 / asked.clip(1)), chances.sum()]
        return chances
