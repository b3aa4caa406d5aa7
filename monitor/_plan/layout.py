"""The columns of a row of tallies: a few counts, and then a stretch for each model."""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate, pairwise, starmap
from operator import add
from typing import Any

import numpy as np

from mlquantify import Representation, Tally
from mlquantify.typing import Floats, Ints
from monitor._data.batch import Batch, InputName
from monitor._data.cells import summing
from monitor._data.rows import RowIndex
from monitor._model.model import Method, Signal
from monitor._read.formats.tallies import ProblemTallies

RECORDS, REJECTED, UNANSWERED = range(3)
"""The first columns of a row. Each model's stretch also starts with its records."""
WEIGHT = "weight"

Tallied = Method | Signal


class Stretch:
    """One model's columns: a block with a count and the sums of each representation.

    Methods may share a block, which is named for the first of them. Each problem fills the blocks
    with its own representations, and leaves zeros where it needs fewer columns than another. With
    ``weight_by`` all sums are weighted, and the stretch ends with each class's sum of the weights
    and of their squares, as far as the scores tell the classes.
    """

    def __init__(self, index: RowIndex, tallied: Sequence[Mapping[str, Tallied]], by_amount: bool):
        """``tallied`` has each problem's methods and signals, by name."""
        self._index = index
        self._tallied = tallied
        self._k = index.k if by_amount else 0
        names: list[dict[tuple[InputName, Representation], str]] = [{} for _ in tallied]
        widths: dict[str, int] = {}
        for of_problem, methods in zip(names, tallied, strict=True):
            for name, method in methods.items():
                block = of_problem.setdefault((method.reads, method.representation), name)
                widths[block] = max(widths.get(block, 0), 1 + method.representation.width)
        if by_amount:
            widths[WEIGHT] = 2 * self._k
        edges = list(accumulate(widths.values(), initial=1))
        self.blocks = dict(zip(widths, starmap(slice, pairwise(edges)), strict=True))
        self.width = edges[-1]
        self.squared_weights = range(self.width - self._k, self.width)
        self._columns = [
            {key: self._start_of(name, 1 + key[1].width) for key, name in of_problem.items()}
            for of_problem in names
        ]

    def _start_of(self, block: str, width: int) -> slice:
        start = self.blocks[block].start
        return slice(start, start + width)

    def __contains__(self, name: str) -> bool:
        return any(name in methods for methods in self._tallied)

    def columns_of(self, problem: int, method: Tallied | None) -> slice | None:
        return self._columns[problem].get((method.reads, method.representation)) if method else None

    def sums(self, batch: Batch, groups: Ints, n_groups: int) -> Floats:
        """Tally some groups of records. Its result is by group and problem."""
        sums = np.zeros((n_groups, self._index.problems, self.width))
        sums[..., RECORDS] = np.bincount(groups, batch.count, n_groups)[:, None]
        for problem in range(self._index.problems):
            records = batch.of_label(problem) if self._index.is_multi_label else batch
            self._fill(sums[:, problem], problem, records, groups)
        return sums

    def _fill(self, sums: Floats, problem: int, batch: Batch, groups: Ints) -> None:
        masses = batch.amount if batch.count is None else batch.count * batch.amounts
        for (reads, representation), columns in self._columns[problem].items():
            values, present = batch.input(reads, representation.width)
            if present.any():
                at: Any = slice(None) if present.all() else present
                amounts = None if masses is None else masses[at]
                tally = representation.weighed(values[at], groups[at], len(sums), amounts)
                sums[:, columns.start] = tally.count
                sums[:, columns.start + 1 : columns.stop] = tally.sums
        if self._k:
            scores = batch.scores(self._k)
            amounts = batch.amounts[:, None]
            shares = scores + (1 - scores.sum(axis=1, keepdims=True)) / self._k
            parts = amounts * batch.counts[:, None] * shares
            summer = summing(np.hstack([parts, amounts * parts]))
            sums[:, self.blocks[WEIGHT]] = summer(groups, len(sums))

    def weight(self, sums: Floats) -> Floats:
        return sums[:, -2 * self._k : -self._k].sum(axis=1).clip(0) if self._k else sums[:, RECORDS]

    def effective(self, sums: Floats) -> Floats:
        """Sums with the same means, of as many equal records as would be as precise. A rare class
        often has the largest amounts, so Kish's effective size is that of the worst class."""
        if not self._k:
            return sums
        weights, squares = np.split(sums[:, -2 * self._k :], 2, axis=1)
        total = self.weight(sums) + 1e-100
        typical = (squares / (weights.clip(0) + 1e-9 * total[:, None])).max(axis=1)
        sizes = np.minimum(total / np.maximum(typical, 1e-50), sums[:, RECORDS])
        scaled = sums * (sizes / total)[:, None]
        scaled[:, RECORDS] = sizes
        return scaled

    def tallies(self, sums: Floats, name: str) -> Tally:
        """Each row's tally for a method or a signal."""
        return self.tallies_of(sums, [methods.get(name) for methods in self._tallied])

    def tallies_of(self, sums: Floats, methods: Sequence[Tallied | None]) -> Tally:
        """The same for each problem's method. The tallies of a problem that has none are empty."""
        places = list(starmap(self.columns_of, enumerate(methods)))
        if places[0] and places.count(places[0]) == len(places):
            block = sums[:, places[0]]
        else:
            block = np.zeros((len(sums), max(x.stop - x.start for x in places if x)))
            for problem, columns in enumerate(places):
                rows = slice(problem, None, len(places))
                if columns:
                    block[rows, : columns.stop - columns.start] = sums[rows, columns]
        return Tally(block[:, 1:], block[:, 0])


class Layout:
    """A whole row, with the stretches of all a stream's models."""

    def __init__(self, index: RowIndex, stretches: Sequence[Stretch]) -> None:
        self._problems = index.problems
        edges = list(accumulate((x.width for x in stretches), initial=UNANSWERED + 1))
        self.columns = list(starmap(slice, pairwise(edges)))
        """Of each stretch."""
        self.width = edges[-1]
        self._stretches = list(zip(stretches, self.columns, strict=True))
        self.squared_weights = [
            columns.start + column
            for stretch, columns in self._stretches
            for column in stretch.squared_weights
        ]

    def sums(self, batch: Batch, groups: Ints, n_groups: int) -> Floats:
        """Tally some groups of records, into a row for each group and problem."""
        sums = np.zeros((n_groups, self._problems, self.width))
        for i, (stretch, columns) in enumerate(self._stretches):
            if batch.version is None and i == 0:
                sums[..., columns] = stretch.sums(batch, groups, n_groups)
            elif batch.version is not None and (chosen := batch.version == i).any():
                sums[..., columns] = stretch.sums(batch[chosen], groups[chosen], n_groups)
            sums[..., RECORDS] += sums[..., columns.start]
        unanswered = None if batch.unanswered is None else batch.unanswered * batch.counts
        for column, counts in ((REJECTED, batch.rejected_before), (UNANSWERED, unanswered)):
            if counts is not None:
                sums[..., column] = np.bincount(groups, np.nan_to_num(counts), n_groups)[:, None]
        return sums.reshape(-1, self.width)

    def placed(self, records: Ints, parts: Sequence[ProblemTallies]) -> Floats:
        """Lay a tally message out, with an axis for its panes and one for the problems."""
        sums = np.zeros((len(records), self._problems, self.width))
        sums[..., RECORDS] = records[:, None]
        for problem, part in enumerate(parts):
            stretch, columns = self._stretches[part.version]
            of_model = sums[:, problem, columns]
            of_model[:, RECORDS] = records
            for method, having, block in part.blocks:
                if place := stretch.columns_of(problem, method):
                    of_model[having, place] = block
            if part.weights is not None:
                of_model[:, stretch.blocks[WEIGHT]] = part.weights
        return sums

    def weight(self, sums: Floats) -> Floats:
        return reduce(add, (x.weight(sums[:, columns]) for x, columns in self._stretches))

    def mean(self, sums: Floats, name: str) -> Floats:
        """The mean of a tally that means the same under every model, or 0 if it is empty."""
        total = reduce(add, (x.tallies(sums[:, columns], name) for x, columns in self._stretches))
        return total.sums / np.maximum(total.count, 1e-100)[:, None]
