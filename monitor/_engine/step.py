"""What is known when a pane closes."""

from dataclasses import dataclass

from mlquantify._types import Ints
from monitor._engine.estimates import Estimates
from monitor._records.batch import SegmentKey


@dataclass(frozen=True, eq=False)
class Step:
    """A window of the whole stream, in row 0, and of each segment that has records in it."""

    start: int
    end: int
    """Record offsets, or times if ``is_time``."""
    is_time: bool
    end_time: int
    slots: Ints
    segments: list[SegmentKey]
    estimates: Estimates
