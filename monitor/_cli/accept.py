"""The ``accept`` command."""

from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from monitor._cli.local import on_state
from monitor._cli.options import ConfigPath, StreamName
from monitor._cli.remote import Url, ask
from monitor._errors import InputError
from monitor._logs import printable


def accept(
    config: ConfigPath,
    stream: StreamName = None,
    segment: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="Only these segments. Repeatable."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the config's baseline.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Even while anomaly fires.")] = False,
    url: Url = None,
) -> None:
    """Make a stream's current mix its baseline. That clears shift and anomaly."""
    from monitor._engine.windows import share_text

    if any("=" not in pair for pair in segment or ()):
        raise InputError("--segment takes FIELD=VALUE, as in region=eu")
    choice = dict(pair.split("=", 1) for pair in segment or ())

    def change(own: Any) -> tuple[str, Any]:
        return own.plan.name, own.reset(choice) if undo else own.accept(choice, force)

    route = f"baseline?{urlencode(choice | {'force': str(force)})}"
    name, answer = (not url and on_state(config, stream, change)) or ask(
        config, stream, url, "DELETE" if undo else "POST", route
    )
    for entry in answer.get("baselines", ()):
        mix = ", ".join(f"{c} {share_text(share)}" for c, share in entry["baseline"].items())
        print(
            printable(f"{'/'.join(entry['segment'].values()) or name}: the baseline is now {mix}")
        )
    if undo:
        print(f"{name}: the baseline is the config's again")
