"""The Shiryaev-Roberts procedure, for a step up or down in any signal.

Its statistic is the sum, over every possible onset, of the likelihood ratio for a step there. With
no change it grows on average by what is added at each pane. Adding the pane's part of the
false-alarm budget, and firing at 1, therefore keeps to that budget with no threshold to tune.
"""

from math import log
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._alerts.arrays import clip
from monitor._alerts.level import Comparison

# The steps that are looked for, as multiples of the tolerance, and the budget that each gets.
_SIZES = np.array([2.0, 0.7])
_PORTIONS = np.array([0.93, 0.07])
# The statistic overshoots 1 when it fires, which leaves part of the budget unspent (Siegmund's
# correction). Most of that is taken back; the rest is left for shift and misfit.
_OVERSHOOT, _MOST_OVERSHOOT, _SPENT = 0.583, 4.0, 0.8
# A step of more than this tilt is found at once anyway, and its likelihood is less sure.
_STEEPEST = 1.5 * _SIZES / _SIZES[0]


class Finding(NamedTuple):
    signal: int
    onset: float
    level: float
    excess: float


class ShiryaevRoberts:
    """Arrays have the axes slot, signal, direction and step size."""

    def __init__(self, slots: int, signals: int) -> None:
        shape = (slots, signals, 2, len(_SIZES))
        self.statistic = np.zeros(shape)
        # Page's CUSUM of the same ratios. Where it last left 0 is the likeliest onset.
        self.cusum, self.onset = np.zeros(shape), np.zeros(shape)
        self.records, self.excess = np.zeros(shape), np.zeros(shape)

    def update(
        self, slots: Ints | slice, pane: Comparison, tolerated: Floats, budget: Floats, start: int
    ) -> Floats:
        """Each slot's statistic. ``tolerated`` is the signed move of each signal that the
        tolerance amounts to, and ``budget`` is each direction's chance for one record."""
        variance, inflation = pane.variance[..., None, None], pane.inflation[..., None, None]
        n, excess = pane.records[..., None, None], pane.excess[..., None, None]
        tilt = clip(tolerated[..., None] * _SIZES / variance, -_STEEPEST, _STEEPEST)
        counted = n * pane.ready[:, None, None, None]
        effective = counted / inflation
        log_ratio = effective * (tilt * excess - _cumulant(tilt, pane))
        spread = np.abs(tilt) * np.sqrt(effective * variance)
        overshoot = np.exp(np.minimum(_OVERSHOOT * spread, log(_MOST_OVERSHOOT)))
        added = (_SPENT * budget[..., None] * _PORTIONS) * counted * overshoot
        statistic = (self.statistic[slots] + added) * np.exp(np.minimum(log_ratio, 300))
        self.statistic[slots] = np.minimum(statistic, 1e100)

        running = self.cusum[slots] > 0
        self.onset[slots] = np.where(running, self.onset[slots], start)
        self.records[slots] = running * self.records[slots] + n
        self.excess[slots] = running * self.excess[slots] + n * excess
        self.cusum[slots] = np.maximum(self.cusum[slots] + log_ratio, 0)
        return statistic.sum(axis=(1, 2, 3))

    def finding(self, slot: int, level: Floats, signal: int | None = None) -> Finding:
        """The likeliest step, in one signal or in any."""
        evidence = self.cusum[slot] + 1e-9 * np.log(self.statistic[slot] + 1e-300)
        evidence[self.statistic[slot] == 0] -= 1e6
        if signal is not None:
            evidence[np.arange(len(evidence)) != signal] = -np.inf
        at = (slot, *np.unravel_index(evidence.argmax(), evidence.shape))
        excess = self.excess[at] / self.records[at]
        return Finding(int(at[1]), float(self.onset[at]), float(level[at[1]]), float(excess))

    def forget(self, slots: Ints | list[int]) -> None:
        for values in vars(self).values():
            values[slots] = 0


def _cumulant(tilt: Floats, pane: Comparison) -> Floats:
    """The cumulant function of the two-point distribution with the signal's variance and skew.

    It is exact for hard predictions, and keeps rare classes' bursts from looking impossible.
    """
    lean = clip(pane.third_moment / pane.variance, -1, 1)[..., None, None]
    width = np.sqrt(lean**2 + 4 * pane.variance[..., None, None])
    return tilt * (lean - width) / 2 + np.log1p((1 - lean / width) / 2 * np.expm1(tilt * width))
