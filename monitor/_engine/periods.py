"""Keeps sums by calendar day. They depend on neither the window nor, once solved, the model."""

import msgspec
import numpy as np

from mlquantify.audit import survey_rows
from mlquantify.typing import Floats, Ints
from monitor._clock import DAY
from monitor._engine.calendar import Calendar, day_start, figures_of
from monitor._engine.layout import RECORDS
from monitor._engine.panes import ONLY_WHOLE, Cells, Table, by_pane, numbered, summing
from monitor._engine.plan import Plan
from monitor._engine.segments import Slots, SlotsState
from monitor._engine.solving import Solving
from monitor._records import Batch, Segments
from monitor._state import State

DAYS_KEPT = 431
"""So that every month which reaches into the last 400 days is whole."""


class PeriodsState(State):
    """Its tables are by day, and its slots are its own, since they outlast the windows'."""

    slots: SlotsState
    open: Table = msgspec.field(default_factory=Table)
    """Rows of tallies, until the day has ended and they are solved into ``figures``."""
    figures: Table = msgspec.field(default_factory=Table)
    expected: Table = msgspec.field(default_factory=Table)
    labels: Table = msgspec.field(default_factory=Table)
    biased: set[int] = set()
    """The days whose labels did not look like a random sample."""
    unjudged: set[int] = set()
    newest: int = 0


class Periods:
    def __init__(self, plan: Plan, solving: Solving, window_slots: Slots) -> None:
        self._plan, self._solving, self._window_slots = plan, solving, window_slots
        self._zone, self.slots = (
            plan.config.timezone,
            Slots(len(plan.config.segment_by), plan.slots),
        )
        self.state = PeriodsState(self.slots.state)

    def days(self, ts: Ints) -> Ints:
        """The local day of each time."""
        near, at = numbered(utc := ts // DAY)
        starts = np.array(
            [[day_start(day + i, self._zone) for i in (0, 1)] for day in near.tolist()]
        )
        return utc + (ts >= starts[at, 1]) - (ts < starts[at, 0])

    def add(self, day: int, cells: Cells) -> None:
        """Takes tallies that are by the windows' slots."""
        if len(cells.slots) > 1:
            keys = [self._window_slots.state.keys[slot] for slot in cells.slots[1:].tolist()]
            days = np.full(len(keys), day)
            slots = self.slots.assign(Segments(np.arange(len(keys)), keys), days)
            ((_, cells),) = by_pane(days, slots, summing(cells.rows[1:]))
        self.state.open.add(day, cells)

    def expect(self, batch: Batch) -> None:
        assert batch.expected is not None
        chosen = np.zeros(len(batch)) if batch.rank is None else 1.0 * (batch.rank < 1)
        self._file(
            self.state.expected, batch, np.vstack([chosen, batch.amounts * batch.expected.T]).T
        )

    def label(self, batch: Batch, sign: int) -> None:
        if batch.expected is not None and len(batch := batch[~np.isnan(batch.expected[:, 0])]):
            assert batch.expected is not None
            assert batch.label is not None
            rows = survey_rows(batch.expected, batch.label, batch.weights, batch.amounts)
            self.state.unjudged.update(self._file(self.state.labels, batch, sign * rows))

    def _file(self, table: Table, batch: Batch, rows: Floats) -> list[int]:
        slots = self.slots.find(batch.segments) if batch.segments else None
        found = dict(by_pane(self.days(batch.ts), slots, summing(rows)))
        for day, cells in found.items():
            table.add(day, cells)
        return list(found)

    def close(self, moment: int, biased: bool) -> None:
        """Called as a pane closes. Solves the days that have ended, and drops the oldest."""
        state = self.state
        state.biased = state.biased | state.unjudged if biased else state.biased - state.unjudged
        state.unjudged, state.newest = set(), max(state.newest, moment)
        for day in sorted(day for day in state.open if day_start(day + 1, self._zone) <= moment):
            state.figures.add(day, self._solved(day))
            state.open.take(day)
            if (
                self._plan.is_live and len(state.figures) > DAYS_KEPT
            ):  # counted, since clocks can err
                self._drop_before(sorted(state.figures)[-DAYS_KEPT])

    def _drop_before(self, first: int) -> None:
        for table in (self.state.figures, self.state.expected, self.state.labels):
            for day in [day for day in table if day < first]:
                table.take(day)
        self.state.biased &= self.state.labels.keys()
        self.slots.expire(first)

    def forget_segments(self) -> None:
        state = self.state
        for table in (state.open, state.figures, state.expected, state.labels):
            for day, cells in list(table.items()):
                table.put(day, Cells(ONLY_WHOLE, cells.rows[:1]))

    def _solved(self, day: int) -> Cells:
        cells = self.state.open[day]
        keys = [self.state.slots.keys[slot] for slot in cells.slots.tolist()]
        slots = self._window_slots.find(Segments(np.arange(len(keys)), keys))
        found = self._solving.aside(Cells(slots, cells.rows), keys)
        return Cells(cells.slots, figures_of(cells.rows[:, RECORDS], found))

    def calendar(self, settled: int, biased: bool) -> Calendar:
        """As things stand. No record from before ``settled`` is still expected."""
        state, figures = self.state, Table(self.state.figures)
        for day in state.open:
            figures.add(day, self._solved(day))
        left_out = state.biased | state.unjudged if biased else state.biased
        labels = {day: cells for day, cells in state.labels.items() if day not in left_out}
        tables = (figures, dict(state.expected), labels)
        return Calendar(self._plan, dict(state.slots.keys), *tables, max(settled, state.newest))
