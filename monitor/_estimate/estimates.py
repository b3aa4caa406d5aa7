"""One method's estimates for a stack of windows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from mlquantify import IntervalSolver, Solver, Tally
from mlquantify.solvers import Residual, SharedWeightsSolver, WeightedSolver
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._data.batch import SegmentKey
from monitor._data.evidence import Evidence
from monitor._data.figures import MethodFigures
from monitor._data.rows import WHOLE
from monitor._estimate.diagnosis import evidence_of_scores
from monitor._estimate.recall import Recall
from monitor._model.model import Method, SegmentReference
from monitor._plan.plan import Plan, Version

# One window alone shows drift when its residual is this many times its 5% critical value.
_DRIFTED_BEYOND = 2.5
_MOST_CLASSES_APART = 30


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
    by_reference: Mapping[SegmentReference, Ints] = field(default_factory=dict)
    """The positions of the rows that each segment's own reference solves."""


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
        new_recall = partial(Recall[_Solved], is_on=plan.slots > 1)
        self._recalls = defaultdict[int, Recall[_Solved]](new_recall)
        # For the segments on the pooled reference, where solving each alone would be slow.
        solver = methods[0].solver if methods[0] else None
        is_wide = plan.slots > 1 and plan.index.k > _MOST_CLASSES_APART
        self._shared = None
        if is_wide and isinstance(solver, WeightedSolver):
            self._shared = SharedWeightsSolver(solver)

    def tallies(self, stack: Stack) -> Tally:
        return self._stretch.tallies_of(stack.sums, self.methods)

    def estimate(self, stack: Stack) -> Estimate:
        tallies = self.tallies(stack)
        enough = tallies.count >= stack.least
        n = len(enough)
        shares = np.full((n, self._index.k), np.nan)
        uncertainty = None
        residual = None
        evidence = None
        for solver, rows in self._work(stack, enough):
            solved = self._solve(solver, self.narrowed(tallies, rows))
            shares[rows] = solved.shares
            if solved.uncertainty:
                uncertainty = solved.uncertainty.placed(rows, uncertainty or n)
            if solved.residual and isinstance(solver, WeightedSolver | SharedWeightsSolver):
                residual = solved.residual.placed(rows, residual or n)
                limit = _DRIFTED_BEYOND * solved.residual.critical(0.05)
                drifted = solved.residual.statistic > limit
                evidence = np.full(n, Evidence.UNCHECKED) if evidence is None else evidence
                evidence[rows] = evidence_of_scores(solver.moments, solved.residual, drifted)
        if uncertainty is None:
            return Estimate(tallies.count, tallies.count, enough, shares)
        estimate = Estimate.of(tallies.count, uncertainty, self._confidence, residual)
        return replace(estimate, evidence=evidence)

    def narrowed(self, tallies: Tally, rows: Ints) -> Tally:
        """Some rows of one problem, without the columns that only other problems fill."""
        method = self.methods[rows[0] % len(self.methods)]
        assert method
        return Tally(tallies.sums[rows, : method.representation.width], tallies.count[rows])

    def _work(self, stack: Stack, enough: Bools) -> Iterator[tuple[Solver, Ints]]:
        """Each solver, and the rows that it takes."""
        pooled = enough.copy()
        for reference, rows in stack.by_reference.items():
            if self._key in reference.solvers and enough[rows].any():
                pooled[rows] = False
                yield reference.solvers[self._key], rows[enough[rows]]
        if self._shared and (segments := pooled & (stack.rows != WHOLE)).any():
            pooled &= ~segments
            yield self._shared, np.flatnonzero(segments)
        for problem, rows in by_problem(pooled, len(self.methods)):
            if method := self.methods[problem]:
                yield method.solver, rows

    def _solve(self, solver: Solver, tallies: Tally) -> _Solved:
        def work(rows: Ints | slice) -> _Solved:
            if isinstance(solver, WeightedSolver | SharedWeightsSolver):
                uncertainty, residual = solver.analyse(tallies[rows])
                return _Solved(uncertainty.shares, uncertainty, residual)
            if isinstance(solver, IntervalSolver):
                uncertainty = solver.uncertainty(tallies[rows])
                return _Solved(uncertainty.shares, uncertainty)
            return _Solved(solver.solve(tallies[rows]))

        return self._recalls[id(solver)]([tallies.count, tallies.sums], work)


def by_problem(chosen: Bools, problems: int) -> Iterator[tuple[int, Ints]]:
    """The positions of the chosen rows, for each problem that has any."""
    for problem in range(problems):
        if len(slots := np.flatnonzero(chosen[problem::problems])):
            yield problem, slots * problems + problem
