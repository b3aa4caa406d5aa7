"""The command line. Commands import their work late, so that --help is quick."""

import io
import os
import shlex
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from monitor import __version__
from monitor._base import logs
from monitor._base.errors import InputError, without_passwords
from monitor._cli import (
    accept,
    backup,
    check,
    compare,
    demo,
    export,
    fit,
    init,
    inspect,
    publish,
    recompute,
    refit,
    replay,
    review,
    run,
    update,
)
from monitor._cli.help import GroupedCommand


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if hasattr(error, "message"):  # a mistake in usage, which repeats the argument
                error.message = without_passwords(error.message)
            raise


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    init.init,
    inspect.inspect,
    fit.fit,
    replay.replay,
    check.check,
    run.run,
    update.update,
    accept.accept,
    review.review,
    compare.compare,
    publish.publish,
    publish.verify,
    recompute.recompute,
    refit.refit,
    export.export,
    backup.backup,
    backup.restore,
):
    app.command(cls=GroupedCommand)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"prevalence-monitor {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Estimate the true share of each class in a classifier's prediction stream."""
    logs.configure("plain")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="prevalence-monitor")
    except InputError as error:
        lines = str(error).split("\n")
        if error.file and "inspect" not in sys.argv[1:2]:
            lines.append(
                f"See how it is read: prevalence-monitor inspect {shlex.quote(error.file)}"
            )
        sys.exit("error: " + "\n".join(logs.printable(without_passwords(x)) for x in lines))
    except BrokenPipeError:
        os._exit(1)  # the reader has gone, and flushing at exit would fail again
