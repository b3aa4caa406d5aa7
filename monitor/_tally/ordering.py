"""Puts batches in order of time, in memory that grows far more slowly than the records."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np

from monitor._data.batch import Batch

_RECORDS_PER_BLOCK = 2048
_RECORDS_PER_BATCH = 32_768


class TimeSorter:
    """Takes batches, and then gives their records in order. Those of one time keep their order.

    Each batch is sorted and spilled in blocks. The blocks come back in order of their first
    records, and all that lies before the next one is final.
    """

    def __init__(self, spill: IO[bytes]) -> None:
        self._spill = spill
        self._blocks: list[tuple[int, int, int]] = []
        self._seen = 0
        self._latest = np.iinfo(np.int64).min

    def add(self, batch: Batch) -> None:
        """Take a batch. Its records are numbered on from those before."""
        batch = replace(batch, rows=self._seen + np.arange(len(batch)))
        self._seen += len(batch)
        size = max(len(batch), 1)
        if (np.diff(batch.ts, prepend=batch.ts[:1].clip(self._latest)) < 0).any():
            batch = batch[np.argsort(batch.ts, kind="stable")]
            size = _RECORDS_PER_BLOCK
        self._latest = batch.ts.max(initial=self._latest)
        for at in range(0, len(batch), size):
            self._blocks.append((int(batch.ts[at]), int(batch.rows[at]), self._spill.tell()))
            pickle.dump(batch[at : at + size], self._spill)

    def batches(self) -> Iterator[Batch]:
        parts = list[Batch]()
        waiting = 0
        for moment, row, offset in sorted(self._blocks):
            if sum(map(len, parts)) >= 2 * waiting + _RECORDS_PER_BATCH:
                batch = _sorted(parts)
                is_final = (batch.ts < moment) | ((batch.ts == moment) & (batch.rows < row))
                done = int(np.count_nonzero(is_final))
                yield batch[:done]
                parts = [batch[done:]]
                waiting = len(batch) - done
            self._spill.seek(offset)
            parts.append(pickle.load(self._spill))
        if parts:
            yield _sorted(parts)


def _sorted(parts: list[Batch]) -> Batch:
    """Merge sorted runs. A stable sort does that several times as fast as ``lexsort``, so that is
    left for ties which are out of order."""
    batch = Batch.joined([part for part in parts if len(part)] or parts)
    if (np.diff(batch.ts) < 0).any():
        batch = batch[np.argsort(batch.ts, kind="stable")]
    is_misplaced = (np.diff(batch.ts) == 0) & (np.diff(batch.rows) < 0)
    return batch[np.lexsort((batch.rows, batch.ts))] if is_misplaced.any() else batch
