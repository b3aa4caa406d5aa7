"""The ``accept`` command."""

from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from monitor._base.errors import InputError, counted
from monitor._base.logs import printable
from monitor._base.shares import share_text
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

    def change(own: Any) -> tuple[str, Any]:
        from monitor._accepting import Choice

        choice = Choice.of(pairs, incident)
        return own.plan.name, own.reset(choice) if undo else own.accept(choice, force)

    flags = [("force", str(force)), *([("only_incident", "true")] if incident else [])]
    route = f"baseline?{urlencode(pairs + flags)}"
    name, answer = (not url and on_state(config, stream, change)) or ask(
        config, stream, url, "DELETE" if undo else "POST", route
    )
    if undo and not answer["reset"]:
        why = "no incident is open there" if incident else "no segment matches"
        raise InputError(
            f"{why}, so nothing was undone. Name the segments with --segment, or leave out both "
            "--segment and --incident to undo the whole stream and all its segments."
        )
    if undo:
        chosen = counted(answer["reset"], "segment") if pairs or incident else ""
        print(printable(f"{name}: the baseline{chosen and f' of {chosen}'} is the config's again"))
    for line in _lines(name, answer, undo):
        print(printable(line))


def _lines(name: str, answer: dict[str, Any], undo: bool) -> Iterator[str]:
    def named(segment: dict[str, str]) -> str:
        return "/".join(segment.values()) or name

    for entry in answer.get("baselines", ()):
        mix = ", ".join(f"{c} {share_text(share)}" for c, share in entry["baseline"].items())
        yield f"{named(entry['segment'])}: the baseline is now {mix}"
    for segment in answer.get("learning", ()):
        yield (
            f"{named(segment)}: the latest window has no estimate for it, so it will learn its "
            "baseline from its next windows"
        )
    for found in answer.get("ended", ()):
        yield f"The {found['kind']} incident has ended. {found['summary']}"
    for found in answer.get("remaining", ()):
        why = "it has alerts outside the segments that you chose; --incident takes them all"
        if undo and found["kind"] == "anomaly":
            why = "--undo changes only baselines"
        yield f"The {found['kind']} incident is still open, because {why}. {found['summary']}"
