"""How well a mix of the classes explains the scores, and so what an estimate rests on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlquantify.solvers import Moments, Residual
from mlquantify.typing import Bools, Floats, Ints
from monitor._data.evidence import Evidence

STRONG = 1 / 3
"""The part of a label's variance that scores must explain for their fit to count. A weaker
classifier's scores stay put through most of what can happen to the truth."""
_MISFIT_CHANCE = 2e-6
"""The misfit score's level of significance. It is low enough to hold for nearly any reference."""


@dataclass(frozen=True, eq=False)
class Diagnosis:
    residual: Residual | None
    segmented_residual: Residual | None
    """The same, but where segments have their own references, the whole stream's is by those."""
    evidence: Ints
    """What the scores alone can give an estimate."""

    def __getitem__(self, rows: Any) -> "Diagnosis":
        residual = self.residual and self.residual[rows]
        segmented = self.segmented_residual
        segmented = residual if segmented is self.residual else segmented and segmented[rows]
        return Diagnosis(residual, segmented, self.evidence[rows])


def is_strong(moments: Moments) -> bool:
    return moments.strength >= STRONG


def evidence_of_scores(are_strong: Bools, residual: Residual, drifted: Bools) -> Ints:
    earned = residual.is_testable & are_strong
    fitting = np.where(earned, Evidence.SCORES, Evidence.UNCHECKED)
    return np.where(drifted & residual.is_testable, Evidence.DRIFTED, fitting)


def misfit_bar(residual: Residual, floor: float, peers: Floats) -> Floats:
    """The statistic at which a misfit is both significant and material."""
    return np.maximum(residual.critical(_MISFIT_CHANCE / peers), floor**2 / residual.scale)
