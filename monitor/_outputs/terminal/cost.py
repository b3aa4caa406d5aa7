"""What a stream will cost when all its segments are in use."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

import numpy as np

from mlquantify import IntervalSolver, Tally
from mlquantify.audit import LabelSums, Part
from mlquantify.solvers import LinearSolver, WeightedSolver
from mlquantify.typing import Floats
from monitor._engine.alerts.sensitivity import Traffic
from monitor._engine.periods.book import DAYS_KEPT
from monitor._engine.plan import Plan
from monitor._model.methods import AUDITED

_TRIAL_SEGMENTS = 16
_TRIAL_RECORDS = 200
_PANE_BYTES = 400
_SERIES_BYTES = 250
_PENDING_BYTES = 24
"""What Python's own objects add to a pane; a series' text, twice over; and a waiting record's
hashes."""


@dataclass(frozen=True)
class Cost:
    memory: float
    step_seconds: float
    series: int


def cost_of(plan: Plan, traffic: Traffic) -> Cost:
    config = plan.config
    k = len(plan.model.classes)
    window = plan.config.window
    step = window.stride
    segments = config.max_segments if config.segment_by else 0
    per_step = (
        inf
        if step.is_time and not traffic.gap
        else step.amount / (traffic.gap if step.is_time and traffic.gap else 1)
    )
    panes = window.panes + 1 + (window.lateness // step.amount if step.is_time else 0)
    memory = panes * (8 * plan.row.width * (1 + min(segments, per_step)) + _PANE_BYTES)
    memory += (
        8
        * (1 + segments)
        * (10 * plan.row.width + 60 * k + bool(config.periods) * DAYS_KEPT * (30 + 60 * k))
    )
    if config.audit:
        memory += (
            8
            * 40
            * (1 + segments)
            * LabelSums.width(k)
            * (1 + len(Part) * bool(config.audit.reviewers))
            + config.audit.keeps_all * _PENDING_BYTES * config.audit.max_records
        )
    methods, classes = plan.exported

    def figures(keys: Iterable[str]) -> int:
        has_bounds = (
            isinstance(plan.methods[key].solver, IntervalSolver) or key == AUDITED for key in keys
        )
        return 1 + sum(1 + 2 * has for has in has_bounds) + 3 * len(config.periods)

    series = (
        60 + k * (10 + figures(plan.methods)) + segments * (4 + len(classes) * figures(methods))
    )
    return Cost(memory + _SERIES_BYTES * series, _step_seconds(plan, traffic.mix, segments), series)


def _step_seconds(plan: Plan, mix: Floats, segments: int) -> float:
    """Times the solvers on this machine, for a few made-up segments."""
    rng = np.random.default_rng(0)
    n = min(segments + 1, _TRIAL_SEGMENTS)
    total = 0.0
    counts = rng.multinomial(_TRIAL_RECORDS + np.arange(n), mix / mix.sum())
    for solver in {id(m.solver): m.solver for m in plan.methods.values()}.values():
        if isinstance(solver, LinearSolver | WeightedSolver):
            noise = rng.normal(size=(n, solver.moments.means.shape[1])) * solver.moments.means.std(
                axis=0
            )
            tallies = Tally(
                counts @ solver.moments.means + noise * _TRIAL_RECORDS**0.5, counts.sum(axis=1)
            )
            solver.uncertainty(tallies[:1])
            started = time.process_time()
            solver.uncertainty(tallies)
            total += time.process_time() - started
    return total * (1 + segments) / n * max(len(plan.config.models), 1)
