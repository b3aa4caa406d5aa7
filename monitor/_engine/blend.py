"""``blend``: the library's blend, with a memory of earlier windows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from mlquantify import Tally
from mlquantify.solvers import BlendSolver, PastDrift
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._engine.baselines import mix_of
from monitor._engine.estimates import Estimate, Estimator, Stack
from monitor._engine.layout import RECORDS
from monitor._engine.plan import Plan
from monitor._engine.running import faded
from monitor._model.methods import RECIPES
from monitor._model.model import SegmentReference
from monitor._state import State

# A window that fits this much better than the running mean pulls that down with it, so that a
# fault which has been repaired is soon forgotten.
_LAG = np.log(4)


class BlendState(State):
    """A row for each slot, which is NaN until there is something to remember."""

    stepwise = True
    level: Floats
    """The running mean of the residual's level."""
    usual: Floats
    """The running mean of the mix, over the windows whose scores fitted."""


class Blend(Estimator):
    state: BlendState

    def __init__(self, key: str, plan: Plan) -> None:
        super().__init__(key, plan)
        methods, self._given = plan.model.methods, mix_of(plan, plan.config.alerts.baseline)
        self._matchers = {
            key: Estimator(key, plan)
            for key in RECIPES[key].builds_on
            if key in methods and plan.layout.place_of(methods[key])
        }
        self._fading = 1 - (1 - BlendSolver.memory) ** (1 / plan.config.window.panes)
        self._solver = cache(self._make_solver)
        usual = np.full((plan.slots, len(plan.model.classes)), np.nan)
        self.state = BlendState(usual[:, 0].copy(), usual)

    def forget(self, slots: list[int]) -> None:
        self.state.level[slots] = self.state.usual[slots] = np.nan

    def estimate(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        return self._from_parts(stack) if stack.own else self._each_row(stack, earlier)

    def _each_row(self, stack: Stack, earlier: Mapping[str, Estimate]) -> Estimate:
        """Each row goes by the first matcher that covers half of its records."""
        n = len(stack.rows)
        waiting, records, drift = np.ones(n, dtype=bool), np.zeros(n), np.full(n, np.nan)
        merged = Uncertainty(*np.full((8, n, len(self._plan.model.classes)), np.nan))
        residual = None
        for key, matcher in self._matchers.items():
            matched = earlier.get(key) or matcher.estimate(stack, {})
            residual = residual or matched.residual
            rows = waiting & matched.solved & (2 * matched.covered >= stack.rows[:, RECORDS])
            records = np.where(rows | (waiting & (records == 0)), matched.records, records)
            if not rows.any():
                continue
            assert matched.uncertainty
            groups = list(self._groups(stack, key, rows))
            own, usual = self._remember(stack, matched, groups)
            if rows.all() and not own.any():
                return replace(matched, drift=own)
            tallies = self._plan.layout.tallies(stack.rows, self._plan.model.methods[key])
            scale = matched.residual.scale if matched.residual else own
            for solver, at in groups:
                given = matched.uncertainty[at], own[at], scale[at], usual[at]
                solver.blend(Tally(tallies.sums[at], tallies.count[at]), *given).placed(at, merged)
            drift[rows] = own[rows]
            if not (waiting := waiting & ~rows).any():
                break
        return replace(Estimate.of(records, merged, self._confidence, residual), drift=drift)

    def _groups(self, stack: Stack, key: str, rows: Bools) -> Iterator[tuple[BlendSolver, Ints]]:
        """The rows that each solver takes."""
        pooled, whole = rows.copy(), stack.slots == 0
        for reference, places in stack.own.items():
            if key in reference.solvers and len(own := np.array(places)[rows[places]]):
                pooled[own] = False
                yield self._solver(key, reference, True), own
        for is_own in (True, False):
            if len(own := np.flatnonzero(pooled & (whole == is_own))):
                yield self._solver(key, self._plan.model.pooled, is_own), own

    def _make_solver(self, key: str, reference: SegmentReference, is_own: bool) -> BlendSolver:
        past = reference.past_drift.get(key, PastDrift())
        # How the truth followed the scores over time says nothing of how segments differ.
        past = past if is_own else replace(past, slope=1.0)
        given = self._given if reference is self._plan.model.pooled else None
        matcher: Any = reference.solvers[key]
        return BlendSolver(matcher, reference.known_mix.shares if given is None else given, past)

    def _remember(
        self, stack: Stack, matched: Estimate, groups: list[tuple[BlendSolver, Ints]]
    ) -> tuple[Floats, Floats]:
        """Takes the windows into the running means. It gives each row's drift and usual mix."""
        state, slots, residual = self.state, stack.slots, matched.residual
        usual = np.empty_like(matched.shares)
        own, running, allowance = np.full((3, len(slots)), np.nan)
        for solver, at in groups:
            usual[at], allowance[at] = solver.mix, solver.allowance
            if residual:
                own[at], running[at] = solver.levels(residual[at])
        if residual is None:
            return own, usual
        fading = self._fading if stack.is_new else 0.0
        for row, slot, level in zip(range(len(slots)), slots.tolist(), own.tolist(), strict=True):
            if level == level:
                before = state.level[slot]
                running[row] = min(
                    faded(before if before == before else running[row], level, fading), level + _LAG
                )
                state.level[slot] = running[row] if stack.is_new else before
        drift = BlendSolver.drift(residual, matched.records, own, running, allowance)
        steps = np.where(drift == 0, fading, 0)[:, None]
        targets = np.where(steps > 0, matched.shares, 0) * steps
        for _, place in stack.each():
            known = state.usual[at := slots[place]]
            usual[place] = np.where(np.isnan(known), usual[place], known)
            state.usual[at] = np.where(
                steps[place] > 0, usual[place] * (1 - steps[place]) + targets[place], known
            )
        return drift, usual

    def _from_parts(self, stack: Stack) -> Estimate:
        """The whole stream is its segments that have their own references, and the rest."""
        rows, is_part = stack.rows.copy(), np.zeros(len(stack.rows), dtype=bool)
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
        assert found.drift is not None
        merged, records, drift = found.uncertainty, found.records.copy(), found.drift
        residual = found.residual
        for _, place in stack.each():
            parts = place.start + np.flatnonzero((is_part & found.solved)[place])
            if len(parts):
                weights, whole = rows[parts, RECORDS] / rows[parts, RECORDS].sum(), place.start
                Uncertainty.combined(merged[parts], weights, references[parts]).placed(
                    [whole], merged
                )
                # A small segment that has drifted does not make the whole stream drifted.
                drift[whole] = weights @ drift[parts] * (weights @ (drift[parts] > 0) > 0.5)
                records[whole] = found.records[parts].sum()
                if residual:  # a fault is seen best where most of the records are
                    residual[parts[[weights.argmax()]]].placed([whole], residual)
        return replace(Estimate.of(records, merged, self._confidence, residual), drift=drift)
