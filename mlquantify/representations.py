"""The representations behind the quantifiers. They map records to the vectors that are tallied.

A fitted quantifier's ``representation_`` is one of these. They load without scikit-learn.
"""

from mlquantify._calibration import Recalibration
from mlquantify._inputs import sum_slack
from mlquantify._representations import Exceedances, OneHot, Posteriors
from mlquantify._signal import ShareSignals, Sureness
from mlquantify.counting._rates import PositiveDecision
from mlquantify.matching._features import ShiftedPosteriors, WithDecisions
from mlquantify.neighbors._vote import NeighborVote

__all__ = [
    "Exceedances",
    "NeighborVote",
    "OneHot",
    "PositiveDecision",
    "Posteriors",
    "Recalibration",
    "ShareSignals",
    "ShiftedPosteriors",
    "Sureness",
    "WithDecisions",
    "sum_slack",
]
