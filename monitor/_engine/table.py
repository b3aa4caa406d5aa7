"""Tallies by position, with a note of which have changed since they were stored."""

from dataclasses import dataclass

import numpy as np

from mlquantify.typing import Floats, Ints

WHOLE = 0
"""The slot of the whole stream. Each segment has another."""
ONLY_WHOLE = np.array([WHOLE])


@dataclass(frozen=True, eq=False)
class Cells:
    """A tally row for each of some slots. The slots are sorted, and WHOLE is always the first."""

    slots: Ints
    rows: Floats

    def __add__(self, other: "Cells") -> "Cells":
        if len(self.slots) == len(other.slots) and (
            len(self.slots) == 1 or (self.slots == other.slots).all()
        ):
            return Cells(self.slots, self.rows + other.rows)
        slots = np.union1d(self.slots, other.slots)
        return Cells(slots, self.of(slots) + other.of(slots))

    def of(self, slots: Ints) -> Floats:
        """Rows for ``slots``, with zeros for those that are not here."""
        at = np.minimum(np.searchsorted(self.slots, slots), len(self.slots) - 1)
        return self.rows[at] * (self.slots[at] == slots)[:, None]


class Table(dict[int, Cells]):
    changed: set[int] | None = None
    """It stays None where nothing is stored."""

    def add(self, index: int, cells: Cells) -> None:
        self.put(index, self[index] + cells if index in self else cells)

    def put(self, index: int, cells: Cells) -> None:
        self[index] = cells
        if self.changed is not None:
            self.changed.add(index)

    def take(self, index: int) -> Cells | None:
        if self.changed is not None and index in self:
            self.changed.add(index)
        return self.pop(index, None)
