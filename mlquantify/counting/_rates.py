"""The solver and the representation behind the binary adjusted counts."""

from dataclasses import dataclass

import numpy as np

from mlquantify._binary import OneVsRestSolver
from mlquantify._tally import Representation
from mlquantify.typing import Array, Floats


@dataclass(frozen=True, eq=False)
class AdjustingSolver(OneVsRestSolver):
    """The median, over thresholds, of ``(counted - fpr) / (tpr - fpr)``."""

    least_gap: float
    """Thresholds at which tpr and fpr differ by no more than this are used only if all do."""

    def _positive_shares(self, observed: Floats) -> Floats:
        false = self.rates.false_positive
        shares = np.empty(observed.shape[:2])
        for i, gaps in enumerate(self.rates.true_positive - false):
            used = np.abs(gaps) > self.least_gap + 1e-12
            used = used if used.any() else np.abs(gaps) > 1e-12
            adjusted = (observed[:, i, used] - false[i, used]) / gaps[used]
            # Where the classifier says nothing about the class, the count stays as it is.
            shares[:, i] = np.median(adjusted if used.any() else observed[:, i], axis=1)
        return shares


@dataclass(frozen=True)
class PositiveDecision(Representation):
    """Whether the second of two classes was predicted."""

    @property
    def width(self) -> int:
        return 1

    def transform(self, values: Array) -> Floats:
        return values[:, None].astype(float)
