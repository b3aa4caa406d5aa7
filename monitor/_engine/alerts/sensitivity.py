"""What a stream's alerts will be able to see, worked out before it has any records."""

import numpy as np

from mlquantify import Tally
from mlquantify.solvers import WeightedSolver
from mlquantify.typing import Floats
from monitor._engine.alerts.base import Budget, Tolerances
from monitor._engine.alerts.misfit import bar
from monitor._engine.alerts.shift import thresholds
from monitor._engine.baselines import Baselines, rate_variance
from monitor._engine.plan import Plan
from monitor._model.model import Method, Model
from monitor._model.precision import expected_uncertainty, stand_in_uncertainty

# A fault that replaces 15% of the scores moves the features' mean by about half of a record's
# standard deviation, or more. A reference that cannot show this much has little power.
_USUAL_FAULT = 0.5


def smallest_shifts(plan: Plan, method: Method, records: int) -> tuple[Floats, Floats]:
    """Each class's move, up and down, at which ``shift`` has an even chance to fire on a window
    of this many records, and the move that is tolerated. NaN marks what is not watched."""
    model, config, baselines = plan.model, plan.config, Baselines(plan, 1).state
    learnt = np.isnan(baselines.centre[:, 0])
    mix = model.mix if learnt[0] else baselines.centre[0]
    found = expected_uncertainty(method, mix, records) or stand_in_uncertainty(model, records)
    variance = (
        rate_variance(found) / config.alerts.learn_windows if learnt[0] else baselines.variance
    )
    tolerances = Tolerances(model.schema, config.alerts)
    allowed = tolerances.around(mix[None])
    budget = Budget(config.alerts.false_alarm_every, bool(config.segment_by))
    chance = budget.per_look(np.array([float(records)]), config.window.panes)
    fire, _ = thresholds(found, mix[None], variance, learnt, allowed, chance, np.ones(1))
    room = np.column_stack([1 - mix, mix])
    possible = tolerances.watched & (allowed[0] < room)
    return np.where(possible, np.where(fire[0] < room, fire[0], np.inf), np.nan), allowed[0]


def misfit_is_weak(model: Model) -> bool:
    """Whether the reference's own error hides a usual fault, however large the window."""
    method = model.methods.get("wmm")
    if method is None or not isinstance(method.solver, WeightedSolver):
        return False
    records = 1e6
    typical = Tally([records * model.mix @ method.solver.moments.means], [records])
    residual = method.solver.analyse(typical)[1]
    return bool(np.sqrt(bar(residual, 0, np.ones(1)) * residual.scale)[0] > _USUAL_FAULT)
