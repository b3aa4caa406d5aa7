"""WMM's solver: the generalised method of moments, on the simplex."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import helmert

from mlquantify._definite import inverse, solved
from mlquantify._interval_solver import IntervalSolver
from mlquantify._moments import Moments
from mlquantify._simplex import exact_squares_of_many, normalised
from mlquantify._stacked import SolverStack, diagonals, times
from mlquantify._tally import Tally
from mlquantify.matching._edge import confined_mean
from mlquantify.matching._residual import Residual
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty, interior

_ROUNDS = 3
# Weights that suit an absent class lean on the thinnest tails of the reference, and make that
# class's intervals too narrow. So each class is imagined to have a share of at least this many
# reference records, which brings the mix closer to even; but by no more than the second figure.
_IMAGINED_RECORDS = 10
_MOST_EVENING = 0.12
# The residual's covariance is shrunk towards a diagonal: a little always, and more when it has
# many features for the reference records behind it.
_LEAST_SHRINKAGE = 0.005
_SHRINKAGE_PER_FEATURE = 1.0
# That diagonal is mostly its own. The rest keeps a feature that has barely varied in check.
_OWN_DIAGONAL = 0.9
# A prior so wide that it matters only where the classes cannot be told apart at all.
_PRIOR_PRECISION = 1e-4
# The nearest point of the simplex is the estimate while the standard error is below this fraction
# of an average share, so a class that is absent can read 0. Beyond it, that point is mostly
# noise, and the estimate moves towards the mean of all the mixes that fit.
_SHARP_BELOW = 0.05
_SMOOTHING_RATE = 2.0
# Of a direction's apparent signal, at least this much is taken to be real.
_LEAST_SIGNAL = 0.1
_NUMBERS_AT_ONCE = 1 << 19


@dataclass(frozen=True, eq=False)
class Fit:
    """The last round's algebra. Mixes are written in a basis of the directions that sum to 0."""

    records: Floats
    targets: Floats
    """The mean vectors, less that of the even mix."""
    weights: Floats
    """The inverse of the residual's covariance."""
    gains: Floats
    information: Floats
    covariance: Floats
    free: Floats
    nearest: Floats
    support: Floats
    """The number of reference records that the residual's covariance effectively rests on."""

    @property
    def leftover(self) -> Floats:
        """The weights of what the best mix leaves unexplained."""
        return self.weights - self.gains @ self.covariance @ self.gains.mT


class Unbiased(NamedTuple):
    correction: Floats
    """The free estimate, times this, is what the centre of the intervals adds to it."""
    directions: Floats
    """The direction in the features that gives each class's share."""
    unresolved: Floats


def smoothing_for(variances: Floats) -> Floats:
    """For each row of the shares' variances: the part of them over which to average the mixes."""
    error = np.median(np.sqrt(variances), axis=1)
    smoothing = np.minimum(_SMOOTHING_RATE * (variances.shape[1] * error - _SHARP_BELOW), 1)
    return np.where(smoothing > 1e-3, smoothing, 0)


@dataclass(frozen=True, eq=False)
class WeightedSolver(IntervalSolver):
    moments: Moments
    evening: float
    """How far the mix is moved towards even, for choosing the weights."""
    own_diagonal: float
    """The part of the shrinkage that is towards the covariance's own diagonal."""

    @classmethod
    def of(cls, moments: Moments) -> Self:
        evening = float(_IMAGINED_RECORDS / moments.counts.mean())
        return cls(moments, min(evening, _MOST_EVENING), _OWN_DIAGONAL)

    def solve(self, tallies: Tally) -> Floats:
        return self.stack.solve(tallies)

    def uncertainty(self, tallies: Tally) -> Uncertainty:
        return self.stack.uncertainty(tallies)

    def analyse(self, tallies: Tally) -> tuple[Uncertainty, Residual]:
        return self.stack.analyse(tallies)

    @cached_property
    def stack(self) -> "WeightedStack":
        """The same solver, in a form that can be joined with others."""
        means = self.moments.means
        covariances = self.moments.covariances
        within = np.einsum("cii->i", covariances) / len(means)
        return WeightedStack(
            means=means[None],
            covariances=covariances[None],
            counts=self.moments.counts[None],
            slopes=(basis_for(len(means)) @ means).T[None],
            scales=(within + 1e-4 * means.var(axis=0) + 1e-10)[None],
            evening=np.full((1, 1), self.evening),
            own_diagonal=np.full((1, 1), self.own_diagonal),
        )


@cache
def basis_for(k: int) -> Floats:
    """Of the directions that sum to 0."""
    return helmert(k)


@dataclass(frozen=True, eq=False)
class WeightedStack(SolverStack, IntervalSolver):
    means: Floats
    covariances: Floats
    counts: Floats
    slopes: Floats
    """How the mean vector moves along each direction of the basis."""
    scales: Floats
    evening: Floats
    own_diagonal: Floats

    def solve(self, tallies: Tally) -> Floats:
        return np.concatenate([part._shares(fit) for part, fit in self._fits(tallies)])

    def uncertainty(self, tallies: Tally) -> Uncertainty:
        return self.analyse(tallies)[0]

    def analyse(self, tallies: Tally) -> tuple[Uncertainty, Residual]:
        order = np.argsort(tallies.count, kind="stable")  # equal counts share their first round
        analysed = (part._analyse(fit) for part, fit in self[order]._fits(tallies[order]))
        errors, residuals = zip(*analysed, strict=True)
        back = np.argsort(order)
        return Uncertainty.joined(errors)[back], Residual.joined(residuals)[back]

    @property
    def basis(self) -> Floats:
        return basis_for(self._k)

    @property
    def _k(self) -> int:
        return self.means.shape[1]

    @property
    def _width(self) -> int:
        return self.means.shape[2]

    @property
    def _flat_covariances(self) -> Floats:
        return self.covariances.reshape(*self.counts.shape, -1)

    def _mixed(self, weights: Floats) -> Floats:
        """A weighted sum of the classes' covariances for each row of weights."""
        return times(weights, self._flat_covariances).reshape(-1, self._width, self._width)

    def _analyse(self, fit: Fit) -> tuple[Uncertainty, Residual]:
        spare = self.spare(fit)
        parts = fit.nearest / fit.records[:, None] + fit.nearest**2 / self.counts
        residual = fit.targets - times(fit.nearest - 1 / self._k, self.means)
        beyond = (fit.free - fit.nearest) @ self.basis.T
        return self._errors(fit, spare / self.counts), Residual(
            statistic=(times(residual, fit.weights) * residual).sum(axis=1),
            degrees_of_freedom=np.maximum((parts * spare).sum(axis=1), 0),
            class_records=parts.sum(axis=1) / (parts / self.counts).sum(axis=1),
            features_per_record=self._width / fit.support,
            scale=parts.sum(axis=1),
            overshoot=(times(beyond, fit.information) * beyond).sum(axis=1),
        )

    def spare(self, fit: Fit) -> Floats:
        """Each class's variance in the directions that no mix can move the mean vector in."""
        return times(fit.leftover.reshape(len(fit.free), -1), self._flat_covariances.mT)

    def fit_at(self, mix: Floats, records: float) -> Fit:
        """Fits a window that has exactly this mix's mean vector."""
        return self._fit(times(mix[None] - 1 / self._k, self.means), np.array([records]))

    def _fits(self, tallies: Tally) -> Iterator[tuple[Self, Fit]]:
        targets = tallies.mean - self.means.mean(axis=1)
        at_once = max(_NUMBERS_AT_ONCE // self._width**2, 1)
        for rows in (slice(at, at + at_once) for at in range(0, len(targets), at_once)):
            part = self[rows]
            yield part, part._fit(targets[rows], tallies.count[rows])

    def _fit(self, targets: Floats, records: Floats) -> Fit:
        k = self._k
        mix = np.full((len(targets), k), 1 / k)
        for remaining in reversed(range(_ROUNDS)):
            first: Any = slice(None)
            same: Any = first
            if remaining == _ROUNDS - 1 and len(records) > 1 and self.is_shared:
                # The mix is still even, so only the counts differ.
                _, first, same = np.unique(records, return_index=True, return_inverse=True)
            spread, support = self._spread(mix[first], records[first])
            if remaining:  # only the last round needs the whole inverse
                gains = solved(spread, self.slopes)
            else:
                weights = inverse(spread)
                gains = weights @ self.slopes
            information = self.slopes.mT @ gains + _PRIOR_PRECISION * np.eye(k - 1)
            covariance = inverse(information)[same]
            information = information[same]
            gains = gains[same]
            free = 1 / k + (targets[:, None] @ gains @ covariance)[:, 0] @ self.basis
            mix = self._nearest(free, information)
        return Fit(records, targets, weights, gains, information, covariance, free, mix, support)

    def _spread(self, mix: Floats, records: Floats) -> tuple[Floats, Floats]:
        mix = (1 - self.evening) * mix + self.evening / self._k
        parts = mix / records[:, None] + mix**2 / self.counts
        covariance = self._mixed(parts)
        total = parts.sum(axis=1, keepdims=True)
        support = total**2 / (parts**2 / self.counts).sum(axis=1, keepdims=True)
        diagonal = diagonals(covariance)
        shrinkage = _LEAST_SHRINKAGE + _SHRINKAGE_PER_FEATURE * self._width / support
        typical = (1 - self.own_diagonal) * (diagonal / self.scales).mean(axis=1, keepdims=True)
        diagonal *= 1 + self.own_diagonal * shrinkage
        diagonal += (shrinkage * typical + 1e-6 * total) * self.scales
        return covariance, support[:, 0]

    def _nearest(self, free: Floats, information: Floats) -> Floats:
        shares = free.copy()
        outside = np.flatnonzero(free.min(axis=1) < 0)
        if len(outside) and self._k > 2:
            roots = np.linalg.cholesky(information[outside]).mT @ self.basis
            targets = (roots @ free[outside, :, None])[..., 0]
            shares[outside] = exact_squares_of_many(roots, targets, free[outside])
        return normalised(shares)

    def _shares(self, fit: Fit) -> Floats:
        covariance = self.basis.T @ fit.covariance @ self.basis
        smoothing = smoothing_for(diagonals(covariance))
        shares = fit.nearest.copy()
        if (blurred := smoothing > 0).any():
            scaled = covariance[blurred] * smoothing[blurred, None, None]
            shares[blurred] = confined_mean(fit.free[blurred], scaled)
        return shares

    def unbiased(self, fit: Fit, noise: Floats) -> Unbiased:
        """Gives the centre for the intervals, without the pull towards the reference's mix that
        noise in the reference's means causes by passing for signal."""
        basis = self.basis
        root = np.linalg.cholesky(fit.covariance).mT
        false, axes = np.linalg.eigh(root @ (basis * noise[:, None]) @ basis.T @ root.mT)
        axes = root.mT @ axes
        undone = (axes / np.maximum(1 - false, _LEAST_SIGNAL)[:, None]) @ axes.mT @ basis

        # Weights that were chosen on the reference flatter it, and lose a little on new records.
        # As in a regression, each effect is the spare features over the records.
        optimism = 1 + 2 * (self._width - self._k + 1) / fit.support[:, None]
        return Unbiased(
            correction=noise[..., None] * basis.T @ undone,
            directions=fit.gains @ undone * np.sqrt(optimism)[:, None],
            unresolved=_PRIOR_PRECISION * (undone**2).sum(axis=1),
        )

    def _errors(self, fit: Fit, noise: Floats) -> Uncertainty:
        correction, directions, unresolved = self.unbiased(fit, noise)
        shares = self._shares(fit)
        mix = interior(shares)
        return Uncertainty.of(
            shares,
            fit.free + times(fit.free, correction),
            fit.records,
            self.counts,
            class_spread=self._class_spreads(directions.mT),
            spread=(self._mixed(mix) @ directions * directions).sum(axis=1),
            error=(self._mixed(mix**2 / self.counts) @ directions * directions).sum(axis=1),
            unresolved=unresolved,
        )

    def _class_spreads(self, directions: Floats) -> Floats:
        """Each class's variance along its own direction."""
        if self.is_shared:
            turned = (directions.swapaxes(0, 1) @ self.covariances[0]).swapaxes(0, 1)
        else:
            turned = (directions[:, :, None] @ self.covariances)[:, :, 0]
        return (turned * directions).sum(axis=2)
