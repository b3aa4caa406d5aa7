"""Binary methods that mix the two classes' score histograms to match a set's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import rel_entr

from mlquantify._base import CrossValidated, TallyQuantifier
from mlquantify._binary import OneVsRestSolver, Rates, positive_classes
from mlquantify._representations import Exceedances
from mlquantify._tally import Representation, Solver
from mlquantify._types import Array, Floats, Ints

# Each is convex in the mix, so a bounded search finds the one minimum.
_DISTANCES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "hellinger": lambda p, q: (np.sqrt(p) - np.sqrt(q)) ** 2,
    "topsoe": lambda p, q: rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2),
    "probsymm": lambda p, q: (p - q) ** 2 / np.maximum(p + q, 1e-300),
    "sqeuclidean": lambda p, q: (p - q) ** 2,
}


def _edges(bins: Sequence[int]) -> Floats:
    """The inner edges of all the binnings, so that one tally serves them all."""
    return np.unique(np.concatenate([np.arange(1, n) / n for n in bins]))


@dataclass(frozen=True, eq=False)
class HistogramSolver(OneVsRestSolver):
    bins: tuple[int, ...]
    distance: str

    def _positive_shares(self, observed: Floats) -> Floats:
        edges, found = _edges(self.bins), np.empty((len(self.bins), *observed.shape[:2]))
        for b, n in enumerate(self.bins):
            own = np.searchsorted(edges, _edges([n]))
            seen, positive, negative = (
                np.maximum(-np.diff(above[..., own], prepend=1, append=0), 0)
                for above in (observed, self.rates.true_positive, self.rates.false_positive)
            )
            for i, c in np.ndindex(observed.shape[:2]):
                found[b, i, c] = self._best_mix(seen[i, c], positive[c], negative[c])
        return np.median(found, axis=0)

    def _best_mix(self, seen: Floats, positive: Floats, negative: Floats) -> float:
        def cost(share: float) -> float:
            mixed = share * positive + (1 - share) * negative
            return float(_DISTANCES[self.distance](mixed, seen).sum())

        inside = minimize_scalar(cost, bounds=(0, 1), options={"xatol": 1e-6}).x
        return float(min((inside, 0, 1), key=cost))


class HistogramMatching(CrossValidated, TallyQuantifier):
    bins: Any
    distance: str

    def _binnings(self) -> tuple[int, ...]:
        bins = np.atleast_1d(self.bins)
        if not len(bins) or bins.dtype.kind != "i" or bins.min() < 2:
            raise ValueError(f"bins must be whole numbers of at least 2, not {self.bins!r}")
        return tuple(bins.tolist())

    def _representation(self, values: Array, labels: Ints, n_classes: int) -> Representation:
        problems = len(positive_classes(n_classes))
        return Exceedances(np.tile(_edges(self._binnings()), (problems, 1)))

    def _solver(
        self, representation: Representation, values: Array, labels: Ints, n_classes: int
    ) -> Solver:
        if self.distance not in _DISTANCES:
            raise ValueError(f"distance must be one of {list(_DISTANCES)}, not {self.distance!r}")
        rates = Rates.of(representation, values, labels, n_classes)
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
