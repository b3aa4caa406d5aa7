"""The ``check`` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor._base.errors import InputError, counted
from monitor._base.logs import noting_warnings
from monitor._cli.options import ConfigPath

if TYPE_CHECKING:
    from mlquantify.typing import Floats
    from monitor._plan.plan import Plan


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
) -> None:
    """Check a config and its models, and say what each stream will detect, and how soon.

    The rate and the mix of a stream that has run are taken from its state.
    """
    with noting_warnings() as warnings:
        _check(config, records, rate, mix, precision)
    if strict and warnings:
        raise InputError(f"--strict: the check gave {counted(len(warnings), 'warning')}")


def _check(
    config: Path, records: int | None, rate: float | None, mix: str | None, precision: float | None
) -> None:
    from monitor._alerts.sensitivity import Traffic
    from monitor._base.clock import SECOND
    from monitor._base.runtime import tune_process
    from monitor._cli.check_databases import check_databases
    from monitor._config.stream import shares_in
    from monitor._jobs.traffic import stored_traffic
    from monitor._outputs.terminal.check_report import print_cost, print_stream
    from monitor._plan.making import load_plans
    from monitor._sources import check_sources
    from monitor._store.database import path_of

    settings, plans = load_plans(config)
    keeps_up = True
    tune_process()
    for name, plan in plans.items():
        check_sources(plan)
        check_databases(plan)
        seen = (
            stored_traffic(path_of(settings.state_dir, name), plan) if settings.state_dir else None
        )
        try:
            told = _usual(plan, shares_in(mix)) if mix else None
        except ValueError as error:
            raise InputError(f"--mix: {error}") from None
        baseline = plan.config.alerts.baseline
        given = None if isinstance(baseline, str) else _usual(plan, baseline)
        usual = next(
            x for x in (told, given, seen.mix if seen else None, plan.model.mix) if x is not None
        )
        size = plan.config.window.size
        gap = SECOND / rate if rate else seen.gap if seen else None
        gap = size.amount / records if records and size.is_time else gap
        print_stream(plan, Traffic(usual, gap), precision)
        keeps_up &= print_cost(plan, Traffic(usual, gap))
    print(f"{config} is valid" if keeps_up else f"{config} is well formed, but may not keep up")


def _usual(plan: "Plan", named: dict[str, float]) -> "Floats":
    """A share for each class, from those that a user has named. It may raise ValueError."""
    import numpy as np

    from monitor._config.stream import checked_mix, checked_shares

    shares = plan.shares_of((checked_shares if plan.index.is_multi_label else checked_mix)(named))
    return np.where(np.isnan(shares), plan.model.mix, shares)
