"""The file of ``replay --summary``."""

import json
from pathlib import Path

from monitor._base.errors import InputError
from monitor._outputs.documents import Document

_START = '{\n  "pages":'


def check_summary_path(path: Path) -> None:
    """Only an earlier summary is written over, since the records may be JSON too."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"--summary: {path} is a folder, or its folder does not exist")
    if path.is_file():
        with path.open(encoding="utf-8", errors="replace") as file:
            if file.read(len(_START)) not in ("", _START):
                raise InputError(f"--summary: {path} exists and is not a summary; choose another")


def write_summary(path: Path, summary: Document) -> None:
    try:
        path.write_text(json.dumps(summary, indent=2) + "\n")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
