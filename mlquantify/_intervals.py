"""Quantifiers that also say how sure they are."""

from typing import Any

import numpy as np

from mlquantify._base import TallyQuantifier
from mlquantify._interval_solver import IntervalSolver
from mlquantify._tally import Tally
from mlquantify.typing import Data


class IntervalQuantifier(TallyQuantifier):
    """A quantifier with confidence intervals, which it works out from the tally alone.

    An interval is for the true share among the tallied records. It allows for the classifier's
    noise on them and for the reference's own sampling error. Except in ``Blend``, it assumes
    that each class's outputs are distributed as they were in the reference.
    """

    solver_: IntervalSolver

    def interval(self, tally: Tally, confidence: float = 0.95) -> dict[Any, tuple[float, float]]:
        """Each class's lower and upper bound."""
        stack = self._stacked(tally)
        bounds = np.vstack(self.solver_.intervals(stack, confidence)).T
        return {name: (low, high) for name, (low, high) in self._named(bounds).items()}

    def predict_interval(self, X: Data, confidence: float = 0.95) -> dict[Any, tuple[float, float]]:
        """Each class's lower and upper bound for its share in ``X``."""
        return self.interval(self.tally(self.outputs(X)), confidence)
