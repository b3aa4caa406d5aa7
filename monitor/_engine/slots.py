"""Gives each segment a slot, up to a cap, and takes back those of idle segments."""

import heapq

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._records.batch import OTHER, SegmentKey, Segments

_OVERFLOW = 1
_NEVER = np.iinfo(np.int64).min


class Slots:
    def __init__(self, fields: int, cap: int) -> None:
        self.size = cap + 2 if fields else 1
        self.keys: dict[int, SegmentKey] = {0: ()} | (
            {_OVERFLOW: (OTHER,) * fields} if fields else {}
        )
        self.last_pane = np.full(self.size, _NEVER)
        self.overflowed = 0
        """Records whose segment found no free slot."""
        self.reindex()

    def reindex(self) -> None:
        self._slots = {key: slot for slot, key in self.keys.items()}
        self._free = [slot for slot in range(self.size) if slot not in self.keys]

    def assign(self, segments: Segments, panes: Ints, records: Floats | None = None) -> Ints:
        """Each row's slot. Free slots go to new segments in order of arrival."""
        present = np.flatnonzero(np.bincount(segments.codes)).tolist()
        of_code = np.zeros(len(segments.keys), dtype=np.int64)
        of_code[present] = [self._slots.get(segments.keys[code], -1) for code in present]
        if of_code.min() < 0:
            new = segments.codes[of_code[segments.codes] < 0]
            for code in dict.fromkeys(new.tolist()):
                of_code[code] = self._claim(segments.keys[code])
        slots = of_code[segments.codes]
        np.maximum.at(self.last_pane, slots, panes)
        over = slots == _OVERFLOW
        self.overflowed += int(np.count_nonzero(over) if records is None else records[over].sum())
        return slots

    def find(self, segments: Segments) -> Ints:
        """Each record's slot, or that of the whole stream where its segment has none."""
        return np.array([self._slots.get(key, 0) for key in segments.keys])[segments.codes]

    def _claim(self, key: SegmentKey) -> int:
        if key not in self._slots and self._free:
            slot = self._slots[key] = heapq.heappop(self._free)
            self.keys[slot] = key
        return self._slots.get(key, _OVERFLOW)

    def expire(self, before: int) -> list[int]:
        """Free the slots of segments that have had no record since a pane."""
        idle = np.flatnonzero((self.last_pane < before) & (self.last_pane > _NEVER))
        self.last_pane[idle] = _NEVER
        for slot in idle[idle != _OVERFLOW].tolist():
            del self._slots[self.keys.pop(slot)]
            heapq.heappush(self._free, slot)
        return idle.tolist()
