"""Finds the mix of two score histograms that is closest to a third."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # it imports the slow scipy.optimize at its first use
from scipy.special import rel_entr

from mlquantify._binary import OneVsRestSolver
from mlquantify.typing import Floats

# Each is convex in the mix, so a bounded search finds the one minimum.
DISTANCES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "hellinger": lambda p, q: (np.sqrt(p) - np.sqrt(q)) ** 2,
    "topsoe": lambda p, q: rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2),
    "probsymm": lambda p, q: (p - q) ** 2 / np.maximum(p + q, 1e-300),
    "sqeuclidean": lambda p, q: (p - q) ** 2,
}


def inner_edges(bins: Sequence[int]) -> Floats:
    """The inner edges of all the binnings, so that one tally serves them all."""
    return np.unique(np.concatenate([np.arange(1, n) / n for n in bins]))


@dataclass(frozen=True, eq=False)
class HistogramSolver(OneVsRestSolver):
    bins: tuple[int, ...]
    distance: str

    def _positive_shares(self, observed: Floats) -> Floats:
        edges = inner_edges(self.bins)
        shares = np.empty((len(self.bins), *observed.shape[:2]))
        for b, n in enumerate(self.bins):
            binning = np.searchsorted(edges, inner_edges([n]))
            seen, positive, negative = (
                np.maximum(-np.diff(above[..., binning], prepend=1, append=0), 0)
                for above in (observed, self.rates.true_positive, self.rates.false_positive)
            )
            for i, c in np.ndindex(observed.shape[:2]):
                shares[b, i, c] = self._best_mix(seen[i, c], positive[c], negative[c])
        return np.median(shares, axis=0)

    def _best_mix(self, seen: Floats, positive: Floats, negative: Floats) -> float:
        def cost(share: float) -> float:
            mixed = share * positive + (1 - share) * negative
            return float(DISTANCES[self.distance](mixed, seen).sum())

        inside = scipy.optimize.minimize_scalar(cost, bounds=(0, 1), options={"xatol": 1e-6}).x
        return float(min((inside, 0, 1), key=cost))
