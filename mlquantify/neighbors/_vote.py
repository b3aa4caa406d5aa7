"""A nearest-neighbour vote in which each class has a weight."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlquantify._representations import OneHot
from mlquantify._tally import Representation
from mlquantify.typing import Array, Data, Floats, Ints


@dataclass(frozen=True, eq=False)
class NeighborVote(Representation):
    """Maps a record's features to the one-hot class that its neighbours elect."""

    points: Data
    labels: Ints
    weights: Floats
    search: dict[str, Any]
    """The arguments of scikit-learn's ``NearestNeighbors``."""

    @property
    def width(self) -> int:
        return len(self.weights)

    @cached_property
    def index(self) -> Any:
        from sklearn.neighbors import NearestNeighbors  # see _lazy.py

        return NearestNeighbors(**self.search).fit(self.points)

    def classify(self, X: Data) -> Ints:
        """Class indices; a tied vote goes to the earlier class."""
        votes = self.labels[self.index.kneighbors(X, return_distance=False)]
        n, neighbors = votes.shape
        records = np.repeat(np.arange(n), neighbors)
        counts = OneHot(self.width).tally(votes.ravel(), records, n).sums
        return (counts * self.weights).argmax(axis=1)

    def transform(self, values: Array) -> Floats:
        return OneHot(self.width).transform(self.classify(values))
