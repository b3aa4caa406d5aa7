"""The budget of false alarms."""

from mlquantify.typing import Floats
from monitor._base.arrays import clip
from monitor._base.clock import DAY
from monitor._base.running import FadingMean
from monitor._base.state import State, States
from monitor._plan.plan import Plan

DEFAULT_RECORDS = 10_000_000
DEFAULT_TIME = 30 * DAY
UNDATED_RECORDS = 100_000_000
"""Records that state no times may come at any rate. This is 30 days at about 40 a second."""
_RATE_FADING = 0.001
"""The stream's rate is averaged over about a thousand panes."""


class RateState(State):
    stepwise = True

    records: FadingMean
    elapsed: FadingMean
    """For each pane. Both start from 0, which cancels in their ratio."""
    last_time: int | None = None
    is_dated: bool | None = None
    """Whether any record has stated its time. It is None until one has come."""


class Rate:
    """How fast a stream's records come."""

    def __init__(self, states: States) -> None:
        self.state = states.keep(
            "rate", RateState(FadingMean(_RATE_FADING), FadingMean(_RATE_FADING))
        )
        self.state.records.update(0.0)
        self.state.elapsed.update(0.0)

    def update(self, records: float, end_time: int) -> None:
        """Take a pane. Records without times have the time 0, and so no rate."""
        state = self.state
        if state.last_time:
            state.records.update(records)
            state.elapsed.update(max(end_time - state.last_time, 0))
        state.last_time = end_time

    def note_times(self, are_stated: bool) -> None:
        self.state.is_dated = self.state.is_dated or are_stated

    def gap_for_budget(self, plan: Plan) -> float | None:
        """The default budget does not go by when records arrive, since a replay cannot."""
        config = plan.config
        goes_by_arrival = config.window.size.is_time or config.alerts.false_alarm_every
        return None if self.state.is_dated is False and not goes_by_arrival else self.gap

    @property
    def gap(self) -> float | None:
        """The usual time between two records, once that is known."""
        records = self.state.records.get()
        return self.state.elapsed.get() / records if records else None


def chance_per_record(plan: Plan, gap: float | None) -> float:
    """What one problem may spend on a record, if those come ``gap`` apart."""
    every = plan.config.alerts.false_alarm_every
    # Each record is in the whole stream and in one segment, so those two halve the budget.
    portion = (0.5 if plan.config.segment_by else 1.0) / plan.index.problems
    if every and not every.is_time:
        return portion / every.amount
    if gap is None:
        return portion / (DEFAULT_RECORDS if every else UNDATED_RECORDS)
    if every:
        return portion * max(gap, 1) / every.amount
    return portion * min(1 / DEFAULT_RECORDS, max(gap, 1) / DEFAULT_TIME)


def chance_per_look(plan: Plan, gap: float | None, window_records: Floats) -> Floats:
    """What one look at a window may spend. Windows that mostly overlap are one look."""
    looks = min(plan.config.window.panes, 10)
    return clip(chance_per_record(plan, gap) * window_records / looks, 1e-15, 0.01)
