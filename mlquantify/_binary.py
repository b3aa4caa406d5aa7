"""What the binary methods share. With more than two classes, each is set against the rest."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from mlquantify._tally import Representation, Solver, Tally
from mlquantify.typing import Array, Floats, Ints


def positive_classes(n_classes: int) -> range:
    """The class that is positive in each binary problem."""
    return range(1 if n_classes == 2 else 0, n_classes)


@dataclass(frozen=True, eq=False)
class Rates:
    """For each binary problem (in rows), how often each of its indicators is 1."""

    true_positive: Floats
    false_positive: Floats

    @classmethod
    def of(
        cls,
        representation: Representation,
        values: Array,
        labels: Ints,
        k: int,
        weights: Floats | None = None,
    ) -> Self:
        by_class = representation.weighed(values, labels, k, weights)
        chosen = positive_classes(k)
        sums = by_class.sums.reshape(k, len(chosen), -1)
        positives = by_class.count[chosen][:, None]
        negatives = by_class.count.sum() - positives
        in_positives = sums[chosen, range(len(chosen))]
        in_negatives = sums.sum(axis=0) - in_positives
        return cls(in_positives / positives, in_negatives / negatives)


@dataclass(frozen=True, eq=False)
class OneVsRestSolver(Solver):
    rates: Rates

    def solve(self, tallies: Tally) -> Floats:
        observed = tallies.mean.reshape(-1, *self.rates.true_positive.shape)
        shares = np.clip(self._positive_shares(observed), 0, 1)
        if shares.shape[1] == 1:
            return np.hstack([1 - shares, shares])
        shares[shares.sum(axis=1) == 0] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    @abstractmethod
    def _positive_shares(self, observed: Floats) -> Floats:
        """The shares, by tally and problem, from means by tally, problem and indicator."""
