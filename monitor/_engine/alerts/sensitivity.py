"""What a stream's alerts will be able to see, worked out before it has any records."""

from dataclasses import dataclass, replace

import numpy as np

from mlquantify import Tally
from mlquantify.solvers import WeightedSolver
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty
from monitor._engine.alerts.base import Budget
from monitor._engine.alerts.baselines import (
    MOST_WINDOWS,
    PRECISE,
    SIGNS,
    Baselines,
    rate_variance,
)
from monitor._engine.alerts.misfit import bar
from monitor._engine.alerts.shift import evidence, needed, phases_of, thresholds, uncounted
from monitor._engine.plan import Plan
from monitor._model.model import Model
from monitor._model.precision import expected_uncertainty, stand_in_uncertainty

# A fault that replaces 15% of the scores moves the features' mean by about half of a record's
# standard deviation, or more. A reference that cannot show this much has little power.
_USUAL_FAULT = 0.5


@dataclass(frozen=True, eq=False)
class Traffic:
    """What a stream is expected to bring."""

    mix: Floats
    gap: float | None = None
    """The time between two records, where that is known."""


class Forecast:
    """Its arrays have a row for each class, and columns for up and down."""

    def __init__(self, plan: Plan, traffic: Traffic, records: float) -> None:
        """``records`` is the size of a window."""
        config = plan.config
        baselines = Baselines(plan, 1)
        self._plan = plan
        self._records = records
        self._tolerances = baselines.tolerances
        self._learnt = np.isnan(baselines.state.centre[:, 0])
        self._mix = traffic.mix[None] if self._learnt[0] else baselines.state.centre
        self._variance = baselines.state.variance
        if self._learnt[0]:
            self._variance = rate_variance(self._at(self._mix[0])) / config.alerts.learn_windows
        budget = Budget(config.alerts.false_alarm_every, bool(config.segment_by), plan.siblings)
        budget.state.records, budget.state.elapsed = (1, traffic.gap) if traffic.gap else (0, 0)
        self._chance = budget.per_look(np.array([float(records)]), config.window.panes)
        self._phases = phases_of(config, traffic.gap or 0) if traffic.gap else 1
        self.allowed = self._tolerances.around(self._mix)[0]
        self._room = np.column_stack([1 - self._mix[0], self._mix[0]])

    def _at(self, mix: Floats) -> Uncertainty:
        """A typical window's estimate by the primary method, before any label."""
        plan = self._plan
        found = expected_uncertainty(
            plan.methods[plan.ranked_without_labels[0]], mix, self._records
        )
        found = found or stand_in_uncertainty(plan.model, self._records, mix)
        return replace(found, shares=mix[None], centre=mix[None])

    def smallest_shifts(self) -> Floats:
        """The moves that one window has an even chance to fire on. NaN is not watched."""
        given = (self._mix, self._variance, self._learnt, self.allowed[None], self._chance)
        fire = thresholds(self._at(self._mix[0]), *given, np.full(1, self._plan.siblings))[0][0]
        possible = self._tolerances.watched & (self.allowed < self._room)
        return np.where(possible, np.where(fire < self._room, fire, np.inf), np.nan)

    def delays(self) -> Floats:
        """The windows from a move of the size to catch until it pages. NaN is not to be caught."""
        mix = self._mix[0]
        tolerances = self._tolerances
        panes = self._plan.config.window.panes
        moves = 2 * self.allowed
        found = np.full(self.allowed.shape, np.nan)
        enough = needed(self._chance * min(panes, 10), len(mix))
        variance = self._variance
        if self._learnt[0] and not self._plan.config.alerts.season:
            precise = np.maximum((PRECISE * moves.min(axis=1)) ** 2, variance / MOST_WINDOWS)
            variance = np.minimum(variance, precise)
        for c, side in np.argwhere(tolerances.catches & (moves < self._room)).tolist():
            share = mix[c] + SIGNS[side] * moves[c, side]
            moved = np.where(np.arange(len(mix)) == c, share, mix * (1 - share) / (1 - mix[c]))
            given = (self._mix, variance, self._learnt, tolerances, self._phases, np.ones(1))
            each = evidence(self._at(moved), *given)[0, c, side]
            # The evidence starts once the move fills most of the window.
            gathered = 0.8 - uncounted(panes) + enough.item() / each if each > 0 else np.inf
            found[c, side] = max(gathered, 1 / panes) + 0.5 / panes
        return found


def misfit_is_weak(model: Model) -> bool:
    """Whether the reference's own error hides a usual fault, however large the window."""
    method = model.methods.get("wmm")
    if method is None or not isinstance(method.solver, WeightedSolver):
        return False
    records = 1e6
    typical = Tally([records * model.mix @ method.solver.moments.means], [records])
    residual = method.solver.analyse(typical)[1]
    return bool(np.sqrt(bar(residual, 0, np.ones(1)) * residual.scale)[0] > _USUAL_FAULT)
