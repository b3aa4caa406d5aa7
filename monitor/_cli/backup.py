"""The ``backup`` and ``restore`` commands."""

from logging import WARNING
from pathlib import Path
from typing import Annotated

import typer

from monitor._base.errors import Busy, InputError, listed, quoted
from monitor._base.logs import log
from monitor._cli.options import ConfigPath, StreamName


def backup(
    config: ConfigPath,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write the copies.")],
    stream: StreamName = None,
) -> None:
    """Copy each stream's state into a folder. The daemon may be running."""
    from monitor._store import backups, database

    state_dir, names = _streams(config, folder, stream)
    problems = []
    for name in _stored_in(state_dir, names):
        target = database.path_of(folder, name)
        try:
            backups.back_up(database.path_of(state_dir, name), target, name)
            print(f"Wrote {target}")
        except InputError as error:  # one damaged state must not cost the others their backups
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))


def restore(
    config: ConfigPath,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="One that `backup` wrote.")],
    stream: StreamName = None,
    at_next_start: Annotated[
        bool, typer.Option("--at-next-start", help="Prepare it while the daemon still runs.")
    ] = False,
    renamed_from: Annotated[
        str | None, typer.Option(metavar="NAME", help="The stream's name when it was backed up.")
    ] = None,
) -> None:
    """Put a backup in the place of each stream's state.

    The old state is kept beside it. Its labels and its final periods are taken over.
    """
    from monitor._store import backups, database

    state_dir, names = _streams(config, folder, stream)
    names = _stored_in(folder, names)
    for name in names:  # one that is damaged must stop them all
        path = database.path_of(folder, name)
        if (owner := backups.stream_of(path)) and owner not in (name, renamed_from):
            raise InputError(
                f"{path} is a backup of the stream {quoted(owner)}, and not of {quoted(name)}. If "
                f"that stream has been renamed, give --renamed-from {owner}."
            )

    def stage() -> None:
        for name in names:
            backups.stage(database.path_of(folder, name), database.path_of(state_dir, name))

    if at_next_start:
        stage()
        print(f"{listed(names)} will be restored when the daemon next starts. Restart it now.")
        return
    try:
        with database.locked(state_dir):
            stage()
    except Busy:
        raise InputError(
            f"a daemon or an `update` is using {state_dir}. Stop it first, or give "
            "--at-next-start and then restart it."
        ) from None
    with backups.holding(state_dir):
        print(f"Restored {listed(names)}")


def _streams(config: Path, folder: Path, stream: str | None) -> tuple[Path, list[str]]:
    from monitor._config.load import load_config

    settings = load_config(config, offline=True)
    if not settings.state_dir:
        raise InputError(f"{config} has `state_dir: false`, so nothing is stored")
    if folder.resolve() == settings.state_dir.resolve():
        raise InputError(f"{folder} is the state_dir itself; choose another folder")
    for unread in settings.broken if stream is None else ():
        if not unread.stream:
            log(WARNING, "stream_broken", f"this file's streams are left out: {unread.problem}")
    return settings.state_dir, [settings.name_of(stream)] if stream else settings.names


def _stored_in(folder: Path, names: list[str]) -> list[str]:
    from monitor._store import database

    try:
        stored = [name for name in names if database.path_of(folder, name).exists()]
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}") from None
    if not stored:
        raise InputError(f"{folder} holds no state of {listed(names)}")
    if missing := [name for name in names if name not in stored]:
        print(f"{folder} holds no state of {listed(missing)}, which is left out")
    return stored
