"""Binary methods that mix the two classes' score histograms to match a set's."""

from typing import Any

import numpy as np

from mlquantify._base import CrossValidated, TallyQuantifier
from mlquantify._binary import Rates, positive_classes
from mlquantify._representations import Exceedances
from mlquantify._tally import Representation, Solver
from mlquantify.matching._mixture import DISTANCES, HistogramSolver, inner_edges
from mlquantify.typing import Array, Ints, Weights


class HistogramMatching(CrossValidated, TallyQuantifier):
    bins: Any
    distance: str

    def _binnings(self) -> tuple[int, ...]:
        bins = np.atleast_1d(self.bins)
        if not len(bins) or bins.dtype.kind != "i" or bins.min() < 2:
            raise ValueError(f"bins must be whole numbers of at least 2, not {self.bins!r}")
        return tuple(bins.tolist())

    def _representation(
        self, values: Array, labels: Ints, n_classes: int, weights: Weights
    ) -> Representation:
        problems = len(positive_classes(n_classes))
        return Exceedances(np.tile(inner_edges(self._binnings()), (problems, 1)))

    def solver_for(
        self,
        representation: Representation,
        values: Array,
        labels: Ints,
        n_classes: int,
        weights: Weights,
    ) -> Solver:
        if self.distance not in DISTANCES:
            raise ValueError(f"distance must be one of {list(DISTANCES)}, not {self.distance!r}")
        rates = Rates.of(representation, values, labels, n_classes, weights)
        return HistogramSolver(rates, self._binnings(), self.distance)


class DyS(HistogramMatching):
    """Distribution y-similarity (Maletzke et al., 2019).

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
    bins : int or sequence of int, default (2, 4, ..., 20)
        Equal bins over [0, 1]. With several counts, the median of their estimates is taken.
    distance : {'topsoe', 'hellinger', 'probsymm', 'sqeuclidean'}, default 'topsoe'
    cv, stratified, shuffle, random_state
        As for :class:`~mlquantify.counting.GACC`.

    Examples
    --------
    >>> shares = DyS().aggregate([0.1, 0.1, 0.1, 0.9], [0.1, 0.9], ["ham", "spam"])
    >>> round(shares["spam"], 4)
    0.25
    """

    def __init__(
        self,
        estimator: Any = None,
        bins: Any = tuple(range(2, 21, 2)),
        distance: str = "topsoe",
        cv: Any = None,
        stratified: bool = True,
        shuffle: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__(estimator, cv, stratified, shuffle, random_state)
        self.bins = bins
        self.distance = distance


class HDy(HistogramMatching):
    """:class:`DyS` with the Hellinger distance, and 10 to 110 bins (González-Castro et al., 2013).

    Parameters
    ----------
    estimator : classifier with ``predict_proba``, optional
    cv, stratified, shuffle, random_state
        As for :class:`~mlquantify.counting.GACC`.
    """

    bins = tuple(range(10, 111, 10))
    distance = "hellinger"
