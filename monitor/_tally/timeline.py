"""Event time: which pane a record falls in, and when panes close."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mlquantify.typing import Ints
from monitor._base.clock import DAY, MINUTE, rfc3339
from monitor._base.state import State, States
from monitor._config.stream import WindowConfig
from monitor._data.batch import Batch
from monitor._data.faults import Fault, Faults, Reason

# One record far ahead of all others would make them all late. A leap of over a year is believed
# only once this many records in a row have made it.
LEAP = 365 * DAY
_LEAP_WITNESSES = 10


# A record moves time on only as far as most of its followers have come, if it would make them
# late. They are looked at this many at a time, at each of these strides, for runs of any length.
_FOLLOWERS = 41
_STRIDES = (1, 10, 100)
# After such a record, those with too few followers to tell are doubted for this many records.
_WARY_FOR = 10_000
_STRAY = "that is over a year ahead of the records before it"


class Placement(NamedTuple):
    panes: Ints
    frontier: Ints
    """After each record, the first pane that is still open. A record behind it is late."""
    newest: Ints
    """After each record, the latest event time so far."""


@dataclass(frozen=True, eq=False)
class Admitted:
    """The records of a batch that are in time, and their places."""

    batch: Batch
    placement: Placement
    opened: int
    """The frontier before them."""
    faults: Faults
    """Of those that are too far ahead."""
    late: Batch | None = None
    """Those whose windows had closed."""
    reached: int | None = None
    """How far their source has come."""


class TimelineState(State):
    seen: int = 0
    newest: int | None = None
    """The watermark: event time, as far as every partition or sender has come."""
    highest: int | None = None
    leaping: int = 0
    recent: list[int] = []
    """The last few times, unless they came from one of several partitions."""
    wary_until: int = 0
    began: int | None = None
    """The first record's time."""


class Timeline:
    def __init__(self, window: WindowConfig, states: States) -> None:
        self._window = window
        self._step = window.stride.amount
        self.state = states.keep("timeline", TimelineState())

    @property
    def frontier(self) -> int:
        """The first pane that is still open."""
        if not self._window.size.is_time:
            return self.state.seen // self._step
        return self.settled // self._step

    @property
    def settled(self) -> int:
        """No record from before this time is still waited for."""
        return (self.state.newest or 0) - self._window.lateness

    @property
    def latest(self) -> int:
        """The newest record's time, even if that has not yet been believed."""
        return max([self.state.highest or 0, *self.state.recent])

    def go_on_from(self, earlier: TimelineState) -> None:
        """Start where other windows stood, so that what was late for them is late for these."""
        self.state.newest = earlier.newest
        self.state.highest = earlier.highest
        self.state.began = earlier.highest

    def begin(self, moment: int) -> None:
        if self.state.began is None and self.state.highest is None:
            self.state.began = moment

    def covered(self, start: int, end: int) -> float:
        """The part of a window's span that lies after the stream began."""
        if self.state.began is None or not self._window.size.is_time:
            return 1.0
        return min(max((end - self.state.began) / (end - start), 0.0), 1.0)

    def admit(
        self, batch: Batch, now: int, ceiling: int | None, is_only: bool, is_sorted: bool
    ) -> Admitted:
        """Place a batch's records in panes, and move event time on.

        ``ceiling`` is how far the other partitions have come, and ``is_only`` says that the stream
        has none.
        """
        faults = Faults()
        opened = self.frontier
        if len(batch) and (strays := self._strays(batch.ts, is_sorted)):
            faults |= time_faults(batch[np.array(strays)], Reason.FUTURE_TIMESTAMP, _STRAY)
            batch = batch.without(strays)
        if not len(batch):
            return Admitted(batch, Placement(batch.ts, batch.ts, batch.ts), opened, faults)
        placed, reached = self._place(batch.ts, now, ceiling, is_only)
        if self._window.is_all:
            self.state.seen += batch.records - len(batch)
        behind = None
        if self._window.size.is_time and (late := placed.panes < placed.frontier).any():
            behind = batch[late]
            batch = batch[~late]
            placed = Placement(*(column[~late] for column in placed))
        return Admitted(batch, placed, opened, faults, behind, reached if len(batch) else None)

    def _strays(self, ts: Ints, is_sorted: bool) -> list[int]:
        """The records that leap far ahead on their own. In sorted input, all after them have
        too."""
        leap = max(LEAP, 10 * self._window.size.amount)
        newest = int(ts[0]) if self.state.highest is None else self.state.highest
        if not self._window.size.is_time or ts.max() - newest <= leap:
            self.state.leaping = 0
            return []
        strays = []
        for row, moment in enumerate(ts.tolist()):
            self.state.leaping = self.state.leaping + 1 if moment - newest > leap else 0
            if 0 < self.state.leaping < _LEAP_WITNESSES and not (
                is_sorted and len(ts) - row >= _LEAP_WITNESSES
            ):
                strays.append(row)
            else:
                newest = max(newest, moment)
                self.state.leaping = 0
        return strays

    def _place(
        self, ts: Ints, arrival: int, ceiling: int | None, is_only: bool
    ) -> tuple[Placement, int]:
        """Find each record's pane, and how far the records have come."""
        # A sender whose clock runs fast must not close panes on the others.
        times = np.minimum(ts, arrival)
        newest = np.maximum.accumulate(
            self._believed(times, is_only) if self._window.size.is_time else times
        )
        self.begin(int(ts[0]))
        self.reach(reached := int(newest[-1]))
        if ceiling is not None and self._window.size.is_time:
            np.minimum(newest, ceiling, out=newest)
        if self.state.newest is not None:
            np.maximum(newest, self.state.newest, out=newest)
        self.state.newest = int(newest[-1])
        first = self.state.seen
        self.state.seen = self.state.seen + len(ts)
        if self._window.size.is_time:
            frontier = (newest - self._window.lateness) // self._step
            return Placement(ts // self._step, frontier, newest), reached
        panes = np.arange(first, self.state.seen + 1) // self._step
        return Placement(panes[:-1], panes[1:], newest), reached

    def _believed(self, ts: Ints, is_only: bool) -> Ints:
        """The times, with those of a clock that is fast for its neighbours held back."""
        state = self.state
        lateness = self._window.lateness
        step = self._step
        times = np.concatenate([np.array(state.recent, dtype=np.int64), ts])
        state.recent = times[-_FOLLOWERS:].tolist() if is_only else []
        is_wary = state.seen < state.wary_until
        if not is_wary and (np.maximum.accumulate(times) - lateness <= times).all():
            return ts
        closes = (times - lateness) // step * step
        believed = times.copy()
        for stride in _STRIDES:
            if len(sample := times[::stride]) > _FOLLOWERS:
                following = sliding_window_view(sample[1:], _FOLLOWERS)
                medians = np.partition(following, _FOLLOWERS // 2)[:, _FOLLOWERS // 2].repeat(
                    stride
                )
                checked = believed[: len(medians)]
                checked[:] = np.where(
                    closes[: len(medians)] > medians, np.minimum(checked, medians), checked
                )
        if (believed < times).any():
            state.wary_until = state.seen + len(ts) + _WARY_FOR
            is_wary = True
        if is_wary:
            last = believed[-_FOLLOWERS:]
            np.minimum(last, np.sort(times[-_FOLLOWERS:])[len(last) // 2], out=last)
        return believed[-len(ts) :]

    def is_ahead_of(self, now: int) -> bool:
        """Whether the clock has been put back. Otherwise event time never passes it."""
        return (self.state.newest or 0) - self._window.lateness > now + MINUTE

    def rewind(self, now: int) -> None:
        self.state.newest = self.state.highest = self.state.began = now
        self.state.recent = []

    def reach(self, moment: int) -> None:
        self.state.highest = (
            moment if self.state.highest is None else max(self.state.highest, moment)
        )

    def advance(self, moment: int) -> int:
        """Move event time on without a record, and return the frontier."""
        self.state.newest = moment if self.state.newest is None else max(self.state.newest, moment)
        return self.frontier

    def bounds(self, pane: int) -> tuple[int, int]:
        """The start and the end of the window that ends with a pane."""
        end = (pane + 1) * self._step
        start = end - self._window.size.amount
        if self._window.size.is_time:
            return start, end
        return max(start, 0), min(end, self.state.seen)


def time_faults(batch: Batch, reason: Reason, why: str) -> Faults:
    rows = zip(batch.rows.tolist(), batch.ts.tolist(), batch.counts.tolist(), strict=True)
    return {
        row: Fault(reason, f"its time is {rfc3339(ts)}, and {why}", records)
        for row, ts, records in rows
    }
