"""What ``check`` says about a stream."""

import os
from dataclasses import astuple
from itertools import compress
from logging import WARNING
from math import inf

import numpy as np
from pydantic import ByteSize

from monitor._alerts.kind import DIRECTIONS
from monitor._alerts.sensitivity import Forecast, Traffic, misfit_is_weak
from monitor._base.clock import DAY, HOUR, MINUTE, SECOND, format_duration
from monitor._base.errors import listed
from monitor._base.logs import log, printable
from monitor._base.shares import share_text
from monitor._model.precision import TOO_WEAK, is_too_weak
from monitor._outputs.terminal.budget import print_budget, size_text
from monitor._outputs.terminal.cost import Cost, cost_of
from monitor._outputs.terminal.text_table import table_text
from monitor._plan.plan import Plan

_MANY_WINDOWS = 30
_MANY_SERIES = 100_000
_ASSUMED_RECORDS = 10_000


def print_stream(plan: Plan, traffic: Traffic, wanted: float | None) -> None:
    config = plan.config
    kinds = plan.config.alerts.kinds
    print(f"Stream {plan.name}")
    print(printable(f"  classes: {', '.join(plan.model.classes)}"))
    print(f"  methods: {', '.join(plan.methods)}")
    print(f"  source:  {config.source.type}")
    print(f"  window:  {config.window}")
    if not plan.model.has_reference:
        print("  model:   none yet, so scores are uncorrected, and only labels can raise an alert")
    elif "misfit" in kinds and "wmm" not in plan.methods:
        print("  misfit:  cannot be tested, since it needs posteriors and the method wmm")
    elif "misfit" in kinds and any(map(misfit_is_weak, plan.model.problems)):
        print("  misfit:  will see only gross faults, since the reference is small")
    if plan.model.has_reference:
        print_forecast(plan, traffic)
    if config.audit:
        print_budget(plan, config.audit, traffic, wanted)


def print_cost(plan: Plan, traffic: Traffic) -> bool:
    """Says whether this machine can keep up."""
    costs = [astuple(cost_of(plan, problem, traffic)) for problem in range(plan.index.problems)]
    cost = Cost(*map(sum, zip(*costs, strict=True)))
    step = plan.config.window.stride
    config = plan.config
    full = f", with all {config.max_segments:,} segments busy" if config.segment_by else ""
    memory = ByteSize(cost.memory).human_readable(decimal=True, separator=" ")
    print(
        f"  cost:    {memory} of memory, {cost.step_seconds:.2g} s for a step and about "
        f"{cost.series:,} series{full}"
    )
    every = step.amount * (1 if step.is_time else traffic.gap or inf) / SECOND
    problems = []
    if cost.memory > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        problems.append(f"it may need {memory} of memory, more than this machine has")
    if cost.step_seconds > every:
        problems.append(
            f"a step may take {cost.step_seconds:.2g} s, and one comes every {every:.2g} s"
        )
    for problem in problems:
        advice = "Lengthen `step`, or lower `max_segments`."
        log(WARNING, "cost", f"{plan.name} cannot keep up: {problem}. {advice}")
    if cost.series > _MANY_SERIES:
        log(
            WARNING,
            "cost",
            f"{plan.name} may export {cost.series:,} series. Choose fewer with `segment_metrics`.",
        )
    return not problems


def print_forecast(plan: Plan, traffic: Traffic) -> None:
    size = plan.config.window.size
    gap = traffic.gap
    classes = plan.model.classes
    records = size.amount / gap if size.is_time and gap else _ASSUMED_RECORDS
    records = max(records, 1) if size.is_time else size.amount
    index = plan.index
    forecasts = [Forecast(plan, problem, traffic, records) for problem in range(index.problems)]
    smallest = index.by_class(np.array([forecast.smallest_shifts() for forecast in forecasts]))[0]
    allowed = index.by_class(np.array([forecast.allowed for forecast in forecasts]))[0]
    delays = index.by_class(np.array([forecast.delays() for forecast in forecasts]))[0]
    rate = f"{SECOND / gap:,.3g} records a second" if gap else "an unknown rate (set with --rate)"
    rarest = f"{share_text(traffic.mix.min())} of {classes[traffic.mix.argmin()]!r}"
    assumed = " (set with --records)" if size.is_time and not gap else ""
    heading = f"  Without labels, on {records:,.0f} records{assumed}, at {rate}, and with {rarest}:"
    widths = index.by_class(np.array([forecast.half_widths() for forecast in forecasts]))[0]
    length = size.amount if size.is_time else records * (gap or 0)

    def wait(windows: float) -> str:
        if not np.isfinite(windows):
            return size_text(windows)
        return _roughly(windows * length) if length else f"{windows * records:,.0f} records"

    rows = [
        [
            "" if side else name,
            "" if side else f"±{size_text(widths[c])}",
            direction,
            size_text(smallest[c, side]),
            size_text(np.nan if np.isnan(delays[c, side]) else 2 * allowed[c, side]),
            wait(delays[c, side]),
        ]
        for c, name in enumerate(classes)
        for side, direction in enumerate(DIRECTIONS)
    ]
    header = ["class", "interval", "move", "pages in a window", "a lasting move of", "pages after"]
    weak = [is_too_weak(model) for model in plan.model.problems]
    if not all(weak):
        print(heading)
        print(table_text(header, rows))
        method = plan.main.ranked_without_labels[0]
        print(f"  Those are points, by {method}, after some calm windows. Drift makes them larger,")
        print("  and the fall of a rare class may go unseen.")
    for name in compress(index.names, weak):
        of_label = f", for {name!r}" if name else ""
        log(WARNING, "sensitivity", f"in {plan.name}{of_label}, {TOO_WEAK}")
    if not any(weak) and (far := delays[:, 0] > _MANY_WINDOWS).any():
        names = listed(classes[c] for c in np.flatnonzero(far))
        message = (
            f"in {plan.name}, a rise of {names} would take over {_MANY_WINDOWS} windows to page. "
            "Use a larger window, or more labelled records."
        )
        log(WARNING, "sensitivity", message)


def _roughly(length: float) -> str:
    unit = next((unit for unit in (DAY, HOUR, MINUTE) if length >= 3 * unit), SECOND)
    return format_duration(max(round(length / unit), 1) * unit)
