"""Ways of drawing evaluation samples from a labelled pool."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from math import comb
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from mlquantify import _inputs
from mlquantify.typing import Data, Floats, Ints

_MOST_GRID_POINTS = 1_000_000


class Protocol(ABC):
    batch_size: int
    repeats: int
    random_state: Any

    def split(self, X: Data, y: Data) -> Iterator[Ints]:
        """The row numbers of each sample. ``X`` is not read.

        A class is drawn with replacement only where the pool has too few of it.
        """
        for name, value in vars(self).items():
            if name != "random_state" and not (isinstance(value, Integral) and int(value) >= 1):
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
        classes, labels = _inputs.distinct(_inputs.as_labels(y, "y"))
        members = [np.flatnonzero(labels == c) for c in range(len(classes))]
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        for counts in self._counts(np.bincount(labels), rng):
            for _ in range(self.repeats):
                pairs = zip(members, counts, strict=True)
                drawn = [rng.choice(rows, n, replace=n > len(rows)) for rows, n in pairs]
                yield rng.permutation(np.concatenate(drawn))

    @abstractmethod
    def _counts(self, pool: Ints, rng: np.random.Generator) -> Iterable[Ints]:
        """How many records of each class each sample has, given how many the pool has."""

    def _rounded(self, mix: Floats) -> Ints:
        """The counts nearest to a mix, by largest remainders."""
        counts = np.floor(mix * self.batch_size + 1e-9).astype(np.int64)
        behind = np.argsort(counts - mix * self.batch_size, kind="stable")
        counts[behind[: self.batch_size - counts.sum()]] += 1
        return counts


@dataclass
class APP(Protocol):
    """The artificial-prevalence protocol: every class mix on an even grid.

    Parameters
    ----------
    batch_size : int
        The records in a sample.
    n_prevalences : int, default 21
        The grid's values from 0 to 1 for each class.
    repeats : int, default 1
        The samples at each mix.
    random_state : int, optional

    Examples
    --------
    >>> y = np.array([0, 1] * 10)
    >>> [int(y[rows].sum()) for rows in APP(batch_size=4, n_prevalences=3).split(None, y)]
    [4, 2, 0]
    """

    batch_size: int
    n_prevalences: int = 21
    repeats: int = 1
    random_state: Any = None

    def _counts(self, pool: Ints, rng: np.random.Generator) -> Iterable[Ints]:
        if self.n_prevalences < 2:
            raise ValueError("n_prevalences must be at least 2, for the shares 0 and 1")
        steps = self.n_prevalences - 1
        dividers = len(pool) - 1
        if (points := comb(steps + dividers, dividers)) > _MOST_GRID_POINTS:
            raise ValueError(f"this grid has {points:,} mixes; use UPP, or fewer n_prevalences")
        for places in combinations(range(steps + dividers), dividers):
            yield self._rounded((np.diff([-1, *places, steps + dividers]) - 1) / steps)


@dataclass
class UPP(Protocol):
    """The uniform-prevalence protocol: ``n_prevalences`` mixes drawn evenly from the simplex.

    It takes the parameters of :class:`APP`, and suits any number of classes.
    """

    batch_size: int
    n_prevalences: int = 100
    repeats: int = 1
    random_state: Any = None

    def _counts(self, pool: Ints, rng: np.random.Generator) -> Iterable[Ints]:
        return map(self._rounded, rng.dirichlet(np.ones(len(pool)), self.n_prevalences))


@dataclass
class NPP(Protocol):
    """The natural-prevalence protocol: ``n_samples`` plain random samples of the pool.

    Its other parameters are those of :class:`APP`.
    """

    batch_size: int
    n_samples: int = 100
    repeats: int = 1
    random_state: Any = None

    def _counts(self, pool: Ints, rng: np.random.Generator) -> Iterable[Ints]:
        if self.batch_size > pool.sum():
            return rng.multinomial(self.batch_size, pool / pool.sum(), self.n_samples)
        return rng.multivariate_hypergeometric(pool, self.batch_size, self.n_samples)
