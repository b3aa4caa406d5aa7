"""Solvers that also say how sure they are."""

from abc import abstractmethod

from mlquantify._tally import Solver, Tally
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty


class IntervalSolver(Solver):
    """A solver that has confidence intervals."""

    def intervals(self, tallies: Tally, confidence: float = 0.95) -> tuple[Floats, Floats]:
        """The lower and the upper bounds, with a row for each tally of a stack."""
        return self.uncertainty(tallies).interval(confidence)

    @abstractmethod
    def uncertainty(self, tallies: Tally) -> Uncertainty:
        """The shares of :meth:`solve`, and their errors."""
