"""What a stream's alerts will be able to see, worked out before it has any records."""

from dataclasses import dataclass, replace

import numpy as np

from mlquantify import Tally
from mlquantify.solvers import WeightedSolver
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty
from monitor._alerts.baselines import starting_baselines
from monitor._alerts.budget import chance_per_look
from monitor._alerts.move_tests import MoveTest, phases_of, uncounted
from monitor._alerts.past import MOST_WINDOWS, PRECISE, rate_variance
from monitor._alerts.tolerances import SIGNS, Tolerances
from monitor._estimate.diagnosis import misfit_bar
from monitor._model.methods import BLEND
from monitor._model.model import Model
from monitor._model.precision import (
    expected_uncertainty,
    half_widths,
    stand_in_uncertainty,
    typical_blend,
)
from monitor._plan.plan import Plan

# A fault that replaces 15% of the scores moves the features' mean by about half of a record's
# standard deviation, or more. A reference that cannot show this much has little power.
_USUAL_FAULT = 0.5
_ROUNDING = 1e-9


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
        key = version.best_method(problem, with_labels=False)
        self._method = version.methods[problem][key]
        self._is_blend = key == BLEND
        self._records = records
        self._tolerances = Tolerances.by_problem(plan)[problem]
        if "shift" not in config.alerts.kinds:
            self._tolerances.watched[:] = False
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

    def _test(self, mix: Floats) -> MoveTest:
        """That of a window with this mix, once the stream has a past of its own."""
        variance = self._variance
        has_season = bool(self._plan.config.alerts.season)
        if not has_season:
            of_window = rate_variance(self._at(self._mix[0]))
            precise = np.maximum(
                (PRECISE * self.allowed.min(axis=1)) ** 2, of_window / MOST_WINDOWS
            )
            variance = np.minimum(of_window / self._plan.config.alerts.learn_windows, precise)
        return MoveTest(
            estimate=self._at(mix),
            baseline=self._mix,
            origin=self._mix,
            variance=variance,
            is_measured=np.ones(1, bool),
            has_labels=np.zeros(1, bool),
            tolerances=self._tolerances,
            chance=self._chance,
            peers=np.full(1, self._plan.index.problems),
        )

    def half_widths(self) -> Floats:
        """Of the primary method's usual intervals, by class."""
        mix = self._mix[0]
        typical = typical_blend(self._model, self._records, mix) if self._is_blend else None
        return half_widths(typical or self._at(mix), self._plan.config.confidence)

    def smallest_shifts(self) -> Floats:
        """The moves that one window has an even chance to fire on. NaN is not watched."""
        fire = self._test(self._mix[0]).thresholds()[0][0]
        possible = self._tolerances.watched & (self.allowed < self._room)
        return np.where(possible, np.where(fire < self._room, fire, np.inf), np.nan)

    def delays(self) -> Floats:
        """The windows from a move of twice the limit until it pages. NaN is not watched."""
        mix = self._mix[0]
        panes = self._plan.config.window.panes
        moves = 2 * self.allowed
        delays = np.full(self.allowed.shape, np.nan)
        is_possible = moves <= self._room + _ROUNDING
        for c, side in np.argwhere(self._tolerances.watched & is_possible).tolist():
            share = np.clip(mix[c] + SIGNS[side] * moves[c, side], _ROUNDING, 1 - _ROUNDING)
            moved = np.where(np.arange(len(mix)) == c, share, mix * (1 - share) / (1 - mix[c]))
            test = self._test(moved)
            each = test.evidence(self._phases)[0, c, side]
            # The evidence starts once the move fills most of the window.
            windows = test.needed(panes).item() / each if each > 0 else np.inf
            delays[c, side] = max(0.8 - uncounted(panes) + windows, 1 / panes) + 0.5 / panes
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
