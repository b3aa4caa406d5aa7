"""A classifier's outputs for labelled records, which a model is fitted on."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints, Weights
from monitor._data.batch import Batch, InputName
from monitor._data.schema import Schema

LEAST_PER_CLASS = 2
"""A class's spread cannot be measured on fewer records."""
ENOUGH_PER_CLASS = 30
"""With fewer, a model's estimates are loose."""


@dataclass(frozen=True, eq=False)
class Reference:
    """A classifier's outputs for labelled records that it was not trained on."""

    schema: Schema
    records: Batch
    labels: Ints
    segment_by: tuple[str, ...] = ()
    weight_by: str | None = None

    def __getitem__(self, rows: slice | Bools | Ints) -> Self:
        return replace(self, records=self.records[rows], labels=self.labels[rows])

    def at_mix(self, mix: Floats) -> Self:
        """With each class's records weighted so that the classes have these shares."""
        totals = np.bincount(self.labels, self.records.mass, len(mix))
        factors = mix * totals.sum() / np.maximum(totals, 1e-100)
        weight = self.records.weights * factors[self.labels]
        return replace(self, records=replace(self.records, weight=weight))

    def having(self, name: InputName) -> "Observed | None":
        """The records that have an input, if every class has enough."""
        values, present = self.records.input(name)
        counts = np.bincount(self.labels[present], minlength=len(self.schema.classes))
        if counts.min() < LEAST_PER_CLASS:
            return None
        weights = self.records.mass[present]
        return Observed(values[present], self.labels[present], weights if np.ptp(weights) else None)


class Observed(NamedTuple):
    values: Array
    labels: Ints
    weights: Weights
