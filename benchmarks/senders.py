"""What tallying elsewhere costs the sender and the monitor, in processor time. It needs Linux."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import workloads
from benchmarks.tables import print_table
from harness.data import START, draw
from harness.processes import Daemon
from monitor import Client
from monitor._base import clock as clock
from monitor._base.runtime import tune_process
from monitor._client.tallier import Tallier
from monitor._model.model import load_model
from monitor._read.files.arrow_rows import ArrowRows
from monitor._read.files.json_rows import JsonRows

N = 500_000
PROBA = draw(N, workloads.MIX, seed=1).proba


def client(daemon: Daemon, model: Path) -> Iterator[list[str]]:
    for batch, n in ((1, N // 5), (100, N)):
        with Client(daemon.url, "client", model) as sender:
            start = time.process_time()
            own = 0.0
            for run in np.split(PROBA[:n], n // 20_000):  # or this loop would overflow the queue
                own -= time.thread_time()
                for at in range(0, len(run), batch):
                    sender.observe(run[at : at + batch])
                own += time.thread_time()
                assert sender.flush()
            assert sender.sent == n
            total = time.process_time() - start
        cost = f"{1e6 * total / n:.1f} µs a record; `observe` takes {1e6 * own * batch / n:.0f} µs"
        yield [f"the client, {batch} at a call", cost]


def executor(model: Path) -> Iterator[list[str]]:
    times = pa.array(clock.SECOND * START + 100 * np.arange(10_000), pa.timestamp("us", "UTC"))
    table = pa.table({"proba": PROBA[:10_000].tolist(), "ts": times})
    tallier = Tallier(load_model(model), "1s")
    rows = ArrowRows(table, 1)
    rows.keys = tuple(table.column_names)
    (took,) = workloads.best_seconds(lambda: tallier.tally(rows, clock.SYSTEM.now()), rounds=30)
    yield ["our part of a Spark executor's work", f"{1e6 * took / len(table):.2f} µs a record"]


def monitor(daemon: Daemon, model: Path) -> Iterator[list[str]]:
    tallier = Tallier(load_model(model), "1s", segment_by=["shop"])
    for stream, shops, senders, steps in (("one", 1, 100, 20), ("many", 1000, 20, 10)):
        (block,) = workloads.blocks(20_000, 20_000, shop=lambda ns: (ns % shops).tolist())  # noqa: B023
        rows = JsonRows(block.splitlines(), range(20_000))
        cells = tallier.tally(rows, 0).cells
        start = workloads.cpu_seconds(daemon.process.pid)
        for seq, sender in np.ndindex(steps, senders):
            moved = [cell._replace(start=(START + seq) * clock.SECOND) for cell in cells]
            body = tallier.message(str(sender), seq, moved, None, Counter())
            assert daemon.post(body, stream, "tallies").json()["accepted"] == 20_000
        took = (workloads.cpu_seconds(daemon.process.pid) - start) / (steps * senders)
        yield [
            f"the monitor, a message of {shops:,} segment{'s' * (shops > 1)}",
            f"{1e3 * took:.1f} ms",
        ]
    took = min(daemon.get("/metrics").elapsed.total_seconds() for _ in range(3))
    yield ["the monitor, a scrape of 1,000 segments", f"{1e3 * took:.0f} ms"]


def main() -> None:
    tune_process()
    with tempfile.TemporaryDirectory() as name:
        model = workloads.model(folder := Path(name))
        stream = {"model": model, "window": {"size": "10s", "step": "5s"}}
        streams = {"client": stream, "one": stream, "many": stream | {"segment_by": ["shop"]}}
        with Daemon(folder, streams, state_dir="state") as daemon:
            rows = [*client(daemon, model), *executor(model), *monitor(daemon, model)]
    print_table("Costs", ["work", "cost"], rows)


if __name__ == "__main__":
    main()
