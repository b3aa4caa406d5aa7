"""One method's estimates for a stack of windows."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np

from mlquantify import IntervalSolver, Solver, Tally
from mlquantify.solvers import (
    MeanSolver,
    Residual,
    SharedWeightsSolver,
    WeightedSolver,
    WeightedStack,
)
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._data.batch import SegmentKey
from monitor._data.figures import MethodFigures
from monitor._data.rows import WHOLE
from monitor._estimate.diagnosis import evidence_of_scores, is_strong
from monitor._estimate.recall import Recall
from monitor._estimate.solver_groups import SolverGroup, SolverGroups
from monitor._model.model import Method
from monitor._plan.plan import Plan, Version

# One window alone shows drift when its residual is this many times its 5% critical value.
_DRIFTED_BEYOND = 2.5
# With many classes, WMM's own weights for each segment are dear. So segments share those of the
# reference's mix if they have few records for their classes, and with very many classes, all do.
_MANY_CLASSES = 10
_FEW_PER_CLASS = 25
_VERY_MANY_CLASSES = 30
_SHARED = -1
"""In place of a reference's number."""


@dataclass(frozen=True, eq=False)
class Stack:
    """Several windows' rows, one under another. Solving them in one call is far cheaper."""

    rows: Ints
    sums: Floats
    windows: list[tuple[int, slice]]
    """Each one's newest pane, and where its rows are."""
    segments: list[SegmentKey]
    """One for each slot of each window."""
    least: float
    """The fewest records that get an estimate."""
    is_new: bool = True
    """Unless it is, these windows have been solved before, and nothing is learnt from them."""
    is_alone: bool = False
    """Whether they are no part of the series of windows, so that nothing learnt applies."""
    references: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    """Once it is one model's: the position of each row's among that model's references."""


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
    watched: Uncertainty | None = None
    """For the rows that rest on labels: the same, with all of their noise as noise."""

    @classmethod
    def of(
        cls,
        records: Floats,
        uncertainty: Uncertainty,
        confidence: float,
        residual: Residual | None = None,
    ) -> Self:
        shares = uncertainty.shares
        solved = ~np.isnan(shares[:, 0])
        ends = uncertainty.interval(confidence) if solved.any() else (shares, shares)
        return cls(records, records, solved, shares, np.stack(ends, axis=-1), uncertainty, residual)

    def shown(self) -> MethodFigures:
        """The results without the working."""
        return MethodFigures(self.records, self.shares, self.bounds)


class _Solved(NamedTuple):
    shares: Floats
    uncertainty: Uncertainty | None = None
    residual: Residual | None = None


class Estimator:
    """Solves each row's tally by itself, with the solver of the row's reference."""

    def __init__(self, key: str, methods: Sequence[Method | None], plan: Plan, version: Version):
        """``methods`` has each problem's, or None for one that lacks it."""
        self.methods = methods
        self._key = key
        self._index = plan.index
        self._stretch = version.stretch
        self._confidence = plan.config.confidence
        self._version = version
        self._recalls = defaultdict[Hashable, Recall[_Solved]](partial(Recall, plan.slots > 1))
        self._groups = SolverGroups(self._solver)
        self._has_method = np.array([method is not None for method in methods])
        self.has_own_solver = np.array([key in x.solvers for _, x in version.references])
        """For each of the model's references."""
        self.has_own_solver[: len(methods)] = False
        self._shares_below = 0.0
        if key == "wmm" and plan.index.k > _MANY_CLASSES:
            is_widest = plan.index.k > _VERY_MANY_CLASSES
            self._shares_below = inf if is_widest else _FEW_PER_CLASS * plan.index.k

    def tallies(self, stack: Stack) -> Tally:
        return self._stretch.tallies_of(stack.sums, self.methods)

    def estimate(self, stack: Stack, only: Bools | None = None) -> Estimate:
        tallies = self.tallies(stack)
        enough = tallies.count >= stack.least
        n = len(enough)
        shares = np.full((n, self._index.k), np.nan)
        uncertainty = None
        residual = None
        evidence = None
        numbers = self.numbers(stack)
        is_small = (tallies.count < self._shares_below) & (stack.rows != WHOLE) & (numbers == 0)
        is_wanted = enough & self._index.by_row(self._has_method, n)
        if only is not None:
            is_wanted &= only
        for group in self._groups.of(np.where(is_small, _SHARED, numbers), is_wanted):
            rows = group.rows
            solved = self._solve(group, self.narrowed(tallies, rows), recalls=only is None)
            shares[rows] = solved.shares
            if solved.uncertainty:
                uncertainty = solved.uncertainty.placed(rows, uncertainty or n)
            if solved.residual:
                residual = solved.residual.placed(rows, residual or n)
        if residual:
            drifted = residual.exceeds(0.05, _DRIFTED_BEYOND)
            evidence = evidence_of_scores(self.are_strong(numbers), residual, drifted)
        if uncertainty is None:
            return Estimate(tallies.count, tallies.count, enough, shares)
        estimate = Estimate.of(tallies.count, uncertainty, self._confidence, residual)
        return replace(estimate, evidence=evidence)

    def estimate_again(self, old: Estimate, stack: Stack, rows: Ints) -> Estimate:
        """The estimate of a stack in which only some rows have changed, without bounds."""
        is_changed = np.zeros(len(stack.rows), dtype=bool)
        is_changed[rows] = True
        new = self.estimate(stack, is_changed)
        kept = ~is_changed
        uncertainty = new.uncertainty or Uncertainty.unknown(*new.shares.shape)
        if old.uncertainty:
            old.uncertainty[kept].placed(kept, uncertainty)
        residual = new.residual
        if old.residual:
            residual = old.residual[kept].placed(kept, residual or len(kept))
        solved = np.where(is_changed, new.solved, old.solved)
        return Estimate(
            new.records, new.covered, solved, uncertainty.shares, None, uncertainty, residual
        )

    def narrowed(self, tallies: Tally, rows: Ints) -> Tally:
        """Some rows of one problem, without the columns that only other problems fill."""
        method = self.methods[rows[0] % len(self.methods)]
        assert method
        return Tally(tallies.sums[rows, : method.representation.width], tallies.count[rows])

    def numbers(self, stack: Stack) -> Ints:
        """Of each row's reference, or of the pooled one where that has no solver of this method."""
        pooled = stack.rows % self._index.problems
        return np.where(self.has_own_solver[stack.references], stack.references, pooled)

    def are_strong(self, numbers: Ints) -> Bools:
        """Whether the scores of each of these references are."""
        return self._are_strong[numbers]

    @cached_property
    def _are_strong(self) -> Bools:
        solvers = (reference.solvers.get(self._key) for _, reference in self._version.references)
        return np.array([isinstance(x, WeightedSolver) and is_strong(x.moments) for x in solvers])

    def _solver(self, number: int) -> Solver:
        problem, reference = self._version.references[max(number, 0)]
        method = self.methods[problem]
        assert method
        solver: Any = reference.solvers[self._key] if number > problem else method.solver
        return SharedWeightsSolver(solver) if number == _SHARED else solver

    def _solve(self, group: SolverGroup, tallies: Tally, recalls: bool) -> _Solved:
        def work(rows: Ints | slice) -> _Solved:
            solver = group.solver_of(rows)
            if isinstance(solver, WeightedStack | SharedWeightsSolver):
                uncertainty, residual = solver.analyse(tallies[rows])
                return _Solved(uncertainty.shares, uncertainty, residual)
            if isinstance(solver, IntervalSolver):
                uncertainty = solver.uncertainty(tallies[rows])
                return _Solved(uncertainty.shares, uncertainty)
            return _Solved(solver.solve(tallies[rows]))

        if not recalls or isinstance(group.solver, MeanSolver):  # a mean is quicker than a recall
            return work(slice(None))
        return self._recalls[group.key]([group.numbers, tallies.count, tallies.sums], work)
