"""The running config and its streams' workers, and their way from one config to the next."""

import asyncio
import logging
import ssl
import time
from collections.abc import Mapping
from contextlib import ExitStack
from logging import ERROR, INFO
from pathlib import Path
from typing import Any

from monitor._base import logs
from monitor._base.clock import SYSTEM
from monitor._base.errors import InputError, Refusal
from monitor._base.logs import log
from monitor._config.root import Config
from monitor._jobs.daemon.inbox import Inbox
from monitor._jobs.daemon.requests import Access
from monitor._jobs.daemon.worker import Reload, Worker
from monitor._outputs.metrics.instruments import Instruments
from monitor._outputs.metrics.scraper import Scraper
from monitor._plan.making import load_plans
from monitor._plan.plan import Plan
from monitor._sources import Sources
from monitor._store import database
from monitor._stream.snapshot import Snapshot


class Workers:
    def __init__(self, instruments: Instruments) -> None:
        self._loop = asyncio.get_running_loop()
        self._instruments = instruments
        self.inboxes: dict[str, Inbox] = {}
        """Replaced whole, since scrapes read it from other threads."""
        self.stopping = False

    async def apply(self, config: Config, plans: Mapping[str, Plan]) -> None:
        """Whatever can be refused is prepared first, so that a refusal changes nothing."""
        added, changed = await asyncio.to_thread(self._prepare, config.state_dir, plans)
        gone = [inbox for name, inbox in self.inboxes.items() if name not in plans]
        self.inboxes = {name: self.inboxes.get(name) or Inbox(added[name]) for name in plans}
        await self._retire(gone)
        for name, change in changed.items():
            try:
                await self.inboxes[name].ask(change)
            except Refusal as refusal:  # the worker takes it up once it recovers
                logging.getLogger("monitor").warning("stream %s: %s", name, refusal)
        for worker in added.values():
            worker.start()

    def _prepare(
        self, folder: Path | None, plans: Mapping[str, Plan]
    ) -> tuple[dict[str, Worker], dict[str, Reload]]:
        added = {}
        changed = {}
        with ExitStack() as undo:
            for name, plan in plans.items():
                if name not in self.inboxes:
                    undo.callback(self._instruments.forget, name)
                    path = folder and database.path_of(folder, name)
                    added[name] = Worker(plan, path, self._instruments.of_stream(name), self._reply)
                    undo.callback(added[name].close)
                    continue
                old = (worker := self.inboxes[name].worker).plan
                if old.config != plan.config or old.keys != plan.keys:
                    changed[name] = Reload(plan, Sources(plan, SYSTEM, worker.sources))
                    undo.callback(changed[name].sources.close, but=worker.sources)
            undo.pop_all()
        return added, changed

    def snapshots(self) -> list[Snapshot]:
        return [inbox.snapshot() for inbox in self.inboxes.values()]

    def problems(self) -> list[str]:
        problems = {s.plan.name: s.problem for s in self.snapshots()}
        problems |= dict.fromkeys(self.dead(), "its thread has ended")
        return [
            *(["stopping"] if self.stopping else []),
            *(f"{n}: {p}" for n, p in problems.items() if p),
        ]

    def dead(self) -> list[str]:
        workers = {name: inbox.worker for name, inbox in self.inboxes.items()}
        return [name for name, x in workers.items() if x.ident is not None and not x.is_alive()]

    async def stop(self, seconds: float) -> None:
        """A worker that is stuck is left behind. All that it has acknowledged is stored."""
        await self._retire(list(self.inboxes.values()), time.monotonic() + seconds)

    async def _retire(self, inboxes: list[Inbox], deadline: float | None = None) -> None:
        for inbox in inboxes:
            inbox.close()
        for inbox in inboxes:
            await asyncio.to_thread(
                inbox.worker.join, deadline and max(deadline - time.monotonic(), 0)
            )
            self._instruments.forget(inbox.worker.plan.name)

    def _reply(self, results: list[tuple[Any, Any]]) -> None:
        if results:
            self._loop.call_soon_threadsafe(_resolve, results)


def _resolve(results: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for ticket, result in results:
        if not ticket.done():
            ticket.set_result(result)


class Daemon:
    def __init__(self, path: Path, config: Config, url: str) -> None:
        self._path = path
        self.arguments = [str(path), *([] if config.listen.port else ["--url", url])]
        """Those by which a command on this machine finds it."""
        self.config = config
        self.access = Access(config)
        self.instruments = Instruments()
        self.workers = Workers(self.instruments)
        self.scraper = Scraper(self.instruments.registry)
        self.scraping = asyncio.Lock()
        self.tls: ssl.SSLContext | None = None
        self.reloading = asyncio.Lock()

    async def reload(self) -> None:
        async with self.reloading:
            if self.workers.stopping:
                return
            try:
                config, plans = await asyncio.to_thread(load_plans, self._path)
                self._check_fixed(config)
                await self.workers.apply(config, plans)
            except InputError as error:
                self.instruments.reloaded(False)
                log(ERROR, "reload_failed", f"the old config is still running. {error}")
                raise
            self.config = config
            self.access = Access(config)
            if config.tls and self.tls:
                config.tls.load_into(self.tls)
            logs.configure(config.log_format)
            self.instruments.reloaded(True)
            log(INFO, "reloaded", "the config has been reloaded", streams=list(plans))

    def _check_fixed(self, new: Config) -> None:
        old = self.config
        differs = {
            "listen": new.listen != old.listen,
            "state_dir": new.state_dir != old.state_dir,
            "whether there is tls": bool(new.tls) != bool(old.tls),
        }
        if settings := [what for what, changed in differs.items() if changed]:
            raise InputError(f"{self._path}: changing {' or '.join(settings)} needs a restart")
