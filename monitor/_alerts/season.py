"""What is usual at each time of the day or week."""

from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.clock import DAY, EPOCH, MINUTE
from monitor._data.cells import Cells, Table
from monitor._plan.plan import Plan

# A row has these, and then the weighted sums of its values.
_WEIGHT, _CYCLES, _FIRST, _LAST, _SUMS = range(5)


class Phase(NamedTuple):
    position: int
    cycle: int


class Season:
    """Averages some values over the first cycles, by row and by phase. Its table is stored."""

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
        """The phase of a window's end. Ends within half a ``step`` of each other share one, so a
        window that a change of the clocks has moved by an hour finds what was learnt before."""
        offset = (EPOCH + timedelta(microseconds=moment)).astimezone(self._zone).utcoffset()
        nearest = round((moment + (offset or timedelta()) // timedelta(microseconds=1)) / self._bin)
        reach = min(int((step - 1) / 2 / self._bin), self._bins // 2)
        near = (nearest + sign * gap for gap in range(reach + 1) for sign in (1, -1))
        chosen = next((n for n in near if self._position(n) in self.table), nearest)
        return Phase(self._position(chosen), chosen // self._bins)

    def _position(self, number: int) -> int:
        return self._bins + number % self._bins  # days and weeks have none in common

    def expected(self, phase: Phase, rows: Ints) -> tuple[Floats, Floats]:
        """The mean values, and the cycles behind them. They are NaN during the first cycle."""
        sums = self._sums(phase, rows)
        known = (sums[:, _CYCLES] > 0) & (sums[:, _FIRST] < phase.cycle)
        weight = np.where(known, sums[:, _WEIGHT], np.nan)[:, None]
        return sums[:, _SUMS:] / weight, np.where(known, sums[:, _CYCLES], np.nan)[:, None]

    def learn(self, phase: Phase, rows: Ints, values: Floats, weights: Floats) -> None:
        sums = self._sums(phase, rows)
        is_new = (sums[:, _LAST] != phase.cycle) | (sums[:, _CYCLES] == 0)
        taken = (sums[:, _CYCLES] + is_new <= self._cycles) & ~np.isnan(values).any(axis=1)
        if taken.any():
            added = np.zeros_like(sums)
            added[:, _WEIGHT] = weights
            added[:, _SUMS:] = weights[:, None] * values
            added[:, _CYCLES] = is_new
            added[:, _LAST] = phase.cycle - sums[:, _LAST]
            added[:, _FIRST] = phase.cycle * (sums[:, _CYCLES] == 0)
            self.table.add(phase.position, Cells(rows[taken], added[taken]))

    def rescale(self, rows: Ints, factors: Floats) -> None:
        """Multiply what these rows have learnt, which then counts as one cycle's worth."""
        for position, cells in list(self.table.items()):
            old = cells.of(rows)
            new = old.copy()
            cycles = np.maximum(old[:, _CYCLES, None], 1)
            new[:, :_FIRST] /= cycles
            new[:, _SUMS:] *= factors / cycles
            self.table.add(position, Cells(rows, new - old))

    def copy_of(self, rows: Ints) -> Floats:
        """For each phase: its position, and then all that these rows have learnt of it."""
        return np.array([[at, *cells.of(rows).ravel()] for at, cells in self.table.items()])

    def is_copy(self, numbers: Floats, rows: int) -> bool:
        length = 1 + rows * (_SUMS + self._width)
        positions = np.arange(self._bins, 2 * self._bins)
        return len(numbers) % length == 0 and bool(np.isin(numbers[::length], positions).all())

    def take(self, rows: Ints, copy: Floats) -> None:
        self.forget(rows)
        for phase in copy.reshape(-1, 1 + len(rows) * (_SUMS + self._width)):
            if phase[1:].any():
                self.table.add(int(phase[0]), Cells(rows, phase[1:].reshape(len(rows), -1)))

    def forget(self, rows: Ints) -> None:
        self.table.forget(rows)

    def _sums(self, phase: Phase, rows: Ints) -> Floats:
        cells = self.table.get(phase.position)
        return cells.of(rows) if cells else np.zeros((len(rows), _SUMS + self._width))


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
