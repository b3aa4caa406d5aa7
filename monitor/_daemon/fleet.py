"""The workers of all the streams."""

import asyncio
from collections.abc import Mapping
from typing import Any

from monitor._daemon.snapshot import Snapshot
from monitor._daemon.worker import Worker
from monitor._plan import Plan


class Fleet:
    def __init__(self, plans: Mapping[str, Plan]) -> None:
        self._loop = asyncio.get_running_loop()
        self.workers = {name: Worker(plan, self._answer) for name, plan in plans.items()}
        for worker in self.workers.values():
            worker.start()

    def snapshots(self) -> list[Snapshot]:
        return [worker.snapshot for worker in self.workers.values()]

    def problems(self) -> list[str]:
        return [f"{name}: it has stopped" for name, w in self.workers.items() if not w.is_alive()]

    async def stop(self) -> None:
        for worker in self.workers.values():
            worker.stop()
        for worker in self.workers.values():
            await asyncio.to_thread(worker.join)

    def _answer(self, results: list[tuple[Any, Any]]) -> None:
        self._loop.call_soon_threadsafe(_resolve, results)


def _resolve(results: list[tuple[asyncio.Future[Any], Any]]) -> None:
    for ticket, result in results:
        if not ticket.done():
            ticket.set_result(result)
