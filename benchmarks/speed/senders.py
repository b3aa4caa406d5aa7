"""What tallying elsewhere costs the sender and the monitor."""

import json
import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.speed.timing import Row, best_seconds, cpu_seconds
from benchmarks.speed.workload import DUCKDB, STREAM, Workload, plain_mean
from harness.data import START
from harness.processes import Daemon
from monitor import Client
from monitor._base.clock import HOUR, SECOND, SYSTEM
from monitor._client.tallier import Tallier
from monitor._model.model import load_model
from monitor._read.files.arrow_rows import ArrowRows

_RECORDS = 100_000
_BETWEEN_FLUSHES = 20_000
"""More at once would overflow the client's queue."""


def _client(workload: Workload, daemon: Daemon, batch: int) -> Row:
    proba = workload.frame.filter(like="proba_").to_numpy()[:_RECORDS]
    with Client(daemon.url, "client", workload.model) as sender:
        start = time.process_time()
        for at in range(0, _RECORDS, batch):
            sender.observe(proba[at : at + batch])
            if (at + batch) % _BETWEEN_FLUSHES == 0:
                assert sender.flush()
        ours = time.process_time() - start
        assert sender.sent == _RECORDS
    (theirs,) = best_seconds(lambda: [json.dumps({"proba": row}) for row in proba.tolist()])
    work = f"`Client`, for a record, with {batch} at a call"
    peer = "`json.dumps` of it, for a log"
    return Row(work, 1e6 * ours / _RECORDS, peer, 1e6 * theirs / _RECORDS, unit="µs")


def _rows(frame: pd.DataFrame) -> ArrowRows:
    rows = ArrowRows(pa.table(frame), 1)
    rows.keys = tuple(frame.columns)
    return rows


def tallies(workload: Workload) -> Iterator[Row]:
    frame = workload.frame[:10_000].assign(ts=pd.to_datetime(workload.frame.ts[:10_000]))
    tallier = Tallier(load_model(workload.model), "1h", segment_by=["region"])
    rows = _rows(frame)
    ours, theirs = best_seconds(
        lambda: tallier.tally(rows, SYSTEM.now()), plain_mean(frame), rounds=30
    )
    work = "our part of a Spark executor's work, for 10,000 records"
    yield Row(work, 1000 * ours, DUCKDB, 1000 * theirs, unit="ms")

    streams = {"client": {"model": "m", "window": {"size": "10s"}}, "s": STREAM}
    with Daemon(workload.folder, streams, state_dir="senders") as daemon:
        yield _client(workload, daemon, 1)
        yield _client(workload, daemon, 100)
        cells = tallier.tally(_rows(frame.assign(ts=frame.ts[0])), SYSTEM.now()).cells
        before = cpu_seconds(daemon.process.pid)
        messages = list(np.ndindex(10, 100))
        for hour, sender in messages:
            moved = [cell._replace(start=START * SECOND + hour * HOUR) for cell in cells]
            body = tallier.message(str(sender), hour, moved, None, Counter())
            assert daemon.post(body, "s", "tallies").json()["accepted"] == len(frame)
        ours = (cpu_seconds(daemon.process.pid) - before) / len(messages)
    work = "the daemon, a message with the tallies of those 10,000"
    yield Row(work, 1000 * ours, DUCKDB, 1000 * theirs, unit="ms")
