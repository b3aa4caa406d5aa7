"""The plain representations: a hard prediction, the posteriors, and score histograms."""

from dataclasses import dataclass

import numpy as np

from mlquantify._tally import ColumnRepresentation, Representation, Tally, by_column
from mlquantify.typing import Array, Floats, Ints


@dataclass(frozen=True)
class OneHot(Representation):
    """A class index as a vector with a single 1."""

    n_classes: int

    @property
    def width(self) -> int:
        return self.n_classes

    @property
    def raw_scores(self) -> Floats:
        return np.eye(self.n_classes)

    def transform(self, values: Array) -> Floats:
        return np.eye(self.n_classes)[values]

    def tally(self, values: Array, groups: Ints, n_groups: int) -> Tally:
        k = self.n_classes
        counts = np.bincount(groups * k + values, minlength=n_groups * k).reshape(n_groups, k)
        return Tally(counts, counts.sum(axis=1))


@dataclass(frozen=True)
class Posteriors(ColumnRepresentation):
    """The posteriors themselves."""

    n_classes: int

    @property
    def width(self) -> int:
        return self.n_classes

    def transform(self, values: Array) -> Floats:
        return values

    def _columns(self, values: Array) -> Floats:
        return by_column(values)


@dataclass(frozen=True, eq=False)
class Exceedances(Representation):
    """Whether each class's score is above each of its thresholds: a cumulative histogram."""

    thresholds: Floats
    """A sorted row for each class; with two classes, for the second alone."""

    @property
    def width(self) -> int:
        return self.thresholds.size

    def transform(self, values: Array) -> Floats:
        above = values[:, -len(self.thresholds) :, None] > self.thresholds
        return above.reshape(len(values), -1).astype(float)

    def tally(self, values: Array, groups: Ints, n_groups: int) -> Tally:
        bins = OneHot(self.thresholds.shape[1] + 1)
        parts = []
        for row, scores in zip(self.thresholds, values.T[-len(self.thresholds) :], strict=True):
            counts = bins.tally(np.searchsorted(row, scores), groups, n_groups)
            parts.append(counts.count[:, None] - counts.sums.cumsum(axis=1)[:, :-1])
        return Tally(np.hstack(parts), counts.count)
