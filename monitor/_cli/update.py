"""The ``update`` command."""

import sys
from enum import IntEnum
from pathlib import Path
from typing import Annotated

import typer

from monitor._base.errors import Busy, InputError, Unreachable
from monitor._base.logs import printable
from monitor._cli.options import ConfigPath, StreamName


class Exit(IntEnum):
    """2 is taken by a mistake in the command line."""

    DONE = 0
    MISTAKE = 1
    BUSY = 3
    SOURCE = 4
    SINK = 5
    LEFT_OUT = 6


def update(
    config: ConfigPath,
    through: Annotated[
        str | None, typer.Option(metavar="DATE", help="The last day to close [yesterday].")
    ] = None,
    stream: StreamName = None,
    metrics: Annotated[
        Path | None,
        typer.Option(metavar="FILE.prom", help="For node_exporter's textfile collector."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 6 if rows are missing or left out.")
    ] = False,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Go on even if most new rows are rejected.")
    ] = False,
) -> None:
    """Read what is new, close time through a day, write the sink, and exit.

    Exit codes: 0 done; 1 a mistake to mend; 3 another run has the state; 4 a source cannot be
    reached, and nothing was changed; 5 all is stored, but the sink was not written.
    """
    from monitor._base.runtime import tune_process
    from monitor._jobs.update import Incomplete, SinkError, Strictness, outcomes_of
    from monitor._outputs.terminal.update_report import has_left_out, update_lines

    tune_process()
    kinds: dict[type, Exit] = {
        SinkError: Exit.SINK,
        Unreachable: Exit.SOURCE,
        Incomplete: Exit.LEFT_OUT,
    }
    codes = []
    try:
        for name, outcome in outcomes_of(
            config, through, stream, metrics, Strictness(skip_bad_rows, strict)
        ):
            if outcome.report:
                print("\n".join(map(printable, update_lines(name, outcome.report))), flush=True)
                if strict and has_left_out(outcome.report.done):
                    codes.append(Exit.LEFT_OUT)
            if outcome.error:
                _complain(f"{name}: ", outcome.error)
                codes.append(kinds.get(type(outcome.error), Exit.MISTAKE))
    except Busy as error:
        _complain("", error)
        codes.append(Exit.BUSY)
    raise typer.Exit(min(codes, default=Exit.DONE))


def _complain(about: str, error: InputError) -> None:
    print(printable(f"error: {about}{error}"), file=sys.stderr)
