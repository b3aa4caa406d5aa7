"""The daemon, with its state on disk. Its load comes from the other core.

As a script, this serves an empty handler.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import uvicorn
import uvloop
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from benchmarks.speed.timing import CORES, Row, best_seconds, cpu_seconds
from benchmarks.speed.workload import STREAM, N, Workload
from harness.processes import Daemon, Process, free_port, http, until
from monitor._jobs.daemon.app import settings

_ROUTE = "/v1/streams/s/records"
_REPLAY = "our `replay` of the JSON Lines"
_LEAST_RATE = 0.6


@contextmanager
def _on_the_other_core() -> Iterator[None]:
    os.sched_setaffinity(0, CORES[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES[:1])


@contextmanager
def _daemon(workload: Workload, **stream: object) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory() as folder:
        streams = {"s": STREAM | {"model": workload.model} | stream}
        with Daemon(Path(folder), streams, state_dir="state") as daemon:
            yield daemon


def _seconds(workload: Workload, load: Callable[[Daemon], None], **stream: object) -> float:
    with _daemon(workload, **stream) as daemon, _on_the_other_core():
        before = cpu_seconds(daemon.process.pid)
        load(daemon)
        while daemon.state()["accepted"] < N:
            time.sleep(0.5)
        return cpu_seconds(daemon.process.pid) - before


def batches(workload: Workload) -> Iterator[Row]:
    file = workload.file("jsonl")
    with file.open("rb") as lines:
        bodies = [b"".join(islice(lines, 1000)) for _ in range(N // 1000)]
    followed = workload.folder / "followed.jsonl"

    def post(clients: int, daemon: Daemon) -> None:
        with ThreadPoolExecutor(clients) as pool:
            assert all(reply.json()["accepted"] == 1000 for reply in pool.map(daemon.post, bodies))

    def posts(clients: int) -> float:
        """Posts that overtake each other must not be late."""
        window = {"size": "1h", "lateness": "24h" if clients > 1 else "0s"}
        return _seconds(workload, partial(post, clients), window=window)

    def append(_: Daemon) -> None:
        followed.hardlink_to(file)

    def follow() -> float:
        followed.unlink(missing_ok=True)
        return _seconds(workload, append, source={"type": "file", "path": followed})

    for work, seconds, goal in (
        ("the million in posts of 1,000, from 32 clients", partial(posts, 32), 1 / _LEAST_RATE),
        ("those posts from one client, each stored alone", partial(posts, 1), 1 / _LEAST_RATE),
        ("the million from a followed file", follow, None),
    ):
        turns = [(seconds(), *best_seconds(workload.replay(file), rounds=1)) for _ in range(2)]
        ours, theirs = map(min, zip(*turns, strict=True))
        yield Row(f"the daemon, {work}", ours, _REPLAY, theirs, goal)


def _microseconds_a_post(server: Process, url: str, script: Path) -> float:
    command = ["wrk", "-t1", "-c64", "-d4", "-s", script, url + _ROUTE]
    before = cpu_seconds(server.process.pid)
    with _on_the_other_core():
        report = subprocess.check_output(command, text=True)
    assert not re.search("Non-2xx|Socket errors", report), report
    posts = int(report.split("requests in")[0].split()[-1])
    return 1e6 * (cpu_seconds(server.process.pid) - before) / posts


def single_records(workload: Workload) -> Iterator[Row]:
    script = workload.folder / "post.lua"
    script.write_text(
        f'wrk.method = "POST"\nwrk.body = [[{workload.file("jsonl", 1).read_text()}]]'
    )
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", __name__, port]
    with _daemon(workload) as daemon, Process(command, workload.folder / "log") as bare:
        until(lambda: http.post(url + _ROUTE))
        ours = min(_microseconds_a_post(daemon, daemon.url, script) for _ in range(2))
        theirs = min(_microseconds_a_post(bare, url, script) for _ in range(2))
    work = "the daemon, a post of one record, with 64 connections"
    yield Row(work, ours, "an empty handler on the same server", theirs, unit="µs")


async def _empty(_: Request) -> Response:
    return Response()


if __name__ == "__main__":
    config = settings(Starlette(routes=[Route(_ROUTE, _empty, methods=["POST"])]))
    config.port = int(sys.argv[1])
    uvloop.run(uvicorn.Server(config).serve())
