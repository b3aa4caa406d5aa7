"""The row of tallies: a few counts for the stream, and then a stretch for each of its models."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate, pairwise, starmap
from operator import add
from typing import Any

import numpy as np

from mlquantify import Representation, Tally
from mlquantify.typing import Floats, Ints
from monitor._data.batch import Batch, InputName
from monitor._engine.tally.cells import summing
from monitor._model.model import Method, Signal
from monitor._read.formats.tallies import ProblemTallies

RECORDS, REJECTED, UNANSWERED = range(3)
"""The first columns of a stream's row. Each model's stretch also starts with its records."""

WEIGHT = "weight"


class Layout:
    """One model's stretch: a count and the sums of each representation. Methods may share one.

    With ``weight_by`` all of those are weighted, and the stretch ends with each class's sum of
    the weights and of their squares, as far as the scores tell the classes.
    """

    def __init__(self, methods: Mapping[str, Method | Signal], weighed_classes: int) -> None:
        self._blocks: dict[tuple[InputName, Representation], slice] = {}
        self._of_method: dict[str, slice] = {}
        self.blocks: dict[str, slice] = {}
        """Each representation's columns, under the name of the first method that uses it."""
        self.width = 1
        self._k = weighed_classes
        for key, method in methods.items():
            block = (method.reads, method.representation)
            if block not in self._blocks:
                self._blocks[block] = self._append(key, 1 + method.representation.width)
            self._of_method[key] = self._blocks[block]
        if weighed_classes:
            self._append(WEIGHT, 2 * weighed_classes)
        self.squared_weights = range(self.width - weighed_classes, self.width)

    def _append(self, name: str, width: int) -> slice:
        self.blocks[name] = slice(self.width, self.width + width)
        self.width = self.width + width
        return self.blocks[name]

    def rows(self, batch: Batch, groups: Ints, n_groups: int) -> Floats:
        """A row for each group of records."""
        rows = np.zeros((n_groups, self.width))
        rows[:, RECORDS] = np.bincount(groups, minlength=n_groups)
        for (reads, representation), place in self._blocks.items():
            values, present = batch.input(reads, representation.width)
            if present.any():
                at: Any = slice(None) if present.all() else present
                amounts = None if batch.amount is None else batch.amount[at]
                found = representation.weighed(values[at], groups[at], n_groups, amounts)
                rows[:, place.start] = found.count
                rows[:, place.start + 1 : place.stop] = found.sums
        if self._k:
            scores = batch.scores(self._k)
            amounts = batch.amounts[:, None]
            parts = amounts * (scores + (1 - scores.sum(axis=1, keepdims=True)) / self._k)
            rows[:, self.blocks[WEIGHT]] = summing(np.hstack([parts, amounts * parts]))(
                groups, n_groups
            )
        return rows

    def weight(self, rows: Floats) -> Floats:
        return rows[:, -2 * self._k : -self._k].sum(axis=1).clip(0) if self._k else rows[:, RECORDS]

    def effective(self, rows: Floats) -> Floats:
        """Rows with the same means, of as many equal records as would be as precise. A rare class
        often has the largest amounts, so Kish's effective size is that of the worst class."""
        if not self._k:
            return rows
        sums, squares = np.split(rows[:, -2 * self._k :], 2, axis=1)
        total = self.weight(rows) + 1e-100
        typical = (squares / (sums.clip(0) + 1e-9 * total[:, None])).max(axis=1)
        sizes = np.minimum(total / np.maximum(typical, 1e-50), rows[:, RECORDS])
        found = rows * (sizes / total)[:, None]
        found[:, RECORDS] = sizes
        return found

    def place_of(self, method: Method | Signal) -> slice | None:
        return self._blocks.get((method.reads, method.representation))

    def __contains__(self, name: str) -> bool:
        return name in self._of_method

    def tallies(self, rows: Floats, method: str | Method) -> Tally:
        place = self._of_method[method] if isinstance(method, str) else self.place_of(method)
        assert place
        return Tally(rows[:, place.start + 1 : place.stop], rows[:, place.start])


class Row:
    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._layouts = layouts
        edges = list(accumulate((layout.width for layout in layouts), initial=UNANSWERED + 1))
        self.stretches = list(starmap(slice, pairwise(edges)))
        self.width = edges[-1]
        self.squared_weights = [
            stretch.start + column
            for layout, stretch in zip(layouts, self.stretches, strict=True)
            for column in layout.squared_weights
        ]

    def rows(self, batch: Batch, groups: Ints, n_groups: int) -> Floats:
        rows = np.zeros((n_groups, self.width))
        for i, (layout, stretch) in enumerate(zip(self._layouts, self.stretches, strict=True)):
            if batch.version is None and i == 0:
                rows[:, stretch] = layout.rows(batch, groups, n_groups)
            elif batch.version is not None and (own := batch.version == i).any():
                rows[:, stretch] = layout.rows(batch[own], groups[own], n_groups)
            rows[:, RECORDS] += rows[:, stretch.start]
        for column, counts in ((REJECTED, batch.skipped), (UNANSWERED, batch.unanswered)):
            if counts is not None:
                rows[:, column] = np.bincount(groups, np.nan_to_num(counts), n_groups)
        return rows

    def placed(self, records: Ints, found: ProblemTallies) -> Floats:
        """A row for each pane of a tally message."""
        rows = np.zeros((len(records), self.width))
        layout = self._layouts[found.version]
        own = rows[:, self.stretches[found.version]]
        rows[:, RECORDS] = own[:, RECORDS] = records
        for method, having, block in found.blocks:
            if place := layout.place_of(method):
                own[having, place] = block
        if found.weights is not None:
            own[:, layout.blocks[WEIGHT]] = found.weights
        return rows

    def mean(self, rows: Floats, name: str) -> Floats:
        """Of a tally that means the same under every model. It is 0 where that is empty."""
        pairs = zip(self._layouts, self.stretches, strict=True)
        total = reduce(add, (layout.tallies(rows[:, stretch], name) for layout, stretch in pairs))
        return total.sums / np.maximum(total.count, 1e-100)[:, None]
