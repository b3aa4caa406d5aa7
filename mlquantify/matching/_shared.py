"""WMM for many tallies of many classes: one set of weights serves them all."""

import numpy as np

from mlquantify._interval_solver import IntervalSolver
from mlquantify._simplex import exact_squares_of_many
from mlquantify._tally import Tally
from mlquantify.matching._edge import confined_mean_of_many
from mlquantify.matching._residual import Residual
from mlquantify.matching._weighted import WeightedSolver, smoothing_for
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty, interior


class SharedWeightsSolver(IntervalSolver):
    """Solves every tally with the weights for the reference's own mix, which a window's size only
    scales. They are less efficient for another mix, and the interval allows for that."""

    def __init__(self, solver: WeightedSolver) -> None:
        moments = solver.moments
        self.moments = moments
        self._records = moments.counts.sum()
        stack = solver.stack
        fit = stack.fit_at(moments.counts / self._records, self._records)
        self._spare = stack.spare(fit)[0]
        correction, directions, unresolved = stack.unbiased(fit, self._spare[None] / moments.counts)
        self._correction = correction[0]
        self._unresolved = unresolved[0]
        self._spreads = moments.spread_along(directions[0])
        self._weights = fit.weights[0]
        self._inverse = fit.gains[0] @ fit.covariance[0] @ stack.basis
        self._covariance = stack.basis.T @ fit.covariance[0] @ stack.basis
        self._root = np.linalg.cholesky(fit.information[0]).T @ stack.basis
        self._features_per_record = len(self._weights) / fit.support[0]
        products = fit.leftover[0] @ moments.covariances
        self._overlaps = (
            products.reshape(len(products), -1) @ products.mT.reshape(len(products), -1).T
        )

    def solve(self, tallies: Tally) -> Floats:
        return self.uncertainty(tallies).shares

    def uncertainty(self, tallies: Tally) -> Uncertainty:
        return self.analyse(tallies)[0]

    def analyse(self, tallies: Tally) -> tuple[Uncertainty, Residual]:
        means = self.moments.means
        counts = self.moments.counts
        free = 1 / len(means) + (tallies.mean - means.mean(axis=0)) @ self._inverse
        nearest = exact_squares_of_many(self._root[None], free @ self._root.T, free)
        shares = self._smoothed(free, nearest, tallies.count)
        mix = interior(shares)
        estimate = Uncertainty.of(
            shares,
            free + free @ self._correction,
            tallies.count,
            counts,
            class_spread=np.diag(self._spreads),
            spread=mix @ self._spreads,
            error=(mix**2 / counts) @ self._spreads,
            unresolved=self._unresolved,
        )
        return estimate, self._residual(tallies, free, nearest)

    def _smoothed(self, free: Floats, nearest: Floats, records: Floats) -> Floats:
        scales = (1 + self._records / records) / 2
        scales *= smoothing_for(scales[:, None] * np.diag(self._covariance))
        shares = nearest.copy()
        if (blurred := scales > 0).any():
            shares[blurred] = confined_mean_of_many(
                free[blurred], self._covariance, scales[blurred]
            )
        return shares

    def _residual(self, tallies: Tally, free: Floats, nearest: Floats) -> Residual:
        """The residual, scaled to the chi-square that has its mean and variance (Satterthwaite,
        1946). Under weights that are not its own, the statistic is a weighted sum of squares."""
        counts = self.moments.counts
        parts = nearest / tallies.count[:, None] + nearest**2 / counts
        mean = np.maximum(parts @ self._spare, 1e-12)
        unit = np.maximum((parts @ self._overlaps * parts).sum(axis=1) / mean, 1e-12)
        residual = tallies.mean - nearest @ self.moments.means
        scale = parts.sum(axis=1)
        unit = np.maximum(unit, scale * self._records / 20)  # where nothing can be left over
        return Residual(
            statistic=(residual @ self._weights * residual).sum(axis=1) / unit,
            degrees_of_freedom=mean / unit,
            class_records=scale / (parts / counts).sum(axis=1),
            features_per_record=np.full(len(parts), self._features_per_record),
            scale=scale,
            overshoot=(((free - nearest) @ self._root.T) ** 2).sum(axis=1) / unit,
        )
