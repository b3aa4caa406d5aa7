"""The methods that the monitor offers. A new one is one line in the table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from mlquantify import TallyQuantifier
from mlquantify.counting import CC, GACC, GPACC, PCC
from mlquantify.neighbors import PWK
from monitor._records.batch import Input


@dataclass(frozen=True)
class Recipe:
    reads: Input
    quantifier: Callable[[], TallyQuantifier]
    default: bool = True


RECIPES = {
    "cc": Recipe("pred", CC),
    "pcc": Recipe("proba", PCC),
    "gacc": Recipe("pred", partial(GACC, solver="exact")),
    "gpacc": Recipe("proba", partial(GPACC, solver="exact")),
    "pwk": Recipe("features", PWK),
}

PREFERENCE = ("gpacc", "gacc", "pwk", "pcc", "cc")
"""The primary method is the first of these that covers most of a window."""
