"""Quantification: estimate the share of each class in a set, not the class of each record.

The methods live in the subpackages. What they have in common is exported here.
"""

from mlquantify._base import Quantifier, TallyQuantifier
from mlquantify._intervals import IntervalQuantifier, IntervalSolver
from mlquantify._tally import Representation, Solver, Tally

__all__ = [
    "IntervalQuantifier",
    "IntervalSolver",
    "Quantifier",
    "Representation",
    "Solver",
    "Tally",
    "TallyQuantifier",
]
