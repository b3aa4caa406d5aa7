"""What a stream's alerts will be able to see, worked out before it has any records."""

from dataclasses import dataclass, replace

import numpy as np

from mlquantify import Tally
from mlquantify.solvers import WeightedSolver
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty
from monitor._alerts.baselines import (
    MOST_WINDOWS,
    PRECISE,
    rate_variance,
    starting_baselines,
)
from monitor._alerts.budget import chance_per_look
from monitor._alerts.shift import evidence, needed, phases_of, thresholds, uncounted
from monitor._alerts.tolerances import SIGNS, Tolerances
from monitor._estimate.diagnosis import misfit_bar
from monitor._model.model import Model
from monitor._model.precision import expected_uncertainty, stand_in_uncertainty
from monitor._plan.plan import Plan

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
    """Of one problem. Its arrays have a row for each class, and columns for up and down."""

    def __init__(self, plan: Plan, problem: int, traffic: Traffic, records: float) -> None:
        """``records`` is the size of a window."""
        config = plan.config
        mixes, variances, _ = starting_baselines(plan)
        version = plan.main
        self._plan = plan
        self._model = plan.model.problems[problem]
        self._method = version.methods[problem][version.best_method(problem, with_labels=False)]
        self._records = records
        self._tolerances = Tolerances.by_problem(plan)[problem]
        self._learnt = np.isnan(mixes[[problem], 0])
        self._mix = mixes[[problem]]
        self._variance = variances[[problem]]
        if self._learnt[0]:
            self._mix = plan.index.chances(traffic.mix)[[problem]]
            self._variance = rate_variance(self._at(self._mix[0])) / config.alerts.learn_windows
        self._chance = chance_per_look(plan, traffic.gap or None, np.array([float(records)]))
        self._phases = phases_of(config, traffic.gap) if traffic.gap else 1
        self.allowed = self._tolerances.around(self._mix)[0]
        self._room = np.column_stack([1 - self._mix[0], self._mix[0]])

    def _at(self, mix: Floats) -> Uncertainty:
        """A typical window's estimate by the primary method, before any label."""
        typical = expected_uncertainty(self._method, mix, self._records)
        typical = typical or stand_in_uncertainty(self._model, self._records, mix)
        return replace(typical, shares=mix[None], centre=mix[None])

    def smallest_shifts(self) -> Floats:
        """The moves that one window has an even chance to fire on. NaN is not watched."""
        given = (self._mix, self._variance, self._learnt, self.allowed[None], self._chance)
        fire = thresholds(self._at(self._mix[0]), *given, np.full(1, self._plan.index.problems))[0][
            0
        ]
        possible = self._tolerances.watched & (self.allowed < self._room)
        return np.where(possible, np.where(fire < self._room, fire, np.inf), np.nan)

    def delays(self) -> Floats:
        """The windows from a move of the size to catch until it pages. NaN is not to be caught."""
        mix = self._mix[0]
        tolerances = self._tolerances
        panes = self._plan.config.window.panes
        moves = 2 * self.allowed
        delays = np.full(self.allowed.shape, np.nan)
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
            delays[c, side] = max(gathered, 1 / panes) + 0.5 / panes
        return delays


def misfit_is_weak(model: Model) -> bool:
    """Whether the reference's own error hides a usual fault, however large the window."""
    method = model.methods.get("wmm")
    if method is None or not isinstance(method.solver, WeightedSolver):
        return False
    records = 1e6
    typical = Tally([records * model.mix @ method.solver.moments.means], [records])
    residual = method.solver.analyse(typical)[1]
    return bool(np.sqrt(misfit_bar(residual, 0, np.ones(1)) * residual.scale)[0] > _USUAL_FAULT)
