"""A stream's ``window`` settings."""

from typing import Self

from pydantic import Field, model_validator

from monitor._config.values import Duration, PositiveDuration, Section, Size, Span
from monitor._records.clock import HOUR, MINUTE

MAX_PANES = 100_000


class WindowConfig(Section):
    size: Size
    step: Size | None = None
    lateness: Duration = 0
    min_records: int = Field(10, ge=1)
    max_age: PositiveDuration | None = None
    max_future: Duration = HOUR
    idle_timeout: PositiveDuration | None = None

    @property
    def stride(self) -> Span:
        return self.step or self.size

    @property
    def panes(self) -> int:
        return self.size.amount // self.stride.amount

    @property
    def least_records(self) -> int:
        return self.min_records if self.size.is_time else min(self.min_records, self.size.amount)

    @property
    def stale_after(self) -> int:
        return self.max_age or max(15 * MINUTE, self.size.is_time * self.size.amount)

    def __str__(self) -> str:
        return f"{self.size}, every {self.stride}" if self.panes > 1 else f"{self.size}, tumbling"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        size, step = self.size, self.stride
        if size.is_time != step.is_time:
            raise ValueError(f"size ({size}) and step ({step}) must both be records or durations")
        if size.amount % step.amount:
            near = Span(max(self.panes, 1) * step.amount, size.is_time)
            raise ValueError(f"size ({size}) must be a multiple of step ({step}), such as {near}")
        if self.panes + self.lateness // step.amount > MAX_PANES and (
            size.is_time or not self.lateness
        ):
            raise ValueError(
                f"size and lateness span more than the limit of {MAX_PANES:,} steps; raise step"
            )
        if not size.is_time and (self.lateness or self.idle_timeout):
            raise ValueError("lateness and idle_timeout are for time windows, such as size: 1h")
        return self
