"""Remembers the newest ids, so that a record which is sent again counts once."""

import msgspec
import numpy as np

from mlquantify.typing import Array, Bools, Ints
from monitor._base.arrays import mixed
from monitor._base.state import State, States, TrackedDict
from monitor._config.stream import UniqueIds
from monitor._data.names import spelt

_RUNS = 8
"""Ids are forgotten a run at a time, and a run has at most this part of them."""
_BITS_PER_ID = 16


class SeenState(State):
    runs: TrackedDict[Array] = msgspec.field(default_factory=lambda: TrackedDict(np.ndarray))
    """Sorted hashes, oldest run first."""


class SeenIds:
    def __init__(self, config: UniqueIds, states: States) -> None:
        self._most = config.max_ids
        self._with_time = config.with_time
        self._shift = 64 - (_BITS_PER_ID * self._most).bit_length()
        self.state = states.keep("seen", SeenState())
        self._filter: Array | None = None
        """A bit for the start of each hash. Most new ids then need no search of the runs."""
        self._forgotten = 0
        """Those whose bits are still set."""

    def hashes(self, ids: Array, times: Ints) -> Array:
        """What records are known by. One without a time has 0 for it."""
        hashes = hashes_of_ids(ids)
        if not self._with_time:
            return hashes
        return mixed(hashes ^ times.view(np.uint64)) * ((hashes != 0) & (times != 0))

    def are_new(self, hashes: Array) -> Bools:
        """Say which records are new, and remember them. One without an id always is new."""
        is_new = np.ones(len(hashes), dtype=bool)
        distinct = np.sort(hashes)
        if has_repeats := bool((distinct[1:] == distinct[:-1]).any()):
            distinct, firsts = np.unique(hashes, return_index=True)
            is_new[:] = False
            is_new[firsts] = True
        known = self._are_known(distinct)
        if known.any():
            is_new &= ~known[np.searchsorted(distinct, hashes)]
        if has_repeats or not distinct[0]:
            is_new[hashes == 0] = True
        self._add(distinct[~known & (distinct != 0)])
        return is_new

    def forget(self, hashes: Array) -> None:
        """Let records that were not counted after all come again."""
        runs = self.state.runs
        left = np.count_nonzero(hashes)
        for number in reversed(list(runs)):
            if left <= 0:
                break
            at = np.searchsorted(runs[number], hashes).clip(max=len(runs[number]) - 1)
            if (at := at[runs[number][at] == hashes]).size == len(runs[number]):
                runs.take(number)
            elif at.size:
                runs.put(number, np.delete(runs[number], at))
            left -= at.size

    def _are_known(self, hashes: Array) -> Bools:
        places, bits = self._bits(hashes)
        suspects = np.flatnonzero(self._current_filter()[places] & bits)
        sought = hashes[suspects]
        known = np.zeros(len(hashes), dtype=bool)
        for run in self.state.runs.values() if len(suspects) else ():
            known[suspects] |= run.take(np.searchsorted(run, sought), mode="clip") == sought
        return known

    def _add(self, hashes: Array) -> None:
        if not len(hashes):
            return
        np.bitwise_or.at(self._current_filter(), *self._bits(hashes))
        runs = self.state.runs
        number = next(reversed(runs), 0) + 1
        parts = [hashes]
        for older in reversed(list(runs)):
            size = sum(map(len, parts))
            if len(runs[older]) > 2 * size or len(runs[older]) + size > self._most // _RUNS:
                break
            parts.append(runs[older])
            runs.take(older)
        runs.put(number, np.sort(np.concatenate(parts), kind="stable"))
        while sum(map(len, runs.values())) - len(runs[oldest := next(iter(runs))]) >= self._most:
            self._forgotten += len(runs[oldest])
            runs.take(oldest)

    def _current_filter(self) -> Array:
        if self._filter is None or self._forgotten > self._most:
            self._filter = np.zeros(1 << (61 - self._shift), np.uint8)
            self._forgotten = 0
            for run in self.state.runs.values():
                np.bitwise_or.at(self._filter, *self._bits(run))
        return self._filter

    def _bits(self, hashes: Array) -> tuple[Array, Array]:
        starts = (hashes >> self._shift).view(np.int64)
        return starts >> 3, np.uint8(1) << (starts & 7).astype(np.uint8)


def hashes_of_ids(ids: Array) -> Array:
    """Hash the ids. A record without one gets 0."""
    import pyarrow as pa  # slow to import, and most streams have no use for it

    from monitor._base.hashes import of_values

    return of_values(pa.array(spelt(ids), pa.large_string()))
