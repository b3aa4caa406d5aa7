"""The solvers behind the quantifiers. They turn stacks of tallies into shares.

A fitted quantifier's ``solver_`` is one of these. They load without scikit-learn.

Some have a ``stack``, which does their work. Those of several references can be joined, and then
solve each tally by its own reference in one call.
"""

from mlquantify._binary import Rates
from mlquantify._linear import LinearSolver, MeanSolver
from mlquantify._moments import Moments
from mlquantify._stacked import SolverStack
from mlquantify.counting._rates import AdjustingSolver
from mlquantify.matching._blend_solver import BlendSolver
from mlquantify.matching._blending import BlendStack
from mlquantify.matching._constants import BlendConstants
from mlquantify.matching._mixture import HistogramSolver
from mlquantify.matching._past import PastDrift
from mlquantify.matching._residual import Residual
from mlquantify.matching._shared import SharedWeightsSolver
from mlquantify.matching._weighted import WeightedSolver, WeightedStack

__all__ = [
    "AdjustingSolver",
    "BlendConstants",
    "BlendSolver",
    "BlendStack",
    "HistogramSolver",
    "LinearSolver",
    "MeanSolver",
    "Moments",
    "PastDrift",
    "Rates",
    "Residual",
    "SharedWeightsSolver",
    "SolverStack",
    "WeightedSolver",
    "WeightedStack",
]
