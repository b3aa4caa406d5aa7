"""How commands reach a stream's state when no daemon has it."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from monitor._base.errors import Busy, InputError, Refusal

if TYPE_CHECKING:
    from monitor._stream.pipeline import Pipeline


def on_state(
    config: Path, stream: str | None, task: Callable[["Pipeline"], str], changes: bool
) -> str | None:
    """The text that ``task`` gives for the stream. It is None if there is no state on this machine,
    or if another process has it."""
    from monitor._config.load import load_config
    from monitor._store import backups, database

    settings = load_config(config, offline=True)[0]
    name = settings.choose(stream)
    if not settings.state_dir:
        return None
    # A service's state is closed to other users, who reach it through the daemon.
    if not os.access(path := database.path_of(settings.state_dir, name), os.F_OK):
        return None
    try:
        with backups.holding(settings.state_dir):
            reply = _run(config, name, path, task, changes)
    except Busy:
        return None
    if isinstance(reply, Refusal):
        raise InputError(str(reply).replace("`force`", "--force"))
    return reply


def _run(
    config: Path, name: str, path: Path, task: Callable[["Pipeline"], str], changes: bool
) -> str | Refusal:
    from monitor._base.clock import SYSTEM
    from monitor._jobs.stored.session import Session, pipeline_as_stored
    from monitor._outputs.metrics.instruments import Instruments
    from monitor._plan.making import load_plans

    plan = load_plans(config, offline=True)[1][name]
    if not changes:
        return task(pipeline_as_stored(plan, path))
    with closing(Session(plan, path, Instruments().of_stream(name), SYSTEM)) as session:
        return session.change(task)
