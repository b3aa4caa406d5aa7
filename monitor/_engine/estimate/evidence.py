"""What an estimate rests on."""

from enum import IntEnum

import numpy as np

from mlquantify.solvers import Moments, Residual
from mlquantify.typing import Bools, Floats, Ints

STRONG = 1 / 3
"""The part of a label's variance that scores must explain for their fit to count. A weaker
classifier's scores stay put through most of what can happen to the truth."""
_MOSTLY = 0.9


class Evidence(IntEnum):
    UNCHECKED = 0
    SCORES = 1
    DRIFTED = 2
    LABELS = 3
    PARTLY_LABELLED = 4
    UNCORRECTED = 5


EVIDENCE = tuple(kind.name.lower() for kind in Evidence)


WEAKEST_FIRST = ("uncorrected", "drifted", "unchecked", "scores", "partly_labelled", "labels")


def of_scores(moments: Moments, residual: Residual, drifted: Bools) -> Ints:
    earned = residual.is_testable & (moments.strength >= STRONG)
    fitting = np.where(earned, Evidence.SCORES, Evidence.UNCHECKED)
    return np.where(drifted & residual.is_testable, Evidence.DRIFTED, fitting)


def of_parts(weights: Floats, evidence: Ints) -> Evidence:
    """Of an estimate that is a weighted mean of others. A small part does not decide it."""
    totals = np.bincount(evidence, weights, len(Evidence))
    if totals[Evidence.SCORES] >= _MOSTLY * totals.sum():
        return Evidence.SCORES
    is_drifted = totals[Evidence.DRIFTED] > totals[Evidence.UNCHECKED]
    return Evidence.DRIFTED if is_drifted else Evidence.UNCHECKED
