"""The workers of all the streams, and their way from one config to the next."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from monitor._config.root import Config
from monitor._daemon.feeds import Feeds
from monitor._daemon.instruments import Instruments
from monitor._daemon.lane import Lane
from monitor._daemon.snapshot import Snapshot
from monitor._daemon.worker import Change, Worker
from monitor._errors import Refusal
from monitor._plan import Plan
from monitor._state import database


class Fleet:
    def __init__(self, instruments: Instruments) -> None:
        self._loop, self._instruments = asyncio.get_running_loop(), instruments
        self.lanes: dict[str, Lane] = {}
        """Replaced whole, since scrapes read it from other threads."""
        self.stopping = False

    async def apply(self, config: Config, plans: Mapping[str, Plan]) -> None:
        """Whatever can be refused is prepared first, so that a refusal changes nothing."""
        added, changed = await asyncio.to_thread(self._prepare, config.state_dir, plans)
        gone = [lane for name, lane in self.lanes.items() if name not in plans]
        self.lanes = {name: self.lanes.get(name) or Lane(added[name]) for name in plans}
        await self._retire(gone)
        for name, change in changed.items():
            try:
                await self.lanes[name].ask(change)
            except Refusal as refusal:  # the worker takes it up once it recovers
                logging.getLogger("monitor").warning("stream %s: %s", name, refusal)
        for worker in added.values():
            worker.start()

    def _prepare(
        self, folder: Path | None, plans: Mapping[str, Plan]
    ) -> tuple[dict[str, Worker], dict[str, Change]]:
        added, changed = {}, {}
        with ExitStack() as undo:
            for name, plan in plans.items():
                if name not in self.lanes:
                    undo.callback(self._instruments.forget, name)
                    path = folder and database.path_of(folder, name)
                    added[name] = Worker(
                        plan, path, self._instruments.of_stream(name), self._answer
                    )
                    undo.callback(added[name].close)
                    continue
                old = (worker := self.lanes[name].worker).plan
                if (old.config, old.model.fingerprint) != (plan.config, plan.model.fingerprint):
                    changed[name] = Change(plan, Feeds(plan, worker.feeds))
                    undo.callback(changed[name].feeds.close, but=worker.feeds)
            undo.pop_all()
        return added, changed

    def snapshots(self) -> list[Snapshot]:
        return [lane.worker.snapshot for lane in self.lanes.values()]

    def problems(self) -> list[str]:
        found = {s.plan.name: s.problem for s in self.snapshots()}
        return ["stopping"] * self.stopping + [f"{n}: {p}" for n, p in found.items() if p]

    def is_healthy(self) -> bool:
        return all(x.worker.is_alive() or x.worker.ident is None for x in self.lanes.values())

    async def stop(self) -> None:
        await self._retire(list(self.lanes.values()))

    async def _retire(self, lanes: list[Lane]) -> None:
        for lane in lanes:
            lane.close()
        for lane in lanes:
            await asyncio.to_thread(lane.worker.join)
            self._instruments.forget(lane.worker.plan.name)

    def _answer(self, results: list[tuple[Any, Any]]) -> None:
        if results:
            self._loop.call_soon_threadsafe(_resolve, results)


def _resolve(results: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for ticket, result in results:
        if not ticket.done():
            ticket.set_result(result)
