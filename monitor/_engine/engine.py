"""One stream's engine: batches go in, and closed windows come out."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._alerts import Alerts, Verdict
from monitor._alerts.board import Alert, Event
from monitor._audit.auditor import Auditor, Labelled
from monitor._engine.estimates import NO_METHOD, Estimator
from monitor._engine.grouping import by_pane, summing
from monitor._engine.layout import RECORDS, TRUTH
from monitor._engine.panes import Closing, Panes
from monitor._engine.slots import Slots
from monitor._engine.step import Step
from monitor._engine.table import WHOLE
from monitor._engine.timeline import Timeline
from monitor._engine.trend import Lag, Trend
from monitor._model.model import SegmentReference
from monitor._plan import Plan
from monitor._records.batch import Batch, Fault, Faults, Reason, Segments
from monitor._records.clock import rfc3339

IDLE_WINDOWS = 10
"""A segment is forgotten after this many windows without a record."""
_NUMBERS_PER_SOLVE = 1 << 18
_NUMBERS_PER_WINDOW = 500
"""What a window's own objects weigh."""


@dataclass(frozen=True, eq=False)
class Window:
    step: Step
    verdict: Verdict
    alerts: tuple[Alert, ...]
    """Those firing as it closes."""
    events: tuple[Event, ...] = ()
    partial: bool = False
    complete: bool = True
    """False before a count window has filled. Such a window carries only its alerts."""


@dataclass(frozen=True, eq=False)
class Fed:
    windows: list[Window]
    faults: Faults
    """Of the records that were left out."""
    counted: Batch
    panes: Ints


class Engine:
    def __init__(self, plan: Plan) -> None:
        model, config, window = plan.model, plan.config, plan.config.window
        self._plan, self._window, self.layout = plan, window, plan.layout
        self._signals = [reads for reads in model.signals if reads in self.layout]
        self.timeline = Timeline(window)
        self.slots = Slots(len(config.segment_by), config.max_segments)
        self.panes = Panes(window.panes, self.slots.size, self.layout.width)
        self.estimator = Estimator(plan)
        self.auditor: Auditor | None = None
        if config.audit:
            self.auditor = Auditor(model, window.panes, self.slots.size, config.audit.min_labels)
        self.alerts = Alerts(model, config, self.slots.size, plan.ranked[0], plan.label_free)
        self.trend, self.lag = Trend(len(model.classes), window.panes), Lag()
        self.last_closed: tuple[int, int] | None = None
        """That pane's index, and the time at its end."""
        self.timer: Callable[[], AbstractContextManager[object]] = nullcontext
        """Wraps each solve."""
        self.sink: Callable[[list[Window]], None] | None = None
        """If set, it gets closed windows instead of the caller, so that few are held at once."""

    def feed(self, batch: Batch, arrival: int, ceiling: int | None = None) -> Fed:
        """Event time does not pass ``ceiling``."""
        faults = Faults()
        if len(batch) and (strays := self.timeline.strays(batch.ts)):
            faults |= _faults(batch[np.array(strays)], Reason.FUTURE_TIMESTAMP, _STRAY)
            batch = batch.without(strays)
        if not len(batch):
            return Fed([], faults, batch, batch.rows)
        self.lag.update(arrival, int(batch.ts.max()))
        before = self.timeline.frontier
        placed = self.timeline.place(batch.ts, arrival, ceiling)
        panes, frontier, newest = placed.panes, placed.frontier, placed.newest
        if self._window.size.is_time and (late := panes < frontier).any():
            faults |= _faults(batch[late], Reason.LATE, _LATE)
            batch = batch[~late]
            panes, frontier, newest = panes[~late], frontier[~late], newest[~late]
        windows = []
        for run in self._runs(before, frontier):
            self._tally(batch[run], panes[run])
            windows += self._close(int(frontier[run][-1]), frontier[run], newest[run])
        return Fed(windows, faults, batch, panes)

    def merge(self, starts: Ints, segments: Segments | None, rows: Floats) -> Bools:
        """Adds tallies that were made elsewhere, and says which were in time. Nothing closes."""
        panes = starts // self._window.stride.amount
        if (kept := panes >= self.timeline.frontier).any():
            panes, rows = panes[kept], rows[kept]
            records = rows[:, RECORDS]
            slots = self.slots.assign(segments[kept], panes, records) if segments else None
            for index, cells in by_pane(panes, slots, summing(rows)):
                self.panes.open.add(index, cells)
        return kept

    def latest(self) -> Window | None:
        """The last window that closed, solved again. Its alerts are not judged again."""
        if self.last_closed is None:
            return None
        (index, end_time), cells = self.last_closed, self.panes.window()
        (step,) = self._steps([Closing(index, cells, cells)], [end_time], again=True)
        verdict, firing = self.alerts.describe(step), self.alerts.board.firing()
        return Window(step, verdict, firing, complete=step.is_time or step.end >= self._full)

    def resume(self) -> None:
        """Works out again what follows from the stored state."""
        self.slots.reindex()
        self.panes.recompute()
        self.alerts.resume()
        if self.auditor:
            self.auditor.ledger.recompute()

    def advance(self, moment: int) -> list[Window]:
        """Close time windows as if a record of this time had come."""
        return self._close(self.timeline.advance(moment))

    def finish(self) -> list[Window]:
        """At the end of the input: the windows held back for lateness, then the unfinished one."""
        is_time = self._window.size.is_time
        if not self.panes.open and (is_time or not 0 < self.timeline.seen < self._full):
            return []
        last = max(self.panes.open or self.panes.closed)
        windows = self._close(last)
        inside = [p for i, p in self.panes.closed.items() if i > last - self._window.panes]
        first, *others = [*inside, *self.panes.open.values()]
        cells = sum(others, first)
        (step,) = self._steps([Closing(last, cells, cells)], [self.timeline.newest or 0])
        return [
            *windows,
            Window(step, self.alerts.describe(step), self.alerts.board.firing(), partial=True),
        ]

    @property
    def _full(self) -> int:
        """The records that must have come before a window is reported."""
        return 0 if self._window.size.is_time else self._window.size.amount

    def _runs(self, before: int, frontier: Ints) -> list[slice]:
        """Segments expire and labels are judged as panes close, so a run then ends at each."""
        ends = {0, len(frontier)}
        if self.slots.size > 1 or self.auditor:
            ends.update((np.flatnonzero(np.diff(frontier, prepend=before)) + 1).tolist())
        return [slice(*pair) for pair in pairwise(sorted(ends))]

    def _tally(self, batch: Batch, panes: Ints) -> None:
        slots = None if batch.segments is None else self.slots.assign(batch.segments, panes)
        for index, cells in by_pane(panes, slots, partial(self.layout.rows, batch)):
            self.panes.open.add(index, cells)
        if self.auditor:
            scores, weights = batch.scores(len(self._plan.model.classes)), batch.weights
            self.auditor.observe(panes, scores)
            if batch.label is not None and (rows := (batch.label >= 0) & (weights > 0)).any():
                slots = None if slots is None else slots[rows]
                found = Labelled(panes[rows], slots, scores[rows], batch.label[rows], weights[rows])
                self.auditor.add(found)

    def _close(
        self, before: int, frontier: Ints | None = None, newest: Ints | None = None
    ) -> list[Window]:
        windows: list[Window] = []
        for closings in self._in_stacks(self.panes.close_before(before)):
            indices = np.array([closing.index for closing in closings])
            if self._window.size.is_time or frontier is None or newest is None:
                end_times = (indices + 1) * self._window.stride.amount
            else:
                end_times = newest[np.searchsorted(frontier, indices + 1)]
            windows += map(self._judge, self._steps(closings, end_times.tolist()))
            self.last_closed = (closings[-1].index, int(end_times[-1]))
            if self.sink:
                self.sink(windows)
                windows = []
        if self.slots.size > 1:
            idle = IDLE_WINDOWS * self._window.panes
            self.alerts.forget(expired := self.slots.expire(before - idle))
            if expired and self.auditor:
                self.auditor.ledger.forget(expired)
        return windows

    def _in_stacks(self, closings: Iterator[Closing]) -> Iterator[list[Closing]]:
        """Solving many windows in one call is far cheaper than one at a time."""
        stack, numbers = [], 0
        for closing in closings:
            stack.append(closing)
            numbers += closing.window.rows.size + _NUMBERS_PER_WINDOW
            if numbers > _NUMBERS_PER_SOLVE:
                yield stack
                stack, numbers = [], 0
        if stack:
            yield stack

    def _steps(
        self, closings: list[Closing], end_times: list[int], again: bool = False
    ) -> Iterator[Step]:
        rows: Floats = np.concatenate([closing.window.rows for closing in closings])
        keys = [[self.slots.keys[slot] for slot in c.window.slots.tolist()] for c in closings]
        references, own = [], dict[SegmentReference, list[int]]()
        if self._plan.model.segments:
            references = [self._plan.reference_of(key) for part in keys for key in part]
            for row, reference in enumerate(references):
                if reference:
                    own.setdefault(reference, []).append(row)
        with self.timer():
            solved, at = self.estimator.estimate(rows, own), 0
        for closing, end_time, segments in zip(closings, end_times, keys, strict=True):
            window, pane, part = closing.window, closing.pane, slice(at, at + len(segments))
            estimates, at = solved[part], part.stop
            if self.auditor:
                if not again:
                    self.auditor.close(closing.index)
                estimates = self.estimator.with_audit(estimates, self.auditor, window)
            yield Step(
                closing.index,
                *self.timeline.bounds(closing.index),
                self._window.size.is_time,
                end_time,
                window.slots,
                segments,
                estimates,
                closing.index * self._window.stride.amount,
                pane.slots,
                pane.rows[:, RECORDS],
                {reads: self.layout.tallies(pane.rows, reads) for reads in self._signals},
                references[part],
                self.layout.tallies(window.rows, TRUTH) if self._plan.with_truth else None,
            )

    def _judge(self, step: Step) -> Window:
        complete = step.is_time or step.end >= self._full
        if complete and step.estimates.primary[WHOLE] != NO_METHOD:
            self.trend.update(step.estimates.uncertainty.shares[WHOLE])
        verdict, board = self.alerts.update(step, complete), self.alerts.board
        return Window(step, verdict, board.firing(), board.take_events(), complete=complete)


_LATE = "its window had already closed; a longer `lateness` would have kept it"
_STRAY = "that is over a year ahead of the records before it"


def _faults(batch: Batch, reason: Reason, why: str) -> Faults:
    found = zip(batch.rows.tolist(), batch.ts.tolist(), strict=True)
    return {row: Fault(reason, f"its time is {rfc3339(ts)}, and {why}") for row, ts in found}
