"""The running config, and how it is replaced."""

import asyncio
import ssl
from logging import ERROR, INFO
from pathlib import Path

from monitor import _logs
from monitor._config.root import Config
from monitor._daemon.access import Access
from monitor._daemon.fleet import Fleet
from monitor._daemon.instruments import Instruments
from monitor._daemon.metrics import StreamCollector
from monitor._errors import InputError
from monitor._logs import log
from monitor._plan import load_plans


class Service:
    def __init__(self, path: Path, config: Config) -> None:
        self._path, self.config, self.access = path, config, Access(config)
        self.instruments = Instruments()
        self.fleet = Fleet(self.instruments)
        self.instruments.registry.register(StreamCollector(self.fleet.snapshots))
        self.tls: ssl.SSLContext | None = None
        self.reloading = asyncio.Lock()

    async def reload(self) -> None:
        async with self.reloading:
            if self.fleet.stopping:
                return
            try:
                config, plans = await asyncio.to_thread(load_plans, self._path)
                self._check_fixed(config)
                await self.fleet.apply(config, plans)
            except InputError as error:
                self.instruments.reloaded(False)
                log(ERROR, "reload_failed", f"the old config is still running. {error}")
                raise
            self.config, self.access = config, Access(config)
            if config.tls and self.tls:
                config.tls.load_into(self.tls)
            _logs.configure(config.log_format)
            self.instruments.reloaded(True)
            log(INFO, "reloaded", "the config has been reloaded", streams=list(plans))

    def _check_fixed(self, new: Config) -> None:
        old = self.config
        differs = {
            "listen": new.listen != old.listen,
            "state_dir": new.state_dir != old.state_dir,
            "whether there is tls": bool(new.tls) != bool(old.tls),
        }
        if found := [what for what, changed in differs.items() if changed]:
            raise InputError(f"{self._path}: changing {' or '.join(found)} needs a restart")
