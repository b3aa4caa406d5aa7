"""The blend's algebra: the model that docs/statistics.md states.

A window's scores move because the mix did, because the inputs did, or by chance. The matcher (WMM,
or GACC) is right about the first, and the calibrated mean score about the others. How large each
usually is, on this stream, is learnt from the moves and from what no mix explains. A classifier
that loses its sureness moves both, but not its decisions, so those must confirm a drifted move.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from mlquantify._moments import Moments
from mlquantify._simplex import normalised
from mlquantify._stacked import SolverStack, Stacked, times
from mlquantify._tally import Tally
from mlquantify.matching import _belief
from mlquantify.matching._belief import DRIFT_LEVELS, DRIFT_VARIANCE, MIX_VARIANCE
from mlquantify.matching._constants import BlendConstants
from mlquantify.matching._directions import Directions
from mlquantify.matching._past import PastDrift
from mlquantify.matching._residual import Residual
from mlquantify.typing import Bools, Floats
from mlquantify.uncertainty import Uncertainty

_NUMBERS_AT_ONCE = 1 << 16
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
class _Averages(Stacked):
    """Means under each window's belief. All but ``between`` have a column for each direction."""

    move: Floats
    between: Floats
    """By class: the variance of the move over the grid."""
    squared_trust: Floats
    missed: Floats
    """The variance of a change of mix that is taken for drift."""
    mistaken: Floats
    """And of drift that is taken for a change of mix."""


@dataclass(frozen=True, eq=False)
class BlendStack(SolverStack):
    """For a series of windows, take their :meth:`moves` and :meth:`likelihood`, carry a belief
    along with :meth:`updated`, and give the beliefs to :meth:`posterior`.

    The first five arrays are those of ``Directions``. Those of the working that have three axes are
    by window, direction and point of the grid.
    """

    mix: Floats
    middle: Floats
    strengths: Floats
    contrasts: Floats
    regression: Floats
    raw_regression: Floats
    """A move of the mean features, times this, is that of the raw mean score."""
    counts: Floats
    gap: Floats
    """From the reference's labels to its raw mean score."""
    gap_size: Floats
    """Its mean square."""
    slope: Floats
    slope_error: Floats
    wander: Floats
    """These three are those of ``PastDrift``. The last is over the mean weakness."""
    tuning: ClassVar[BlendConstants] = BlendConstants.shipped()
    belief_size: ClassVar[int] = len(MIX_VARIANCE)

    @classmethod
    def of(cls, moments: Moments, mix: Floats, past: PastDrift, raw_scores: Floats | None) -> Self:
        directions = Directions.of(moments, normalised(np.maximum(mix, _LEAST_USUAL)))
        raw_regression = directions.regression
        gap = np.zeros_like(directions.strengths)
        if raw_scores is not None:
            raw_regression = raw_scores @ directions.contrasts
            scores = directions.middle @ raw_scores
            scores[0] = 1 - scores[1:].sum()
            gap = (scores - directions.mix) @ directions.contrasts
        wander = past.wander / directions.mean(1 - directions.strengths)
        numbers = (directions.mean(gap**2), past.slope, past.slope_error, wander)
        arrays = (*vars(directions).values(), raw_regression, moments.counts, gap)
        return cls(*(x[None] for x in arrays), *(np.full((1, 1), x) for x in numbers))

    def moves(
        self,
        tallies: Tally,
        matched: Uncertainty,
        residual: Residual | None,
        decided: Uncertainty | None,
    ) -> Moves:
        """``decided`` is GACC's estimate. It is NaN for a row that has none."""
        features = tallies.mean - self.middle
        noise = 1 / tallies.count + (matched.shares**2 / self.counts).sum(axis=1)
        zeros = np.zeros(len(noise))
        decided = decided or Uncertainty.unknown(*matched.shares.shape)
        is_decided = ~np.isnan(decided.shares)
        return Moves(
            matched=times(matched.shares - self.mix, self.contrasts),
            calibrated=times(features, self.regression),
            raw=times(features, self.raw_regression),
            noise=noise,
            residual=residual.statistic * residual.scale if residual else zeros,
            residual_noise=residual.scale * residual.inflation if residual else noise,
            freedom=residual.degrees_of_freedom if residual else zeros,
            decided=np.where(is_decided, decided.shares - self.mix, 0),
            decided_noise=np.where(is_decided, decided.variance(decided.shares), np.inf),
        )

    def likelihood(self, moves: Moves) -> Floats:
        """Each window's likelihood at each point of the grid, over that at its likeliest point."""
        leftover = moves.residual_noise[:, None] + self.tuning.residual_part * DRIFT_LEVELS
        of_residual = moves.freedom[:, None] * np.log(leftover) + moves.residual[:, None] / leftover
        deviance = _belief.on_grid(of_residual)
        squares = moves.calibrated**2 / self.strengths
        for rows in self._chunks(len(deviance)):
            total = self[rows]._move_variance(moves.noise[rows])
            deviance[rows] += (np.log(total) + squares[rows, :, None] / total).sum(axis=1)
        return np.exp((deviance.min(axis=1, keepdims=True) - deviance) / 2)

    @classmethod
    def updated(cls, earlier: Floats, likelihood: Floats) -> Floats:
        """The beliefs after one more window each. A row of zeros has seen no window yet."""
        return _belief.updated(earlier, likelihood, cls.tuning)

    @classmethod
    def has_drifted(cls, moves: Moves, beliefs: Floats) -> Bools:
        """Whether drift probably adds plainly more to the residual than chance does."""
        chance = np.maximum(moves.residual_noise, _LEAST_NOISE)[:, None]
        shows = cls.tuning.residual_part * DRIFT_LEVELS > _PLAINLY * chance
        return (_belief.about_drift(beliefs) * shows).sum(axis=1) > 0.5

    def posterior(self, moves: Moves, matched: Uncertainty, beliefs: Floats) -> Uncertainty:
        """Each window's shares, under a belief that has taken that window in."""
        chunks = self._chunks(len(beliefs))
        parts = [self[x]._averaged(moves[x], beliefs[x]) for x in chunks]
        return self._shares(moves, matched, _Averages.joined(parts), _belief.about_drift(beliefs))

    @property
    def _loadings(self) -> Floats:
        """How far each class's share (in columns) moves with a move of 1 along each direction."""
        return self.contrasts.mT * self.mix[:, None]

    def _averaged(self, moves: Moves, beliefs: Floats) -> _Averages:
        """All that needs the whole grid."""
        tuning = self.tuning
        strengths = self.strengths[..., None]
        weakness = 1 - self.strengths

        def expected(values: Floats, factors: Floats | float = 1.0) -> Floats:
            return (values @ (beliefs * factors)[..., None])[..., 0]

        spread = tuning.slope_spread**2
        slope = 1 + (self.slope - 1) * spread / (spread + self.slope_error)
        slopes = slope[..., None] / np.sqrt(1 + DRIFT_VARIANCE * (1 - strengths))
        luck = self.gap / (1 + self.gap_size / tuning.lucky_gap**2)
        scores = moves.calibrated + tuning.raw_trust * weakness * (moves.raw - moves.calibrated)
        precision = 1 / self._move_variance(moves.noise)
        trust = MIX_VARIANCE * strengths * precision
        grid_moves = (slopes * DRIFT_VARIANCE + moves.noise[:, None, None]) * precision
        grid_moves *= scores[..., None]
        grid_moves += trust * (moves.matched - luck)[..., None]
        move = expected(grid_moves)
        grid_moves -= move[..., None]
        covariance = grid_moves * beliefs[:, None] @ grid_moves.mT
        squared_trust = trust**2
        return _Averages(
            move=move + luck,
            between=(covariance @ self._loadings * self._loadings).sum(axis=1),
            squared_trust=expected(squared_trust),
            missed=expected((1 - trust) ** 2, MIX_VARIANCE),
            mistaken=expected(squared_trust, DRIFT_VARIANCE) / self.strengths,
        )

    def _shares(
        self, moves: Moves, matched: Uncertainty, averages: _Averages, of_drift: Floats
    ) -> Uncertainty:
        """``of_drift`` is the belief about the size of the drift alone."""
        tuning = self.tuning
        mix = self.mix
        weakness = 1 - self.strengths
        squared_loadings = self._loadings**2 / (mix * (1 - mix))[:, None]

        def by_class(variances: Floats) -> Floats:
            """Each class's variance from the directions', as a part of that of one label."""
            return times(variances, squared_loadings)

        by_scores = normalised(np.maximum(mix + times(averages.move, self._loadings), _LEAST_SHARE))
        unsure = self._lost_sureness(moves, by_scores - mix, of_drift)
        shares = normalised(np.maximum(by_scores - unsure, _LEAST_SHARE))

        # Sampling and the reference: the matcher's errors as far as it counts, and a label's.
        matcher_noise = weakness / self.strengths
        matcher_part = by_class(averages.squared_trust * matcher_noise) / by_class(matcher_noise)
        label_part = by_class((1 - averages.squared_trust) * weakness)
        label_error = label_part * self._mix_error

        # Drift: what the move leaves open, what the scores cannot show, and the grid's own spread.
        damage = tuning.drift_damage**2 * of_drift @ (DRIFT_LEVELS / (1 + DRIFT_LEVELS))
        lasting = damage[:, None] + tuning.wander_growth * self.wander
        part = by_class(weakness**2 * (averages.missed + averages.mistaken) + weakness * lasting)
        # An estimate of 0 is not certain. This is how far an arcsine interval would reach from it.
        inside = shares + (1 - 2 * shares) * np.minimum(part / 4, 0.5)
        spread = inside * (1 - inside)
        # What one class may have gained, the others have lost, each by its share.
        gained = part * inside
        lost = inside**2 * (gained.sum(axis=1, keepdims=True) - gained)
        hidden = (tuning.hidden_drift * spread) ** 2 * by_class(weakness)
        disputed = (tuning.sureness_doubt * unsure) ** 2
        return Uncertainty(
            shares=shares,
            centre=shares + np.sqrt(matcher_part) * (matched.centre - matched.shares),
            own_spread=matcher_part * matched.own_spread + label_part * (1 - shares) ** 2,
            rest_spread=matcher_part * matched.rest_spread + label_part * shares**2,
            own_error=matcher_part * matched.own_error + label_error,
            rest_error=matcher_part * matched.rest_error + label_error,
            records=matched.records,
            drift=gained * (1 - inside) ** 2 + lost + hidden + averages.between + disputed,
        )

    def _lost_sureness(self, moves: Moves, move: Floats, of_drift: Floats) -> Floats:
        """The part of each class's move that is put down to a loss of sureness. What the decisions
        do not confirm is either that, which grows with the drift and with the classifier's
        strength, or their own noise."""
        confirmed = np.clip(move, np.minimum(moves.decided, 0), np.maximum(moves.decided, 0))
        explained = times(self.strengths, self._loadings**2)
        variance = self.tuning.sureness_part * DRIFT_LEVELS[:, None] * explained[:, None]
        parts = variance / (variance + moves.decided_noise[:, None] + _LEAST_SHARE**2)
        return times(of_drift, parts) * (move - confirmed)

    def _move_variance(self, noise: Floats) -> Floats:
        return MIX_VARIANCE * self.strengths[..., None] + DRIFT_VARIANCE + noise[:, None, None]

    def _chunks(self, rows: int) -> list[slice]:
        at_once = max(_NUMBERS_AT_ONCE // (self.belief_size * self.mix.shape[1]), 1)
        return [slice(at, at + at_once) for at in range(0, rows, at_once)]

    @property
    def _mix_error(self) -> Floats:
        """The variance of the usual mix, as the error of both means in an ``Uncertainty``."""
        mix = self.mix
        per_label = (mix**2 / self.counts).sum(axis=1, keepdims=True)
        return per_label * mix * (1 - mix) / (mix**2 + (1 - mix) ** 2)
