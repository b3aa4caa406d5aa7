"""The representations of WMM and of the blend."""

from dataclasses import dataclass

import numpy as np

from mlquantify._calibration import Recalibration
from mlquantify._tally import ColumnRepresentation, Representation, by_column
from mlquantify.typing import Array, Floats

# Indecision is 1 for equal posteriors, and a half for two classes at 55 to 45.
_INDECISION_SCALE = 100


@dataclass(frozen=True, eq=False)
class ShiftedPosteriors(ColumnRepresentation):
    """Each class's recalibrated posterior, as it would be at several prior odds.

    The best single feature for a class is its posterior at the window's own mix, which is not
    known while the records are tallied. Posteriors at a range of odds come close for any mix.

    The last feature is the classifier's indecision. It says little about the mix, but it moves
    when a model loses its inputs or falls back on a default, which makes such faults easy to see.
    """

    recalibration: Recalibration
    odds: tuple[float, ...]
    with_raw: bool
    """Whether the posteriors are also kept as they came."""

    @property
    def _free(self) -> int:
        """How many classes have features. Of two, one's say all that the other's would."""
        k = len(self.recalibration.bias)
        return 1 if k == 2 else k

    @property
    def width(self) -> int:
        return self._free * (len(self.odds) + self.with_raw) + 1

    @property
    def raw_scores(self) -> Floats | None:
        if not self.with_raw:
            return None
        k = len(self.recalibration.bias)
        matrix = np.zeros((self.width, k))
        matrix[-1 - self._free : -1] = [[-1, 1]] if k == 2 else np.eye(k)
        return matrix

    def _columns(self, values: Array) -> Floats:
        raw = by_column(values)
        free = self._free
        against = self.recalibration.odds_against(raw, free)
        features = np.empty((self.width, len(values)))
        for i, odds in enumerate(self.odds):
            block = features[i * free : (i + 1) * free]
            np.divide(odds, np.add(against, odds, out=block), out=block)
        if self.with_raw:
            features[-1 - free : -1] = raw[-free:]
        spread = np.einsum("cn,cn->n", raw, raw)
        spread -= (1 - 1 / _INDECISION_SCALE) / len(raw)
        np.divide(1 / (_INDECISION_SCALE * len(raw)), spread, out=features[-1])
        return features


@dataclass(frozen=True, eq=False)
class WithDecisions(ColumnRepresentation):
    """A representation of the posteriors, and after it a 1 for the likeliest class."""

    scores: Representation
    n_classes: int

    @property
    def width(self) -> int:
        return self.scores.width + self.n_classes

    def _columns(self, values: Array) -> Floats:
        decisions = values.argmax(axis=1) == np.arange(self.n_classes)[:, None]
        return np.vstack([self.scores.transform(values).T, decisions])
