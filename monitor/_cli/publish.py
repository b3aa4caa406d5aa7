"""The ``publish`` and ``verify`` commands."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from monitor._base.errors import InputError
from monitor._base.logs import printable
from monitor._cli.local import on_state
from monitor._cli.options import ConfigPath, StreamName
from monitor._cli.remote import Url, ask


class PeriodKind(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"


def publish(
    config: ConfigPath,
    period: Annotated[PeriodKind, typer.Option(help="Its kind.")],
    start: Annotated[str, typer.Option(metavar="DATE", help="Its first day.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="For its files.")
    ],
    stream: StreamName = None,
    url: Url = None,
) -> None:
    """Make a closed period final now, and write what an auditor needs."""
    from monitor._config.load import load_config
    from monitor._periods.calendar import date_of, day_of
    from monitor._publishing import folder

    day = day_of(start, "--start")
    name = load_config(config, offline=True)[0].choose(stream)
    is_new = not output.exists()
    folder.prepare(output, name, period.value, str(date_of(day)))

    def published(pipeline: Any) -> str:
        from monitor._publishing.files import published_files

        return json.dumps(published_files(pipeline.publish(period.value, day)))

    try:
        text = None if url else on_state(config, name, published, changes=True)
        if text is None:
            query = urlencode({"period": period.value, "start": date_of(day)})
            text = ask(config, name, url, "POST", f"publish?{query}")
    except InputError:
        if is_new:
            output.rmdir()
        raise
    folder.write(output, files := json.loads(text))
    revision = json.loads(files[folder.FIGURE])["revision"]
    print(f"{name}: the {period.value} of {date_of(day)} is final, at revision {revision}")
    for file in files:
        print(printable(f"Wrote {output / file}"))


def verify(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="One that `publish` wrote.")],
) -> None:
    """Recompute a published figure from its folder alone. It exits with 1 if they differ."""
    from monitor._publishing import verifying

    figure, found = verifying.verify(folder)
    print("\n".join(map(printable, verifying.summary(figure, found))))
    raise typer.Exit(1 if found.differences else 0)
