"""Parts a parcel's rows into those that are due and those that must wait."""

from functools import partial

import numpy as np

from mlquantify.typing import Ints
from monitor._data.batch import Batch
from monitor._data.faults import Faults
from monitor._read.files.rows import Selection
from monitor._store.held import HeldRows, Parcel


class Holder:
    def __init__(self, held: HeldRows, until: int, parcel: Parcel) -> None:
        self._held = held
        self._until = until
        self._parcel = parcel
        self._passed = 0
        self._later: list[Ints] = []
        self._times: list[int] = []

    def selection(self, rows: int) -> Selection:
        """For the parcel's next chunk, which has this many."""
        first = self._passed
        self._passed += rows
        return partial(self._select, first)

    def _select(self, first: int, batch: Batch, faults: Faults) -> tuple[Batch, Faults]:
        if (waiting := self._parcel.rows) is not None:
            batch = batch.where(np.isin(first + batch.rows, waiting))
            rows = np.array(list(faults), dtype=int)
            faults = {row: faults[row] for row in rows[np.isin(first + rows, waiting)].tolist()}
        if (is_later := batch.ts >= self._until).any():
            self._later.append(first + batch.rows[is_later])
            self._times.append(int(batch.ts[is_later].min()))
        return batch.where(~is_later), faults

    def keep_the_rest(self) -> None:
        if self._later:
            self._held.add(self._parcel.deliveries, np.concatenate(self._later), min(self._times))
