"""Dataclasses whose fields are all arrays with a row for each tally."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from mlquantify.typing import Floats


class Stacked:
    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*[column[rows] for column in vars(self).values()])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def placed(self, rows: Any, into: Self | int) -> Self:
        """Writes these rows into another stack, or into that many new rows of NaN."""
        if isinstance(into, int):
            into = type(self)(*[np.full((into, *c.shape[1:]), np.nan) for c in vars(self).values()])
        for target, column in zip(vars(into).values(), vars(self).values(), strict=True):
            target[rows] = column
        return into


class SolverStack(Stacked):
    """What a solver needs of its reference, with a row for each tally's own, or one row for all.

    ``joined`` makes a table of several references, and indexing that gives each tally its own.
    """

    def __getitem__(self, rows: Any) -> Self:
        return self if self.is_shared else super().__getitem__(rows)

    @property
    def is_shared(self) -> bool:
        return len(next(iter(vars(self).values()))) == 1

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Stacks with the same ones can be joined."""
        return tuple(column.shape[1:] for column in vars(self).values())


def times(rows: Floats, matrices: Floats) -> Floats:
    """Each row times its own matrix, or all times the only one, which is much faster."""
    return rows @ matrices[0] if len(matrices) == 1 else (rows[:, None] @ matrices)[:, 0]


def diagonals(matrices: Floats) -> Floats:
    """A view that can be written to."""
    return np.einsum("bii->bi", matrices)
