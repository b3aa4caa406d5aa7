"""Takes placed records, tallies and labels through the stages, and says what that did."""

import sqlite3
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, starmap
from logging import WARNING
from math import inf
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._base.clock import MINUTE
from monitor._base.logs import log
from monitor._base.state import States
from monitor._data.alerts import Moment
from monitor._data.answers import Label, LabelRemarks
from monitor._data.batch import Batch, SegmentKey, Segments
from monitor._data.cells import Cells, Summer, by_bucket, summing
from monitor._data.counters import Counters
from monitor._data.figures import Figures
from monitor._data.label_rows import NO_PANE
from monitor._data.rows import WHOLE
from monitor._estimate.window import Pane, SolvedWindow
from monitor._labels.labels import Labels
from monitor._labels.simulation import Simulation
from monitor._periods.book import Periods
from monitor._plan.layout import RECORDS
from monitor._plan.plan import Plan
from monitor._stream.clock import StreamClock
from monitor._stream.history import History
from monitor._stream.step import Step
from monitor._stream.windows import Closing, Windows
from monitor._tally.panes import Panes
from monitor._tally.segments import OVERFLOW, Slots
from monitor._tally.timeline import Admitted, Placement, Timeline

IDLE_WINDOWS = 10
"""A segment is forgotten after this many windows without a record."""
_NUMBERS_PER_STEP = 1 << 18
_BIASED = (
    "the labelled records' scores do not look like the stream's, so they are not a random sample "
    "and the blend leaves them out. Review a random sample, or send each audit_probability."
)


class _Count(NamedTuple):
    """Admitted records are to be counted, from one on."""

    admitted: Admitted
    start: int
    now: int


class _Close(NamedTuple):
    """The panes before one are to close."""

    before: int
    placement: Placement | None = None
    """For count windows: that of the records which filled them."""


class _Finish(NamedTuple):
    """The input has ended inside the window that would end with this pane."""

    pane: int


class Engine:
    """Every change to a stream is a call here. It reads no input, and does no output."""

    def __init__(
        self,
        plan: Plan,
        db: sqlite3.Connection,
        states: States,
        counters: Counters,
        clock: StreamClock,
        simulation: Simulation | None,
        history: History | None,
    ) -> None:
        self._plan = plan
        self._window = plan.config.window
        self._counters = counters
        self._clock = clock
        self._simulation = simulation
        self.history = history
        self.timeline = Timeline(self._window, states)
        self.slots = Slots(len(plan.config.segment_by), plan.slots, states)
        self.panes = Panes(plan, states)
        self.periods = Periods(plan, db, states, clock)
        self.labels = Labels(plan, db, states, counters, self.slots, self.periods, simulation)
        self._windows = Windows(plan, states, self.timeline, self.slots, self.labels)
        self.alerts = self._windows.alerts
        self._is_stepwise = bool(plan.config.audit or plan.versions[1:])
        """Whether each window must be solved before the next records are tallied."""
        self._idle_panes = IDLE_WINDOWS * self._window.panes
        self._due = deque[_Count | _Close | _Finish]()
        self.solved: SolvedWindow | None = None
        self.latest: Figures | None = None
        """The last window that closed, by row and as it is shown."""
        self.primary = plan.main.ranked[0]
        """The whole stream's last primary method."""
        self._edits = 0
        self._is_outdated = False
        self._settled = tuple[int, ...]()
        self.settlings = 0
        """How often ``settle`` has had something to do."""
        self._was_biased = False

    @property
    def revision(self) -> tuple[int, ...]:
        """It differs whenever the stepwise states may, or a period may have closed."""
        quarter = self.timeline.settled // (15 * MINUTE) if self._plan.config.periods else 0
        return self.timeline.frontier, self._edits, quarter

    @property
    def has_stepped(self) -> bool:
        """Whether a period may have come to its end since ``settle``."""
        return self._settled != self.revision

    def edited(self) -> None:
        """Note a change that came with no pane."""
        self._edits += 1
        self._is_outdated = True

    def resume(self) -> None:
        """Work out again what follows from a state that has been restored."""
        self.slots.reindex()
        self.panes.recompute()
        self.alerts.resume()
        self.periods.resume()
        self.labels.resume(self._clock.now())
        self._unlist_final(-inf, self.periods.ledger.final_until)
        self._was_biased = self.labels.is_biased
        self.edited()

    def rewind(self, now: int) -> None:
        """Open the panes from ``now`` on again. No record is lost."""
        self.timeline.rewind(now)
        if self._window.size.is_time:
            self.panes.reopen(self.timeline.frontier)
            if self.labels.windows:
                self.labels.windows.reopen()
            if self.history:
                self.history.rewind(self.timeline.frontier)
        self.periods.ledger.reopen(now)
        self.alerts.shared.rewind(now)
        self.edited()

    def count(self, admitted: Admitted, now: int) -> Step:
        """Count records, and close the windows that they end."""
        if len(admitted.batch):
            self._due += self._work_from(admitted, 0, now)
        return self.go_on()

    def _work_from(self, admitted: Admitted, start: int, now: int) -> list[_Count | _Close]:
        """A record that moves time on comes after the windows that it closes, as if a tick had
        closed them. One that fills a count window is in it."""
        count = _Count(admitted, start, now)
        if self._window.size.is_time:
            return [_Close(int(admitted.placement.frontier[start])), count]
        return [count]

    def _count_run(self, admitted: Admitted, start: int, now: int) -> list[_Count | _Close]:
        """Count the records that need no window to close first, and give the work that is left."""
        frontier = admitted.placement.frontier
        is_time = self._window.size.is_time
        first_open = int(frontier[start] if is_time else admitted.placement.panes[start])
        last_open: float = first_open if self._is_stepwise else inf
        if self._plan.slots > 1:  # no segment may be due to expire meanwhile
            oldest = min(self.slots.oldest_pane, first_open)
            last_open = min(last_open, max(oldest + self._idle_panes, first_open))
        stop = min(
            int(np.searchsorted(frontier, last_open, "right")) + (not is_time), len(frontier)
        )
        self._count(admitted.batch[start:stop], admitted.placement.panes[start:stop], now)
        rest = self._work_from(admitted, stop, now) if stop < len(frontier) else []
        return [_Close(int(frontier[stop - 1]), admitted.placement), *rest]

    def count_late(self, batch: Batch, now: int, is_again: bool = False) -> None:
        """Count records in their periods alone. Those that come again have had their chance of
        review."""
        summer = partial(self._plan.layout.sums, batch)
        self._tally_days(batch.ts, batch.segments, summer, batch.count)
        self._sample(batch, np.full(len(batch), NO_PANE), None, now, is_again)

    def merge(self, starts: Ints, segments: Segments | None, sums: Floats) -> tuple[Bools, Bools]:
        """Add tallies that were made elsewhere. It says which were in time for their windows, and
        which only for their periods. Nothing closes."""

        def summer(chosen: Bools) -> Summer:
            return summing(sums[chosen].reshape(-1, sums.shape[-1]), sums.shape[1])

        panes = starts // self._window.stride.amount
        records = sums[:, 0, RECORDS]
        is_timely = panes >= self.timeline.frontier
        is_late = np.zeros_like(is_timely)
        if self._plan.config.periods and not is_timely.all():
            is_late = ~is_timely & self.periods.take_records(starts)
        if is_late.any():
            self._tally_days(
                starts[is_late], segments and segments[is_late], summer(is_late), records[is_late]
            )
        if is_timely.any():
            self.timeline.begin(int(starts[is_timely].min()))
            of_timely = (starts[is_timely], segments and segments[is_timely], summer(is_timely))
            self._tally(panes[is_timely], *of_timely, records[is_timely])
        return is_timely, is_late

    def label(self, labels: Sequence[Label], is_posted: bool) -> LabelRemarks:
        """Take labels that came apart from their records. ``settle`` shows their effect."""
        assert self.labels.windows
        is_open = self.periods.take_labels
        remarks = self.labels.joiner.join(labels, self._clock.now(), is_open, is_posted)
        self.labels.windows.judge()
        self.labels.judge()
        remarks.warnings.extend({doubt.message for doubt in self.labels.gate.state.doubts.values()})
        self._warn_if_biased()
        self._is_outdated = True
        return remarks

    def advance(self, moment: int) -> Step:
        """Close time windows as if a record of this time had come."""
        self._due.append(_Close(self.timeline.advance(moment)))
        return self.go_on()

    def finish(self) -> Step:
        """End the input: close the windows held back for lateness, and then the unfinished one."""
        panes = self.panes.state
        size = self._window.size
        if panes.open or (not size.is_time and 0 < self.timeline.state.seen < size.amount):
            last = max(panes.open or panes.closed)
            self._due += [_Close(last), _Finish(last)]
        return self.go_on()

    def go_on(self) -> Step:
        """Do the work that is due, or as much of it as one step may."""
        closed: list[Figures] = []
        unsolved: list[Closing] = []

        def solve() -> None:
            closed.extend(starmap(self._keep_latest, self._windows.close(unsolved)))
            unsolved.clear()

        size = 0
        while self._due and size < _NUMBERS_PER_STEP:
            match self._due.popleft():
                case _Count() as due:
                    self._due.extendleft(reversed(self._count_run(*due)))
                case _Close() as due if self.slots.oldest_pane < self._idle_before(due):
                    self._due.appendleft(due)
                    solve()
                    self._windows.forget(self.slots.expire(self._idle_before(due)))
                    if self.latest:  # whether or not this batch closes another window
                        self.alerts.active.date_events(self.latest.moment)
                case _Close() as due if closing := self._next_closing(due):
                    self._due.appendleft(due)
                    size += closing.size
                    unsolved.append(closing)
                    if self._is_stepwise:
                        solve()
                case _Finish(pane):
                    solve()
                    closed.append(self._unfinished(pane))
        solve()
        self._warn_if_biased()
        events = [event for x in closed if x.window for event in x.window.events]
        incidents = self.history.add(closed, self._clock.now()) if self.history else []
        return Step(closed, events, incidents, has_more=bool(self._due))

    def _idle_before(self, due: _Close) -> int:
        """Segments with no record since this pane expire before the next one closes, however far
        time has moved at once."""
        pane = self.panes.due_before(due.before)
        return (due.before if pane is None else pane) - self._idle_panes

    def _count(self, batch: Batch, panes: Ints, now: int) -> None:
        summer = partial(self._plan.layout.sums, batch)
        slots = self._tally(panes, batch.ts, batch.segments, summer, batch.count)
        self.alerts.unknown_versions.note(batch, panes)
        self._sample(batch, panes, slots, now)

    def _sample(
        self, batch: Batch, panes: Ints, slots: Ints | None, now: int, is_again: bool = False
    ) -> None:
        if not self.labels.needs_records:
            return
        for part, rows in self.labels.parts_of(batch):
            of_part = None if slots is None else slots[rows]
            sample = self.labels.sample(part, panes[rows], of_part, now, is_again)
            if self._plan.config.periods and self.labels.expectations:
                sample = self.periods.add_guesses(sample, self.labels.expectations.raw_problems())
            self.labels.count(sample, now)
        if batch.ts.min() < self.periods.ledger.final_until:  # as after a restore
            self._unlist_final(int(batch.ts.min()), int(batch.ts.max()) + 1)

    def _tally(
        self,
        panes: Ints,
        ts: Ints,
        segments: Segments | None,
        summer: Summer,
        records: Array | None = None,
    ) -> Ints | None:
        """Add records to their panes and days, and give their slots. One tally serves both, unless
        the windows have had to pool segments that a day may have room for."""
        slots = None if segments is None else self.slots.assign(segments, panes)
        is_pooled = slots is not None and (slots == OVERFLOW).any()
        has_days = bool(self._plan.config.periods)
        days = self.periods.calendar.days(ts) if has_days and not is_pooled else None
        overflow = OVERFLOW * self._plan.index.problems
        for day, cells in self.panes.add(panes, days, slots, summer):
            if days is not None:
                self._add_to_day(day, cells, self.slots.state.keys)
            if len(cells.rows) > overflow and cells.rows[overflow] == overflow:
                self._counters.overflowed += int(cells.sums[overflow, RECORDS])
        if days is not None:
            self.periods.note_times(ts, records)
        elif has_days:
            self._tally_days(ts, segments, summer, records)
        return slots

    def _tally_days(
        self, ts: Ints, segments: Segments | None, summer: Summer, records: Array | None = None
    ) -> None:
        self.periods.note_times(ts, records)
        slots = None
        keys = {}
        if segments is not None:  # in order of arrival, since a day has room for only so many
            codes = list(dict.fromkeys(segments.codes.tolist()))
            keys = {slot: segments.keys[code] for slot, code in enumerate(codes, 1)}
            of_code = np.zeros(len(segments.keys), dtype=np.int64)
            of_code[codes] = list(keys)
            slots = of_code[segments.codes]
        for day, cells in by_bucket(self.periods.calendar.days(ts), slots, summer):
            self._add_to_day(day, cells, keys)

    def _add_to_day(self, day: int, cells: Cells, keys: Mapping[int, SegmentKey]) -> None:
        slots = self._plan.index.slots_of(cells.rows)[1:].tolist()
        self.periods.add_tallies(day, cells, [keys[slot] for slot in slots])

    def _next_closing(self, due: _Close) -> Closing | None:
        """Close panes, up to the next whose window is to be solved.

        A daemon shows only its last window, so without a sink it skips others that go unjudged.
        """
        shows_all = not self.history or self._plan.config.sink
        step = self._window.stride.amount
        while (pane := self.panes.due_before(due.before)) is not None:
            cells = self.panes.close(pane)
            self.labels.close(pane)
            is_judged = not self.panes.is_in_gap(pane)
            if not (is_judged or pane + 1 == due.before or shows_all):
                continue
            end_time = (pane + 1) * step
            if due.placement and not self._window.size.is_time:
                filled = np.searchsorted(due.placement.frontier, pane + 1)
                end_time = int(due.placement.newest[filled])
            self.panes.state.last = (pane, end_time)
            return self._closing(pane, cells, self.panes.window(), end_time, is_judged)
        return None

    def _closing(
        self, pane: int, cells: Cells, window: Cells, end_time: int, is_judged: bool
    ) -> Closing:
        newest = Pane(pane, pane * self._window.stride.amount, cells)
        truth = self.labels.truth.of(window.rows) if self.labels.truth else None
        return Closing(newest, window, end_time, is_judged, truth)

    def _keep_latest(self, window: SolvedWindow, figures: Figures) -> Figures:
        self.solved = window
        self.latest = figures
        self._counters.waiting_since = None
        return figures

    def _unfinished(self, pane: int) -> Figures:
        cells = self.panes.unfinished(pane)
        self.labels.close(pane)
        closing = self._closing(pane, cells, cells, self.timeline.state.newest or 0, False)
        (window,) = self._windows.solve([closing], is_new=True)
        window = replace(window, is_complete=True)
        is_all = self._window.is_all
        judgement = self.alerts.judge(window) if is_all else self.alerts.describe(window)
        figures = self._windows.figures(window, judgement, closing.truth, is_partial=not is_all)
        return self._keep_latest(window, figures)

    def _warn_if_biased(self) -> None:
        if self.labels.is_biased and not self._was_biased:
            log(WARNING, "audit_biased", _BIASED, stream=self._plan.name)
        self._was_biased = self.labels.is_biased

    def note_finals(self) -> None:
        """Take the records whose periods have all become final off the lists."""
        self._unlist_final(-inf, self.periods.ledger.final_until)
        self.edited()

    def _unlist_final(self, start: float, end: float) -> None:
        if listed := self.labels.queue.between(start, end):
            is_open = self.periods.take_labels(np.array([entry.ts for entry in listed.values()]))
            self.labels.queue.drop(compress(listed, ~is_open))

    def settle(self) -> Step:
        """Bring what readers see up to all that has come: the periods, and the latest window."""
        if not (self.periods.ledger.is_outdated or self._is_outdated or self.has_stepped):
            return Step()
        self.settle_periods()
        self._settled = self.revision
        self.settlings += 1
        is_outdated = self._is_outdated
        self._is_outdated = False
        if not self.history:
            return Step()
        if is_outdated:
            self._solve_latest_again()
        if self.latest:
            self.latest = replace(self.latest, alerts=self.alerts.active.firing())
            self.primary = self.latest.primary_of(WHOLE) or self.primary
        at = Moment(self.latest.moment.end if self.latest else 0, self._clock.now())
        events = self.alerts.active.take_events(at)
        incidents = self.history.follow(
            self.latest, self.alerts.active.firing(), events, at, at.time
        )
        return Step(events=events, incidents=incidents)

    def end_periods(self) -> None:
        """Close the periods that end by the last record. A simulation's are then final."""
        moment = self.timeline.state.newest or 0
        self.periods.ledger.settle(self.periods.reader, moment, at_once=True)
        if self._simulation:
            self.periods.ledger.finalise(inf)
        self.settlings += 1

    def settle_periods(self, at_once: bool = False) -> None:
        ledger = self.periods.ledger
        if ledger.is_outdated:
            self.edited()
        ledger.settle(self.periods.reader, self.timeline.settled, at_once or not self.history)
        if self.history:
            self.periods.drop_old_days()

    def _solve_latest_again(self) -> None:
        """Solve the last window with what has come since. Its alerts are not judged again."""
        self.solved = None
        self.latest = None
        if self.panes.state.last:
            pane, end_time = self.panes.state.last
            cells = self.panes.window()
            closing = self._closing(pane, cells, cells, end_time, is_judged=False)
            (self.solved,) = self._windows.solve([closing], is_new=False)
            self.latest = self._windows.figures(self.solved, self.alerts.describe(self.solved))
