"""What a reference says about each class's vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mlquantify._tally import Representation
from mlquantify.typing import Array, Floats, Ints

# With many classes, full covariances would take tens of megabytes. Past this many numbers, each
# keeps its leading directions and its diagonal.
_MOST_NUMBERS = 1_000_000
_LEAST_RANK = 32


@dataclass(frozen=True, eq=False)
class Moments:
    """For each true class: the mean vector, its covariance, and the records behind them."""

    means: Floats
    factors: Array
    remainders: Floats
    """A class's covariance is ``factor.T @ factor + diag(remainder)``."""
    counts: Floats

    @classmethod
    def of(cls, representation: Representation, values: Array, labels: Ints, k: int) -> Self:
        """The moments of a reference in which every class has a record."""
        width, counts = representation.width, np.bincount(labels, minlength=k)
        rank = min(width, counts.max(), max(_LEAST_RANK, _MOST_NUMBERS // (k * width)))
        means, remainders = np.empty((k, width)), np.empty((k, width))
        factors = np.empty((k, rank, width), dtype=float if k <= _LEAST_RANK else np.float32)
        for c in range(k):
            vectors = representation.transform(values[labels == c])
            means[c] = vectors.mean(axis=0)
            centred = vectors - means[c]
            covariance = centred.T @ centred / max(len(vectors) - 1, 1)
            sizes, directions = np.linalg.eigh(covariance)
            sizes = np.where(sizes > 1e-15, sizes, 0)
            factors[c] = (directions[:, -rank:] * np.sqrt(sizes[-rank:])).T
            remainders[c] = directions[:, :-rank] ** 2 @ sizes[:-rank]
        return cls(means, factors, remainders, counts.astype(float))

    @cached_property
    def covariances(self) -> Floats:
        factors = self.factors.astype(float)
        found = factors.mT @ factors
        np.einsum("cii->ci", found)[:] += self.remainders
        return found

    def mixed(self, weights: Floats) -> Floats:
        """A weighted sum of the covariances for each row of weights."""
        k, width = self.means.shape
        return (weights @ self.covariances.reshape(k, -1)).reshape(-1, width, width)

    def spread_along(self, directions: Floats) -> Floats:
        """Each class's variance (in rows) along each column of ``directions``."""
        return ((self.factors @ directions) ** 2).sum(axis=1) + self.remainders @ directions**2
