"""A histogram's buckets, and what a model reads each of them as."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlquantify.typing import Bools, Floats, Ints

_ROUNDING = 1 + 1e-15
"""Dividing posteriors by their sum must not lift one out of the bucket whose edge it is."""


@dataclass(frozen=True)
class Buckets:
    """Of one score. A bucket holds its upper edge, and the last holds all that is above."""

    edges: tuple[float, ...]
    """As posteriors of the positive class. There is one bucket more."""
    scores: tuple[float, ...]
    """What stands in for each bucket's scores: their mean in the reference, or else its middle."""
    masses: tuple[float, ...]
    """Each bucket's share of the reference."""
    first_positive: int
    """The lowest bucket that is read as a prediction of the positive class."""

    @classmethod
    def learnt(cls, edges: Floats, scores: Floats, is_predicted: Bools, weights: Floats) -> Self:
        """From a reference's scores, with its decisions and the weights of its records."""
        n = len(edges) + 1
        positions = _positions(edges, scores)
        masses = np.bincount(positions, weights, n)
        lower = np.append(0, np.nextafter(edges * _ROUNDING, 1))
        upper = np.append(edges, 1)
        sums = np.bincount(positions, weights * scores, n)
        means = np.divide(sums, masses, out=(lower + upper) / 2, where=masses > 0)
        votes = np.bincount(positions, weights * np.where(is_predicted, 1, -1), n)
        votes = np.where(masses > 0, votes, 1e-9 * (means - 0.5))
        return cls(
            edges=tuple(edges.tolist()),
            scores=tuple(means.clip(lower, upper).tolist()),
            masses=tuple((masses / (masses.sum() or 1)).tolist()),
            first_positive=int(np.append(0, votes.cumsum()).argmin()),
        )

    def read(self, scores: Floats) -> tuple[Floats, Bools]:
        """The stand-in for each score, which stays NaN if it was, and the decision."""
        positions = _positions(np.array(self.edges), scores)
        stand_ins = np.where(np.isnan(scores), np.nan, np.array(self.scores)[positions])
        return stand_ins, positions >= self.first_positive

    def parts_of(self, edges: Floats) -> Floats:
        """How another histogram's buckets, in rows, divide among these, in columns.

        One that spans several divides as the reference does. Its ``edges`` may repeat.
        """
        knots = np.array([-1e-300, *self.edges, 1])
        masses = np.array(self.masses) + 1e-9  # a bucket that the reference left empty has a width
        below = np.append(0, masses.cumsum())
        theirs = np.concatenate([[0], np.interp(edges, knots, below), below[-1:]])
        overlaps = np.minimum(theirs[1:, None], below[1:]) - np.maximum(
            theirs[:-1, None], below[:-1]
        )
        overlaps = overlaps.clip(0)
        is_point = overlaps.sum(axis=1) < 1e-15
        overlaps[is_point, _positions(np.array(self.edges), np.append(edges, 1)[is_point])] = 1
        return overlaps / overlaps.sum(axis=1, keepdims=True)


def _positions(edges: Floats, scores: Floats) -> Ints:
    return np.searchsorted(edges * _ROUNDING, scores)
