"""A number per record and class that moves as fast as any can when that class's share moves."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlquantify._calibration import Recalibration
from mlquantify._tally import ColumnRepresentation, by_column
from mlquantify.typing import Array, Floats

# The best signal for a step is the posterior at a share halfway up that step. This is half of a
# typical step; for a rare class, its own share is used instead.
_HALF_STEP = 0.05


@dataclass(frozen=True, eq=False)
class ShareSignals(ColumnRepresentation):
    """Each class's recalibrated posterior, then their squares, then their cubes.

    The powers let a detector learn each signal's spread and skew from the stream itself. With
    two classes there is one signal, that of the second.
    """

    recalibration: Recalibration
    odds: Floats

    @classmethod
    def of(cls, balanced: Recalibration, mix: Floats) -> Self:
        halfway = mix + np.sign(0.5 - mix) * np.minimum(np.minimum(mix, 1 - mix), _HALF_STEP)
        odds = halfway / (1 - halfway) * (1 - mix) / mix
        at_mix = Recalibration(balanced.floor, balanced.slope, balanced.bias + np.log(mix))
        return cls(at_mix, odds[1:] if len(mix) == 2 else odds)

    @property
    def width(self) -> int:
        return 3 * len(self.odds)

    def _columns(self, values: Array) -> Floats:
        against = self.recalibration.odds_against(by_column(values), len(self.odds))
        powers = np.empty((3, *against.shape))
        odds = self.odds[:, None]
        np.divide(odds, np.add(against, odds, out=against), out=powers[0])
        np.multiply(powers[0], powers[0], out=powers[1])
        np.multiply(powers[0], powers[1], out=powers[2])
        return powers.reshape(self.width, -1)


# Scores that are closer than this to 0 and 1 have been rounded, and say nothing of their size.
_SATURATED = 1e-7
_TIED = 0.995


@dataclass(frozen=True)
class Sureness(ColumnRepresentation):
    """How sure the classifier is, whichever class it chooses. A fault seldom leaves that alone.

    A record's numbers are the logarithm of its doubt, scaled to lie between 0 and 1; whether it
    has any doubt to measure; and whether all its scores are equal.
    """

    @property
    def width(self) -> int:
        return 3

    def _columns(self, values: Array) -> Floats:
        features = np.empty((3, len(values)))
        k = values.shape[1]
        doubt = (1 - by_column(values).max(axis=0)) * (k / (k - 1))
        features[1] = doubt > _SATURATED
        features[2] = doubt > _TIED
        np.log(np.clip(doubt, _SATURATED, 1), out=features[0])
        features[0] *= features[1] / np.log(_SATURATED)
        return features
