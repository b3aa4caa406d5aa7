"""The ``review`` command."""

import json
from enum import StrEnum
from typing import Annotated, Any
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
