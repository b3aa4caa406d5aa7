"""The ``review`` command."""

import json
import sys
from enum import StrEnum
from logging import WARNING
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from monitor._base.errors import InputError, counted
from monitor._base.logs import log, printable
from monitor._cli.local import on_state
from monitor._cli.options import ConfigPath, StreamName
from monitor._cli.remote import Url, address_of, ask


class ListFormat(StrEnum):
    CSV = "csv"
    LABEL_STUDIO = "label-studio"


def review(
    config: ConfigPath,
    stream: StreamName = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose list, of `audit.reviewers`.")
    ] = None,
    link: Annotated[
        bool, typer.Option("--link", help="Print a link to the page on which they answer.")
    ] = False,
    expires: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long the link works [7d].")
    ] = None,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="End all the links of a reviewer or a team.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N.")] = None,
    format: Annotated[ListFormat, typer.Option(help="A table, or tasks.")] = ListFormat.CSV,
    url: Url = None,
) -> None:
    """Print the records that a stream wants labelled, or a link to a page that shows them."""
    if (link or withdraw) and not reviewer:
        raise InputError("a link is one person's: give --reviewer, as in --reviewer expert/ann")
    if expires and not link:
        raise InputError("--expires is for --link")
    if reviewer and withdraw:
        _withdraw(config, stream, reviewer, url)
    if reviewer and link:
        _print_link(config, stream, reviewer, expires, url)
    if link or withdraw:
        return

    def listed(pipeline: Any) -> str:
        from monitor._outputs.review_list import review_csv, review_tasks

        given = (pipeline.review(reviewer, limit), reviewer, pipeline.plan.config.audit)
        return json.dumps(review_tasks(*given)) if is_json else review_csv(*given)

    is_json = format == ListFormat.LABEL_STUDIO
    text = None if url else on_state(config, stream, listed, changes=False)
    if text is None:
        query = urlencode(
            {"limit": limit or "", "reviewer": reviewer or "", "format": format.value}
        )
        text = ask(config, stream, url, "GET", f"review?{query}")
    print(text, end="\n" if is_json else "")


def _withdraw(config: Path, stream: str | None, reviewer: str, url: str | None) -> None:
    def withdraw(pipeline: Any) -> str:
        return json.dumps(pipeline.desk.withdraw(reviewer))

    text = None if url else on_state(config, stream, withdraw, changes=True)
    text = text or ask(config, stream, url, "DELETE", f"links?{urlencode({'reviewer': reviewer})}")
    withdrawn = json.loads(text)["withdrawn"]
    if not withdrawn:
        log(WARNING, "links", f"{reviewer!r} has no link in force; check the spelling")
    print(printable(f"Withdrew {counted(withdrawn, 'link')} of {reviewer}."), file=sys.stderr)


def _print_link(
    config: Path, stream: str | None, reviewer: str, expires: str | None, url: str | None
) -> None:
    from monitor._config.load import load_config

    def issue(pipeline: Any) -> str:
        return json.dumps(pipeline.desk.issue(reviewer, expires))

    fleet = load_config(config, connects=False)
    query = urlencode({"reviewer": reviewer, "expires": expires or ""})
    text = None if url else on_state(config, stream, issue, changes=True)
    issued = json.loads(text or ask(config, stream, url, "POST", f"links?{query}"))
    home = fleet.daemon.public_url or url or address_of(fleet.daemon)
    print(home.rstrip("/") + issued["path"])
    print(f"It works until {issued['expires']}, for anyone who has it.", file=sys.stderr)
    if not fleet.token_for(fleet.name_of(stream), "read"):
        problem = "whoever can reach this monitor can also see its estimates and other lists"
        log(WARNING, "links", f"{problem}. Set `tokens` to keep reviewers to their own.")
