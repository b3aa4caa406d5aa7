"""Lays the tallies of all a stream's methods side by side, in one row of numbers."""

from collections.abc import Mapping

import numpy as np

from mlquantify import Representation, Tally
from mlquantify.typing import Floats, Ints
from monitor._model.model import Method, Signal
from monitor._records.batch import Batch, Input

RECORDS = 0
"""The column that counts all records."""
TRUTH = "truth"


class Layout:
    """After RECORDS come a count and the sums of each representation. Methods may share one."""

    def __init__(self, methods: Mapping[str, Method | Signal]) -> None:
        self._blocks: dict[tuple[Input, Representation], slice] = {}
        self._of_method: dict[str, slice] = {}
        self.blocks: dict[str, slice] = {}
        """Each representation's columns, under the name of the first method that uses it."""
        self.width = 1
        for key, method in methods.items():
            block = (method.reads, method.representation)
            if block not in self._blocks:
                end = self.width + 1 + method.representation.width
                self._blocks[block], self.width = slice(self.width, end), end
                self.blocks[key] = self._blocks[block]
            self._of_method[key] = self._blocks[block]

    def rows(self, batch: Batch, groups: Ints, n_groups: int) -> Floats:
        """A row for each group of records."""
        rows = np.zeros((n_groups, self.width))
        rows[:, RECORDS] = np.bincount(groups, minlength=n_groups)
        for (reads, representation), place in self._blocks.items():
            values, present = batch.input(reads, representation.width)
            if present.all():
                tallies = representation.tally(values, groups, n_groups)
            elif present.any():
                tallies = representation.tally(values[present], groups[present], n_groups)
            else:
                continue
            rows[:, place.start], rows[:, place.start + 1 : place.stop] = (
                tallies.count,
                tallies.sums,
            )
        return rows

    def place_of(self, method: Method | Signal) -> slice | None:
        return self._blocks.get((method.reads, method.representation))

    def __contains__(self, name: str) -> bool:
        return name in self._of_method

    def tallies(self, rows: Floats, method: str) -> Tally:
        place = self._of_method[method]
        return Tally(rows[:, place.start + 1 : place.stop], rows[:, place.start])
