"""Solvers for methods in which a set's mean vector is linear in its class mix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlquantify._interval_solver import IntervalSolver
from mlquantify._moments import Moments
from mlquantify._simplex import ALGORITHMS, exact_squares_of_many, normalised
from mlquantify._tally import Solver, Tally
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty, interior

# Class means that differ by less than this are taken as equal. It is far above rounding error
# and far below what any reference could measure.
_RESOLUTION = 1e-7


@dataclass(frozen=True)
class MeanSolver(Solver):
    """Takes the mean vector for the estimate, with no correction."""

    def solve(self, tallies: Tally) -> Floats:
        return normalised(tallies.mean)


@dataclass(frozen=True, eq=False)
class LinearSolver(IntervalSolver):
    """The mix of the reference's class means that is closest to the tally's mean."""

    moments: Moments
    loss: str
    algorithm: str

    def __post_init__(self) -> None:
        if self.loss not in ("ls", "l1"):
            raise ValueError(f"loss must be 'ls' or 'l1', not {self.loss!r}")
        if (self.loss, self.algorithm) not in ALGORITHMS:
            raise ValueError(f"solver must be 'slsqp' or 'exact', not {self.algorithm!r}")

    def solve(self, tallies: Tally) -> Floats:
        targets = tallies.mean
        matrix = self.moments.means.T
        if (self.loss, self.algorithm) == ("ls", "exact"):
            return exact_squares_of_many(matrix, targets, self._unconstrained(targets))
        search = ALGORITHMS[self.loss, self.algorithm]
        shares = [search(matrix, target) for target in targets]
        return normalised(np.reshape(shares, (len(targets), matrix.shape[1])))

    def uncertainty(self, tallies: Tally) -> Uncertainty:
        shares = self.solve(tallies)
        counts = self.moments.counts
        mix = interior(shares)
        return Uncertainty.of(
            shares,
            self._unconstrained(tallies.mean),
            tallies.count,
            counts,
            class_spread=np.diag(self._spreads),
            spread=mix @ self._spreads,
            error=(mix**2 / counts) @ self._spreads,
            unresolved=self._unresolved,
        )

    @cached_property
    def _spreads(self) -> Floats:
        return self.moments.spread_along(self._inverse)

    @cached_property
    def _unresolved(self) -> Floats:
        """A variance for the classes that a mix can move between without moving its mean vector."""
        means = self.moments.means
        seen = np.diag((means - means.mean(axis=0)) @ self._inverse) + 1 / len(means)
        return 10 * np.maximum(1 - seen, 0).round(9)

    def _unconstrained(self, targets: Floats) -> Floats:
        """Least-squares shares that sum to 1 but may be negative."""
        return 1 / len(self.moments.means) + (targets - self._middle) @ self._inverse

    @cached_property
    def _middle(self) -> Floats:
        return self.moments.means.mean(axis=0)

    @cached_property
    def _inverse(self) -> Floats:
        means = self.moments.means
        left, sizes, right = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
        kept = sizes > _RESOLUTION
        return (right[kept].T / sizes[kept]) @ left[:, kept].T
