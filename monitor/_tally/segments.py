"""Gives each segment a slot, up to a cap, and takes back those of idle segments."""

import heapq
from math import inf

import numpy as np

from mlquantify.typing import Ints
from monitor._base.state import State, States
from monitor._data.batch import OTHER, SegmentKey, Segments

OVERFLOW = 1
"""The slot of the segments that found no free one."""
_NEVER = np.iinfo(np.int64).min


class SlotsState(State):
    keys: dict[int, SegmentKey]
    last_pane: Ints


class Slots:
    def __init__(self, fields: int, size: int, states: States) -> None:
        keys: dict[int, SegmentKey] = {0: (), OVERFLOW: (OTHER,) * fields} if fields else {0: ()}
        self.state = states.keep("slots", SlotsState(keys, np.full(size, _NEVER)))
        self.reindex()

    def reindex(self) -> None:
        self._slots = {key: slot for slot, key in self.state.keys.items()}
        self._free = sorted({*range(len(self.state.last_pane))} - self.state.keys.keys())

    def assign(self, segments: Segments, panes: Ints) -> Ints:
        """Each record's slot. Free slots go to new segments in order of arrival."""
        present = np.flatnonzero(np.bincount(segments.codes)).tolist()
        of_code = np.zeros(len(segments.keys), dtype=np.int64)
        of_code[present] = [self._slots.get(segments.keys[code], -1) for code in present]
        if of_code.min() < 0:
            new = segments.codes[of_code[segments.codes] < 0]
            for code in dict.fromkeys(new.tolist()):
                of_code[code] = self._claim(segments.keys[code])
        slots = of_code[segments.codes]
        # The type of an array that was unpickled is a copy, which makes this thirty times as slow.
        np.maximum.at(self.state.last_pane, slots, panes.view(np.int64))
        return slots

    def find(self, segments: Segments) -> Ints:
        """Each record's slot, or that of the rest where its segment has none."""
        return np.array([self._slots.get(key, OVERFLOW) for key in segments.keys])[segments.codes]

    @property
    def oldest_pane(self) -> float:
        """The last pane with records of the segment that has been idle for longest."""
        last_pane = self.state.last_pane
        live = last_pane[last_pane > _NEVER]
        return int(live.min()) if len(live) else inf

    def idle_since(self, pane: int) -> dict[SegmentKey, int]:
        """The segments that had no record in a pane, each with the last in which it had."""
        last_pane = self.state.last_pane
        idle = np.flatnonzero((last_pane > _NEVER) & (last_pane < pane)).tolist()
        return {self.state.keys[slot]: int(last_pane[slot]) for slot in idle}

    def _claim(self, key: SegmentKey) -> int:
        if key not in self._slots and self._free:
            slot = self._slots[key] = heapq.heappop(self._free)
            self.state.keys[slot] = key
        return self._slots.get(key, OVERFLOW)

    def expire(self, before: int) -> list[int]:
        """Free the slots of segments that have had no record since a pane."""
        idle = np.flatnonzero((self.state.last_pane < before) & (self.state.last_pane > _NEVER))
        self.state.last_pane[idle] = _NEVER
        for slot in idle[idle != OVERFLOW].tolist():
            del self._slots[self.state.keys.pop(slot)]
            heapq.heappush(self._free, slot)
        return idle.tolist()
