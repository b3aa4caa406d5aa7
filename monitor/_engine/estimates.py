"""Solves tally rows with each of a stream's methods."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlquantify import IntervalSolver
from mlquantify._types import Bools, Floats, Ints
from monitor._config.stream import StreamConfig
from monitor._engine.layout import RECORDS, Layout
from monitor._model.methods import PREFERENCE
from monitor._model.model import Method

NO_METHOD = -1


@dataclass(frozen=True, eq=False)
class Estimate:
    """One method's results for some rows. Shares are NaN where it had too few records."""

    records: Floats
    solved: Bools
    shares: Floats
    bounds: Floats | None
    """Each class's lower and upper bound, if the method has intervals."""

    def __getitem__(self, rows: slice) -> "Estimate":
        bounds = None if self.bounds is None else self.bounds[rows]
        return Estimate(self.records[rows], self.solved[rows], self.shares[rows], bounds)


@dataclass(frozen=True, eq=False)
class Estimates:
    records: Floats
    methods: Mapping[str, Estimate]
    primary: Ints
    """Each row's primary method, as a position in ``methods``."""
    shares: Floats
    """Of the primary method."""

    def __getitem__(self, rows: slice) -> "Estimates":
        methods = {key: estimate[rows] for key, estimate in self.methods.items()}
        return Estimates(self.records[rows], methods, self.primary[rows], self.shares[rows])

    def primary_of(self, row: int) -> str | None:
        return None if self.primary[row] == NO_METHOD else list(self.methods)[self.primary[row]]


class Estimator:
    def __init__(
        self, methods: Mapping[str, Method], layout: Layout, k: int, config: StreamConfig
    ) -> None:
        self._methods, self._layout, self._k = methods, layout, k
        self._least, self._confidence = config.window.least_records, config.confidence
        self.ranked = [key for key in (*PREFERENCE, *methods) if key in methods]

    def estimate(self, rows: Floats) -> Estimates:
        found = {key: self._solve(rows, key) for key in self._methods}
        primary = np.full(len(rows), NO_METHOD)
        shares = np.full((len(rows), self._k), np.nan)
        for key in self.ranked:
            fits = found[key].solved & (2 * found[key].records >= rows[:, RECORDS])
            fits &= primary == NO_METHOD
            primary[fits], shares[fits] = list(found).index(key), found[key].shares[fits]
            if primary.min() != NO_METHOD:
                break
        return Estimates(rows[:, RECORDS], found, primary, shares)

    def _solve(self, rows: Floats, key: str) -> Estimate:
        tallies = self._layout.tallies(rows, key)
        enough = tallies.count >= self._least
        shares = np.full((len(rows), self._k), np.nan)
        solver, bounds = self._methods[key].solver, None
        if enough.any() and isinstance(solver, IntervalSolver):
            uncertainty = solver._uncertainty(tallies[enough])
            shares[enough], bounds = uncertainty.shares, np.full((*shares.shape, 2), np.nan)
            bounds[enough] = np.stack(uncertainty.interval(self._confidence), axis=-1)
        elif enough.any():
            shares[enough] = solver.solve(tallies[enough])
        return Estimate(tallies.count, enough, shares, bounds)
