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
from monitor._alerts.sensitivity import Traffic
from monitor._model.methods import AUDITED
from monitor._model.model import Method
from monitor._periods.book import DAYS_KEPT
from monitor._plan.plan import Plan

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


def cost_of(plan: Plan, problem: int, traffic: Traffic) -> Cost:
    """What one of the stream's problems costs."""
    config = plan.config
    k = plan.index.k
    offered = plan.main.methods[problem]
    window = plan.config.window
    step = window.stride
    segments = config.max_segments if config.segment_by else 0
    per_step = (
        inf
        if step.is_time and not traffic.gap
        else step.amount / (traffic.gap if step.is_time and traffic.gap else 1)
    )
    panes = window.panes + 1 + (window.lateness // step.amount if step.is_time else 0)
    memory = panes * (8 * plan.layout.width * (1 + min(segments, per_step)) + _PANE_BYTES)
    memory += (
        8
        * (1 + segments)
        * (10 * plan.layout.width + 60 * k + bool(config.periods) * DAYS_KEPT * (30 + 60 * k))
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
    exported = 2 if plan.index.is_multi_label else len(classes)

    def figures(keys: Iterable[str]) -> int:
        has_bounds = (
            isinstance(offered[key].solver, IntervalSolver) or key == AUDITED
            for key in keys
            if key in offered
        )
        return 1 + sum(1 + 2 * has for has in has_bounds) + 3 * len(config.periods)

    series = 60 + k * (10 + figures(plan.methods)) + segments * (4 + exported * figures(methods))
    seconds = _step_seconds(offered.values(), plan.index.chances(traffic.mix)[problem], segments)
    return Cost(memory + _SERIES_BYTES * series, seconds * len(plan.configured), series)


def _step_seconds(methods: Iterable[Method], mix: Floats, segments: int) -> float:
    """Time the solvers on this machine, for a few made-up segments."""
    rng = np.random.default_rng(0)
    n = min(segments + 1, _TRIAL_SEGMENTS)
    total = 0.0
    counts = rng.multinomial(_TRIAL_RECORDS + np.arange(n), mix / mix.sum())
    for solver in {id(m.solver): m.solver for m in methods}.values():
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
    return total * (1 + segments) / n
