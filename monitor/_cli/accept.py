"""The ``accept`` command."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from monitor._base.errors import InputError, Unreachable
from monitor._cli.local import on_state
from monitor._cli.options import ConfigPath, StreamName
from monitor._cli.remote import Url, ask


def accept(
    config: ConfigPath,
    stream: StreamName = None,
    segment: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="Only these segments. Repeatable."),
    ] = None,
    incident: Annotated[
        bool, typer.Option("--incident", help="Only where shift or anomaly is firing.")
    ] = False,
    anomaly: Annotated[
        bool, typer.Option("--anomaly", help="Only the scores, where anomaly is firing.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the config's baseline.")] = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Even while the estimate is in doubt, as when anomaly fires."),
    ] = False,
    url: Url = None,
) -> None:
    """Make a stream's current mix its baseline. That ends its shift and its anomaly."""
    if any("=" not in pair for pair in segment or ()):
        raise InputError("--segment takes FIELD=VALUE, as in region=eu")
    pairs = [(name, value) for name, _, value in (pair.partition("=") for pair in segment or ())]

    def change(pipeline: Any) -> str:
        from monitor._alerts.accepting import SegmentChoice
        from monitor._outputs.terminal.baseline_change import baseline_text

        choice = SegmentChoice.of(pairs, incident, anomaly)
        done = pipeline.reset(choice) if undo else pipeline.accept(choice, force)
        return baseline_text(done, pipeline.plan, choice)

    def through(address: str | None) -> str:
        options = {"force": force, "only_incident": incident, "only_anomaly": anomaly}
        flags = [(name, "true") for name, is_given in options.items() if is_given]
        route = f"baseline?{urlencode(pairs + flags)}"
        return ask(config, stream, address, "DELETE" if undo else "POST", route)

    from monitor._config.load import load_config

    replicas = () if url else load_config(config, offline=True).daemon.replicas
    # Any replica that runs tells the others, which a stored state cannot.
    for address in (None, *replicas) if replicas else ():
        with suppress(Unreachable):
            print(through(address))
            return
    text = None if url else on_state(config, stream, change, changes=True)
    print(text or through(url))
    if text and replicas:
        print(f"None of {', '.join(replicas)} could be reached. They take this once this one runs.")
