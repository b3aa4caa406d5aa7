"""The ``export`` command."""

from pathlib import Path
from typing import Annotated

import typer

from monitor._errors import InputError

_PACKAGE = Path(__file__).parents[1]
_FOLDERS = ("prometheus", "grafana", "systemd", "kubernetes")


def export(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write them.")],
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
) -> None:
    """Write the dashboard, the alerting rules and deployment examples."""
    # A wheel holds them inside the package, and a clone beside it.
    home = next(p for p in (_PACKAGE / "_shipped", _PACKAGE.parent / "config") if p.is_dir())
    sources = sorted(p for name in _FOLDERS for p in (home / name).rglob("*") if p.is_file())
    wanted = {folder / source.relative_to(home): source.read_bytes() for source in sources}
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
