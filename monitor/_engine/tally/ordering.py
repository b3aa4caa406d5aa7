"""Puts batches in order of time, in memory that grows far more slowly than the records."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from monitor._data.batch import Batch

_RECORDS_PER_BLOCK = 2048
_RECORDS_PER_BATCH = 32_768


def in_time_order(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Records of one time keep their order. Each batch is sorted and spilled in blocks; the blocks
    come back in order of their first records, and all that lies before the next one is final."""
    with tempfile.TemporaryFile() as spill:
        blocks = []
        seen = 0
        latest = np.iinfo(np.int64).min
        for batch in batches:
            batch = replace(batch, rows=np.arange(seen, seen := seen + len(batch)))
            size = max(len(batch), 1)
            if (np.diff(batch.ts, prepend=batch.ts[:1].clip(latest)) < 0).any():
                batch = batch[np.argsort(batch.ts, kind="stable")]
                size = _RECORDS_PER_BLOCK
            latest = batch.ts.max(initial=latest)
            for at in range(0, len(batch), size):
                blocks.append((int(batch.ts[at]), int(batch.rows[at]), spill.tell()))
                pickle.dump(batch[at : at + size], spill)
        parts = list[Batch]()
        waiting = 0
        for moment, row, offset in sorted(blocks):
            if sum(map(len, parts)) >= 2 * waiting + _RECORDS_PER_BATCH:
                batch = _sorted(parts)
                done = np.count_nonzero(
                    (batch.ts < moment) | ((batch.ts == moment) & (batch.rows < row))
                )
                yield batch[:done]
                parts = [batch[done:]]
                waiting = len(batch) - int(done)
            spill.seek(offset)
            parts.append(pickle.load(spill))
        if parts:
            yield _sorted(parts)


def _sorted(parts: list[Batch]) -> Batch:
    """The parts are sorted runs, which a stable sort merges several times as fast as ``lexsort``
    sorts them. So that is left for ties which are out of order."""
    batch = Batch.joined([part for part in parts if len(part)] or parts)
    if (np.diff(batch.ts) < 0).any():
        batch = batch[np.argsort(batch.ts, kind="stable")]
    is_misplaced = (np.diff(batch.ts) == 0) & (np.diff(batch.rows) < 0)
    return batch[np.lexsort((batch.rows, batch.ts))] if is_misplaced.any() else batch
