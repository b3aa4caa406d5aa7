"""Chooses which of the judged records go on to the gold reviewers, each with a known chance.

The budget is a credit that grows with the stream's time. Verdicts may come one by one or days of
them at once, so each gets its part of the credit among all those that are still to be drawn from.
"""

import numpy as np

from mlquantify.audit import hinted
from mlquantify.typing import Floats, Ints
from monitor._base.state import States
from monitor._config.stream import AuditConfig
from monitor._data.answers import Draw
from monitor._data.label_rows import LabelRows
from monitor._labels.resolved import Resolved
from monitor._labels.reviewers import Reviewers
from monitor._labels.spread import SpreadState, spread

EVEN_PART = 0.15
"""Of the budget, which ignores the verdicts. It finds what a reviewer is wrongly sure of."""
_FORESIGHT = 0.25
"""Where few verdicts wait, those of this much of a period are imagined, with their credit."""
_LEAST_CREDIT = 0.02
_LEAST_TIME = 1 / 48
"""These two are parts of a period's."""


class GoldState(SpreadState, kw_only=True):
    trust: Floats
    clock: int | None = None
    credited: int | None = None
    """The credit has grown up to this time."""
    credit: float = 0.0
    verdicts: float = 0.0
    mass: float = 0.0
    doubt: float = 0.0
    periods: float = 0.0
    """These four are sums over the recent verdicts, which fade with each period."""


class GoldSampler:
    def __init__(
        self, config: AuditConfig, reviewers: Reviewers, seed: int, states: States
    ) -> None:
        index = reviewers.index
        self._reviewers = reviewers
        self._budget = config.gold_budget
        self._per = config.per
        self._first_budget = config.review.budget if config.review else None
        self._seed = [seed, 3]
        self.state = states.keep("gold", GoldState(trust=np.ones(index.problems * index.k)))

    def renew_trust(self) -> None:
        """Take up what the gold labels now say of the verdicts."""
        self.state.trust[:] = self._reviewers.trust().ravel()

    def advance(self, rows: LabelRows, now: int) -> Ints:
        """Take all of the stream's records, and give the clock at each."""
        state = self.state
        if self._per.is_time:
            earlier = min(state.clock or 0, now)
            clocks = np.maximum.accumulate(np.clip(rows.ts, earlier, now))
        else:
            clocks = (state.clock or 0) + 1 + np.arange(len(rows))
        if state.credited is None:
            state.credited = int(clocks[0]) - (not self._per.is_time)
        state.clock = int(clocks[-1])
        return clocks

    def draw_each(self, labels: Resolved, clocks: Ints) -> None:
        """Draw from records that come with their verdicts. No chance depends on a later one."""
        chances = []
        for clock, mass, doubt in zip(clocks.tolist(), *self._sizes(labels).tolist(), strict=True):
            self._grow(clock, 1)
            self._note(1, mass, doubt)
            size = doubt + mass * self._even_doubt()
            chances.append(self._spend(size, size, self._lacking(size)))
        self._mark(labels.rows, np.array(chances))

    def draw_together(self, labels: Resolved, outstanding: int) -> None:
        """Draw from verdicts on earlier records. ``outstanding`` others are still to come."""
        self.renew_trust()
        state = self.state
        rows = labels.rows
        clock = state.clock or 0
        waiting = (len(rows) + outstanding) / (self._first_budget or np.inf)
        if self._per.is_time:
            waiting = max(waiting, (clock - int(rows.ts.min())) / self._per.amount)
        self._grow(clock, waiting)
        mass, doubt = self._sizes(labels)
        self._note(len(rows), float(mass.sum()), float(doubt.sum()))
        sizes = doubt + mass * self._even_doubt()
        order = np.lexsort((rows.ts, -sizes))  # so a chance that stops at 1 leaves the rest more
        ahead = np.cumsum(sizes[order][::-1])[::-1]
        ahead += outstanding * self._recent_size() / state.verdicts
        lacking = self._lacking(ahead[0])
        pairs = zip(sizes[order].tolist(), ahead.tolist(), strict=True)
        self._mark(rows[order], np.array([self._spend(*pair, lacking) for pair in pairs]))

    def _sizes(self, labels: Resolved) -> Floats:
        """Each record's mass, and that times the doubt that its verdicts leave."""
        assert labels.votes is not None
        assert labels.judged_weight is not None
        k = labels.index.k
        scores = labels.rows.best_scores(labels.index)
        hints = hinted(scores.reshape(-1, k), labels.votes.reshape(-1, k)).reshape(scores.shape)
        trust = self.state.trust.reshape(-1, k) if labels.index == self._reviewers.index else 1
        chances = scores + trust * (hints - scores)
        variance = (chances * (1 - chances)).clip(1e-9).mean(axis=(1, 2))
        mass = labels.judged_weight[:, 0] * labels.rows.amounts
        return np.array([mass, mass * np.sqrt(variance)])

    def _grow(self, clock: int, waiting: float) -> None:
        """Add credit. It is saved up for one period, or for as many as the verdicts have waited."""
        state = self.state
        elapsed = 0 if state.credited is None else max(clock - state.credited, 0)
        periods = min(elapsed / self._per.amount, max(waiting, 1))
        state.credited = clock
        most = self._budget * (max(waiting, 1) + _FORESIGHT)
        state.credit = min(state.credit + self._budget * periods, most)
        kept = float(np.exp(-periods))
        state.verdicts *= kept
        state.mass *= kept
        state.doubt *= kept
        state.periods = kept * state.periods + periods

    def _note(self, verdicts: int, mass: float, doubt: float) -> None:
        self.state.verdicts += verdicts
        self.state.mass += mass
        self.state.doubt += doubt

    def _even_doubt(self) -> float:
        return EVEN_PART / (1 - EVEN_PART) * self.state.doubt / self.state.mass

    def _recent_size(self) -> float:
        return self.state.doubt / (1 - EVEN_PART)

    def _size_of_period(self) -> float:
        return self._recent_size() / max(self.state.periods, _LEAST_TIME)

    def _lacking(self, known: float) -> float:
        """The part of a period that must be imagined."""
        return max(_FORESIGHT - known / self._size_of_period(), 0)

    def _spend(self, size: float, ahead: float, lacking: float) -> float:
        state = self.state
        size_of_period = self._size_of_period()
        ahead += lacking * size_of_period
        rate = (state.credit + lacking * self._budget) / ahead
        chance = min(size * max(rate, _LEAST_CREDIT * self._budget / size_of_period), 1)
        state.credit -= chance
        return chance

    def _mark(self, rows: LabelRows, chances: Floats) -> None:
        assert rows.answers is not None
        chances, is_drawn = spread(chances, self.state, self._seed)
        for answers, chance, drawn in zip(rows.answers, chances.tolist(), is_drawn, strict=True):
            answers.draw = Draw.DRAWN if drawn else Draw.PASSED
            answers.gold_chance = chance
