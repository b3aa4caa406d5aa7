"""What a reference says about each class's vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlquantify._tally import Representation
from mlquantify._types import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class Moments:
    """For each true class: the mean vector, its covariance, and the records behind them."""

    means: Floats
    covariances: Floats
    counts: Floats

    @classmethod
    def of(cls, representation: Representation, values: Array, labels: Ints, k: int) -> Self:
        """The moments of a reference in which every class has a record."""
        width = representation.width
        means, covariances = np.empty((k, width)), np.empty((k, width, width))
        for c in range(k):
            vectors = representation.transform(values[labels == c])
            means[c] = vectors.mean(axis=0)
            centred = vectors - means[c]
            covariances[c] = centred.T @ centred / max(len(vectors) - 1, 1)
        return cls(means, covariances, np.bincount(labels, minlength=k).astype(float))
