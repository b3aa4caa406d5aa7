"""How far a linear estimate may be from the truth, and the intervals that follow from that.

A class's estimate is the mean of one number per record. That number has mean 1 for records of
the class and 0 for the rest, so the estimate's error has two sources: the spread of the number
in the window, and the same spread in the reference that fixed those two means.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from mlquantify._simplex import normalised
from mlquantify._stacked import Stacked
from mlquantify.typing import Floats, Ints

__all__ = ["Uncertainty", "drift_quantile"]

# A reference that shows no mistakes does not prove that there are none. As in Agresti and Coull's
# interval, imagined mistakes are added to those that were seen.
_IMAGINED_MISTAKES = 1.5
# Noise can put the unconstrained estimate far outside [0, 1]. An interval then still reaches
# this fraction of its usual half-width inside.
_LEAST_REACH = 0.35


class Errors(NamedTuple):
    """An estimate's three variances, with a row for each tally and a column for each class."""

    sampling: Floats
    """Of the classifier's noise on these records. It is independent between sets of records."""
    reference: Floats
    """Of the reference's own sampling. It is common to all that rests on that reference."""
    drift: Floats
    """Of the scores having changed their meaning. It lasts, and only labels reduce it."""


@dataclass(frozen=True, eq=False)
class Uncertainty(Stacked):
    """Shares and their variances, with a row for each tally and a column for each class."""

    shares: Floats
    centre: Floats
    """The estimate without the simplex's bounds, which is what has a symmetric error."""
    own_spread: Floats
    rest_spread: Floats
    """The variance of one record's number: in the class, and in the rest."""
    own_error: Floats
    rest_error: Floats
    """The variance with which the reference knows those two means."""
    records: Floats
    drift: Floats
    """The variance that comes of the scores having changed, which no amount of them reduces."""

    @classmethod
    def of(
        cls,
        shares: Floats,
        centre: Floats,
        records: Floats,
        counts: Floats,
        class_spread: Floats,
        spread: Floats,
        error: Floats,
        unresolved: Floats,
    ) -> Self:
        """Builds it from each class's own variance (``class_spread``) and two sums of all the
        classes' variances: ``spread`` weighs them by ``interior(shares)``, and ``error`` by its
        square over ``counts``.

        ``unresolved`` is the variance from directions that the reference says nothing about.
        """
        mix = interior(shares)
        rest = 1 - mix
        weights = mix**2 / counts
        rest_spread = np.maximum(spread - mix * class_spread, 0) / rest
        rest_error = np.maximum(error - weights * class_spread, 0) / rest**2
        per_rest_record = (weights.sum(axis=1, keepdims=True) - weights) / rest**2
        missed = _IMAGINED_MISTAKES * (1 + rest_spread) / counts
        mistaken = _IMAGINED_MISTAKES * (1 + class_spread) * per_rest_record
        return cls(
            shares,
            centre,
            class_spread + missed,
            rest_spread + mistaken,
            (class_spread + missed) / counts + unresolved,
            rest_error + mistaken * per_rest_record + unresolved,
            np.repeat(records[:, None], shares.shape[1], axis=1),
            np.zeros_like(shares),
        )

    @classmethod
    def unknown(cls, rows: int, classes: int) -> Self:
        """Rows of NaN, for others to be placed in."""
        return cls(*np.full((len(fields(cls)), rows, classes), np.nan))

    @classmethod
    def combined(cls, parts: Self, weights: Floats, references: Ints) -> Self:
        """One row for the records of all the rows, which count by ``weights`` that sum to 1.

        Rows with the same number in ``references`` share that reference's error.
        """
        w = weights[:, None]
        mix = interior(parts.shares)
        class_portions = w * mix / (weights @ mix)
        rest_portions = w * (1 - mix) / (weights @ (1 - mix))
        records = 1 / (w**2 / parts.records).sum(axis=0)
        noise = w * records / parts.records

        def error(portions: Floats, variances: Floats) -> Floats:
            sums = np.zeros((references.max() + 1, mix.shape[1]))
            np.add.at(sums, references, portions * np.sqrt(variances))
            return (sums**2).sum(axis=0)

        columns = (
            weights @ parts.shares,
            weights @ parts.centre,
            (class_portions * noise * parts.own_spread).sum(axis=0),
            (rest_portions * noise * parts.rest_spread).sum(axis=0),
            error(class_portions, parts.own_error),
            error(rest_portions, parts.rest_error),
            records,
            (weights @ np.sqrt(parts.drift)) ** 2,
        )
        return cls(*(column[None] for column in columns))._near_centre()

    def sums(self, weights: Floats) -> Floats:
        """Rows that add, for sets of records with these weights. Unsolved ones count for nothing.

        Sampling errors are independent. Those of references and of drift may be shared.
        """
        w = weights[:, None] * ~np.isnan(self.shares[:, :1])
        noise = w**2 / self.records
        errors = (self.own_error, self.rest_error, self.drift)
        columns = [w, w * self.shares, w * self.centre, noise]
        columns += [noise * self.own_spread, noise * self.rest_spread]
        return np.nan_to_num(np.hstack([*columns, *(w * np.sqrt(error) for error in errors)]))

    @classmethod
    def of_sums(cls, sums: Floats) -> Self:
        """The estimate for all the records behind each row of added :meth:`sums`."""
        w = np.where(sums[:, :1] > 0, sums[:, :1], np.nan)
        shares, centre, noise, class_noise, rest_noise, *errors = np.hsplit(sums[:, 1:] / w, 8)
        own_error, rest_error, drift = (error**2 for error in errors)
        spreads = (class_noise / noise, rest_noise / noise)
        return cls(shares, centre, *spreads, own_error, rest_error, w / noise, drift)._near_centre()

    def _near_centre(self) -> Self:
        """Pulls the shares to within a standard error of the centre. No part goes below 0, so the
        sum of many small ones would be too high."""
        reach = np.sqrt(self.variance(self.shares))
        shares = np.clip(self.shares, self.centre - reach, self.centre + reach)
        return replace(self, shares=normalised(np.maximum(shares, 1e-12)))

    @property
    def errors(self) -> Errors:
        """The three variances at the estimated shares."""
        shares = self.shares
        return Errors(self.window_variance(shares), self.reference_variance(shares), self.drift)

    def as_drift(self, part: Floats) -> Self:
        """A copy with this part of the sampling variance put down to drift."""
        return replace(
            self,
            own_spread=(1 - part) * self.own_spread,
            rest_spread=(1 - part) * self.rest_spread,
            drift=self.drift + part * self.window_variance(self.shares),
        )

    def variance(self, share: Any) -> Floats:
        return self.window_variance(share) + self.reference_variance(share) + self.drift

    def window_variance(self, share: Any) -> Floats:
        """What a larger window would reduce, if a class's true share were ``share``."""
        return (share * self.own_spread + (1 - share) * self.rest_spread) / self.records

    def reference_variance(self, share: Any) -> Floats:
        """What more labelled records would reduce."""
        return share**2 * self.own_error + (1 - share) ** 2 * self.rest_error

    def interval(self, confidence: float) -> tuple[Floats, Floats]:
        """The shares that a test at this level would not reject (Fieller's method)."""
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must be between 0 and 1, not {confidence!r}")
        z = float(ndtri(0.5 + confidence / 2))
        drift = drift_quantile(confidence) ** 2 * self.drift
        lower, upper = self._roots(self.centre, z, drift)
        upper = np.maximum(upper, _LEAST_REACH * self._roots(0.0, z, drift)[1])
        lower = np.minimum(lower, 1 - _LEAST_REACH * (1 - self._roots(1.0, z, drift)[0]))
        return np.clip(lower, 0, self.shares), np.clip(upper, self.shares, 1)

    def _roots(self, centre: Any, z: float, drift: Floats) -> tuple[Floats, Floats]:
        """The span of the ``t`` in [0, 1] for which ``(centre - t)²`` is at most ``drift`` plus z²
        times the other variances at ``t``."""
        slope = (self.own_spread - self.rest_spread) / self.records - 2 * self.rest_error
        a = 1 - z**2 * (self.own_error + self.rest_error)
        b = centre + z**2 * slope / 2
        c = centre**2 - z**2 * (self.rest_spread / self.records + self.rest_error) - drift
        root = np.sqrt(np.maximum(b**2 - a * c, 0))
        a = np.where(np.abs(a) < 1e-12, 1e-12, a)
        lower = np.where(c <= 0, 0, (b - root) / a)
        upper = np.where(a - 2 * b + c <= 0, 1, (b + root) / a)
        # Where no share passes, the nearer end stands in.
        is_empty = (lower < 0) | (lower > 1) | (upper < lower) | (upper > 1)
        end = np.clip(centre, 0, 1)
        return np.where(is_empty, end, lower), np.where(is_empty, end, upper)


def drift_quantile(confidence: float) -> float:
    """The standard deviations of drift that an interval allows for. Drift is mostly small and
    sometimes large, so it has Laplace's distribution, with the 95% interval of the normal one.

    >>> [round(drift_quantile(level), 2) for level in (0.5, 0.95, 0.99)]
    [0.45, 1.96, 3.01]
    """
    return float(ndtri(0.975) * np.log1p(-confidence) / np.log(0.05))


def interior(shares: Floats) -> Floats:
    """Shares moved just inside the simplex, so that "the rest" is never empty."""
    return 0.999 * shares + 0.001 / shares.shape[-1]
