"""The ``review`` command."""

import json
from enum import StrEnum
from typing import Annotated
from urllib.parse import urlencode

import typer

from monitor._cli.local import on_state
from monitor._cli.options import ConfigPath, StreamName
from monitor._cli.remote import Url, ask


class ListFormat(StrEnum):
    CSV = "csv"
    LABEL_STUDIO = "label-studio"


def review(
    config: ConfigPath,
    stream: StreamName = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose list, of `audit.reviewers`.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N.")] = None,
    format: Annotated[ListFormat, typer.Option(help="A table, or tasks.")] = ListFormat.CSV,
    url: Url = None,
) -> None:
    """Print the records that a stream wants labelled. Label them from the top."""
    from monitor._config.load import load_config
    from monitor._config.stream import AuditConfig
    from monitor._outputs.review_list import review_csv, review_tasks

    records = None if url else on_state(config, stream, lambda own: own.review(limit, reviewer))
    if records is None:
        query = urlencode({"limit": limit or "", "reviewer": reviewer or ""})
        records = ask(config, stream, url, "GET", f"review?{query}")[1]["records"]
    if format == ListFormat.LABEL_STUDIO:
        print(json.dumps(review_tasks(records)))
        return
    settings = load_config(config, offline=True)[0]
    audit = settings.streams[settings.choose(stream)].audit
    print(review_csv(records, reviewer, audit or AuditConfig()), end="")
