"""Starts and stops the daemon."""

import asyncio
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from logging import INFO
from pathlib import Path

import uvicorn
import uvloop

from monitor import _logs
from monitor._config.root import Address, Config
from monitor._daemon.fleet import Fleet
from monitor._daemon.routes import Routes
from monitor._errors import InputError
from monitor._logs import log
from monitor._plan import Plan, load_plans
from monitor._runtime import tune_process

_SHUTDOWN_SECONDS = 5


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own handlers raise the signal again, which would end us uncleanly."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, setattr, self, "should_exit", True)
        yield


def run(path: Path) -> None:
    config, plans = load_plans(path)
    with _bind(config.listen) as listener:
        _logs.configure(config.log_format)
        tune_process()
        uvloop.run(_serve(config, plans, listener))


async def _serve(config: Config, plans: dict[str, Plan], listener: socket.socket) -> None:
    fleet = Fleet(plans)
    settings = uvicorn.Config(
        Routes(fleet).app(),
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    host = f"[{config.listen.host}]" if ":" in config.listen.host else config.listen.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    server = _Server(settings)
    with server.capture_signals():
        log(INFO, "listening", f"listening on {url}", url=url, streams=list(plans))
        await server.serve([listener])
    await fleet.stop()
    log(INFO, "stopped", "stopped")


def _bind(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"cannot listen on {address.host}:{address.port}: {error.strerror}. Stop what uses "
            "it, or change `listen`."
        ) from None
