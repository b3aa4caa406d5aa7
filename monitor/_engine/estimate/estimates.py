"""Three stages over a stack of windows: every method's estimate, the diagnosis, and the primary."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from mlquantify import IntervalSolver, Solver, Tally
from mlquantify.solvers import Residual, SharedWeightsSolver, WeightedSolver
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.state import State
from monitor._engine.correct.labels import LabelHistory
from monitor._engine.estimate import evidence
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.estimate.recall import Recall
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE, Cells
from monitor._model.model import SegmentReference

NO_METHOD = -1
# One window alone shows drift when its residual is this many times its 5% critical value.
_DRIFTED_BEYOND = 2.5
_MOST_CLASSES_APART = 30


class Closing(NamedTuple):
    """What the tally stage knows as a pane closes."""

    pane_index: int
    pane: Cells
    window: Cells
    labels: LabelHistory | None
    is_judged: bool = True
    truth: Floats | None = None


@dataclass(frozen=True, eq=False)
class Stack:
    """Several windows' rows, one under another. Solving them in one call is far cheaper."""

    closings: list[Closing]
    rows: Floats
    own: Mapping[SegmentReference, list[int]]
    """The rows that each segment's own reference solves."""
    least: float
    """The fewest records that get an estimate."""
    is_new: bool = True
    """Unless it is, these windows have been solved before, and nothing is learnt from them."""
    is_alone: bool = False
    """Whether they are no part of the series of windows, so that nothing learnt applies."""

    @cached_property
    def slots(self) -> Ints:
        return np.concatenate([closing.window.slots for closing in self.closings])

    def each(self) -> Iterator[tuple[Closing, slice]]:
        at = 0
        for closing in self.closings:
            yield closing, slice(at, at := at + len(closing.window.slots))


@dataclass(frozen=True, eq=False)
class Estimate:
    """One method's results for a stack's rows. They are NaN where it is not ``solved``."""

    records: Floats
    """What it rests on: the records that it could use, or the labels."""
    covered: Floats
    """The records that it describes."""
    solved: Bools
    shares: Floats
    bounds: Floats | None = None
    """Each class's lower and upper bound, if the method has intervals."""
    uncertainty: Uncertainty | None = None
    residual: Residual | None = None
    evidence: Ints | None = None
    """What each row rests on, if the method can tell."""
    matched: Uncertainty | None = None
    """For the blend: what the scores mean if only the mix has changed."""

    @classmethod
    def of(
        cls,
        records: Floats,
        found: Uncertainty,
        confidence: float,
        residual: Residual | None = None,
    ) -> Self:
        solved = ~np.isnan(found.shares[:, 0])
        ends = found.interval(confidence) if solved.any() else (found.shares, found.shares)
        bounds = np.stack(ends, axis=-1)
        return cls(records, records, solved, found.shares, bounds, found, residual)

    def shown(self, rows: slice) -> "Estimate":
        """Some of the rows, without the working."""
        bounds = None if self.bounds is None else self.bounds[rows]
        columns = self.records[rows], self.covered[rows], self.solved[rows], self.shares[rows]
        return Estimate(*columns, bounds)


class _Solution(NamedTuple):
    shares: Floats
    uncertainty: Uncertainty | None = None
    residual: Residual | None = None


class Estimator:
    """Solves each row's tally by itself. Methods that need more are subclasses."""

    state: State | None = None

    def __init__(self, key: str, plan: Plan) -> None:
        self._key = key
        self._plan = plan
        self._confidence = plan.config.confidence
        self._method = plan.methods.get(key) or plan.model.methods[key]
        self._new_recall = partial(Recall[Any], is_on=plan.slots > 1)
        self._solutions = defaultdict[int, Recall[_Solution]](self._new_recall)

    def forget(self, slots: list[int]) -> None:
        """These slots start afresh."""

    def estimate(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        tallies = self._plan.layout.tallies(stack.rows, self._method)
        enough = tallies.count >= stack.least
        n = len(enough)
        shares = np.full((n, len(self._plan.model.classes)), np.nan)
        uncertainty = residual = kinds = None
        for solver, rows in self._work(stack, enough):
            found = self._solve(solver, tallies[rows])
            shares[rows] = found.shares
            if found.uncertainty:
                uncertainty = found.uncertainty.placed(rows, uncertainty or n)
            if found.residual and isinstance(solver, WeightedSolver | SharedWeightsSolver):
                residual = found.residual.placed(rows, residual or n)
                drifted = found.residual.statistic > _DRIFTED_BEYOND * found.residual.critical(0.05)
                kinds = np.full(n, Evidence.UNCHECKED) if kinds is None else kinds
                kinds[rows] = evidence.of_scores(solver.moments, found.residual, drifted)
        if uncertainty is None:
            return Estimate(tallies.count, tallies.count, enough, shares)
        estimate = Estimate.of(tallies.count, uncertainty, self._confidence, residual)
        return replace(estimate, evidence=kinds)

    def _work(self, stack: Stack, enough: Bools) -> Iterator[tuple[Solver, Ints]]:
        """Each solver, and the rows that it takes."""
        pooled = enough.copy()
        for reference, rows in stack.own.items():
            if self._key in reference.solvers and enough[rows].any():
                pooled[rows] = False
                yield reference.solvers[self._key], np.array(rows)[enough[rows]]
        if self._shared and (segments := pooled & (stack.slots != WHOLE)).any():
            pooled &= ~segments
            yield self._shared, np.flatnonzero(segments)
        if pooled.any():
            yield self._method.solver, np.flatnonzero(pooled)

    @cached_property
    def _shared(self) -> SharedWeightsSolver | None:
        """For the segments on the pooled reference, where solving each alone would be slow."""
        is_wide = self._plan.slots > 1 and len(self._plan.model.classes) > _MOST_CLASSES_APART
        solver = self._method.solver
        return (
            SharedWeightsSolver(solver) if is_wide and isinstance(solver, WeightedSolver) else None
        )

    def _solve(self, solver: Solver, tallies: Tally) -> _Solution:
        def work(rows: Ints | slice) -> _Solution:
            if isinstance(solver, WeightedSolver | SharedWeightsSolver):
                found, residual = solver.analyse(tallies[rows])
                return _Solution(found.shares, found, residual)
            if isinstance(solver, IntervalSolver):
                found = solver.uncertainty(tallies[rows])
                return _Solution(found.shares, found)
            return _Solution(solver.solve(tallies[rows]))

        return self._solutions[id(solver)]([tallies.count, tallies.sums], work)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    residual: Residual | None
    own_residual: Residual | None
    """The same, but where segments have their own references, the whole stream's is by those."""
    evidence: Ints
    """What the scores alone can give an estimate."""

    def __getitem__(self, rows: Any) -> "Diagnosis":
        residual = self.residual and self.residual[rows]
        own = self.own_residual
        own = residual if own is self.residual else own and own[rows]
        return Diagnosis(residual, own, self.evidence[rows])


def evidence_from(scores: Ints, estimates: Mapping[str, Estimate], primary: Ints) -> Ints:
    found = scores.copy()
    for i, estimate in enumerate(estimates.values()):
        if estimate.evidence is not None:
            is_own = np.isin(estimate.evidence, [Evidence.LABELS, Evidence.UNCORRECTED])
            found = np.where(is_own & (primary == i), estimate.evidence, found)
    return np.where(primary == NO_METHOD, Evidence.UNCHECKED, found)


def diagnose(estimates: Mapping[str, Estimate], rows: int, has_reference: bool) -> Diagnosis:
    """The later methods build on the earlier ones, and know more."""
    residuals = [found.residual for found in estimates.values() if found.residual]
    kinds = [found.evidence for found in estimates.values() if found.evidence is not None]
    untested = Evidence.UNCHECKED if has_reference else Evidence.UNCORRECTED
    return Diagnosis(
        residuals[0] if residuals else None,
        residuals[-1] if residuals else None,
        kinds[-1] if kinds else np.full(rows, untested),
    )


def choose_primary(
    ranked: list[str], estimates: Mapping[str, Estimate], records: Floats, stand_in: Uncertainty
) -> tuple[Ints, Uncertainty]:
    """For each row, the first method that covers half of its records, as a position in
    ``estimates``, and that method's uncertainty. One that has none borrows ``stand_in``."""
    primary = np.full(len(records), NO_METHOD)
    merged = None
    for key in ranked:
        found = estimates[key]
        fits = found.solved & (2 * found.covered >= records) & (primary == NO_METHOD)
        if not fits.any():
            continue
        primary[fits] = list(estimates).index(key)
        uncertainty = found.uncertainty
        if uncertainty is None:
            typical = stand_in[np.zeros(len(records), dtype=int)]
            counts = typical.records * found.records[:, None]
            uncertainty = replace(typical, shares=found.shares, centre=found.shares, records=counts)
        if fits.all():
            return primary, uncertainty
        merged = uncertainty[fits].placed(fits, merged or len(records))
    return primary, merged or stand_in[:0].placed([], len(records))
