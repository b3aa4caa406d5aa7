"""The ``recompute`` command."""

from typing import Annotated, Any
from urllib.parse import urlencode

import typer

from monitor._base.errors import Refusal
from monitor._cli.local import in_session
from monitor._cli.options import ConfigPath, StreamName
from monitor._cli.remote import Url, ask

_PATIENCE_SECONDS = 24 * 3600


def recompute(
    config: ConfigPath,
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first day.")],
    stop: Annotated[str, typer.Option("--to", metavar="DATE", help="The day after the last.")],
    stream: StreamName = None,
    force: Annotated[bool, typer.Option("--force", help="Revise final periods too.")] = False,
    url: Url = None,
) -> None:
    """Count closed days again from the source, with today's models and the stored labels."""
    from monitor._periods.calendar import days_between

    days = days_between(first, stop)

    def recount(session: Any) -> str | Refusal:
        from monitor._jobs import recompute
        from monitor._jobs.update import write_sink
        from monitor._outputs.terminal.recomputation import recomputed_text

        if isinstance(done := recompute.recompute(session, days, force), Refusal):
            return done
        write_sink(session)
        return recomputed_text(session.plan.name, done)

    text = None if url else in_session(config, stream, recount, reads_source=True)
    if text is None:
        query = urlencode({"from": first, "to": stop, "force": force})
        text = ask(config, stream, url, "POST", f"recompute?{query}", timeout=_PATIENCE_SECONDS)
    print(text)
