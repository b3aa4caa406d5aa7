"""The additive summary of a set of records, and the two halves of a streaming method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from operator import add, sub
from typing import Any

import numpy as np
from scipy import sparse

from mlquantify.typing import Array, Floats, Ints

_NUMBERS_IN_CACHE = 1 << 17


@dataclass(frozen=True, eq=False)
class Tally:
    """The sum of some records' vectors, and how many records there were.

    A *stack* of tallies has a leading axis: ``sums`` is ``(tallies, width)`` and ``count`` is
    ``(tallies,)``. Indexing a stack gives its members.

    >>> total = Tally([3, 1], 4) + Tally([0, 2], 2)
    >>> total.mean.tolist(), int(total.count)
    ([0.5, 0.5], 6)
    """

    sums: Floats
    count: Floats

    def __init__(self, sums: Any, count: Any) -> None:
        object.__setattr__(self, "sums", np.asarray(sums, dtype=float))
        object.__setattr__(self, "count", np.asarray(count, dtype=float))
        if self.sums.ndim not in (1, 2) or self.sums.shape[:-1] != self.count.shape:
            raise ValueError(
                f"sums of shape {self.sums.shape} do not go with a count of shape "
                f"{self.count.shape}: give one vector and one count, or a count for each row"
            )

    @property
    def mean(self) -> Floats:
        """The mean vector of the records."""
        if not self.count.min(initial=1) > 0:
            raise ValueError("the tally is empty: an estimate needs at least one record")
        return self.sums / self.count[..., None]

    def __add__(self, other: Tally) -> Tally:
        return self._combine(other, add)

    def __sub__(self, other: Tally) -> Tally:
        return self._combine(other, sub)

    def __radd__(self, other: int) -> Tally:
        """Lets the built-in ``sum`` start from 0."""
        return self if other == 0 else NotImplemented

    def __getitem__(self, index: Any) -> Tally:
        return Tally(self.sums[index], self.count[index])

    def _combine(self, other: Tally, operation: Callable[[Any, Any], Any]) -> Tally:
        if not isinstance(other, Tally):
            return NotImplemented
        if self.sums.shape != other.sums.shape:
            raise ValueError(
                f"tallies of shapes {self.sums.shape} and {other.sums.shape} cannot be combined: "
                "they must come from the same representation"
            )
        return Tally(operation(self.sums, other.sums), operation(self.count, other.count))


class Representation(ABC):
    """Maps each record to a short vector.

    It works on clean arrays (class indices, or posteriors that sum to 1) and checks nothing;
    :meth:`TallyQuantifier.tally` is the checked way in.
    """

    @property
    @abstractmethod
    def width(self) -> int:
        """The length of a record's vector."""

    @abstractmethod
    def transform(self, values: Array) -> Floats:
        """One vector for each record, as rows."""

    @property
    def raw_scores(self) -> Floats | None:
        """The matrix that takes a change in the vector to the change in the classifier's own
        scores, or None if the vector does not hold those."""
        return None

    def tally(self, values: Array, groups: Ints, n_groups: int) -> Tally:
        """A stack of ``n_groups`` tallies, in which record ``i`` counts for ``groups[i]``."""
        n = len(groups)
        if n_groups == 1:
            return Tally(np.einsum("nw->w", self.transform(values))[None], [n])
        members = sparse.csc_array((np.ones(n), groups, np.arange(n + 1)), shape=(n_groups, n))
        return Tally(members @ self.transform(values), np.bincount(groups, minlength=n_groups))

    def weighed(self, values: Array, groups: Ints, n_groups: int, weights: Floats | None) -> Tally:
        """Like :meth:`tally`, with each record counted as often as its weight."""
        if weights is None:
            return self.tally(values, groups, n_groups)
        members = sparse.csc_array(
            (weights, groups, np.arange(len(groups) + 1)), shape=(n_groups, len(groups))
        )
        at_once = max(_NUMBERS_IN_CACHE // self.width, 256)
        parts = (slice(at, at + at_once) for at in range(0, len(groups), at_once))
        sums = (members[:, part] @ self.transform(values[part]) for part in parts)
        return Tally(sum(sums, np.zeros((n_groups, self.width))), members.sum(axis=1))


def by_column(values: Array) -> Array:
    """The transpose, with each of its rows contiguous in memory."""
    return values.T if values.strides[0] == values.itemsize else np.ascontiguousarray(values.T)


class ColumnRepresentation(Representation):
    """A representation that works fastest with a column for each record."""

    @abstractmethod
    def _columns(self, values: Array) -> Floats:
        """One vector for each record, as columns."""

    def transform(self, values: Array) -> Floats:
        return self._columns(values).T

    def tally(self, values: Array, groups: Ints, n_groups: int) -> Tally:
        sums = np.zeros((n_groups, self.width))
        at_once = max(_NUMBERS_IN_CACHE // self.width, 256)
        if n_groups == 1 and len(groups) <= at_once:
            return Tally(self._columns(values).sum(axis=1)[None], [len(groups)])
        if (groups[1:] < groups[:-1]).any():
            order = np.argsort(groups.astype(np.min_scalar_type(n_groups)), kind="stable")
            values = values.take(order, axis=0)
            groups = groups[order]
        edges = np.searchsorted(groups, np.arange(n_groups + 1))
        present = np.flatnonzero(np.diff(edges))
        for at in range(0, len(groups), at_once):
            first, last = np.searchsorted(present, groups[at : at + at_once][[0, -1]])
            chunk_groups = present[first : last + 1]
            vectors = self._columns(values[at : at + at_once])
            sums[chunk_groups] += np.add.reduceat(
                vectors, np.maximum(edges[chunk_groups] - at, 0), axis=1
            ).T
        return Tally(sums, np.diff(edges))


class Solver(ABC):
    """Turns tallies into class shares."""

    @abstractmethod
    def solve(self, tallies: Tally) -> Floats:
        """A row of shares, on the simplex, for each tally of a stack."""
