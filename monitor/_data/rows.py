"""The rows of the engine's arrays.

A *problem* is a set of classes that exclude each other. A single-label stream has one. A
multi-label stream has one for ``__any__`` and for each label, with the classes "without" and
"with". A *slot* is the whole stream or a segment. A *row* is one problem in one slot, and has the
number ``slot * problems + problem``. An array always has all the rows of each slot that it has.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._data.names import without

WHOLE = 0
"""The slot of the whole stream. Each segment has another."""


@dataclass(frozen=True)
class RowIndex:
    """Goes between rows and slots, and between the problems' classes and the stream's."""

    classes: tuple[str, ...]
    """The stream's."""
    is_multi_label: bool

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the problems."""
        return self.classes if self.is_multi_label else ("",)

    @cached_property
    def problems(self) -> int:
        return len(self.names)

    @cached_property
    def k(self) -> int:
        """How many classes each problem has."""
        return 2 if self.is_multi_label else len(self.classes)

    @cached_property
    def whole(self) -> Ints:
        """The rows of the whole stream."""
        return np.arange(self.problems)

    def rows_of(self, slots: Any) -> Ints:
        return rows_of(np.asarray(slots, dtype=np.int64), self.problems)

    def slots_of(self, rows: Ints) -> Ints:
        """Each slot once."""
        return rows[:: self.problems] // self.problems

    def classes_of(self, problem: int) -> tuple[str, ...]:
        label = self.classes[problem]
        return (without(label), label) if self.is_multi_label else self.classes

    def problem_of(self, class_name: str) -> int:
        return self.classes.index(class_name) if self.is_multi_label else 0

    def by_slot(self, values: Array) -> Array:
        """Values by row, with an axis for the slots and one for the problems."""
        return values.reshape(len(values) // self.problems, self.problems, *values.shape[1:])

    def by_row(self, values: Any, rows: int) -> Array:
        """Values by problem, repeated for that many rows."""
        return np.asarray(values)[np.arange(rows) % self.problems]

    def of_rows(self, values: Array, rows: Ints) -> Array:
        """Values by problem, in a shape that broadcasts against these rows."""
        return values if self.problems == 1 else values[rows % self.problems]

    def in_any_slot(self, flags: Bools) -> Bools:
        """For each row, whether its problem has the flag in some slot."""
        return self.by_row(self.by_slot(flags).any(axis=0), len(flags))

    def by_class(self, values: Array) -> Array:
        """Values by row and its class, as values by slot and the stream's class."""
        return self.by_slot(values)[:, :, 1] if self.is_multi_label else values

    def for_classes(self, values: Array) -> Array:
        """Values by row, as values by slot and the stream's class."""
        by_slot = self.by_slot(values)
        return by_slot if self.is_multi_label else by_slot.repeat(self.k, axis=1)

    def chances(self, by_class: Floats) -> Floats:
        """Chances whose last axis is the stream's classes, by problem and its class."""
        if self.is_multi_label:
            return np.stack([1 - by_class, by_class], axis=-1)
        return by_class[..., None, :]


def rows_of(slots: Ints, problems: int) -> Ints:
    """
    >>> rows_of(np.array([0, 2]), 2).tolist()
    [0, 1, 4, 5]
    """
    return slots if problems == 1 else (slots[:, None] * problems + np.arange(problems)).ravel()
