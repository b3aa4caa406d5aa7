"""The ``check`` command."""

import os
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from monitor._base.errors import InputError, counted
from monitor._base.logs import noting_warnings
from monitor._cli.options import ConfigPath, StreamName

if TYPE_CHECKING:
    from mlquantify.typing import Floats
    from monitor._alerts.sensitivity import Traffic
    from monitor._config.fleet import Fleet
    from monitor._data.answers import ReviewerFigures
    from monitor._outputs.terminal.check_report import CheckedStream
    from monitor._plan.plan import Plan

_MOST_IN_FULL = 5


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


class _Told(NamedTuple):
    """What the options say of the traffic."""

    records: int | None
    rate: float | None
    mix: str | None


def check(
    config: ConfigPath,
    records: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The records in a time window [10000].")
    ] = None,
    rate: Annotated[
        float | None, typer.Option(min=1e-6, metavar="R", help="The records in a second.")
    ] = None,
    mix: Annotated[
        str | None, typer.Option(metavar="A=0.9,B=0.1", help="The stream's usual class mix.")
    ] = None,
    precision: Annotated[
        float | None,
        typer.Option(min=1e-9, metavar="SHARE", help="Give the review budget for ± this."),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning.")] = False,
    stream: StreamName = None,
    output: Annotated[Output, typer.Option(help="json is for scripts.")] = Output.TEXT,
) -> None:
    """Check a config and its models, and say what each stream will detect, and how soon.

    A fleet gets a line for each stream. The rate and the mix of a stream that has run are taken
    from its state.
    """
    from monitor._base.runtime import tune_process
    from monitor._config.fleet import Broken
    from monitor._outputs.terminal.fleet_report import fleet_json, fleet_text, refusal_json
    from monitor._plan.making import load_plans

    told = _Told(records, rate, mix)
    with noting_warnings() as warnings:
        try:
            fleet, plans = load_plans(config)
            plans = {stream: plans[fleet.choose(stream)]} if stream else plans
            tune_process()
            is_many = bool(fleet.daemon.include) or len(plans) > _MOST_IN_FULL
            is_brief = output == Output.JSON or (is_many and not (stream or precision))
            fleet, checked = _check_each(fleet, plans, told, is_brief, precision)
        except InputError as error:
            if output == Output.JSON:
                print(refusal_json(Broken(config, str(error), stream or ""), warnings))
            raise
    broken = [each for each in fleet.broken if stream in (None, each.stream)]
    if output == Output.JSON:
        print(fleet_json(fleet, checked, broken, warnings))
    elif is_brief:
        print(fleet_text(checked, broken))
    if broken:
        raise InputError("\n".join(each.problem for each in broken))
    if output == Output.TEXT:
        keeps_up = all(each.keeps_up for each in checked)
        print(f"{config} is valid" if keeps_up else f"{config} is well formed, but may not keep up")
    if strict and warnings:
        raise InputError(f"--strict: the check gave {counted(len(warnings), 'warning')}")


def _check_each(
    fleet: "Fleet", plans: dict[str, "Plan"], told: _Told, is_brief: bool, precision: float | None
) -> tuple["Fleet", list["CheckedStream"]]:
    """Give the fleet without the streams that turn out to be broken, and the others' results."""
    from monitor._cli.check_databases import check_databases
    from monitor._outputs.terminal.check_report import CheckedStream, print_stream
    from monitor._sources import check_sources

    checked = []
    for name, plan in plans.items():
        with noting_warnings() as warnings:
            try:
                check_sources(plan)
                check_databases(plan)
                traffic = _traffic(fleet, plan, told)
            except InputError as error:
                fleet = fleet.without({name: str(error)})
                continue
            result = CheckedStream.of(plan, traffic)
        checked.append(replace(result, warnings=warnings))
        if not is_brief:
            print_stream(result, precision, _reviewers(fleet, plan))
    return fleet, checked


def _reviewers(fleet: "Fleet", plan: "Plan") -> list["ReviewerFigures"]:
    """What a stream that has run knows of them."""
    from monitor._jobs.stored.session import pipeline_as_stored
    from monitor._store.database import path_of

    audit = plan.config.audit
    if not (fleet.state_dir and audit and audit.gold_budget):
        return []
    if not os.access(path := path_of(fleet.state_dir, plan.name), os.R_OK):
        return []
    return list(pipeline_as_stored(plan, path).snapshot().reviewers.values())


def _traffic(fleet: "Fleet", plan: "Plan", told: _Told) -> "Traffic":
    from monitor._alerts.sensitivity import Traffic
    from monitor._base.clock import SECOND
    from monitor._config.stream import shares_in
    from monitor._jobs.traffic import stored_traffic
    from monitor._store.database import path_of

    seen = stored_traffic(path_of(fleet.state_dir, plan.name), plan) if fleet.state_dir else None
    try:
        mix = _usual(plan, shares_in(told.mix)) if told.mix else None
    except ValueError as error:
        raise InputError(f"--mix: {error}") from None
    baseline = plan.config.alerts.baseline
    given = None if isinstance(baseline, str) else _usual(plan, baseline)
    usual = next(
        x for x in (mix, given, seen.mix if seen else None, plan.model.mix) if x is not None
    )
    size = plan.config.window.size
    gap = SECOND / told.rate if told.rate else seen.gap if seen else None
    return Traffic(usual, size.amount / told.records if told.records and size.is_time else gap)


def _usual(plan: "Plan", named: dict[str, float]) -> "Floats":
    """A share for each class, from those that a user has named. It may raise ValueError."""
    import numpy as np

    from monitor._config.stream import checked_mix, checked_shares

    shares = plan.shares_of((checked_shares if plan.index.is_multi_label else checked_mix)(named))
    return np.where(np.isnan(shares), plan.model.mix, shares)
