"""How commands reach the daemon of a config."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor._base.errors import InputError, Refusal, Unreachable

if TYPE_CHECKING:
    from monitor._config.root import Config

Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="The daemon, if not at `listen`.")
]


def address_of(daemon: "Config") -> str:
    """Its URL, from its own machine."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(daemon.listen.host, daemon.listen.host)
    return daemon.listen._replace(host=host).url(bool(daemon.tls))


def ask(
    config: Path,
    stream: str | None,
    url: str | None,
    method: str,
    route: str,
    question: bytes | None = None,
    accept: str = "text/plain",
    timeout: float | None = None,
) -> str:
    """Gives the daemon's response. To post a ``question`` is only to read."""
    import ssl

    from monitor._base.caller import Caller
    from monitor._config.load import load_config
    from monitor._config.root import replica_context

    fleet = load_config(config, connects=False)
    settings = fleet.daemon
    name = fleet.name_of(stream)
    context = replica_context(settings.tls) if url in settings.replicas else None
    if settings.tls and not url:  # the daemon's own certificate, whatever names it has
        context = ssl.create_default_context(cafile=settings.tls.cert)
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    url = url or address_of(settings)
    is_read = method == "GET" or question is not None
    token = fleet.token_for(name, "read" if is_read else "write")
    try:
        caller = Caller(url, name, token, context)
        return caller.text(route, question, method, timeout, accept)
    except Refusal as refusal:
        raise InputError(str(refusal).replace("`force`", "--force")) from None
    except OSError as error:
        raise Unreachable(
            f"no daemon answers at {url} ({error}); start it, or give --url"
        ) from None
