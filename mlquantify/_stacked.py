"""Dataclasses whose fields are all arrays with a row for each tally."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np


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
