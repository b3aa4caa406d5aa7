"""The methods that the monitor offers. A new one is one line in the table."""

from collections.abc import Callable
from dataclasses import dataclass

import mlquantify
from mlquantify import counting, matching, neighbors
from monitor._data.batch import InputName


@dataclass(frozen=True)
class Recipe:
    reads: InputName
    quantifier: Callable[[], "mlquantify.TallyQuantifier"]
    default: bool = False
    """Whether a stream gets it without asking."""
    corrects: bool = True
    """Whether it estimates the true share. A plain count can only be compared with itself."""
    uses_labels: bool = False
    """Whether it corrects by labels. It then needs no reference, and comes with ``audit``."""
    builds_on: tuple[str, ...] = ()
    """It reads the tallies of the first of these methods that a window allows."""

    @property
    def is_fitted(self) -> bool:
        return not (self.uses_labels or self.builds_on)


BLEND = "blend"
AUDITED = "audited"
RECIPES = {
    "cc": Recipe("pred", lambda: counting.CC(), default=True, corrects=False),
    "pcc": Recipe("proba", lambda: counting.PCC(), default=True, corrects=False),
    "gacc": Recipe("pred", lambda: counting.GACC(solver="exact"), default=True),
    "gpacc": Recipe("proba", lambda: counting.GPACC(solver="exact"), default=True),
    "wmm": Recipe("proba", lambda: matching.WMM(), default=True),
    "pwk": Recipe("features", lambda: neighbors.PWK(), default=True, corrects=False),
    "acc": Recipe("pred", lambda: counting.ACC()),
    "tac": Recipe("proba", lambda: counting.TAC()),
    "tx": Recipe("proba", lambda: counting.TX()),
    "tmax": Recipe("proba", lambda: counting.TMAX()),
    "t50": Recipe("proba", lambda: counting.T50()),
    "ms": Recipe("proba", lambda: counting.MS()),
    "ms2": Recipe("proba", lambda: counting.MS2()),
    "dys": Recipe("proba", lambda: matching.DyS()),
    "hdy": Recipe("proba", lambda: matching.HDy()),
    BLEND: Recipe("proba", lambda: matching.Blend(), default=True, builds_on=("wmm", "gacc")),
    AUDITED: Recipe("scores", lambda: counting.PCC(), uses_labels=True),
}

PREFERENCE = "blend wmm gpacc gacc dys ms2 tmax tx hdy ms acc tac t50 pwk pcc cc".split()  # noqa: SIM905
"""The primary method is the first of these that covers most of a window."""
BEST_FIRST = list(dict.fromkeys([BLEND, AUDITED, *PREFERENCE]))
"""The order of preference where there are labels."""

TEXTBOOK = ("gpacc", "gacc")
"""The textbook correction, and its name where the records have only hard predictions."""
