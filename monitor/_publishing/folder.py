"""The files of a published period. docs/periods.md describes them."""

import json
import tempfile
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from monitor._base.errors import InputError
from monitor._base.text import as_text

FIGURE = "figure.json"
LABELS = "labels.csv"
REPORT = "report.html"
VERSION = 1

Figure = dict[str, Any]
"""The whole stream's period as JSON, with its segments'."""


def checksum(figure: Figure) -> str:
    """Of its values, so that it holds however the file is saved."""
    values = {key: value for key, value in figure.items() if key != "checksum"}
    plain = json.loads(msgspec.json.encode(values), parse_int=float)
    return sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def digest(page: str) -> str:
    """Of its words, so that it holds whatever ends its lines."""
    return sha256(" ".join(page.split()).encode()).hexdigest()


def read_figure(folder: Path) -> Figure:
    path = folder / FIGURE
    try:
        figure = msgspec.json.decode(read_text(path), type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not a published figure: {error}") from None
    if not isinstance(version := figure.get("format_version"), int | float):
        raise InputError(f"{path} is not a published figure: it has no format_version")
    if version > VERSION:
        raise InputError(f"{path} is from a newer release; upgrade prevalence-monitor")
    return figure


def read_text(path: Path) -> str:
    try:
        return as_text(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def prepare(folder: Path, stream: str, period: str, start: str) -> None:
    """Refuse, before anything is made final, a folder that cannot take this period."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"the folder {folder} cannot be written: {error.strerror}") from None
    if any((folder / name).exists() for name in (FIGURE, LABELS, REPORT)):
        old = read_figure(folder) if (folder / FIGURE).exists() else {}
        has = (old.get("stream"), old.get("period"), str(old.get("start"))[:10])
        if has != (stream, period, start):
            raise InputError(f"{folder} has files that this would replace; choose another folder")


def write(folder: Path, files: Mapping[str, str]) -> None:
    """A figure that has been published is never written over with another. It stays as it is if
    only more records have been left out since."""
    new = json.loads(files[FIGURE])
    old = read_figure(folder) if (folder / FIGURE).exists() else new
    if _substance(old) != _substance(new):
        raise InputError(
            f"{folder} holds another figure for this period, as its revision "
            f"{old.get('revision')}. The state's is revision {new['revision']}. Choose another "
            "folder."
        )
    if old.get("checksum") != new["checksum"]:
        return
    try:
        for name in (FIGURE, LABELS, REPORT):
            (folder / name).write_text(files[name], encoding="utf-8", newline="")
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written: {error.strerror}. The period is final, so publishing it "
            "again gives the same files."
        ) from None


def _substance(figure: Figure) -> list[Any]:
    keys = ("revision", "records", "labels", "estimates", "intervals")
    return [figure.get(key) for key in keys]
