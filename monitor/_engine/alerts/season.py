"""What is usual at each time of the day or week."""

from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.clock import DAY, EPOCH, MINUTE
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import Cells, Table

# A row has these, and then the weighted sums of its values.
_WEIGHT, _CYCLES, _FIRST, _LAST, _SUMS = range(5)


class Phase(NamedTuple):
    position: int
    cycle: int


class Season:
    """Averages some values over the first cycles, by slot and by phase. Its table is stored."""

    def __init__(self, plan: Plan, table: Table, width: int) -> None:
        config = plan.config
        length = plan.config.alerts.season
        assert length
        self.table = table
        self._width = width
        self._zone = ZoneInfo(config.timezone)
        self._bin = 15 * MINUTE if length == DAY else 30 * MINUTE
        self._bins = length // self._bin
        self._cycles = config.alerts.learn_windows

    def phase(self, moment: int, step: float) -> Phase:
        """Windows that end within half a ``step`` of each other are in the same phase, so one
        that a change of the clocks has moved by an hour finds what was learnt before."""
        offset = (EPOCH + timedelta(microseconds=moment)).astimezone(self._zone).utcoffset()
        own = round((moment + (offset or timedelta()) // timedelta(microseconds=1)) / self._bin)
        reach = min(int((step - 1) / 2 / self._bin), self._bins // 2)
        near = (own + sign * gap for gap in range(reach + 1) for sign in (1, -1))
        chosen = next((n for n in near if self._position(n) in self.table), own)
        return Phase(self._position(chosen), chosen // self._bins)

    def _position(self, number: int) -> int:
        return self._bins + number % self._bins  # days and weeks have none in common

    def expected(self, phase: Phase, slots: Ints) -> tuple[Floats, Floats]:
        """The mean values, and the cycles behind them. They are NaN during the first cycle."""
        rows = self._rows(phase, slots)
        known = (rows[:, _CYCLES] > 0) & (rows[:, _FIRST] < phase.cycle)
        weight = np.where(known, rows[:, _WEIGHT], np.nan)[:, None]
        return rows[:, _SUMS:] / weight, np.where(known, rows[:, _CYCLES], np.nan)[:, None]

    def learn(self, phase: Phase, slots: Ints, values: Floats, weights: Floats) -> None:
        rows = self._rows(phase, slots)
        is_new = (rows[:, _LAST] != phase.cycle) | (rows[:, _CYCLES] == 0)
        taken = (rows[:, _CYCLES] + is_new <= self._cycles) & ~np.isnan(values).any(axis=1)
        if taken.any():
            added = np.zeros_like(rows)
            added[:, _WEIGHT] = weights
            added[:, _SUMS:] = weights[:, None] * values
            added[:, _CYCLES] = is_new
            added[:, _LAST] = phase.cycle - rows[:, _LAST]
            added[:, _FIRST] = phase.cycle * (rows[:, _CYCLES] == 0)
            self.table.add(phase.position, Cells(slots[taken], added[taken]))

    def rescale(self, slots: Ints, factors: Floats) -> None:
        """Multiplies what these slots have learnt, which then counts as one cycle's worth."""
        for position, cells in list(self.table.items()):
            old = cells.of(slots)
            new = old.copy()
            cycles = np.maximum(old[:, _CYCLES, None], 1)
            new[:, :_FIRST] /= cycles
            new[:, _SUMS:] *= factors / cycles
            self.table.add(position, Cells(slots, new - old))

    def forget(self, slots: list[int]) -> None:
        self.table.forget(slots)

    def _rows(self, phase: Phase, slots: Ints) -> Floats:
        cells = self.table.get(phase.position)
        return cells.of(slots) if cells else np.zeros((len(slots), _SUMS + self._width))


_LEAST_CYCLES = 2
# A cycle must remove this much of the variation, and more than chance could by these errors.
_MOST_UNLIKENESS = 0.7
_ERRORS = 4.0


def cycle_in(times: Floats, shares: Floats) -> str | None:
    """The season, if any, in a series of estimates: each is much more like the one a cycle before
    than like those at other times. ``shares`` has a row for each time."""
    known = ~np.isnan(shares).any(axis=1)
    times = times[known]
    shares = shares[known]

    def unlikeness(lag: float, fitted: Bools) -> Floats:
        before = np.stack([np.interp(times[fitted] - lag, times, s) for s in shares.T], axis=1)
        return ((shares[fitted] - before) ** 2).mean(axis=0) + 1e-18

    for name, length in (("7d", 7 * DAY), ("1d", DAY)):
        if len(times) < 8 or np.ptp(times) < _LEAST_CYCLES * length:
            continue
        if np.median(np.diff(times)) > length / 3 or (later := times > times[0] + length).sum() < 8:
            continue
        # A week is compared with whole days, so that a daily cycle does not pass for a weekly one.
        lags = np.array([2, 3, 4, 5]) * (DAY if name == "7d" else DAY / 7)
        others = np.mean([unlikeness(lag, later) for lag in lags], axis=0)
        chance = np.exp(-_ERRORS * np.sqrt(2 / later.sum()))
        if (unlikeness(length, later) < min(_MOST_UNLIKENESS, chance) * others).any():
            return name
    return None
