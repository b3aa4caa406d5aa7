"""Takes batches through the stages: tally, estimates, diagnosis, primary, alerts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, starmap

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._clock import rfc3339
from monitor._engine.alerts import alerts_for
from monitor._engine.alerts.base import AlertsState
from monitor._engine.audited import Audited
from monitor._engine.blend import Blend
from monitor._engine.estimates import Closing, Estimate, Estimator, Stack, choose_primary, diagnose
from monitor._engine.labels import Labelled, LabelsState, LabelTallies
from monitor._engine.panes import Cells, Panes, PanesState, Summer, by_pane, summing
from monitor._engine.plan import RECORDS, TRUTH, Plan
from monitor._engine.segments import OVERFLOW, Slots, SlotsState
from monitor._engine.timeline import Placement, Timeline, TimelineState
from monitor._engine.windows import Pane, Solved, Window
from monitor._model.methods import AUDITED, BLEND
from monitor._model.model import SegmentReference
from monitor._model.precision import stand_in_uncertainty
from monitor._records import Batch, Fault, Faults, Reason, Segments
from monitor._state import Parts, State

ESTIMATORS: dict[str, type[Estimator]] = {BLEND: Blend, AUDITED: Audited}
"""The methods that need more than one window's tally."""
IDLE_WINDOWS = 10
"""A segment is forgotten after this many windows without a record."""
_NUMBERS_PER_SOLVE = 1 << 18
_NUMBERS_PER_WINDOW = 500
"""What a window's own objects weigh."""
_LATE = "its window had already closed; a longer `lateness` would have kept it"
_STRAY = "that is over a year ahead of the records before it"


@dataclass(frozen=True, eq=False)
class Admitted:
    """The records of a batch that are in time, and their places."""

    batch: Batch
    placement: Placement
    opened: int
    """The frontier before them."""
    faults: Faults
    """Of the others."""


class EngineState(State):
    timeline: TimelineState
    slots: SlotsState
    panes: PanesState
    labels: LabelsState | None
    estimators: Parts
    alerts: AlertsState
    overflowed: int = 0
    """Records whose segment found no free slot."""


class Engine:
    """Methods that give windows work them out as they are asked for, so few are held at once."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._window, k = plan, plan.config.window, len(plan.model.classes)
        self.timeline = Timeline(self._window)
        self.slots = Slots(len(plan.config.segment_by), plan.slots)
        self._panes = Panes(self._window.panes, plan.slots, plan.layout.width)
        self.labels = None
        if plan.config.audit:
            self.labels = LabelTallies(self._window.panes, plan.slots, k, plan.label_delay)
        self._estimators = {
            key: ESTIMATORS.get(key, Estimator)(key, plan, self.labels) for key in plan.methods
        }
        self._stand_in = stand_in_uncertainty(plan.model)
        self.alerts = alerts_for(plan, plan.slots)
        labels = self.labels.state if self.labels else None
        memories = Parts((key, e.state) for key, e in self._estimators.items() if e.state)
        self.state = EngineState(
            self.timeline.state,
            self.slots.state,
            self._panes.state,
            labels,
            memories,
            self.alerts.state,
        )

    def resume(self) -> None:
        """Works out again what follows from a state that has been restored."""
        self.slots.reindex()
        self._panes.recompute()
        self.alerts.resume()
        if self.labels:
            self.labels.recompute()

    def admit(self, batch: Batch, now: int, ceiling: int | None) -> Admitted:
        """Moves event time on, but not past ``ceiling``. ``count`` must follow."""
        faults, opened = Faults(), self.timeline.frontier
        if len(batch) and (strays := self.timeline.strays(batch.ts)):
            faults |= _faults(batch[np.array(strays)], Reason.FUTURE_TIMESTAMP, _STRAY)
            batch = batch.without(strays)
        if not len(batch):
            return Admitted(batch, Placement(batch.ts, batch.ts, batch.ts), opened, faults)
        placed = self.timeline.place(batch.ts, now, ceiling)
        if self._window.size.is_time and (late := placed.panes < placed.frontier).any():
            faults |= _faults(batch[late], Reason.LATE, _LATE)
            batch, placed = batch[~late], Placement(*(column[~late] for column in placed))
        return Admitted(batch, placed, opened, faults)

    def count(self, admitted: Admitted) -> Iterator[Window]:
        panes, frontier, newest = admitted.placement
        ends = {0, len(frontier)}
        if self._plan.slots > 1 or self.labels:  # segments expire and labels age as panes close
            ends.update((np.flatnonzero(np.diff(frontier, prepend=admitted.opened)) + 1).tolist())
        for run in starmap(slice, pairwise(sorted(ends))):
            self._tally(admitted.batch[run], panes[run])
            yield from self._close(int(frontier[run][-1]), frontier[run], newest[run])

    def merge(self, starts: Ints, segments: Segments | None, rows: Floats) -> Bools:
        """Adds tallies that were made elsewhere, and says which were in time. Nothing closes."""
        panes = starts // self._window.stride.amount
        if (kept := panes >= self.timeline.frontier).any():
            self._add(panes[kept], segments[kept] if segments else None, summing(rows[kept]))
        return kept

    def label(self, batch: Batch, panes: Ints, sign: int = 1) -> None:
        """Tallies the labels of records that have been counted. A sign of -1 withdraws them."""
        if self.labels and batch.label is not None:
            rows = (batch.label >= 0) & (batch.weights > 0)
            if len(found := batch[rows]):
                slots = None if found.segments is None else self.slots.find(found.segments)
                scores = found.scores(len(self._plan.model.classes))
                labelled = Labelled(panes[rows], slots, scores, batch.label[rows], found.weights)
                self.labels.add(labelled, sign)

    def advance(self, moment: int) -> Iterator[Window]:
        """Closes time windows as if a record of this time had come."""
        return self._close(self.timeline.advance(moment))

    def finish(self) -> Iterator[Window]:
        """At the end of the input: the windows held back for lateness, then the unfinished one."""
        panes, timeline = self._panes.state, self.timeline.state
        short = not self._window.size.is_time and 0 < timeline.seen < self._window.size.amount
        if not (panes.open or short):
            return
        yield from self._close(last := max(panes.open or panes.closed))
        cells = self._panes.unfinished(last)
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
        (index, end_time), cells = self._panes.state.last, self._panes.window()
        labels = self.labels.history(cells.slots) if self.labels else None
        return self.alerts.describe(
            *self._solve([Closing(index, cells, cells, labels)], [end_time], is_new=False)
        )

    def _tally(self, batch: Batch, panes: Ints) -> None:
        self._add(panes, batch.segments, partial(self._plan.layout.rows, batch))
        if self.labels:
            self.labels.observe(panes, batch.scores(len(self._plan.model.classes)))
            self.label(batch, panes)

    def _add(self, panes: Ints, segments: Segments | None, summer: Summer) -> None:
        slots = None if segments is None else self.slots.assign(segments, panes)
        for index, cells in by_pane(panes, slots, summer):
            self._panes.state.open.add(index, cells)
            if OVERFLOW in cells.slots[:2].tolist():
                self.state.overflowed += int(cells.rows[1, RECORDS])

    def _close(
        self, before: int, frontier: Ints | None = None, newest: Ints | None = None
    ) -> Iterator[Window]:
        for closings in self._in_stacks(starmap(self._closing, self._panes.close_before(before))):
            indices = np.array([closing.pane_index for closing in closings])
            if self._window.size.is_time or frontier is None or newest is None:
                end_times = (indices + 1) * self._window.stride.amount
            else:
                end_times = newest[np.searchsorted(frontier, indices + 1)]
            self._panes.state.last = (int(indices[-1]), int(end_times[-1]))
            yield from map(self.alerts.judge, self._solve(closings, end_times.tolist()))
        idle = before - IDLE_WINDOWS * self._window.panes
        if self._plan.slots > 1 and (expired := self.slots.expire(idle)):
            self.alerts.forget(expired)
            for estimator in self._estimators.values():
                estimator.forget(expired)
            if self.labels:
                self.labels.forget(expired)

    def _closing(self, index: int, pane: Cells, window: Cells) -> Closing:
        if self.labels is None:
            return Closing(index, pane, window, None)
        self.labels.close(index)
        return Closing(index, pane, window, self.labels.history(window.slots))

    def _in_stacks(self, closings: Iterator[Closing]) -> Iterator[list[Closing]]:
        stack, numbers = [], 0
        for closing in closings:
            stack.append(closing)
            numbers += closing.window.rows.size + _NUMBERS_PER_WINDOW
            # With labels, each window needs the estimates of those before it.
            if numbers > _NUMBERS_PER_SOLVE or closing.labels:
                yield stack
                stack, numbers = [], 0
        if stack:
            yield stack

    def _solve(
        self, closings: list[Closing], end_times: list[int], is_new: bool = True
    ) -> Iterator[Solved]:
        plan, names = self._plan, self.slots.state.keys
        rows = np.concatenate([closing.window.rows for closing in closings])
        keys = [names[slot] for closing in closings for slot in closing.window.slots.tolist()]
        references = list(map(plan.reference_of, keys)) if plan.model.segments else []
        own: dict[SegmentReference, list[int]] = {}
        for row, reference in enumerate(references):
            if reference:
                own.setdefault(reference, []).append(row)
        stack, records = Stack(closings, rows, own, is_new), rows[:, RECORDS]

        estimates: dict[str, Estimate] = {}
        for key, estimator in self._estimators.items():
            estimates[key] = estimator.estimate(stack, estimates)
        diagnosis = diagnose(estimates, records)
        primary, uncertainty = choose_primary(plan.ranked, estimates, records, self._stand_in)
        evidence, (residual, own_residual, _) = diagnosis.evidence(estimates, primary), diagnosis

        size, step = self._window.size, self._window.stride.amount
        for (closing, part), end_time in zip(stack.each(), end_times, strict=True):
            start, end = self.timeline.bounds(index := closing.pane_index)
            yield Solved(
                pane=Pane(index, index * step, closing.pane),
                start=start,
                end=end,
                is_time=size.is_time,
                end_time=end_time,
                complete=size.is_time or end >= size.amount,
                slots=closing.window.slots,
                segments=keys[part],
                references=references[part],
                tallies=rows[part],
                records=records[part],
                estimates={key: estimate.shown(part) for key, estimate in estimates.items()},
                residual=residual[part] if residual else None,
                own_residual=own_residual[part] if own_residual else None,
                primary=primary[part],
                evidence=evidence[part],
                uncertainty=uncertainty[part],
                truth=plan.layout.tallies(rows[part], TRUTH) if plan.with_truth else None,
            )


def _faults(batch: Batch, reason: Reason, why: str) -> Faults:
    found = zip(batch.rows.tolist(), batch.ts.tolist(), strict=True)
    return {row: Fault(reason, f"its time is {rfc3339(ts)}, and {why}") for row, ts in found}
