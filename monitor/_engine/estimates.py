"""Solves tally rows with each of a stream's methods."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mlquantify import IntervalSolver, Tally
from mlquantify.matching._residual import Residual
from mlquantify.matching._weighted import WeightedSolver
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._audit.auditor import Auditor
from monitor._engine.layout import RECORDS
from monitor._engine.table import Cells
from monitor._model.methods import AUDITED
from monitor._model.model import SegmentReference
from monitor._model.precision import stand_in_uncertainty

if TYPE_CHECKING:  # a plan checks its alert settings, and alerts read estimates
    from monitor._plan import Plan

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
    def __init__(self, plan: "Plan") -> None:
        self._plan, self._layout, self._k = plan, plan.layout, len(plan.model.classes)
        self._least, self._confidence = plan.config.window.least_records, plan.config.confidence
        self._stand_in = stand_in_uncertainty(plan.model)

    def estimate(self, rows: Floats, own: Mapping[SegmentReference, list[int]]) -> Estimates:
        """``own`` has the rows that each segment's reference solves."""
        found = {
            key: self._solve(self._layout.tallies(rows, key), key, own)
            for key in self._plan.methods
        }
        primary, uncertainty = self._primary(rows[:, RECORDS], found)
        residual = found["wmm"].residual if "wmm" in found else None
        estimates = {key: solved.estimate for key, solved in found.items()}
        return Estimates(rows[:, RECORDS], estimates, primary, uncertainty, residual)

    def with_audit(self, estimates: Estimates, auditor: Auditor, window: Cells) -> Estimates:
        scores = self._layout.tallies(window.rows, AUDITED)
        labels, found = auditor.estimate(window.slots, scores, scores.count >= self._least)
        solved = ~np.isnan(found.shares[:, 0])
        bounds = np.stack(found.interval(self._confidence), axis=-1)
        methods = {**estimates.methods, AUDITED: Estimate(labels, solved, found.shares, bounds)}
        if self._plan.ranked[0] != AUDITED:
            return replace(estimates, methods=methods)
        primary = np.where(solved, len(methods) - 1, NO_METHOD)
        return replace(estimates, methods=methods, primary=primary, uncertainty=found)

    def _primary(self, records: Floats, found: dict[str, Solved]) -> tuple[Ints, Uncertainty]:
        primary, merged = np.full(len(records), NO_METHOD), None
        for key in (key for key in self._plan.ranked if key in found):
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

    def _solve(self, tallies: Tally, key: str, own: Mapping[SegmentReference, list[int]]) -> Solved:
        enough, n = tallies.count >= self._least, len(tallies.count)
        pooled, work = enough.copy(), []
        for reference, rows in own.items():
            if key in reference.solvers:
                work.append((reference.solvers[key], np.array(rows)[enough[rows]]))
                pooled[rows] = False
        work.append((self._plan.methods[key].solver, np.flatnonzero(pooled)))
        shares, uncertainty, residual = np.full((n, self._k), np.nan), None, None
        for solver, chosen in ((solver, chosen) for solver, chosen in work if len(chosen)):
            part = tallies if len(chosen) == n else tallies[chosen]
            if isinstance(solver, WeightedSolver):
                errors, leftover = solver.analyse(part)
                residual = leftover if part is tallies else leftover.placed(chosen, residual or n)
            elif isinstance(solver, IntervalSolver):
                errors = solver.uncertainty(part)
            else:
                shares[chosen] = solver.solve(part)
                continue
            uncertainty = errors if part is tallies else errors.placed(chosen, uncertainty or n)
        if uncertainty is None:
            return Solved(Estimate(tallies.count, enough, shares))
        bounds = np.stack(uncertainty.interval(self._confidence), axis=-1)
        estimate = Estimate(tallies.count, enough, uncertainty.shares, bounds)
        return Solved(estimate, uncertainty, residual)
