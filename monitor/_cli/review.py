"""The ``review`` command."""

import json
from enum import StrEnum
from typing import Annotated
from urllib.parse import urlencode

import typer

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
    """Print the records that a running stream wants labelled. Label them from the top."""
    from monitor._config.load import load_config
    from monitor._config.stream import AuditConfig
    from monitor._views.review_list import review_csv, review_tasks

    query = urlencode({"limit": limit or "", "reviewer": reviewer or ""})
    name, answer = ask(config, stream, url, "GET", f"review?{query}")
    if format == ListFormat.LABEL_STUDIO:
        print(json.dumps(review_tasks(answer["records"])))
        return
    audit = load_config(config)[0].streams[name].audit
    print(review_csv(answer["records"], reviewer, audit or AuditConfig()), end="")
