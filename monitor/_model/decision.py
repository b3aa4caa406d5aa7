"""How a reference's hard predictions follow from its posteriors.

GACC corrects for the errors of that rule, so it is wrong on a stream that follows another.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlquantify.typing import Floats, Ints

# Scores that were rounded to two decimals can seem to be this far on the wrong side.
_ROUNDING = 0.011


@dataclass(frozen=True)
class DecisionRule:
    """With two classes, a threshold on the second's score; with more, the largest posterior."""

    threshold: tuple[float, float] | None
    """The range in which the threshold lies."""
    departures: float = 0.0
    """The share of the reference's own records that did not follow the rule."""

    @classmethod
    def of(cls, proba: Floats, pred: Ints) -> Self:
        if proba.shape[1] == 2:
            low = float(proba[pred == 0, 1].max(initial=0))
            high = float(proba[pred == 1, 1].min(initial=1))
            if low <= high + _ROUNDING:
                return cls((min(low, high), max(low, high)))
        return cls(None, cls(None).count_departures(proba, pred) / len(pred))

    def count_departures(self, proba: Floats, pred: Ints) -> int:
        """How many predictions the rule would not have made. Rows of NaN never count."""
        if self.threshold is None:
            chosen = proba[np.arange(len(pred)), pred] + _ROUNDING
            return int(np.count_nonzero(sum(column > chosen for column in proba.T)))
        low, high = self.threshold
        score = proba[:, 1]
        wrong = np.where(pred == 1, score < low - _ROUNDING, score > high + _ROUNDING)
        return int(np.count_nonzero(wrong))

    def describe(self, classes: tuple[str, ...]) -> str:
        if self.threshold is not None:
            return f"{classes[1]!r} above a score of about {sum(self.threshold) / 2:.2f}"
        if self.departures:
            return f"a class other than the likeliest for {self.departures:.1%} of records"
        return "the likeliest class"
