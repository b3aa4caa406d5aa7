"""The running config, and its reload."""

import asyncio
import ssl
from collections.abc import Mapping
from functools import partial
from logging import ERROR, INFO
from pathlib import Path

from monitor._base import logs
from monitor._base.errors import InputError, quoted
from monitor._base.logs import log
from monitor._config.fleet import Fleet
from monitor._config.root import Config
from monitor._jobs.daemon.access import Access
from monitor._jobs.daemon.replicas import Replicas, take_all
from monitor._jobs.daemon.workers import Workers
from monitor._outputs.metrics.instruments import Instruments
from monitor._outputs.metrics.scraper import Scraper
from monitor._plan.making import load_plans
from monitor._plan.plan import Plan


class Daemon:
    def __init__(self, path: Path, fleet: Fleet, url: str) -> None:
        self._path = path
        self.arguments = [str(path), *([] if fleet.daemon.listen.port else ["--url", url])]
        """Those by which a command on this machine finds it."""
        self.fleet = fleet
        self.access = Access(fleet)
        self.instruments = Instruments()
        self.workers = Workers(self.instruments)
        self.replicas = Replicas(fleet)
        self.scraper = Scraper(self.instruments.registry)
        self.scraping = asyncio.Lock()
        self.tls: ssl.SSLContext | None = None
        self.reloading = asyncio.Lock()

    async def take_up(self, fleet: Fleet, plans: Mapping[str, Plan]) -> None:
        """Run a config. A running stream that is broken in it goes on as it was."""
        prepared = await asyncio.to_thread(self.workers.prepare, fleet, plans)
        is_running = bool(self.workers.inboxes)
        fleet = prepared.fleet.keeping(self.fleet) if is_running else prepared.fleet
        self.replicas.configure(fleet)
        copies = await self.replicas.copies_of(prepared.added)
        self.fleet = fleet
        self.access = Access(fleet)
        for broken in self.fleet.broken:
            fate = "it is not running" if broken.stream else "the file cannot be read"
            if broken.stream in self.fleet.streams:
                fate = "it runs on its last good config"
            message = f"{fate}. {broken.problem}"
            log(ERROR, "stream_broken", message, stream=broken.stream, file=broken.file)
        first_tasks = {name: partial(take_all, copies=each) for name, each in copies.items()}
        await self.workers.apply(prepared, fleet.streams, first_tasks)

    def why_stopped(self, name: str) -> str | None:
        """For a stream that is broken, or may be in a file that cannot be read."""
        if name in self.fleet.streams:
            return None
        if own := [each.problem for each in self.fleet.broken if each.stream == name]:
            return f"this stream is not running. {' '.join(own)}"
        if unread := [each.problem for each in self.fleet.broken if not each.stream]:
            return f"no stream {quoted(name)} is running, but it may be here: {' '.join(unread)}"
        return None

    async def reload(self) -> None:
        async with self.reloading:
            if self.workers.stopping:
                return
            try:
                fleet, plans = await asyncio.to_thread(load_plans, self._path)
                self._check_fixed(fleet.daemon)
                await self.take_up(fleet, plans)
            except InputError as error:
                self.instruments.reloaded(False)
                log(ERROR, "reload_failed", f"the old config is still running. {error}")
                raise
            if fleet.daemon.tls and self.tls:
                fleet.daemon.tls.load_into(self.tls)
            logs.configure(fleet.daemon.log_format)
            self.instruments.reloaded(True)
            log(INFO, "reloaded", "the config has been reloaded", streams=list(self.fleet.streams))

    def _check_fixed(self, new: Config) -> None:
        old = self.fleet.daemon
        differs = {
            "listen": new.listen != old.listen,
            "state_dir": new.state_dir != old.state_dir,
            "whether there is tls": bool(new.tls) != bool(old.tls),
        }
        if settings := [what for what, changed in differs.items() if changed]:
            raise InputError(f"{self._path}: changing {' or '.join(settings)} needs a restart")
