"""The ``review`` command."""

from typing import Annotated

import typer

from monitor._cli.options import ConfigPath, StreamName
from monitor._cli.remote import Url, ask


def review(
    config: ConfigPath,
    stream: StreamName = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N.")] = None,
    url: Url = None,
) -> None:
    """Print the records that a running stream wants labelled, as CSV. Label them from the top."""
    from monitor._views.tables import review_csv

    answer = ask(config, stream, url, "GET", f"review?limit={limit or ''}")[1]
    print(review_csv(answer["records"]), end="")
