"""Recalibrates posteriors by a temperature and a bias per class (Alexandari et al., 2020)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # it imports the slow scipy.optimize at its first use
from scipy.special import log_softmax

from mlquantify.typing import Floats, Ints

# A floor is added before the logarithm. The reference chooses it: a low one for scores whose
# tails mean something, a high one for votes, exact zeros and wild overconfidence.
_FLOORS = (1e-6, 1e-4, 1e-2, 0.3)
# Weak Gaussian priors, which keep the fit finite when the reference is separable.
_SLOPE_PRECISION = 0.1
_BIAS_PRECISION = 1.0
_STEEPEST = 30.0


@dataclass(frozen=True, eq=False)
class Recalibration:
    floor: float
    slope: float
    """The inverse of the temperature."""
    bias: Floats

    @classmethod
    def of(
        cls, posteriors: Floats, labels: Ints, balanced: bool, weights: Floats | None = None
    ) -> Self:
        """Fits the likeliest one; if ``balanced``, as though the classes were equally common."""
        weights = np.ones(len(labels)) if weights is None else weights / weights.mean()
        if balanced:
            counts = np.bincount(labels, weights, posteriors.shape[1])
            weights = len(labels) / len(counts) / counts[labels] * weights
        fits = [(*_fit(np.log(posteriors + f), labels, weights), f) for f in _FLOORS]
        _, slope, bias, floor = min(fits, key=lambda fit: fit[0])
        return cls(floor, slope, bias)

    def columns(self, columns: Floats) -> Floats:
        """Recalibrates posteriors that have a column for each record, which is the fast layout."""
        weights = self._weights(columns)
        weights /= weights.sum(axis=0)
        return weights

    def odds_against(self, columns: Floats, last: int) -> Floats:
        """The recalibrated odds against each of the ``last`` few classes."""
        weights = self._weights(columns)
        with np.errstate(divide="ignore", over="ignore"):
            odds = np.divide(weights.sum(axis=0), weights[-last:], out=weights[-last:])
        odds -= 1
        return odds

    def _weights(self, columns: Floats) -> Floats:
        weights = columns + self.floor
        np.log(weights, out=weights)
        weights *= self.slope
        weights += self.bias[:, None]
        return np.exp(weights, out=weights)


def _fit(logs: Floats, labels: Ints, weights: Floats) -> tuple[float, float, Floats]:
    n, k = logs.shape
    logs = (logs - logs.mean(axis=1, keepdims=True)).T.copy()
    scale = float(logs.std()) + 1e-9
    logs /= scale
    precision = np.append(_SLOPE_PRECISION, np.full(k, _BIAS_PRECISION))
    truth = (labels, np.arange(n))

    def loss(x: Floats) -> tuple[float, Floats]:
        fitted = log_softmax(x[0] * logs + x[1:, None], axis=0)
        residuals = np.exp(fitted)
        residuals[truth] -= 1
        residuals *= weights
        gradient = np.append(np.vdot(residuals, logs), residuals.sum(axis=1)) + precision * x
        return (precision @ x**2 / 2 - fitted[truth] @ weights) / n, gradient / n

    bounds = [(-_STEEPEST * scale, _STEEPEST * scale), *[(-50, 50)] * k]
    options = {"ftol": 1e-14, "gtol": 1e-9}
    best = scipy.optimize.minimize(loss, np.zeros(k + 1), jac=True, bounds=bounds, options=options)
    return float(best.fun), float(best.x[0] / scale), best.x[1:]
