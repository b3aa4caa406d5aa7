"""The ``accept`` command."""

from typing import Annotated

import typer

from monitor._cli.options import ConfigPath, StreamName


def accept(
    config: ConfigPath,
    stream: StreamName = None,
    segment: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="Only these segments. Repeatable."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the config's baseline.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Even while anomaly fires.")] = False,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="The daemon, if not at `listen`.")
    ] = None,
) -> None:
    """Make a running stream's current mix its baseline. That clears shift and anomaly."""
    import ssl
    from urllib.parse import urlencode

    from monitor._client.caller import Caller
    from monitor._config.load import load_config
    from monitor._engine.windows import share_text
    from monitor._errors import InputError, Refusal
    from monitor._logs import printable

    settings = load_config(config)[0]
    name = settings.choose(stream)
    if any("=" not in pair for pair in segment or ()):
        raise InputError("--segment takes FIELD=VALUE, as in region=eu")
    query = dict(pair.split("=", 1) for pair in segment or ()) | {"force": str(force)}
    context = None
    if settings.tls and not url:  # the daemon's own certificate, whatever names it has
        context = ssl.create_default_context(cafile=settings.tls.cert)
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.listen.host, settings.listen.host)
    url = url or settings.listen._replace(host=host).url(bool(settings.tls))
    caller = Caller(url, name, settings.tokens.write.secret if settings.tokens else None, context)
    try:
        answer = caller.call(f"baseline?{urlencode(query)}", method="DELETE" if undo else "POST")
    except Refusal as refusal:
        raise InputError(str(refusal).replace("`force`", "--force")) from None
    except OSError as error:
        raise InputError(f"no daemon answers at {url} ({error}); start it, or give --url") from None
    for entry in answer.get("baselines", ()):
        mix = ", ".join(f"{c} {share_text(share)}" for c, share in entry["baseline"].items())
        print(
            printable(f"{'/'.join(entry['segment'].values()) or name}: the baseline is now {mix}")
        )
    if undo:
        print(f"{name}: the baseline is the config's again")
