"""The ``check`` command."""

from typing import Annotated

import typer

from monitor._cli.options import ConfigPath


def check(
    config: ConfigPath,
    records: Annotated[
        int, typer.Option(min=1, metavar="N", help="The records expected in a time window.")
    ] = 10_000,
) -> None:
    """Check a config and its models. It also says what each stream will be able to detect."""
    from monitor._planning import load_plans
    from monitor._views.check_report import print_stream

    for plan in load_plans(config)[1].values():
        print_stream(plan, records)
    print(f"{config} is valid")
