"""How commands reach a stream's state when no daemon has it."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from monitor._base.errors import Busy, InputError, Refusal


def on_state(config: Path, stream: str | None, task: Callable[[Any], Any]) -> Any:
    """What ``task`` gives for the stream, with its changes stored. It is None if there is no
    state on this machine, or if another process has it."""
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
            answer = _command(config, name, path, task)
    except Busy:
        return None
    if isinstance(answer, Refusal):
        raise InputError(str(answer).replace("`force`", "--force"))
    return answer


def _command(config: Path, name: str, path: Path, task: Callable[[Any], Any]) -> Any:
    from monitor._base.clock import SYSTEM
    from monitor._jobs.stored.session import Session
    from monitor._outputs.metrics.instruments import Instruments
    from monitor._planning import load_plans

    plan = load_plans(config, offline=True)[1][name]
    with closing(Session(plan, path, Instruments().of_stream(name), SYSTEM)) as session:
        return session.command(task)
