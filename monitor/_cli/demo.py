"""The ``demo`` command."""

from typing import Annotated

import typer


def demo(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="By default 9931, or any free port if that is taken."),
    ] = None,
    fast: Annotated[bool, typer.Option("--fast", help="Do not pause between windows.")] = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Repeat the script until interrupted.")
    ] = False,
    review: Annotated[
        bool, typer.Option("--review", help="Label some records, and see an interval narrow.")
    ] = False,
) -> None:
    """Watch the monitor correct a real classifier. It needs no files or network."""
    from monitor._cli.demonstration.show import show

    show(port, fast, keep, review)
