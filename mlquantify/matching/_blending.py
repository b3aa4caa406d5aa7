"""The blend's solver: the model that docs/blend.md states.

A window's scores move because the mix did, because the inputs did, or by chance. The matcher (WMM,
or GACC) is right about the first, and the calibrated mean score about the others. How large each
usually is, on this stream, is learnt from the moves and from what no mix explains. A classifier
that loses its sureness moves both, but not its decisions, so those must confirm a drifted move.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from mlquantify._interval_solver import IntervalSolver
from mlquantify._linear import LinearSolver
from mlquantify._simplex import normalised
from mlquantify._stacked import Stacked
from mlquantify._tally import Tally
from mlquantify.matching import _belief
from mlquantify.matching._belief import DRIFT_VARIANCE, MIX_VARIANCE
from mlquantify.matching._constants import BlendConstants
from mlquantify.matching._directions import Directions
from mlquantify.matching._past import PastDrift
from mlquantify.matching._residual import Residual
from mlquantify.matching._weighted import WeightedSolver
from mlquantify.typing import Bools, Floats
from mlquantify.uncertainty import Uncertainty

_NUMBERS_AT_ONCE = 1 << 17
_LEAST_SHARE = 1e-9
# From a share below this, a class that became common would move further than the grid reaches.
_LEAST_USUAL = 1e-4
# An unlucky reference can double the residual of every window by itself.
_PLAINLY = 2
# Drift that a window of 1,000 records would not show is too small to call, in any window.
_LEAST_NOISE = 1e-3


@dataclass(frozen=True, eq=False)
class Moves(Stacked):
    """What the model reads of each window. The moves have a column for each direction."""

    matched: Floats
    calibrated: Floats
    raw: Floats
    noise: Floats
    """The variance that sampling the window and the reference gives any one whitened feature."""
    residual: Floats
    """The squared size of what no mix explains."""
    residual_noise: Floats
    freedom: Floats
    decided: Floats
    """By class: the move of the share that GACC finds in the classifier's decisions."""
    decided_noise: Floats
    """Its variance. That is infinite where there are no decisions beside the scores."""


@dataclass(frozen=True, eq=False)
class BlendSolver(IntervalSolver):
    """Blends the matcher's estimate with the calibrated mean score. :meth:`uncertainty` judges each
    tally alone. For a series of windows, take their :meth:`moves` and :meth:`likelihood`, carry a
    belief along with :meth:`updated`, and give the beliefs to :meth:`posterior`."""

    matcher: WeightedSolver | LinearSolver
    mix: Floats
    """The class mix of ordinary traffic."""
    past: PastDrift
    raw_scores: Floats | None
    """The representation's ``raw_scores``, if it has any."""
    decider: LinearSolver | None = None
    """GACC's solver, if the tallies that :meth:`read` takes end with the decisions' counts."""
    tuning: ClassVar[BlendConstants] = BlendConstants.shipped()
    belief_size: ClassVar[int] = len(MIX_VARIANCE)

    def solve(self, tallies: Tally) -> Floats:
        return self.uncertainty(tallies).shares

    def uncertainty(self, tallies: Tally) -> Uncertainty:
        moves, matched = self.read(tallies)
        likelihood = self.likelihood(moves)
        beliefs = self.updated(np.zeros_like(likelihood), likelihood)
        return self.posterior(moves, matched, beliefs)

    def typical(self, records: float) -> Uncertainty:
        """That of a window at the usual mix, on a stream that drifts as streams usually do."""
        tallies = Tally([records * self.mix @ self.matcher.moments.means], [records])
        matched = self.matcher.uncertainty(tallies)
        no_news = np.ones((1, self.belief_size))
        prior = self.updated(0 * no_news, no_news)
        return self.posterior(self.moves(tallies, matched, None, None), matched, prior)

    def read(self, tallies: Tally) -> tuple[Moves, Uncertainty]:
        """The tallies' moves, and the matcher's estimate. Hard predictions leave no residual."""
        decided = None
        if self.decider:
            scores, decisions = np.hsplit(tallies.sums, [-len(self.mix)])
            decided = self.decider.uncertainty(Tally(decisions, tallies.count))
            tallies = Tally(scores, tallies.count)
        if isinstance(self.matcher, WeightedSolver):
            matched, residual = self.matcher.analyse(tallies)
            return self.moves(tallies, matched, residual, decided), matched
        matched = self.matcher.uncertainty(tallies)
        return self.moves(tallies, matched, None, decided), matched

    @cached_property
    def _directions(self) -> Directions:
        return Directions.of(self.matcher.moments, normalised(np.maximum(self.mix, _LEAST_USUAL)))

    def moves(
        self,
        tallies: Tally,
        matched: Uncertainty,
        residual: Residual | None,
        decided: Uncertainty | None,
    ) -> Moves:
        """``decided`` is GACC's estimate. It is NaN for a row that has none."""
        directions = self._directions
        features = tallies.mean - directions.middle
        calibrated = features @ directions.regression
        raw = calibrated
        if self.raw_scores is not None:
            raw = features @ self.raw_scores @ directions.contrasts
        noise = 1 / tallies.count + matched.shares**2 @ (1 / self.matcher.moments.counts)
        zeros = np.zeros(len(noise))
        decided = decided or Uncertainty.unknown(*matched.shares.shape)
        return Moves(
            matched=(matched.shares - directions.mix) @ directions.contrasts,
            calibrated=calibrated,
            raw=raw,
            noise=noise,
            residual=residual.statistic * residual.scale if residual else zeros,
            residual_noise=residual.scale * residual.inflation if residual else noise,
            freedom=residual.degrees_of_freedom if residual else zeros,
            decided=np.nan_to_num(decided.shares - directions.mix),
            decided_noise=np.nan_to_num(decided.variance(decided.shares), nan=np.inf),
        )

    def likelihood(self, moves: Moves) -> Floats:
        """Each window's likelihood at each point of the grid, over that at its likeliest point."""
        strengths = self._directions.strengths
        leftover = moves.residual_noise[:, None] + self.tuning.residual_part * DRIFT_VARIANCE
        deviance = moves.freedom[:, None] * np.log(leftover) + moves.residual[:, None] / leftover
        for rows in self._chunks(len(deviance)):
            total = self._move_variance(moves.noise[rows])
            squares = moves.calibrated[rows, None] ** 2 / strengths
            deviance[rows] += (np.log(total) + squares / total).sum(axis=2)
        return np.exp((deviance.min(axis=1, keepdims=True) - deviance) / 2)

    @classmethod
    def updated(cls, earlier: Floats, likelihood: Floats) -> Floats:
        """The beliefs after one more window each. A row of zeros has seen no window yet."""
        return _belief.updated(earlier, likelihood, cls.tuning)

    def has_drifted(self, moves: Moves, beliefs: Floats) -> Bools:
        """Whether drift probably adds plainly more to the residual than chance does."""
        chance = np.maximum(moves.residual_noise, _LEAST_NOISE)[:, None]
        shows = self.tuning.residual_part * DRIFT_VARIANCE > _PLAINLY * chance
        return (beliefs * shows).sum(axis=1) > 0.5

    def posterior(self, moves: Moves, matched: Uncertainty, beliefs: Floats) -> Uncertainty:
        """Each window's shares, under a belief that has taken that window in."""
        chunks = self._chunks(len(beliefs))
        return Uncertainty.joined(
            [self._posterior(moves[x], matched[x], beliefs[x]) for x in chunks]
        )

    def _posterior(self, moves: Moves, matched: Uncertainty, beliefs: Floats) -> Uncertainty:
        """Solves a chunk. Arrays with three axes are by window, point of the grid and direction."""
        directions = self._directions
        strengths = directions.strengths
        weakness = 1 - strengths
        squared_loadings = directions.loadings.T**2
        label_variance = directions.mix * (1 - directions.mix)

        def expected(values: Floats) -> Floats:
            return (beliefs[:, None] @ values)[:, 0]

        def by_class(variances: Floats) -> Floats:
            """Each class's variance from the directions', as a part of that of one label."""
            return variances @ squared_loadings / label_variance

        total = self._move_variance(moves.noise)
        trust = MIX_VARIANCE[:, None] * strengths / total
        rest = 1 - trust
        raw_gap = moves.raw - moves.calibrated
        scores = moves.calibrated + self.tuning.raw_trust * weakness * raw_gap
        followed = (self._slopes * DRIFT_VARIANCE[:, None] + moves.noise[:, None, None]) / total
        grid_moves = trust * moves.matched[:, None] + followed * scores[:, None] + rest * self._luck
        move = expected(grid_moves)
        by_scores = normalised(
            np.maximum(directions.mix + move @ directions.loadings.T, _LEAST_SHARE)
        )
        unsure = self._lost_sureness(moves, by_scores - directions.mix, beliefs)
        shares = normalised(np.maximum(by_scores - unsure, _LEAST_SHARE))

        # Sampling and the reference: the matcher's errors as far as it counts, and a label's.
        squared_trust = expected(trust**2)
        matcher_noise = weakness / strengths
        matcher_part = by_class(squared_trust * matcher_noise) / by_class(matcher_noise)
        label_part = by_class((1 - squared_trust) * weakness)
        label_error = label_part * self._mix_error

        # Drift: what the move leaves open, what the scores cannot show, and the grid's own spread.
        missed = expected(MIX_VARIANCE[:, None] * rest**2)
        mistaken = expected(DRIFT_VARIANCE[:, None] * trust**2) / strengths
        damage = self.tuning.drift_damage**2 * beliefs @ (DRIFT_VARIANCE / (1 + DRIFT_VARIANCE))
        wander = self.tuning.wander_growth * self.past.wander / directions.mean(weakness)
        part = by_class(weakness**2 * (missed + mistaken) + weakness * (damage[:, None] + wander))
        # An estimate of 0 is not certain. This is how far an arcsine interval would reach from it.
        inside = shares + (1 - 2 * shares) * np.minimum(part / 4, 0.5)
        spread = inside * (1 - inside)
        # What one class may have gained, the others have lost, each by its share.
        gained = part * inside
        lost = inside**2 * (gained.sum(axis=1, keepdims=True) - gained)
        hidden = (self.tuning.hidden_drift * spread) ** 2 * by_class(weakness)
        between = expected(((grid_moves - move[:, None]) @ directions.loadings.T) ** 2)
        disputed = (self.tuning.sureness_doubt * unsure) ** 2
        return Uncertainty(
            shares=shares,
            centre=shares + np.sqrt(matcher_part) * (matched.centre - matched.shares),
            own_spread=matcher_part * matched.own_spread + label_part * (1 - shares) ** 2,
            rest_spread=matcher_part * matched.rest_spread + label_part * shares**2,
            own_error=matcher_part * matched.own_error + label_error,
            rest_error=matcher_part * matched.rest_error + label_error,
            records=matched.records,
            drift=gained * (1 - inside) ** 2 + lost + hidden + between + disputed,
        )

    def _lost_sureness(self, moves: Moves, move: Floats, beliefs: Floats) -> Floats:
        """The part of each class's move that is put down to a loss of sureness. What the decisions
        do not confirm is either that, which grows with the drift and with the classifier's
        strength, or their own noise."""
        directions = self._directions
        confirmed = np.clip(move, np.minimum(moves.decided, 0), np.maximum(moves.decided, 0))
        explained = directions.loadings**2 @ directions.strengths
        variance = self.tuning.sureness_part * np.outer(DRIFT_VARIANCE, explained)
        parts = variance / (variance + moves.decided_noise[:, None] + _LEAST_SHARE**2)
        return (beliefs[:, None] @ parts)[:, 0] * (move - confirmed)

    def _move_variance(self, noise: Floats) -> Floats:
        sizes = MIX_VARIANCE[:, None] * self._directions.strengths + DRIFT_VARIANCE[:, None]
        return sizes + noise[:, None, None]

    def _chunks(self, rows: int) -> list[slice]:
        at_once = max(_NUMBERS_AT_ONCE // (self.belief_size * len(self.mix)), 1)
        return [slice(at, at + at_once) for at in range(0, rows, at_once)]

    @property
    def _slopes(self) -> Floats:
        """How far the truth follows drifted scores, for each point of the grid and direction."""
        spread = self.tuning.slope_spread**2
        slope = 1 + (self.past.slope - 1) * spread / (spread + self.past.slope_error)
        return slope / np.sqrt(1 + DRIFT_VARIANCE[:, None] * (1 - self._directions.strengths))

    @property
    def _luck(self) -> Floats:
        """The part of the reference's gap from labels to scores that is not expected to last."""
        directions = self._directions
        if self.raw_scores is None:
            return np.zeros_like(directions.strengths)
        scores = directions.middle @ self.raw_scores
        scores[0] = 1 - scores[1:].sum()
        gap = (scores - directions.mix) @ directions.contrasts
        return gap / (1 + directions.mean(gap**2) / self.tuning.lucky_gap**2)

    @cached_property
    def _mix_error(self) -> Floats:
        """The variance of the usual mix, as the error of both means in an ``Uncertainty``."""
        mix = self._directions.mix
        per_label = mix**2 @ (1 / self.matcher.moments.counts)
        return per_label * mix * (1 - mix) / (mix**2 + (1 - mix) ** 2)
