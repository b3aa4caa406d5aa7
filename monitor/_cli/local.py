"""How commands reach a stream's state when no daemon has it."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from monitor._base.errors import Busy, InputError, Refusal

if TYPE_CHECKING:
    from monitor._jobs.stored.session import Session
    from monitor._plan.plan import Plan
    from monitor._stream.pipeline import Pipeline


def on_state(
    config: Path, stream: str | None, task: Callable[["Pipeline"], str], changes: bool
) -> str | None:
    """The text that ``task`` gives for the stream. It is None if there is no state on this machine,
    or if another process has it."""
    if changes:
        return in_session(config, stream, lambda session: session.change(task))

    def read(plan: "Plan", path: Path) -> str:
        from monitor._jobs.stored.session import pipeline_as_stored

        return task(pipeline_as_stored(plan, path))

    return _with_state(config, stream, read, offline=True)


def in_session(
    config: Path,
    stream: str | None,
    task: Callable[["Session"], str | Refusal],
    reads_source: bool = False,
) -> str | None:
    """The same for a task that stores its own changes."""

    def change(plan: "Plan", path: Path) -> str | Refusal:
        from monitor._base.clock import SYSTEM
        from monitor._jobs.stored.session import STORAGE_ERRORS, Session
        from monitor._outputs.metrics.instruments import Instruments
        from monitor._plan.decoding import backlog_decoder

        instruments = Instruments().of_stream(plan.name)
        with closing(Session(plan, path, instruments, SYSTEM, backlog_decoder)) as session:
            try:
                return task(session)
            except STORAGE_ERRORS as error:
                raise InputError(f"the state {path} cannot be stored: {error}") from None

    return _with_state(config, stream, change, offline=not reads_source)


def _with_state(
    config: Path, stream: str | None, task: Callable[["Plan", Path], str | Refusal], offline: bool
) -> str | None:
    from monitor._config.load import load_config
    from monitor._store import backups, database

    settings = load_config(config, offline=True)
    name = settings.name_of(stream)
    if not settings.state_dir:
        return None
    # A service's state is closed to other users, who reach it through the daemon.
    if not os.access(path := database.path_of(settings.state_dir, name), os.F_OK):
        return None
    try:
        with backups.holding(settings.state_dir):
            from monitor._plan.making import plan_of

            settings = load_config(config, offline=offline)
            reply = task(plan_of(settings, settings.choose(name)), path)
    except Busy:
        return None
    if isinstance(reply, Refusal):
        raise InputError(str(reply).replace("`force`", "--force"))
    return reply
