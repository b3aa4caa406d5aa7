"""Quantification: estimate the share of each class in a set, not the class of each record.

The methods live in the subpackages. What they have in common is exported here.
"""

from typing import TYPE_CHECKING

from mlquantify._interval_solver import IntervalSolver
from mlquantify._lazy import lazily
from mlquantify._tally import Representation, Solver, Tally

if TYPE_CHECKING:
    from mlquantify._base import Quantifier, TallyQuantifier
    from mlquantify._intervals import IntervalQuantifier
else:
    __getattr__, __dir__ = lazily(
        __name__, {"_base": "Quantifier TallyQuantifier", "_intervals": "IntervalQuantifier"}
    )

__all__ = [
    "IntervalQuantifier",
    "IntervalSolver",
    "Quantifier",
    "Representation",
    "Solver",
    "Tally",
    "TallyQuantifier",
]
