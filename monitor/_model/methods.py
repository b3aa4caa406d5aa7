"""The methods that the monitor offers. A new one is one line in the table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from mlquantify import TallyQuantifier, counting, matching, neighbors
from monitor._records.batch import Input


@dataclass(frozen=True)
class Recipe:
    reads: Input
    quantifier: Callable[[], TallyQuantifier]
    default: bool = False
    """Whether a stream gets it without asking."""


RECIPES = {
    "cc": Recipe("pred", counting.CC, default=True),
    "pcc": Recipe("proba", counting.PCC, default=True),
    "gacc": Recipe("pred", partial(counting.GACC, solver="exact"), default=True),
    "gpacc": Recipe("proba", partial(counting.GPACC, solver="exact"), default=True),
    "wmm": Recipe("proba", matching.WMM, default=True),
    "pwk": Recipe("features", neighbors.PWK, default=True),
    "acc": Recipe("pred", counting.ACC),
    "tac": Recipe("proba", counting.TAC),
    "tx": Recipe("proba", counting.TX),
    "tmax": Recipe("proba", counting.TMAX),
    "t50": Recipe("proba", counting.T50),
    "ms": Recipe("proba", counting.MS),
    "ms2": Recipe("proba", counting.MS2),
    "dys": Recipe("proba", matching.DyS),
    "hdy": Recipe("proba", matching.HDy),
}

PREFERENCE = "wmm gpacc gacc dys ms2 tmax tx hdy ms acc tac t50 pwk pcc cc".split()  # noqa: SIM905
"""The primary method is the first of these that covers most of a window."""

AUDITED = "audited"
"""The key of the estimate that uses true labels. It needs nothing from a reference."""

UNCORRECTED = ("cc", "pcc", "pwk")
