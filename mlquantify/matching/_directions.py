"""The directions in which a class mix can move, each of which is a problem in one dimension."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import null_space

from mlquantify._moments import Moments
from mlquantify.typing import Floats

# Strengths are kept this far from 0 and 1, since the model divides by them.
_MARGIN = 1e-4


@dataclass(frozen=True, eq=False)
class Directions:
    """The canonical variates of the features and the labels, at one mix.

    The arrays have a column for each of the k - 1 directions. Along each, one record's label has a
    variance of 1.
    """

    mix: Floats
    middle: Floats
    """The mean features at that mix."""
    strengths: Floats
    """The squared canonical correlations: the part of a label's variance that features explain."""
    contrasts: Floats
    """A move of the shares, times this, is the move along each direction."""
    regression: Floats
    """A move of the mean features, times this, is that of the calibrated mean score."""

    @classmethod
    def of(cls, moments: Moments, mix: Floats) -> Self:
        slopes, explained = moments.regression(mix)
        root = np.sqrt(mix)[:, None]
        basis = null_space(root.T) / root
        strengths, turn = np.linalg.eigh(basis.T @ explained @ basis)
        contrasts = basis @ turn
        return cls(
            mix=mix,
            middle=mix @ moments.means,
            strengths=np.clip(strengths, _MARGIN, 1 - _MARGIN),
            contrasts=contrasts,
            regression=slopes @ contrasts,
        )

    @property
    def loadings(self) -> Floats:
        """How far each class's share moves with a move of 1 along each direction."""
        return self.contrasts * self.mix[:, None]

    def mean(self, values: Floats) -> float:
        """The mean over the directions, each counted by how far it moves the shares."""
        return float(np.average(values, weights=(self.loadings**2).sum(axis=0)))
