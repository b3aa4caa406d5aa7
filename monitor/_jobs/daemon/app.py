"""Starts and stops the daemon."""

import asyncio
import resource
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from logging import INFO
from pathlib import Path
from typing import Any

import uvicorn
import uvloop

from monitor import __version__
from monitor._base import logs
from monitor._base.errors import InputError, listed
from monitor._base.logs import log
from monitor._base.runtime import tune_process
from monitor._config.fleet import Fleet
from monitor._config.root import Config, ListenAddress
from monitor._jobs.daemon import limits
from monitor._jobs.daemon.access import warn_if_exposed
from monitor._jobs.daemon.connections import HttpConnection, age_all
from monitor._jobs.daemon.daemon import Daemon
from monitor._jobs.daemon.routes import Routes
from monitor._plan.making import load_plans
from monitor._plan.plan import Plan
from monitor._store import backups

_SHUTDOWN_SECONDS = 5
_WORKER_SECONDS = 3
_BACKLOG = 2048


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to us. uvicorn's handlers raise them again, which ends us uncleanly."""
        yield


def settings(app: Any, config: Config | None = None) -> uvicorn.Config:
    tls = config.tls if config else None
    return uvicorn.Config(
        app,
        http=HttpConnection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=limits.IDLE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        ssl_certfile=tls.cert if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )


def run(path: Path) -> None:
    fleet, plans = load_plans(path)
    config = fleet.daemon
    logs.configure(config.log_format)
    lock = backups.holding(config.state_dir) if config.state_dir else nullcontext()
    with lock, _bind(config.listen) as listener:
        _allow_files()
        tune_process()
        uvloop.run(_serve(path.absolute(), fleet, plans, listener))


async def _serve(path: Path, fleet: Fleet, plans: dict[str, Plan], listener: socket.socket) -> None:
    config = fleet.daemon
    url = config.listen._replace(port=listener.getsockname()[1]).url(bool(config.tls))
    daemon = Daemon(path, fleet, url)
    loop = asyncio.get_running_loop()
    server = _Server(settings(Routes(daemon), config))
    server.config.load()
    daemon.tls = server.config.ssl
    tasks = {loop.create_task(age_all(server.server_state.connections))}
    following = loop.create_task(daemon.replicas.follow(lambda: daemon.workers.inboxes))

    async def reload() -> None:
        with suppress(InputError):  # it has been logged
            await daemon.reload()

    def on_hangup() -> None:
        task = loop.create_task(reload())
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    def on_stop() -> None:
        server.should_exit = True
        daemon.workers.stopping = True
        following.cancel()

    async with daemon.reloading:
        loop.add_signal_handler(signal.SIGHUP, on_hangup)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])  # `main` has held it back
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, on_stop)
        await daemon.take_up(fleet, plans)
    with _explaining(config.listen):
        listener.listen(_BACKLOG)
    warn_if_exposed(config)
    streams = list(daemon.fleet.streams)
    log(INFO, "listening", f"listening on {url}", url=url, streams=streams, version=__version__)

    async def watch() -> None:
        while not (daemon.workers.stopping or daemon.workers.dead()):
            await asyncio.sleep(1)
        if not daemon.workers.stopping:
            failed.extend(daemon.workers.dead())
        on_stop()

    failed: list[str] = []
    tasks.add(loop.create_task(watch()))
    await server.serve([listener])
    async with daemon.reloading:
        await daemon.workers.stop(_WORKER_SECONDS)
    if failed:
        raise InputError(f"the thread of {listed(failed)} has ended; the log says why")
    log(INFO, "stopped", "stopped")


@contextmanager
def _bind(address: ListenAddress) -> Iterator[socket.socket]:
    """It does not listen yet, so that replicas that start together do not wait for each other."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    with ExitStack() as stack:
        with _explaining(address):
            listener = stack.enter_context(socket.socket(family))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if family == socket.AF_INET6:
                listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            listener.bind(address)
        yield listener


@contextmanager
def _explaining(address: ListenAddress) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot listen on {address.host}:{address.port}: {error.strerror}. Stop what uses "
            "it, or change `listen`."
        ) from None


def _allow_files() -> None:
    """Raises the limit on open files, since the usual 1,024 is below our limit on connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * limits.CONNECTIONS
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard % 2**63), hard))
