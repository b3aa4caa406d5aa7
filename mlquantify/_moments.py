"""What a reference says about each class's vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mlquantify._definite import solved
from mlquantify._tally import Representation
from mlquantify.typing import Array, Floats, Ints

# With many classes, full covariances would take tens of megabytes. Past this many numbers, each
# keeps its leading directions and its diagonal.
_MOST_NUMBERS = 1_000_000
_LEAST_RANK = 32
# Features are nearly collinear, so a regression on them needs a little help.
_RIDGE = 0.002


@dataclass(frozen=True, eq=False)
class Moments:
    """For each true class: the mean vector, its covariance, and the records behind them."""

    means: Floats
    factors: Array
    remainders: Floats
    """A class's covariance is ``factor.T @ factor + diag(remainder)``."""
    counts: Floats

    @classmethod
    def of(
        cls,
        representation: Representation,
        values: Array,
        labels: Ints,
        k: int,
        weights: Floats | None = None,
    ) -> Self:
        """The moments of a reference in which every class has a record.

        With ``weights``, a class's count is that of the plain sample that would be as precise.
        """
        width = representation.width
        counts = np.bincount(labels, minlength=k).astype(float)
        rank = min(width, int(counts.max()), max(_LEAST_RANK, _MOST_NUMBERS // (k * width)))
        means = np.empty((k, width))
        remainders = np.empty((k, width))
        factors = np.empty((k, rank, width), dtype=float if k <= _LEAST_RANK else np.float32)
        for c in range(k):
            vectors = representation.transform(values[labels == c])
            portions = None
            if weights is not None:
                portions = weights[labels == c] / weights[labels == c].sum()
            means[c] = np.average(vectors, axis=0, weights=portions)
            centred = vectors - means[c]
            if portions is None:
                covariance = centred.T @ centred / max(len(vectors) - 1, 1)
            else:
                squares = (centred**2).sum(axis=1) + 1e-12
                counts[c] = min(portions @ squares / (portions**2 @ squares), counts[c])
                covariance = centred.T * portions @ centred / max(1 - portions @ portions, 0.5)
            sizes, directions = np.linalg.eigh(covariance)
            sizes = np.where(sizes > 1e-15, sizes, 0)
            factors[c] = (directions[:, -rank:] * np.sqrt(sizes[-rank:])).T
            remainders[c] = directions[:, :-rank] ** 2 @ sizes[:-rank]
        return cls(means, factors, remainders, counts)

    @cached_property
    def covariances(self) -> Floats:
        factors = self.factors.astype(float)
        covariances = factors.mT @ factors
        np.einsum("cii->ci", covariances)[:] += self.remainders
        return covariances

    def mixed(self, weights: Floats) -> Floats:
        """A weighted sum of the covariances for each row of weights."""
        k, width = self.means.shape
        return (weights @ self.covariances.reshape(k, -1)).reshape(-1, width, width)

    def spread_along(self, directions: Floats) -> Floats:
        """Each class's variance (in rows) along each column of ``directions``."""
        return ((self.factors @ directions) ** 2).sum(axis=1) + self.remainders @ directions**2

    def regression(self, mix: Floats) -> tuple[Floats, Floats]:
        """Regresses a record's one-hot label on its vector, at this mix. Gives the slopes, with a
        column for each class, and the covariance of the fitted values."""
        apart = self.means - mix @ self.means
        joint = apart * mix[:, None]
        total = self.mixed(mix[None]) + apart.T @ joint
        diagonal = np.einsum("bii->bi", total)
        diagonal += _RIDGE * diagonal + 1e-10
        slopes = solved(total, joint.T[None])[0]
        return slopes, joint @ slopes

    def calibrated(self, means: Floats, mix: Floats) -> tuple[Floats, float]:
        """Each row's mean of the best linear guesses at a record's class, calibrated for this mix;
        and the part of a label's variance that those guesses explain."""
        slopes, explained = self.regression(mix)
        scores = mix + (means - mix @ self.means) @ slopes
        gain = explained.trace() / (mix @ (1 - mix))
        return scores, np.clip(gain, 1e-3, 1)

    @cached_property
    def strength(self) -> float:
        """The part of a label's variance that the vectors explain, if the classes are even."""
        k = len(self.means)
        return float(self.regression(np.full(k, 1 / k))[1].trace() * k / (k - 1))
