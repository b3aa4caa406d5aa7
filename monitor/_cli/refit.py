"""The ``refit`` command."""

from logging import WARNING
from typing import Annotated

import typer

from monitor._cli.fit import ModelOutput
from monitor._cli.options import ConfigPath, StreamName
from monitor._errors import InputError
from monitor._logs import log


def refit(
    config: ConfigPath,
    output: ModelOutput,
    stream: StreamName = None,
    last: Annotated[
        int, typer.Option(min=1, metavar="N", help="Use at most this many of the newest labels.")
    ] = 5000,
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Only labels that came this recently.")
    ] = None,
) -> None:
    """Make a new model from a stream's recently labelled records."""
    from monitor._audit.recent import recent_reference
    from monitor._model import file, fitting
    from monitor._model.quality import warnings_about
    from monitor._plan import load_plans
    from monitor._records import clock
    from monitor._state.database import path_of
    from monitor._views.fit_report import print_fit_report

    settings, plans = load_plans(config, offline=True)
    plan = plans[settings.choose(stream)]
    if not (settings.state_dir and plan.config.audit):
        raise InputError(f"{config}: labelled records are kept only with `state_dir` and `audit`")
    if (age := clock.parse_duration(since or "3650d")) is None:
        raise InputError(f"--since: {since!r} is not a duration, such as 6h or 2d")
    path = path_of(settings.state_dir, plan.name)
    reference = recent_reference(path, plan, last, clock.now() - age)
    model = file.save(fitting.fit(reference), output)
    print_fit_report(reference, model)
    for message in warnings_about(reference, model):
        log(WARNING, "reference", message)
    print(f"Wrote {output}. Make it the stream's `model`, and reload the daemon.")
    if plan.config.alerts.baseline == "reference":
        print("The shares above then become its baseline, unless one has been accepted.")
