"""The streams' workers, and their way from one config to the next."""

import asyncio
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from monitor._base.clock import SYSTEM
from monitor._base.errors import InputError, Refusal
from monitor._config.fleet import Fleet
from monitor._jobs.daemon.inbox import Inbox
from monitor._jobs.daemon.worker import Reload, Worker
from monitor._outputs.metrics.instruments import Instruments
from monitor._plan.making import check_keeps_buckets
from monitor._plan.plan import Plan
from monitor._sources import Sources
from monitor._store import database
from monitor._stream.snapshot import Snapshot


@dataclass
class Prepared:
    """All that a new config needs and that could be refused."""

    fleet: Fleet
    """Without the streams that could not be prepared."""
    added: dict[str, Worker] = field(default_factory=dict)
    changed: dict[str, Reload] = field(default_factory=dict)


class Workers:
    def __init__(self, instruments: Instruments) -> None:
        self._loop = asyncio.get_running_loop()
        self._instruments = instruments
        self.inboxes: dict[str, Inbox] = {}
        """Replaced whole, since scrapes read it from other threads."""
        self.stopping = False

    def prepare(self, fleet: Fleet, plans: Mapping[str, Plan]) -> Prepared:
        """Open what is new. A refusal changes nothing."""
        prepared = Prepared(fleet)
        with ExitStack() as undo:
            for name, plan in plans.items():
                try:
                    self._prepare_one(plan, prepared, undo)
                except InputError as error:
                    if name not in self.inboxes:
                        self._instruments.forget(name)
                    prepared.fleet = prepared.fleet.without({name: str(error)})
            undo.pop_all()
        return prepared

    def _prepare_one(self, plan: Plan, prepared: Prepared, undo: ExitStack) -> None:
        name = plan.name
        if name not in self.inboxes:
            undo.callback(self._instruments.forget, name)
            folder = prepared.fleet.state_dir
            path = folder and database.path_of(folder, name)
            worker = Worker(plan, path, self._instruments.of_stream(name), self._reply)
            undo.callback(worker.close)
            prepared.added[name] = worker
            return
        worker = self.inboxes[name].worker
        if worker.plan.config != plan.config or worker.plan.keys != plan.keys:
            check_keeps_buckets(worker.plan, plan)
            sources = Sources(plan, SYSTEM, worker.sources)
            undo.callback(sources.close, but=worker.sources)
            prepared.changed[name] = Reload(plan, sources)

    async def apply(
        self, prepared: Prepared, names: Collection[str], first_tasks: Mapping[str, Any]
    ) -> None:
        """Run these streams, and no others. A new one does its first task before it reads."""
        gone = [inbox for name, inbox in self.inboxes.items() if name not in names]
        self.inboxes = {x: self.inboxes.get(x) or Inbox(prepared.added[x]) for x in names}
        firsts = [self.inboxes[name].submit(task) for name, task in first_tasks.items()]
        await self._retire(gone)
        for name, change in prepared.changed.items():
            try:
                await self.inboxes[name].ask(change)
            except Refusal as refusal:  # the worker takes it up once it recovers
                logging.getLogger("monitor").warning("stream %s: %s", name, refusal)
        for worker in prepared.added.values():
            worker.start()
        await asyncio.gather(*firsts)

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
