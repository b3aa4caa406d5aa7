"""Solvers for methods in which a set's mean vector is linear in its class mix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mlquantify._interval_solver import IntervalSolver
from mlquantify._moments import Moments
from mlquantify._simplex import ALGORITHMS, exact_squares_of_many, normalised
from mlquantify._stacked import SolverStack, diagonals, times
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
        if self.stack:
            return self.stack.solve(tallies)
        search = ALGORITHMS[self.loss, self.algorithm]
        matrix = self.moments.means.T
        shares = [search(matrix, target) for target in tallies.mean]
        return normalised(np.reshape(shares, (len(shares), matrix.shape[1])))

    def uncertainty(self, tallies: Tally) -> Uncertainty:
        return self._exact.errors_of(self.solve(tallies), tallies)

    @property
    def stack(self) -> "LinearStack | None":
        """The same solver, in a form that can be joined with others. A search has none."""
        return self._exact if (self.loss, self.algorithm) == ("ls", "exact") else None

    @cached_property
    def _exact(self) -> "LinearStack":
        return LinearStack.of(self.moments)


@dataclass(frozen=True, eq=False)
class LinearStack(SolverStack, IntervalSolver):
    """Exact least squares."""

    means: Floats
    counts: Floats
    middle: Floats
    inverse: Floats
    spreads: Floats
    """Each class's variance (in rows) in the number whose mean is each class's share."""
    unresolved: Floats
    """A variance for the classes that a mix can move between without moving its mean vector."""

    @classmethod
    def of(cls, moments: Moments) -> Self:
        means = moments.means
        middle = means.mean(axis=0)
        left, sizes, right = np.linalg.svd(means - middle, full_matrices=False)
        kept = sizes > _RESOLUTION
        inverse = (right[kept].T / sizes[kept]) @ left[:, kept].T
        seen = np.diag((means - middle) @ inverse) + 1 / len(means)
        unresolved = 10 * np.maximum(1 - seen, 0).round(9)
        columns = (
            means,
            moments.counts,
            middle,
            inverse,
            moments.spread_along(inverse),
            unresolved,
        )
        return cls(*(column[None] for column in columns))

    def solve(self, tallies: Tally) -> Floats:
        return exact_squares_of_many(self.means.mT, tallies.mean, self._unconstrained(tallies))

    def uncertainty(self, tallies: Tally) -> Uncertainty:
        return self.errors_of(self.solve(tallies), tallies)

    def errors_of(self, shares: Floats, tallies: Tally) -> Uncertainty:
        mix = interior(shares)
        return Uncertainty.of(
            shares,
            self._unconstrained(tallies),
            tallies.count,
            self.counts,
            class_spread=diagonals(self.spreads),
            spread=times(mix, self.spreads),
            error=times(mix**2 / self.counts, self.spreads),
            unresolved=self.unresolved,
        )

    def _unconstrained(self, tallies: Tally) -> Floats:
        """Least-squares shares that sum to 1 but may be negative."""
        return 1 / self.counts.shape[1] + times(tallies.mean - self.middle, self.inverse)
