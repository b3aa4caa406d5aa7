"""What ``check`` says about a stream."""

import os
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from itertools import compress
from logging import WARNING
from math import inf
from typing import Self

import numpy as np
from pydantic import ByteSize

from mlquantify.typing import Floats
from monitor._alerts.kind import DIRECTIONS
from monitor._alerts.sensitivity import Forecast, Traffic, misfit_is_weak
from monitor._base.clock import DAY, HOUR, MINUTE, SECOND, format_duration
from monitor._base.errors import listed
from monitor._base.logs import log, printable
from monitor._base.shares import share_text
from monitor._data.answers import ReviewerFigures
from monitor._model.precision import TOO_WEAK, is_too_weak
from monitor._outputs.terminal.budget import print_budget, size_text
from monitor._outputs.terminal.cost import Cost, cost_of
from monitor._outputs.terminal.text_table import table_text
from monitor._plan.plan import Plan

_RARE = 0.05
_MANY_WINDOWS = 30
_MANY_SERIES = 100_000
_ASSUMED_RECORDS = 10_000


@dataclass(frozen=True, eq=False)
class Outlook:
    """What a stream will detect without labels. Arrays are by class, and then by direction."""

    records: float
    """In a window."""
    window_length: float
    """It is 0 where that is not known."""
    half_widths: Floats
    smallest: Floats
    """The moves that page within a window."""
    lasting: Floats
    delays: Floats
    """The windows after which a lasting move of that size pages."""

    @classmethod
    def of(cls, plan: Plan, traffic: Traffic) -> Self:
        size = plan.config.window.size
        gap = traffic.gap
        records = size.amount / gap if size.is_time and gap else _ASSUMED_RECORDS
        records = max(records, 1) if size.is_time else size.amount
        index = plan.index
        forecasts = [Forecast(plan, problem, traffic, records) for problem in range(index.problems)]

        def by_class(figure: Callable[[Forecast], Floats]) -> Floats:
            return index.by_class(np.array(list(map(figure, forecasts))))[0]

        smallest = by_class(Forecast.smallest_shifts)
        delays = by_class(Forecast.delays)
        return cls(
            records=records,
            window_length=size.amount if size.is_time else records * (gap or 0),
            half_widths=by_class(Forecast.half_widths),
            smallest=smallest,
            lasting=np.where(np.isnan(delays), np.nan, 2 * by_class(lambda x: x.allowed)),
            delays=delays,
        )

    def wait_text(self, windows: float) -> str:
        if not np.isfinite(windows):
            return size_text(windows)
        if self.window_length:
            return _roughly(windows * self.window_length)
        return f"{windows * self.records:,.0f} records"


@dataclass(frozen=True, eq=False)
class CheckedStream:
    plan: Plan
    traffic: Traffic
    outlook: Outlook | None
    """It is None for a stream without a model, or without windows."""
    cost: Cost
    keeps_up: bool
    warnings: Sequence[str] = ()

    @classmethod
    def of(cls, plan: Plan, traffic: Traffic) -> Self:
        outlook = (
            Outlook.of(plan, traffic)
            if plan.model.has_reference and plan.config.has_windows
            else None
        )
        if outlook:
            _check_sensitivity(plan, outlook)
        cost = _cost(plan, traffic)
        return cls(plan, traffic, outlook, cost, _check_cost(plan, traffic, cost))


def print_stream(
    stream: CheckedStream, wanted: float | None, reviewers: Sequence[ReviewerFigures]
) -> None:
    plan = stream.plan
    traffic = stream.traffic
    config = plan.config
    kinds = plan.config.alerts.kinds
    print(f"Stream {plan.name}")
    print(printable(f"  classes: {', '.join(plan.model.classes)}"))
    print(f"  methods: {', '.join(plan.methods)}")
    print(f"  source:  {config.source.type}")
    if config.has_windows:
        print(f"  window:  {config.window}")
    if config.periods:
        print(f"  periods: {', '.join(config.periods)}")
    if not plan.model.has_reference:
        print("  model:   none yet, so scores are uncorrected, and only labels can raise an alert")
    elif "misfit" in kinds and "wmm" not in plan.methods:
        print("  misfit:  cannot be tested, since it needs posteriors and the method wmm")
    elif "misfit" in kinds and any(map(misfit_is_weak, plan.model.problems)):
        print("  misfit:  will see only gross faults, since the reference is small")
    if stream.outlook:
        _print_outlook(plan, traffic, stream.outlook)
    if config.audit:
        print_budget(plan, config.audit, traffic, wanted, reviewers)
    cost = stream.cost
    steps = f", {cost.step_seconds:.2g} s for a step and about {cost.series:,} series"
    full = f", if it had {config.max_segments:,} busy segments" if config.segment_by else ""
    print(f"  cost:    {memory_text(cost)} of memory{steps if config.has_windows else ''}{full}")


def _cost(plan: Plan, traffic: Traffic) -> Cost:
    costs = [astuple(cost_of(plan, problem, traffic)) for problem in range(plan.index.problems)]
    return Cost(*map(sum, zip(*costs, strict=True)))


def memory_text(cost: Cost) -> str:
    return ByteSize(cost.memory).human_readable(decimal=True, separator=" ")


def _check_cost(plan: Plan, traffic: Traffic, cost: Cost) -> bool:
    """Warn of a high cost, and say whether this machine can keep up."""
    step = plan.config.window.stride
    memory = memory_text(cost)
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
    if not plan.config.has_windows:
        return
    outlook = Outlook.of(plan, traffic)
    _print_outlook(plan, traffic, outlook)
    _check_sensitivity(plan, outlook)


def _rate_text(gap: float) -> str:
    if gap <= SECOND:
        return f"{SECOND / gap:,.3g} records a second"
    return f"{DAY / gap:,.{0 if gap < DAY else 2}f} records a day"


def _print_outlook(plan: Plan, traffic: Traffic, outlook: Outlook) -> None:
    gap = traffic.gap
    classes = plan.model.classes
    rate = _rate_text(gap) if gap else "an unknown rate (see check --rate)"
    rarest = f"{share_text(traffic.mix.min())} of {classes[traffic.mix.argmin()]!r}"
    assumed = " (see check --records)" if plan.config.window.size.is_time and not gap else ""
    records = f"{outlook.records:,.0f} records{assumed}"
    rows = [
        [
            "" if side else name,
            "" if side else f"±{size_text(outlook.half_widths[c])}",
            direction,
            size_text(outlook.smallest[c, side]),
            size_text(outlook.lasting[c, side]),
            outlook.wait_text(outlook.delays[c, side]),
        ]
        for c, name in enumerate(classes)
        for side, direction in enumerate(DIRECTIONS)
    ]
    header = ["class", "interval", "move", "pages at once", "a lasting move of", "pages after"]
    if not all(map(is_too_weak, plan.model.problems)):
        print(f"  Without labels, on {records}, at {rate}, and with {rarest}:")
        print(table_text(header, rows))
        method = plan.main.ranked_without_labels[0]
        print(f"  Moves are in points, by {method}, once the stream has run calmly for a while.")
        print("  Drift makes them larger.")
        if traffic.mix.min() < _RARE:
            print("  The fall of a rare class may go unseen.")


def _check_sensitivity(plan: Plan, outlook: Outlook) -> None:
    weak = [is_too_weak(model) for model in plan.model.problems]
    for name in compress(plan.index.names, weak):
        of_label = f", for {name!r}" if name else ""
        log(WARNING, "sensitivity", f"in {plan.name}{of_label}, {TOO_WEAK}")
    if not any(weak) and (far := outlook.delays[:, 0] > _MANY_WINDOWS).any():
        names = listed(plan.model.classes[c] for c in np.flatnonzero(far))
        message = (
            f"in {plan.name}, a rise of {names} would take over {_MANY_WINDOWS} windows to page. "
            "Use a larger window, or more labelled records."
        )
        log(WARNING, "sensitivity", message)


def _roughly(length: float) -> str:
    unit = next((unit for unit in (DAY, HOUR, MINUTE) if length >= 3 * unit), SECOND)
    return format_duration(max(round(length / unit), 1) * unit)
