"""What an estimate rests on."""

from enum import IntEnum

import numpy as np

from mlquantify.typing import Floats, Ints

_MOSTLY = 0.9


class Evidence(IntEnum):
    UNCHECKED = 0
    SCORES = 1
    DRIFTED = 2
    LABELS = 3
    PARTLY_LABELLED = 4
    UNCORRECTED = 5


EVIDENCE = tuple(kind.name.lower() for kind in Evidence)
_WEAKEST_FIRST = ("uncorrected", "drifted", "unchecked", "scores", "partly_labelled", "labels")
STRENGTH = np.array([_WEAKEST_FIRST.index(name) for name in EVIDENCE])


def evidence_of_parts(weights: Floats, evidence: Ints) -> Evidence:
    """That of a weighted mean of estimates. A small part does not decide it."""
    totals = np.bincount(evidence, weights, len(Evidence))
    if totals[Evidence.SCORES] >= _MOSTLY * totals.sum():
        return Evidence.SCORES
    is_drifted = totals[Evidence.DRIFTED] > totals[Evidence.UNCHECKED]
    return Evidence.DRIFTED if is_drifted else Evidence.UNCHECKED
