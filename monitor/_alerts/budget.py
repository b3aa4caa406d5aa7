"""The false-alarm budget, as a chance for each record."""

from mlquantify.typing import Floats
from monitor._alerts.arrays import clip
from monitor._config.values import Span
from monitor._records.clock import DAY

DEFAULT_RECORDS = 10_000_000
DEFAULT_TIME = 30 * DAY
# The stream's rate is averaged over about this many panes.
_MEMORY = 1000


class Budget:
    def __init__(self, every: Span | None, segmented: bool) -> None:
        self._every = every
        # Each record is in the whole stream and in one segment, so those two halve the budget.
        self._portion = 0.5 if segmented else 1.0
        self.timed = True
        """False in a replay of records without times, where only records can be counted."""
        self.records = self.elapsed = 0.0
        self.last_time: int | None = None

    def update(self, records: float, end_time: int) -> None:
        if self.last_time is not None:
            self.records += records - self.records / _MEMORY
            self.elapsed += max(end_time - self.last_time, 0) - self.elapsed / _MEMORY
        self.last_time = end_time

    @property
    def per_record(self) -> float:
        if self._every and not self._every.is_time:
            return self._portion / self._every.amount
        if not (self.timed and self.records):
            return self._portion / DEFAULT_RECORDS
        gap = max(self.elapsed / self.records, 1)
        if self._every:
            return self._portion * gap / self._every.amount
        return self._portion * min(1 / DEFAULT_RECORDS, gap / DEFAULT_TIME)

    def per_look(self, window_records: Floats, panes: int) -> Floats:
        """What one look at a window may spend. Windows that mostly overlap are one look."""
        return clip(self.per_record * window_records / min(panes, 10), 1e-15, 0.01)
