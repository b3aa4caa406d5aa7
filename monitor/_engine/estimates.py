"""Solves tally rows with each of a stream's methods."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mlquantify import IntervalSolver, Tally
from mlquantify._types import Bools, Floats, Ints
from mlquantify._uncertainty import Uncertainty
from mlquantify.matching._residual import Residual
from mlquantify.matching._weighted import WeightedSolver
from monitor._config.stream import StreamConfig
from monitor._engine.layout import RECORDS, Layout
from monitor._model.methods import PREFERENCE
from monitor._model.model import Method, Model
from monitor._model.precision import stand_in_uncertainty

NO_METHOD = -1


@dataclass(frozen=True, eq=False)
class Estimate:
    """One method's results for some rows. They are NaN where it had too few records."""

    records: Floats
    solved: Bools
    shares: Floats
    bounds: Floats | None = None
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
    uncertainty: Uncertainty
    """Of the primary method."""
    residual: Residual | None

    def __getitem__(self, rows: slice) -> "Estimates":
        return Estimates(
            self.records[rows],
            {key: estimate[rows] for key, estimate in self.methods.items()},
            self.primary[rows],
            self.uncertainty[rows],
            None if self.residual is None else self.residual[rows],
        )

    def primary_of(self, row: int) -> str | None:
        return None if self.primary[row] == NO_METHOD else list(self.methods)[self.primary[row]]


@dataclass(frozen=True, eq=False)
class Solved:
    estimate: Estimate
    uncertainty: Uncertainty | None = None
    residual: Residual | None = None


class Estimator:
    def __init__(
        self, model: Model, methods: Mapping[str, Method], layout: Layout, config: StreamConfig
    ) -> None:
        self._methods, self._layout, self._k = methods, layout, len(model.classes)
        self._least, self._confidence = config.window.least_records, config.confidence
        self._stand_in = stand_in_uncertainty(model)
        self.ranked = [key for key in PREFERENCE if key in methods]

    def estimate(self, rows: Floats) -> Estimates:
        found = {key: self._solve(self._layout.tallies(rows, key), key) for key in self._methods}
        primary, uncertainty = self._primary(rows[:, RECORDS], found)
        residual = found["wmm"].residual if "wmm" in found else None
        estimates = {key: solved.estimate for key, solved in found.items()}
        return Estimates(rows[:, RECORDS], estimates, primary, uncertainty, residual)

    def _primary(self, records: Floats, found: dict[str, Solved]) -> tuple[Ints, Uncertainty]:
        primary, merged = np.full(len(records), NO_METHOD), None
        for key in self.ranked:
            estimate = found[key].estimate
            fits = estimate.solved & (2 * estimate.records >= records) & (primary == NO_METHOD)
            if not fits.any():
                continue
            primary[fits] = list(found).index(key)
            uncertainty = found[key].uncertainty or self._borrowed(estimate)
            if fits.all():
                return primary, uncertainty
            merged = uncertainty[fits].placed(fits, merged or len(records))
        return primary, merged or self._stand_in[:0].placed([], len(records))

    def _borrowed(self, estimate: Estimate) -> Uncertainty:
        typical = self._stand_in[np.zeros(len(estimate.records), dtype=int)]
        records = typical.records * estimate.records[:, None]
        return replace(typical, shares=estimate.shares, centre=estimate.shares, records=records)

    def _solve(self, tallies: Tally, key: str) -> Solved:
        enough, solver = tallies.count >= self._least, self._methods[key].solver
        n, shares = len(enough), np.full((len(enough), self._k), np.nan)
        if not enough.any():
            return Solved(Estimate(tallies.count, enough, shares))
        if not isinstance(solver, IntervalSolver):
            shares[enough] = solver.solve(tallies[enough])
            return Solved(Estimate(tallies.count, enough, shares))
        residual = None
        if isinstance(solver, WeightedSolver):
            uncertainty, residual = solver.analyse(tallies[enough])
        else:
            uncertainty = solver._uncertainty(tallies[enough])
        if not enough.all():
            uncertainty = uncertainty.placed(enough, n)
            residual = residual and residual.placed(enough, n)
        bounds = np.stack(uncertainty.interval(self._confidence), axis=-1)
        estimate = Estimate(tallies.count, enough, uncertainty.shares, bounds)
        return Solved(estimate, uncertainty, residual)
