"""The daemon under load from wrk, which runs on another core. As a script: an empty handler."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import uvicorn
import uvloop
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from benchmarks import workloads
from benchmarks.tables import print_table
from benchmarks.workloads import Row, rates
from harness.processes import Daemon, Process, free_port, http, until
from monitor._jobs.daemon.app import settings

SECONDS = 5
ROUNDS = 3
ROUTE = "/v1/streams/s0/records"
STREAMS = {"s0": {"model": "m", "window": {"size": 100_000, "step": 10_000}}}
SCRIPT = """
wrk.method = "POST"
local requests, i = {{}}, 0
function init()
  local lines = io.lines("{file}")
  for r = 1, {bodies} do
    local body = {{}}
    for j = 1, {batch} do body[j] = lines() end
    requests[r] = wrk.format(nil, nil, nil, table.concat(body, "\\n"))
  end
end
function request() i = i % #requests + 1; return requests[i] end
"""


def load(folder: Path, url: str, batch: int, connections: int) -> tuple[float, list[float]]:
    """Records a second, and how long each scrape took meanwhile."""
    script = folder / "post.lua"
    script.write_text(SCRIPT.format(file=folder / "plain", batch=batch, bodies=100_000 // batch))
    command = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}", "-s", script, url + ROUTE]
    os.sched_setaffinity(0, workloads.CORES[-1:])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
        scrapes = []
        while time.sleep(1) or wrk.poll() is None:
            scrapes.append(scrape(url))
        report = wrk.communicate()[0]
    os.sched_setaffinity(0, workloads.CORES[:1])
    assert not re.search("Non-2xx|Socket errors", report), report
    return batch * float(report.split("Requests/sec:")[1].split()[0]), scrapes


def scrape(url: str) -> float:
    return http.get(f"{url}/metrics").elapsed.total_seconds()


def rows(folder: Path, replay_rate: float) -> Iterator[Row]:
    port = free_port()
    scrapes = {}
    command = [sys.executable, "-m", __name__, port]
    with Daemon(folder, STREAMS, state_dir="state") as daemon, Process(command, folder / "log"):
        until(lambda: http.post(f"http://127.0.0.1:{port}{ROUTE}"))
        for batch, connections in ((10_000, 8), (1000, 64)):
            runs = [load(folder, daemon.url, batch, connections) for _ in range(ROUNDS)]
            work = f"POSTs of {batch:,} records, {connections} connections"
            scrapes[work] = [took for run in runs for took in run[1]]
            yield rates(work, "our `replay`", max(run[0] for run in runs), replay_rate, 0.6)
        urls = (daemon.url, f"http://127.0.0.1:{port}")
        runs = [load(folder, url, 1, 64) for _ in range(ROUNDS) for url in urls]
        work = "POSTs of one record, 64 connections"
        scrapes[work] = [took for run in runs[::2] for took in run[1]]
        best = (max(run[0] for run in runs[i::2]) for i in range(2))
        yield rates(work, "an empty handler on the same server", *best, 0.4)
        time.sleep(1)
        scrapes["none"] = [scrape(daemon.url) for _ in range(15)]
        peak = workloads.memory(daemon.process.pid, "VmHWM")
    cells = [[k, f"{1e3 * np.median(s):.0f}", f"{1e3 * max(s):.0f}"] for k, s in scrapes.items()]
    print_table("A scrape under load", ["load", "median, ms", "worst, ms"], cells)
    print(f"\nThe daemon's peak memory through all of this: {peak:.0f} MB")


async def empty(_: Request) -> Response:
    return Response()


if __name__ == "__main__":
    config = settings(Starlette(routes=[Route(ROUTE, empty, methods=["POST"])]))
    config.port = int(sys.argv[1])
    uvloop.run(uvicorn.Server(config).serve())
