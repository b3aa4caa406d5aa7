"""What is known when a pane closes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlquantify import Tally
from mlquantify.typing import Floats, Ints
from monitor._engine.estimates import Estimates
from monitor._model.model import SegmentReference
from monitor._records.batch import SegmentKey


@dataclass(frozen=True, eq=False)
class Step:
    """A window of the whole stream, in row 0, and of each segment that has records in it."""

    pane: int
    """The index of the newest pane."""
    start: int
    end: int
    """Record offsets, or times if ``is_time``."""
    is_time: bool
    end_time: int
    slots: Ints
    segments: list[SegmentKey]
    estimates: Estimates
    pane_start: int
    pane_slots: Ints
    pane_records: Floats
    signals: Mapping[str, Tally]
    """The newest pane's tallies for ``change``, by the input that they read."""
    references: list[SegmentReference | None]
    """Each row's own reference. The list is empty where the model has none."""
    truth: Tally | None

    @property
    def peers(self) -> Floats:
        """How many rows share a confidence level with each: the segments do, with each other."""
        return np.where(self.slots > 0, len(self.slots) - 1.0, 1)

    def place(self, row: int) -> str:
        """Words for a message about a row."""
        return f" in the segment {'/'.join(self.segments[row])!r}" if row else ""
