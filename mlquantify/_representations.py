"""The two plain representations: a hard prediction, and the posteriors as they are."""

from dataclasses import dataclass

import numpy as np

from mlquantify._tally import Representation, Tally
from mlquantify._types import Array, Floats, Ints


@dataclass(frozen=True)
class OneHot(Representation):
    """A class index as a vector with a single 1."""

    n_classes: int

    @property
    def width(self) -> int:
        return self.n_classes

    def transform(self, values: Array) -> Floats:
        return np.eye(self.n_classes)[values]

    def tally(self, values: Array, groups: Ints, n_groups: int) -> Tally:
        k = self.n_classes
        counts = np.bincount(groups * k + values, minlength=n_groups * k).reshape(n_groups, k)
        return Tally(counts, counts.sum(axis=1))


@dataclass(frozen=True)
class Posteriors(Representation):
    """The posteriors themselves."""

    n_classes: int

    @property
    def width(self) -> int:
        return self.n_classes

    def transform(self, values: Array) -> Floats:
        return values
