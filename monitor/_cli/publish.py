"""The ``publish`` and ``verify`` commands."""

import json
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlencode

import typer

from monitor._base.errors import InputError, Refusal
from monitor._base.logs import printable
from monitor._base.shares import share_text, span_text
from monitor._cli.local import in_session
from monitor._cli.options import ConfigPath, StreamName
from monitor._cli.remote import Url, ask

if TYPE_CHECKING:
    from monitor._jobs.stored.session import Session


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
    name = load_config(config, offline=True).name_of(stream)
    is_new = not output.exists()
    folder.prepare(output, name, period.value, str(date_of(day)))

    def published(session: "Session") -> str | Refusal:
        from monitor._jobs.publish import publish
        from monitor._publishing.files import published_files

        done = publish(session, period.value, day, reads_answers=True)
        return done if isinstance(done, Refusal) else json.dumps(published_files(done))

    try:
        text = None if url else in_session(config, name, published, reads_source=True)
        if text is None:
            query = urlencode({"period": period.value, "start": date_of(day)})
            text = ask(config, name, url, "POST", f"publish?{query}")
    except InputError:
        if is_new:
            output.rmdir()
        raise
    folder.write(output, files := json.loads(text))
    figure = folder.read_figure(output)
    revision = figure["revision"]
    print(f"{name}: the {period.value} of {date_of(day)} is final, at revision {revision}")
    for line in _share_lines(figure):
        print(printable(f"  {line}"))
    for caveat in figure.get("caveats", ()):  # an earlier release's folder has none
        print(printable(f"  {caveat}"))
    print(printable(f"{output} has {', '.join(files)}"))


def _share_lines(figure: Mapping[str, Any]) -> Iterator[str]:
    primary = figure["primary"]
    intervals = figure["intervals"].get(primary, {}) if figure["evidence"] != "uncorrected" else {}
    for name, share in figure["estimates"].get(primary, {}).items():
        interval = f" ({span_text(*intervals[name])})" if name in intervals else ""
        yield f"{name}: {share_text(share)}{interval}"


def verify(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="One that `publish` wrote.")],
) -> None:
    """Recompute a published figure from its folder alone. It exits with 1 if they differ."""
    from monitor._publishing import verifying

    figure, found = verifying.verify(folder)
    print("\n".join(map(printable, verifying.summary(figure, found))))
    raise typer.Exit(1 if found.differences else 0)
