"""What a reference in time order shows of how its stream drifts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc

from mlquantify._linear import LinearSolver
from mlquantify._representations import OneHot
from mlquantify._tally import Representation, Tally
from mlquantify.matching._weighted import WeightedSolver
from mlquantify.typing import Array, Floats, Ints, Weights

_BLOCKS = 10
_LEAST_BLOCK = 30
# Blocks must differ at this level of significance, or the order is taken to mean nothing.
_CHANCE = 0.003
# Scores are sorted, at least in long stretches, when this share of their steps go one way.
_ONE_WAY = 0.9


@dataclass(frozen=True)
class PastDrift:
    """How a stream drifted within its reference. The defaults are for one that shows nothing."""

    slope: float = 1.0
    """How far the truth moved for each point that the calibrated mean score did."""
    wander: float = 0.0
    """The variance of the truth's other moves, as a fraction of one label's."""
    drift: float = 0.0
    """The usual squared size of what no mix explained."""
    slope_error: float = 0.0
    """The variance with which the slope is known."""

    @classmethod
    def of(
        cls,
        matcher: WeightedSolver | LinearSolver,
        representation: Representation,
        values: Array,
        labels: Ints,
        weights: Weights = None,
    ) -> Self:
        n = len(labels)
        k = len(matcher.moments.counts)
        if n < _BLOCKS * _LEAST_BLOCK or is_sorted(values, labels, weights):
            return cls()
        blocks = np.arange(n) * _BLOCKS // n
        tallies = representation.weighed(values, blocks, _BLOCKS, weights)
        truth = OneHot(k).weighed(labels, blocks, _BLOCKS, weights).mean
        size = tallies.count**2 / np.bincount(blocks, None if weights is None else weights**2)
        tallies = Tally(tallies.mean * size[:, None], size)
        mix = truth.mean(axis=0)
        scores, gain = matcher.moments.calibrated(tallies.mean, mix)
        x = scores - scores.mean(axis=0)
        y = truth - mix
        spread = mix @ (1 - mix)

        drift = 0.0
        if isinstance(matcher, WeightedSolver):
            residual = matcher.analyse(tallies)[1]
            # A block is part of the reference, so the reference's error is not added but taken off.
            free = residual.degrees_of_freedom
            excess = residual.statistic * (_BLOCKS + 1) / (_BLOCKS - 1) - free
            if chdtrc(free.sum() + 1, (excess + free).sum()) < _CHANCE:
                drift = max(float(np.mean(excess * residual.scale)), 0)
        # The commonest classes carry these sums, so they have fewer degrees of freedom than k - 1.
        classes = spread**2 / (mix @ mix * (1 + mix @ mix) - 2 * (mix**3).sum())
        moves = np.array([size @ (x**2).sum(axis=1) / gain, size @ (y**2).sum(axis=1)]) / spread
        if not drift and chdtrc((_BLOCKS - 1) * classes, classes * moves.max()) > _CHANCE:
            return cls()

        squares = (x**2).sum() + 1e-30
        slope = (x * y).sum() / squares
        left = ((y - slope * x) ** 2).sum() / (_BLOCKS - 2)
        return cls(
            # Records of one class that were added at the end look like a pure change of mix.
            slope=float(np.clip(slope, 0, (1 + 1 / gain) / 2)),
            wander=float(max(left / spread - (1 - gain) / size.mean(), 0)),
            drift=drift,
            slope_error=float(left / classes / squares),
        )


def is_sorted(values: Array, labels: Ints, weights: Floats | None) -> bool:
    """Whether records are in order of class, prediction, weight or score, and so not of time."""
    soft = values.ndim == 2
    for key in (labels, values.argmax(axis=1) if soft else values, weights):
        if key is not None and 1 < np.count_nonzero(np.diff(key)) + 1 == len(np.unique(key)):
            return True
    if not soft:
        return False
    steps = np.sign(np.diff(np.column_stack([values, values.max(axis=1)]), axis=0))
    return bool((np.abs(steps.sum(axis=0)) > (2 * _ONE_WAY - 1) * np.abs(steps).sum(axis=0)).any())
