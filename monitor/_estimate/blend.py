"""``blend``: the library's blend, with a belief that is carried from window to window."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlquantify import Tally
from mlquantify.solvers import BlendSolver, BlendStack, PastDrift, Residual
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.state import State, States
from monitor._data.evidence import Evidence, evidence_of_parts
from monitor._estimate.diagnosis import evidence_of_scores
from monitor._estimate.estimates import Estimate, Estimator, Stack
from monitor._estimate.recall import Recall
from monitor._estimate.solver_groups import SolverGroup, SolverGroups
from monitor._model.methods import BLEND, RECIPES
from monitor._model.precision import blend_solver
from monitor._plan.layout import RECORDS
from monitor._plan.plan import Plan, Version

_BY_DECISIONS = "gacc"
_DIGEST = np.random.default_rng(0).random(BlendStack.belief_size)
"""A belief times this is a number that tells it from others."""


class BlendState(State):
    """Each row's belief after the last two windows that did not overlap. Zeros have seen none."""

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

    solvers: SolverGroup
    is_part: Bools
    """Whether each is a segment on the pooled reference."""
    are_strong: Bools
    may_fit: Bools
    """Scores that drifted even inside their reference get no benefit of the doubt."""
    tallies: Tally
    matched: Uncertainty
    residual: Residual | None
    moves: Any

    @property
    def inputs(self) -> list[Any]:
        return [self.solvers.numbers, self.tallies.count, self.tallies.sums]

    @property
    def rows(self) -> Ints:
        return self.solvers.rows


class Blend:
    def __init__(self, plan: Plan, version: Version, states: States) -> None:
        self._plan = plan
        self._index = plan.index
        self._confidence = plan.config.confidence
        self._models = version.model.problems
        self._matchers: dict[str, Estimator] = {}
        for key in RECIPES[BLEND].builds_on:
            methods = [
                method if version.stretch.columns_of(problem, method) else None
                for problem, method in enumerate(model.methods.get(key) for model in self._models)
            ]
            if any(methods):
                self._matchers[key] = Estimator(key, methods, plan, version)
        self._version = version
        self._solvers = {key: SolverGroups(partial(self._solver, key)) for key in self._matchers}
        self._has_drifted_before = {
            key: np.array(
                [x.past_drift.get(key, PastDrift()).drift > 0 for _, x in version.references]
            )
            for key in self._matchers
        }
        new_recall = partial(Recall[Any], is_on=plan.slots > 1)
        self._likelihoods = defaultdict[Hashable, Recall[_Likelihood]](new_recall)
        self._posteriors = defaultdict[Hashable, Recall[_Posterior]](new_recall)
        beliefs = np.zeros((plan.rows, BlendStack.belief_size), dtype=np.float32)
        self.state = states.keep(f"blend/{version.key}", BlendState(beliefs, beliefs.copy()))

    def forget(self, rows: Ints) -> None:
        self.state.newer[rows] = 0
        self.state.older[rows] = 0

    def estimate(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        has_parts = (stack.references >= self._index.problems).any()
        return self._from_parts(stack, earlier) if has_parts else self._each_row(stack, earlier)

    def _each_row(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        """Solve each row by the first matcher that covers half of its records."""
        n = len(stack.sums)
        waiting = np.ones(n, dtype=bool)
        records = np.zeros(n)
        groups: list[_Group] = []
        residual = None
        each = {key: earlier.get(key) or x.estimate(stack) for key, x in self._matchers.items()}
        for key, matched in each.items():
            is_checked = key != _BY_DECISIONS and _BY_DECISIONS in each
            decided = each[_BY_DECISIONS].uncertainty if is_checked else None
            residual = residual or matched.residual
            rows = waiting & matched.solved & (2 * matched.covered >= stack.sums[:, RECORDS])
            records = np.where(rows | (waiting & (records == 0)), matched.records, records)
            groups += self._groups(stack, key, matched, decided, rows)
            if not (waiting := waiting & ~rows).any():
                break
        merged = Uncertainty.unknown(n, self._index.k)
        if_mix_moved = Uncertainty.unknown(n, self._index.k)
        evidence = np.full(n, Evidence.UNCHECKED)
        before, likelihood = self._beliefs(stack, groups)
        for group in groups:
            drifted, posterior = self._posterior(group, before[group.rows], likelihood[group.rows])
            posterior.placed(group.rows, merged)
            group.matched[group.may_fit].placed(group.rows[group.may_fit], if_mix_moved)
            if group.residual:
                evidence[group.rows] = evidence_of_scores(group.are_strong, group.residual, drifted)
        estimate = _in_whole_records(Estimate.of(records, merged, self._confidence, residual))
        return replace(estimate, evidence=evidence, matched=if_mix_moved)

    def _groups(
        self, stack: Stack, key: str, matched: Estimate, decided: Uncertainty | None, rows: Bools
    ) -> Iterator[_Group]:
        matcher = self._matchers[key]
        tallies = matcher.tallies(stack)
        problems = self._index.problems
        numbers = matcher.numbers(stack)
        is_part = (numbers < problems) & (stack.rows >= problems)
        may_fit = (
            self._plan.catches[stack.rows % problems] | ~self._has_drifted_before[key][numbers]
        )
        for group in self._solvers[key].of(2 * numbers + is_part, rows):
            at = group.rows
            assert matched.uncertainty
            read = (
                matcher.narrowed(tallies, at),
                matched.uncertainty[at],
                matched.residual and matched.residual[at],
            )
            yield _Group(
                group._replace(key=(key, group.key)),
                is_part[at],
                matcher.are_strong(numbers[at]),
                may_fit[at],
                *read,
                moves=group.solver_of(slice(None)).moves(*read, decided and decided[at]),
            )

    def _solver(self, key: str, number: int) -> BlendSolver:
        """Each reference has two numbers. The second is for segments that lack their own."""
        problem, reference = self._version.references[number // 2]
        return blend_solver(self._models[problem], key, reference, is_part=bool(number % 2))

    def _beliefs(self, stack: Stack, groups: list[_Group]) -> tuple[Floats, Floats]:
        """For each row: the belief from windows that it does not overlap, and its likelihood."""
        state = self.state
        problems = self._index.problems
        likelihood = np.ones((len(stack.rows), BlendStack.belief_size))
        is_solved = np.zeros(len(stack.rows), dtype=bool)
        is_part = np.zeros(len(stack.rows), dtype=bool)
        for group in groups:
            likelihood[group.rows] = self._likelihood(group)
            is_solved[group.rows] = True
            is_part[group.rows] = group.is_part
        earlier = np.zeros_like(likelihood)
        for pane, place in stack.windows:
            rows = stack.rows[place]
            solved = is_solved[place]
            is_last = (pane + 1) % self._plan.config.window.panes == 0
            if is_learnt := stack.is_new and is_last:
                state.older[rows[solved]] = state.newer[rows[solved]]
            before = earlier[place]
            if not stack.is_alone:
                before[:] = state.older[rows]
            # A segment that has no past of its own starts from what the whole stream shows.
            if (is_fresh := is_part[place] & ~before.any(axis=1)).any():
                of_whole = BlendStack.updated(before[:problems], likelihood[place][:problems])
                before[is_fresh] = of_whole[np.flatnonzero(is_fresh) % problems]
            if is_learnt:
                after = BlendStack.updated(before[solved], likelihood[place][solved])
                state.newer[rows[solved]] = after
        return earlier, likelihood

    def _likelihood(self, group: _Group) -> Floats:
        def work(rows: Ints | slice) -> _Likelihood:
            return _Likelihood(group.solvers.solver_of(rows).likelihood(group.moves[rows]))

        return self._likelihoods[group.solvers.key](group.inputs, work).values

    def _posterior(self, group: _Group, before: Floats, likelihood: Floats) -> _Posterior:
        def work(rows: Ints | slice) -> _Posterior:
            solver = group.solvers.solver_of(rows)
            moves = group.moves[rows]
            beliefs = solver.updated(before[rows], likelihood[rows])
            # Drifting scores pass through a fit now and then, so one good window proves nothing.
            drifted = solver.has_drifted(moves, beliefs) | solver.has_drifted(moves, before[rows])
            return _Posterior(drifted, solver.posterior(moves, group.matched[rows], beliefs))

        inputs = [*group.inputs, group.moves.decided, np.einsum("ng,g->n", before, _DIGEST)]
        return self._posteriors[group.solvers.key](inputs, work)

    def _from_parts(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        """Solve the whole stream as its segments that have their own references, and the rest."""
        problems = self._index.problems
        sums = stack.sums.copy()
        references = np.where(stack.references >= problems, stack.references, 0)
        is_part = (references > 0) & (sums[:, RECORDS] >= stack.least)
        series = [
            np.arange(place.start + problem, place.stop, problems)
            for problem in np.unique(stack.rows[references > 0] % problems).tolist()
            for _, place in stack.windows
        ]
        for rows in series:  # each has one problem's whole stream, and then its segments
            sums[rows[0]] = np.maximum(sums[rows[0]] - is_part[rows] @ sums[rows], 0)
            is_part[rows[0]] = True
        of_parts = replace(stack, sums=sums)
        wholes = np.array([rows[0] for rows in series])
        matched = {
            key: matcher.estimate_again(earlier[key], of_parts, wholes)
            for key, matcher in self._matchers.items()
            if key in earlier
        }
        apart = self._each_row(of_parts, matched)
        assert apart.uncertainty
        assert apart.matched
        assert apart.evidence is not None
        assert apart.bounds is not None
        records = apart.records.copy()
        for rows in series:
            whole = rows[0]
            if not len(parts := rows[(is_part & apart.solved)[rows]]):
                continue
            weights = sums[parts, RECORDS] / sums[parts, RECORDS].sum()
            for each in (apart.uncertainty, apart.matched):
                Uncertainty.combined(each[parts], weights, references[parts]).placed([whole], each)
            apart.evidence[whole] = evidence_of_parts(weights, apart.evidence[parts])
            records[whole] = apart.records[parts].sum()
            if apart.residual:  # a fault is seen best where most of the records are
                apart.residual[parts[[weights.argmax()]]].placed([whole], apart.residual)
        joined = Estimate.of(records, apart.uncertainty, self._confidence, apart.residual)
        assert joined.bounds is not None
        rows = np.concatenate(series)
        apart.bounds[rows] = joined.bounds[rows]
        return replace(joined, bounds=apart.bounds, evidence=apart.evidence, matched=apart.matched)


def _in_whole_records(estimate: Estimate) -> Estimate:
    """Widen an interval that comes within one record of none or of all, to take that in."""
    assert estimate.bounds is not None
    one = 1 / np.maximum(estimate.records, 1)[:, None]
    lower, upper = estimate.bounds.transpose(2, 0, 1)
    lower[lower < one] = 0
    upper[upper > 1 - one] = 1
    return estimate
