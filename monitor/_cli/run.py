"""The ``run`` command."""

from monitor._cli.options import ConfigPath


def run(config: ConfigPath) -> None:
    """Monitor the config's streams, and serve their metrics."""
    from monitor._jobs.daemon import app

    app.run(config)
