"""Takes one problem's batches through the stages: tally, estimates, diagnosis, primary, alerts."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mlquantify.audit import LabelSums
from mlquantify.typing import Bools, Floats, Ints
from monitor._base.state import Parts, State
from monitor._data.batch import NO_PANE, Batch, LabelRows, SegmentKey, Segments
from monitor._engine.alerts import alerts_for
from monitor._engine.alerts.base import AlertsState
from monitor._engine.correct.labels import LabelsState, LabelTallies
from monitor._engine.correct.panel import Panel
from monitor._engine.correct.reviewers import Reviewers
from monitor._engine.correct.truth import Truth, TruthTallies
from monitor._engine.estimate.estimates import Closing
from monitor._engine.estimate.solving import Solving
from monitor._engine.periods.book import Periods, PeriodsState
from monitor._engine.plan import TRUTH, Plan
from monitor._engine.sample.expectation import Expectation, ExpectationState, LearntExpectation
from monitor._engine.sample.gold import GoldState
from monitor._engine.sample.review import ReviewState
from monitor._engine.tally.cells import (
    WHOLE,
    Cells,
    Summer,
    by_pane,
    numbered,
    summing,
)
from monitor._engine.tally.layout import RECORDS, REJECTED, UNANSWERED
from monitor._engine.tally.panes import Panes, PanesState
from monitor._engine.tally.segments import OVERFLOW, Slots, SlotsState
from monitor._engine.tally.timeline import Timeline, TimelineState
from monitor._engine.windows import Pane, Solved, Window

IDLE_WINDOWS = 10
"""A segment is forgotten after this many windows without a record."""
_NUMBERS_PER_SOLVE = 1 << 18
_NUMBERS_PER_WINDOW = 500
"""What a window's own objects weigh."""


class EngineState(State):
    """What a stream's problems share is kept with the first."""

    timeline: TimelineState | None
    slots: SlotsState
    panes: PanesState
    labels: LabelsState | None
    estimators: Parts
    alerts: AlertsState
    expectation: ExpectationState | None
    review: ReviewState | None
    gold: GoldState | None
    periods: PeriodsState
    overflowed: int = 0
    """Records whose segment found no free slot."""


class Engine:
    """Methods that give windows work them out as they are asked for, so few are held at once."""

    def __init__(self, plan: Plan, timeline: Timeline, panel: Panel) -> None:
        self.plan = plan
        self._window = plan.config.window
        k = len(plan.model.classes)
        self.timeline = timeline
        self.slots = Slots(len(plan.config.segment_by), plan.slots)
        self._panes = Panes(self._window.panes, plan.slots, plan.row)
        audit = plan.config.audit
        self.panel = panel
        self.reviewers = Reviewers(self.panel, k, keeps_recent=not plan.model.has_reference)
        self.labels = None
        if audit:
            self.labels = LabelTallies(
                self._window.panes, plan.slots, k, plan.label_delay, bool(audit.reviewers)
            )
        self._solving = Solving(plan, self.labels)
        self.alerts = alerts_for(plan, plan.slots)
        self.trust: Floats | None = None
        """Where the gold queue keeps this problem's trust in the verdicts."""
        self._truth = TruthTallies(self._window.panes, plan.slots, k) if plan.with_truth else None
        self.periods = Periods(plan)
        self._has_periods = bool(plan.config.periods)
        self.expectation = None
        if (audit and audit.review) or self._has_periods:
            kind = Expectation if plan.model.has_reference else LearntExpectation
            self.expectation = kind(plan)
        self.is_stepwise = bool(self.labels or self._has_periods or plan.others)
        """Whether each window must be solved before the next records are tallied."""
        self.state = EngineState(
            None,
            self.slots.state,
            self._panes.state,
            self.labels.state if self.labels else None,
            self._solving.state,
            self.alerts.state,
            self.expectation.state if self.expectation else None,
            None,
            None,
            self.periods.state,
        )

    def resume(self) -> None:
        """Works out again what follows from a state that has been restored."""
        self.slots.reindex()
        self._panes.recompute()
        self.alerts.resume()
        self.periods.resume()

    def rewind(self, now: int) -> None:
        """After the timeline has: opens the panes from ``now`` on again. No record is lost."""
        if self._window.size.is_time:
            self._panes.reopen(self.timeline.frontier)
            if self.labels:
                self.labels.reopen()
        self.periods.rewind(now)

    def tally(self, batch: Batch, panes: Ints) -> Batch:
        """It gives the records with their places and their expected chances. ``follow`` is next."""
        slots = self._add(panes, batch.ts, batch.segments, partial(self.plan.row.rows, batch))
        batch = replace(batch, pane=panes, slot=slots)
        return replace(batch, expected=self.expectation.of(batch)) if self.expectation else batch

    def follow(self, batch: Batch) -> Batch:
        """Takes those records again, once the sample has been drawn from them."""
        if self._truth:
            self._truth.add(replace(batch, label=self.panel.read(batch).label))
        if self.expectation and self._has_periods:
            batch = self.periods.expect(batch, self.expectation.is_raw)
        if self.labels:
            self.labels.observe(batch)
        return batch

    def renew_trust(self) -> None:
        if self.trust is not None:
            self.trust[:] = self.reviewers.trust()

    def merge(self, starts: Ints, segments: Segments | None, rows: Floats) -> Bools:
        """Adds tallies that were made elsewhere, and says which were in time. Nothing closes."""
        panes = starts // self._window.stride.amount
        if (kept := panes >= self.timeline.frontier).any():
            self.timeline.begin(int(starts[kept].min()))
            self._add(panes[kept], starts[kept], segments and segments[kept], summing(rows[kept]))
        return kept

    def label(self, rows: Batch) -> None:
        """Takes new label rows, of records that have been counted."""
        assert self.labels
        self.periods.revise(self.recount(LabelRows(rows, self.plan.config.segment_by)))

    def recount(self, rows: LabelRows) -> list[int]:
        """Adds label rows to the sums, and gives the days that they count for."""
        batch = self.panel.read(rows.batch)
        if self.labels:
            self.labels.add(batch)
        self.reviewers.add(batch)
        return self.periods.label(batch, rows.fields)

    def fold(self, rows: LabelRows) -> None:
        """Takes label rows that will no longer be kept."""
        batch = self.panel.read(rows.batch)
        if self.labels:
            self.labels.fold(batch)
        self.periods.fold(batch, rows.fields)

    def start_recount(self) -> None:
        """All the rows that are kept must be given to ``recount``. ``end_recount`` follows."""
        if self.labels:
            self.labels.start_recount()
        self.reviewers.clear()
        self.periods.start_recount()

    def end_recount(self, changed: Ints) -> None:
        if self.labels:
            self.labels.end_recount()
        if len(changed):
            self.periods.revise(self.periods.calendar.days(changed).tolist())

    @property
    def is_biased(self) -> bool:
        return bool(self.labels and self.labels.state.randomness.biased)

    def newest(self) -> int:
        """The event time of the latest window's newest records, to within a step."""
        panes = self._panes.state
        if self._window.size.is_time and panes.closed:
            return (next(reversed(panes.closed)) + 1) * self._window.stride.amount
        return panes.last[1] if panes.last else 0

    def last_panes(self) -> dict[SegmentKey, int]:
        """For each segment that has had no record in the latest closed pane, its last."""
        state = self.slots.state
        latest, _ = self._panes.state.last or (0, 0)
        idle = np.flatnonzero((state.last_pane > NO_PANE) & (state.last_pane < latest)).tolist()
        return {state.keys[slot]: int(state.last_pane[slot]) for slot in idle}

    def finish(self) -> Iterator[Window]:
        """At the end of the input: the windows held back for lateness, then the unfinished one."""
        panes = self._panes.state
        timeline = self.timeline.state
        short = not self._window.size.is_time and 0 < timeline.seen < self._window.size.amount
        if not (panes.open or short):
            return
        yield from self.close(last := max(panes.open or panes.closed))
        cells = self._panes.unfinished(last)
        self._close_labels(last)
        (window,) = self._solve([self._closing(last, cells, cells)], [timeline.newest or 0])
        window = replace(window, complete=True)
        if self._window.is_all:
            yield self.alerts.judge(window)
        else:
            yield replace(self.alerts.describe(window), partial=True)

    def latest(self) -> Window | None:
        """The last window that closed, solved again. Its alerts are not judged again."""
        if self._panes.state.last is None:
            return None
        index, end_time = self._panes.state.last
        cells = self._panes.window()
        return self.alerts.describe(
            *self._solve([self._closing(index, cells, cells)], [end_time], is_new=False)
        )

    def _add(self, panes: Ints, ts: Ints, segments: Segments | None, summer: Summer) -> Ints | None:
        """It gives the records' slots."""
        slots = None if segments is None else self.slots.assign(segments, panes)
        days = np.zeros(1, dtype=int)
        if self._has_periods:  # one tally serves both its pane and its day
            self.periods.begin(ts)
            days, in_day = numbered(self.periods.calendar.days(ts))
            panes = panes * len(days) + in_day
        for index, cells in by_pane(panes, slots, summer):
            self._panes.state.open.add(index // len(days), cells)
            if self._has_periods:
                self.periods.add(int(days[index % len(days)]), cells, self.slots.state.keys)
            if OVERFLOW in cells.slots[:2].tolist():
                self.state.overflowed += int(cells.rows[1, RECORDS])
        return slots

    def close(
        self, before: int, frontier: Ints | None = None, newest: Ints | None = None
    ) -> Iterator[Window]:
        """The panes before one. Count windows need the places of the records that filled them."""
        for closings in self._in_stacks(self._closings(before)):
            indices = np.array([closing.pane_index for closing in closings])
            if self._window.size.is_time or frontier is None or newest is None:
                end_times = (indices + 1) * self._window.stride.amount
            else:
                end_times = newest[np.searchsorted(frontier, indices + 1)]
            self._panes.state.last = (int(indices[-1]), int(end_times[-1]))
            if not closings[0].is_judged:
                yield from map(
                    self.alerts.describe, self._solve(closings, end_times.tolist(), False)
                )
                continue
            for window in self._solve(closings, end_times.tolist()):
                if self.expectation and window.complete:
                    self.expectation.follow(window)
                yield self.alerts.judge(window)
        idle = before - IDLE_WINDOWS * self._window.panes
        if self.plan.slots > 1 and (expired := self.slots.expire(idle)):
            self.alerts.forget(expired)
            self._solving.forget(expired)
            if self.labels:
                self.labels.forget(expired)

    def _closings(self, before: int) -> Iterator[Closing]:
        """The daemon shows only the last window, so without a sink it solves no other that is not
        judged."""
        shows_all = not self.plan.is_live or self.plan.config.sink
        for index, pane in self._panes.close_before(before):
            self._close_labels(index)
            is_judged = not self._panes.is_in_gap(index)
            if is_judged or index + 1 == before or shows_all:
                yield self._closing(index, pane, self._panes.window())._replace(is_judged=is_judged)

    def _close_labels(self, pane: int) -> None:
        if self.labels:
            self.labels.close(pane)
        if self.expectation:
            self.expectation.learn(self.reviewers)
        self.renew_trust()
        if self._truth:
            self._truth.close(pane)

    def _closing(self, index: int, pane: Cells, window: Cells) -> Closing:
        labels = self.labels.history(window.slots) if self.labels else None
        truth = self._truth.of(window.slots) if self._truth else None
        return Closing(index, pane, window, labels, truth=truth)

    def _in_stacks(self, closings: Iterator[Closing]) -> Iterator[list[Closing]]:
        stack = list[Closing]()
        numbers = 0
        for closing in closings:
            if stack and stack[0].is_judged != closing.is_judged:
                yield stack
                stack = []
                numbers = 0
            stack.append(closing)
            numbers += closing.window.rows.size + _NUMBERS_PER_WINDOW
            if numbers > _NUMBERS_PER_SOLVE or self.is_stepwise:
                yield stack
                stack = []
                numbers = 0
        if stack:
            yield stack

    def _solve(
        self, closings: list[Closing], end_times: list[int], is_new: bool = True
    ) -> Iterator[Solved]:
        plan = self.plan
        names = self.slots.state.keys
        keys = [names[slot] for closing in closings for slot in closing.window.slots.tolist()]
        found = self._solving.windows(closings, keys, is_new)
        at = 0
        size = self._window.size
        step = self._window.stride.amount
        for closing, end_time in zip(closings, end_times, strict=True):
            start, end = self.timeline.bounds(index := closing.pane_index)
            rows = closing.window.rows
            part = slice(at, at := at + len(closing.window.slots))
            yield Solved(
                pane=Pane(index, index * step, closing.pane),
                start=start,
                end=end,
                is_time=size.is_time,
                end_time=end_time,
                complete=size.is_time or end >= size.amount,
                covers=self.timeline.covered(start, end),
                slots=closing.window.slots,
                segments=keys[part],
                references=list(map(plan.reference_of, keys[part])) if plan.model.segments else [],
                records=rows[:, RECORDS],
                weight=found.weight[part],
                sizes=found.sizes[part],
                rejected=round(rows[WHOLE, REJECTED]),
                unanswered=rows[:, UNANSWERED],
                readings=[
                    reading.shown(part, bool(plan.others or plan.version))
                    for reading in found.readings
                ],
                estimates={key: estimate.shown(part) for key, estimate in found.estimates.items()},
                primary=found.primary[part],
                evidence=found.evidence[part],
                uncertainty=found.uncertainty[part],
                watched=found.watched[part],
                truth=self._truth_of(closing),
            )

    def _truth_of(self, closing: Closing) -> Truth | None:
        if closing.truth is None or not closing.truth[WHOLE].any():
            return None
        rows = closing.window.rows
        return Truth.of(LabelSums(closing.truth), self.plan.row.mean(rows, TRUTH), rows[:, RECORDS])
