"""WMM's representation."""

from dataclasses import dataclass

import numpy as np

from mlquantify._calibration import Recalibration
from mlquantify._tally import Representation, Tally
from mlquantify._types import Array, Floats, Ints

_NUMBERS_AT_ONCE = 1 << 17


@dataclass(frozen=True, eq=False)
class ShiftedPosteriors(Representation):
    """Each class's recalibrated posterior, as it would be at several prior odds.

    The best single feature for a class is its posterior at the window's own mix, which is not
    known while the records are tallied. Posteriors at a range of odds come close for any mix.
    """

    recalibration: Recalibration
    odds: tuple[float, ...]
    with_raw: bool
    """Whether the posteriors are also kept as they came."""

    @property
    def _free(self) -> int:
        """With two classes, one's features say all that the other's would."""
        k = len(self.recalibration.bias)
        return 1 if k == 2 else k

    @property
    def width(self) -> int:
        return self._free * (len(self.odds) + self.with_raw)

    def transform(self, values: Array) -> Floats:
        return self._columns(values).T

    def tally(self, values: Array, groups: Ints, n_groups: int) -> Tally:
        sums, at_once = np.zeros((n_groups, self.width)), max(_NUMBERS_AT_ONCE // self.width, 256)
        counts = np.bincount(groups, minlength=n_groups)
        if (groups[1:] < groups[:-1]).any():
            order = np.argsort(groups.astype(np.min_scalar_type(n_groups)), kind="stable")
            values, groups = values.take(order, axis=0), groups[order]
        for at in range(0, len(groups), at_once):
            part = groups[at : at + at_once]
            starts = np.flatnonzero(np.append(True, part[1:] != part[:-1]))
            columns = self._columns(values[at : at + at_once])
            sums[part[starts]] += np.add.reduceat(columns, starts, axis=1).T
        return Tally(sums, counts)

    def _columns(self, values: Array) -> Floats:
        raw, free = np.ascontiguousarray(values.T), self._free
        s = self.recalibration.columns(raw)[-free:]
        rest = 1 - s
        found = np.empty((self.width, len(values)))
        for i, odds in enumerate(self.odds):
            block = found[i * free : (i + 1) * free]
            np.multiply(rest, 1 / odds, out=block)
            block += s
            np.divide(s, block, out=block)
        if self.with_raw:
            found[-free:] = raw[-free:]
        return found
