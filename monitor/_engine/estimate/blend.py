"""``blend``: the library's blend, with a belief that is carried from window to window."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mlquantify import Tally
from mlquantify.solvers import BlendSolver, PastDrift, Residual
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.state import State
from monitor._engine.estimate import evidence
from monitor._engine.estimate.estimates import Estimate, Estimator, Stack
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.estimate.recall import Recall
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE
from monitor._engine.tally.layout import RECORDS
from monitor._model.methods import RECIPES
from monitor._model.model import SegmentReference


class BlendState(State):
    """Each slot's belief after the last two windows that did not overlap. Zeros have seen none."""

    stepwise = True
    newer: Floats
    older: Floats


class _Likelihood(NamedTuple):
    values: Floats


class _Posterior(NamedTuple):
    drifted: Bools
    uncertainty: Uncertainty


@dataclass(frozen=True, eq=False)
class _Group:
    """The rows of a stack that one solver takes."""

    solver: BlendSolver
    is_part: bool
    """Whether they are segments on the pooled reference."""
    rows: Ints
    tallies: Tally
    matched: Uncertainty
    residual: Residual | None


class Blend(Estimator):
    state: BlendState

    def __init__(self, key: str, plan: Plan) -> None:
        super().__init__(key, plan)
        methods = plan.model.methods
        self._matchers = {
            key: Estimator(key, plan)
            for key in RECIPES[key].builds_on
            if key in methods and plan.layout.place_of(methods[key])
        }
        self._solver = cache(partial(_solver, plan))
        self._likelihoods = defaultdict[BlendSolver, Recall[_Likelihood]](self._new_recall)
        self._posteriors = defaultdict[BlendSolver, Recall[_Posterior]](self._new_recall)
        beliefs = np.zeros((plan.slots, BlendSolver.belief_size), dtype=np.float32)
        self.state = BlendState(beliefs, beliefs.copy())

    def forget(self, slots: list[int]) -> None:
        self.state.newer[slots] = 0
        self.state.older[slots] = 0

    def estimate(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        return self._from_parts(stack) if stack.own else self._each_row(stack, earlier)

    def _each_row(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        """Each row goes by the first matcher that covers half of its records."""
        n = len(stack.rows)
        waiting = np.ones(n, dtype=bool)
        records = np.zeros(n)
        groups: list[_Group] = []
        residual = None
        for key, matcher in self._matchers.items():
            matched = earlier.get(key) or matcher.estimate(stack, {})
            residual = residual or matched.residual
            rows = waiting & matched.solved & (2 * matched.covered >= stack.rows[:, RECORDS])
            records = np.where(rows | (waiting & (records == 0)), matched.records, records)
            groups += self._groups(stack, key, matched, rows)
            if not (waiting := waiting & ~rows).any():
                break
        merged = Uncertainty.unknown(n, len(self._plan.model.classes))
        if_mix_moved = Uncertainty.unknown(*merged.shares.shape)
        kinds = np.full(n, Evidence.UNCHECKED)
        before, likelihood = self._beliefs(stack, groups)
        for group in groups:
            drifted, found = self._posterior(group, before[group.rows], likelihood[group.rows])
            found.placed(group.rows, merged)
            # Scores that drifted even inside their reference get no benefit of the doubt.
            if self._plan.config.alerts.catches or not group.solver.past.drift:
                group.matched.placed(group.rows, if_mix_moved)
            if group.residual:
                moments = group.solver.matcher.moments
                kinds[group.rows] = evidence.of_scores(moments, group.residual, drifted)
        estimate = _in_whole_records(Estimate.of(records, merged, self._confidence, residual))
        return replace(estimate, evidence=kinds, matched=if_mix_moved)

    def _groups(self, stack: Stack, key: str, matched: Estimate, rows: Bools) -> Iterator[_Group]:
        tallies = self._plan.layout.tallies(stack.rows, self._plan.model.methods[key])

        def group(reference: SegmentReference, is_own: bool, at: Ints) -> _Group:
            assert matched.uncertainty
            solver = self._solver(key, reference, is_own)
            residual = matched.residual and matched.residual[at]
            return _Group(solver, not is_own, at, tallies[at], matched.uncertainty[at], residual)

        pooled = rows.copy()
        for reference, places in stack.own.items():
            if key in reference.solvers and len(own := np.array(places)[rows[places]]):
                pooled[own] = False
                yield group(reference, True, own)
        for is_whole in (True, False):
            if len(own := np.flatnonzero(pooled & ((stack.slots == 0) == is_whole))):
                yield group(self._plan.model.pooled, is_whole, own)

    def _beliefs(self, stack: Stack, groups: list[_Group]) -> tuple[Floats, Floats]:
        """For each row: the belief from windows that it does not overlap, and its likelihood."""
        state = self.state
        likelihood = np.ones((len(stack.rows), BlendSolver.belief_size))
        is_solved = np.zeros(len(stack.rows), dtype=bool)
        for group in groups:
            likelihood[group.rows] = self._likelihood(group)
            is_solved[group.rows] = True
        is_part = np.zeros(len(stack.rows), dtype=bool)
        for group in groups:
            is_part[group.rows] = group.is_part
        earlier = np.zeros_like(likelihood)
        for closing, place in stack.each():
            slots = closing.window.slots
            solved = is_solved[place]
            is_last = (closing.pane_index + 1) % self._plan.config.window.panes == 0
            if is_learnt := stack.is_new and is_last:
                state.older[slots[solved]] = state.newer[slots[solved]]
            before = earlier[place]
            if not stack.is_alone:
                before[:] = state.older[slots]
            # A segment that has no past of its own starts from what the whole stream shows.
            if (is_fresh := is_part[place] & ~before.any(axis=1)).any():
                before[is_fresh] = BlendSolver.updated(before[WHOLE], likelihood[place][WHOLE])
            if is_learnt:
                after = BlendSolver.updated(before[solved], likelihood[place][solved])
                state.newer[slots[solved]] = after
        return earlier, likelihood

    def _likelihood(self, group: _Group) -> Floats:
        def work(rows: Ints | slice) -> _Likelihood:
            return _Likelihood(group.solver.likelihood(_moves(group, rows)))

        inputs = [group.tallies.count, group.tallies.sums]
        return self._likelihoods[group.solver](inputs, work).values

    def _posterior(self, group: _Group, before: Floats, likelihood: Floats) -> _Posterior:
        solver = group.solver

        def work(rows: Ints | slice) -> _Posterior:
            moves = _moves(group, rows)
            beliefs = solver.updated(before[rows], likelihood[rows])
            # Drifting scores pass through a fit now and then, so one good window proves nothing.
            drifted = solver.has_drifted(moves, beliefs) | solver.has_drifted(moves, before[rows])
            return _Posterior(drifted, solver.posterior(moves, group.matched[rows], beliefs))

        return self._posteriors[solver]([group.tallies.count, group.tallies.sums, before], work)

    def _from_parts(self, stack: Stack) -> Estimate:
        """The whole stream is its segments that have their own references, and the rest."""
        rows = stack.rows.copy()
        is_part = np.zeros(len(rows), dtype=bool)
        is_part[np.concatenate(list(stack.own.values()))] = True
        is_part &= rows[:, RECORDS] >= stack.least
        for _, place in stack.each():
            rows[place.start] = np.maximum(rows[place.start] - is_part[place] @ rows[place], 0)
            is_part[place.start] = True
        found = self._each_row(replace(stack, rows=rows), {})
        references = np.zeros(len(rows), dtype=int)
        for number, places in enumerate(stack.own.values(), 1):
            references[places] = number
        assert found.uncertainty
        assert found.matched
        assert found.evidence is not None
        merged = found.uncertainty
        records = found.records.copy()
        for _, place in stack.each():
            whole = place.start
            if not len(parts := whole + np.flatnonzero((is_part & found.solved)[place])):
                continue
            weights = rows[parts, RECORDS] / rows[parts, RECORDS].sum()
            for each in (merged, found.matched):
                Uncertainty.combined(each[parts], weights, references[parts]).placed([whole], each)
            found.evidence[whole] = evidence.of_parts(weights, found.evidence[parts])
            records[whole] = found.records[parts].sum()
            if found.residual:  # a fault is seen best where most of the records are
                found.residual[parts[[weights.argmax()]]].placed([whole], found.residual)
        estimate = Estimate.of(records, merged, self._confidence, found.residual)
        return replace(estimate, evidence=found.evidence, matched=found.matched)


def _in_whole_records(found: Estimate) -> Estimate:
    """An interval that comes within one record of none or of all of them cannot rule that out."""
    assert found.bounds is not None
    one = 1 / np.maximum(found.records, 1)[:, None]
    lower, upper = found.bounds.transpose(2, 0, 1)
    lower[lower < one] = 0
    upper[upper > 1 - one] = 1
    return found


def _moves(group: _Group, rows: Ints | slice) -> Any:
    residual = group.residual and group.residual[rows]
    return group.solver.moves(group.tallies[rows], group.matched[rows], residual)


def _solver(plan: Plan, key: str, reference: SegmentReference, is_own: bool) -> BlendSolver:
    past = reference.past_drift.get(key, PastDrift())
    # How the truth followed the scores over time says nothing of how segments differ.
    past = past if is_own else replace(past, slope=1.0)
    matcher: Any = reference.solvers[key]
    raw_scores = plan.model.methods[key].representation.raw_scores
    return BlendSolver(matcher, plan.usual_mix(reference), past, raw_scores)
