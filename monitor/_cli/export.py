"""The ``export`` command."""

import re
from pathlib import Path
from typing import Annotated

import typer

from monitor._base.errors import InputError

_FOLDERS = ("prometheus", "grafana", "systemd", "kubernetes")
_RUNBOOK_URL = re.compile(rb"(runbook_url: >-\s+).*(?=#)")


def export(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write them.")],
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
    runbook_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where pages link, if not to the daemon.")
    ] = None,
) -> None:
    """Write the dashboard, the alerting rules, the runbook and deployment examples."""
    from monitor._outputs.pages.runbook import runbook_page, shipped

    home = shipped("config")
    sources = sorted(p for name in _FOLDERS for p in (home / name).rglob("*") if p.is_file())
    wanted = {folder / source.relative_to(home): source.read_bytes() for source in sources}
    if runbook_url is not None:
        if not re.fullmatch(r"https?://[^\s#{}\\]+", runbook_url):
            raise InputError("--runbook-url takes an address such as https://wiki/runbook.html")
        link = rb"\g<1>" + runbook_url.encode()
        wanted = {path: _RUNBOOK_URL.sub(link, content) for path, content in wanted.items()}
    wanted[folder / "docs/runbook.md"] = shipped("docs/runbook.md").read_bytes()
    wanted[folder / "docs/runbook.html"] = runbook_page().encode()
    try:
        for path, content in wanted.items():
            if not force and path.exists() and path.read_bytes() != content:
                raise InputError(f"{path} exists and differs; choose another folder, or --force")
        for path, content in wanted.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            print(f"Wrote {path}")
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}") from None
