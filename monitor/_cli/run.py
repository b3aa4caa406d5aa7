"""The ``run`` command."""

import signal

from monitor._base.errors import InputError
from monitor._cli.options import ConfigPath


def run(config: ConfigPath) -> None:
    """Monitor the config's streams, and serve their metrics."""
    if not hasattr(signal, "SIGHUP"):
        raise InputError(
            "the daemon needs Linux or macOS. On Windows, use `update`, WSL or Docker."
        )
    from monitor._jobs.daemon import app

    app.run(config)
