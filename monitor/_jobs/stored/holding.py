"""Parts some deliveries' rows into those that are due and those that must wait."""

import numpy as np

from mlquantify.typing import Ints
from monitor._store.held import DeliveredRows, HeldRows
from monitor._stream.intake import Decoded


class Holder:
    def __init__(self, held: HeldRows, until: int, delivered: DeliveredRows) -> None:
        self._held = held
        self._until = until
        self._delivered = delivered
        self._passed = 0
        self._later: list[Ints] = []
        self._times: list[int] = []

    def due(self, decoded: Decoded, rows: int) -> Decoded:
        """The part of the next chunk, which has this many rows, that is to be counted now."""
        batch = decoded.batch
        faults = decoded.faults
        first = self._passed
        self._passed += rows
        if (waiting := self._delivered.rows) is not None:
            batch = batch.where(np.isin(first + batch.rows, waiting))
            bad = np.array(list(faults), dtype=int)
            faults = {row: faults[row] for row in bad[np.isin(first + bad, waiting)].tolist()}
        if (is_later := batch.ts >= self._until).any():
            self._later.append(first + batch.rows[is_later])
            self._times.append(int(batch.ts[is_later].min()))
        return decoded._replace(batch=batch.where(~is_later), faults=faults)

    def keep_the_rest(self) -> None:
        if self._later:
            rows = np.concatenate(self._later)
            self._held.add(self._delivered.deliveries, rows, min(self._times))
