"""Records that are counted before the monitor sees them: in SQL, and by a service's histogram."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

import duckdb
import numpy as np
import pandas as pd

import monitor
from benchmarks.speed.timing import Row, best_seconds, whole_process
from benchmarks.speed.workload import N, Workload
from harness.data import draw
from harness.histograms import ADVISED, Store, whole_series
from harness.processes import until

_PODS = 20
_DAYS = 30
_DAY = 86_400
_FETCH = """
import sys, msgspec, urllib3
class Series(msgspec.Struct):
    metric: dict[str, str]
    values: list[tuple[float, float]]
class Data(msgspec.Struct):
    result: list[Series]
class Answer(msgspec.Struct):
    data: Data
url, start, end = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
pool = urllib3.PoolManager(headers={"Accept-Encoding": "gzip"})
for moment in range(start + 86_400, end + 1, 86_400):
    fields = {"query": '{__name__=~"score_bucket|score_created"}[1d]', "time": moment}
    body = pool.request("GET", f"{url}/api/v1/query", fields=fields).data
    assert msgspec.json.decode(body, type=Answer, strict=False).data.result
"""


def counted(workload: Workload) -> Iterator[Row]:
    """Each of the million rows gets a count, as ``group by`` would give it, that averages 1,000."""
    plain = workload.file("parquet")
    file = workload.folder / "counted.parquet"
    duckdb.sql(f"copy (select *, (1 + hash(id) % 1999)::int as n from '{plain}') to '{file}'")
    ours, theirs = best_seconds(workload.replay(file, "--field=count=n"), workload.replay(plain))
    work = f"a billion records, counted into {N:,} rows of Parquet"
    yield Row(work, ours, "as many records, one to a row", theirs, 2)


def _fill(store: Store, start: int, seed: int) -> None:
    """Each pod counts 600 records a minute, and is replaced every three days."""
    rng = np.random.default_rng(seed)
    buckets = np.searchsorted(ADVISED, draw(100_000, seed=seed).proba[:, 1])
    chances = np.bincount(buckets, minlength=len(ADVISED) + 1) / len(buckets)
    below = np.zeros((_PODS, len(chances)))
    for hour in range(24 * _DAYS):
        messages = []
        for pod in range(_PODS):
            born = max(hour - (hour + 3 * pod) % 72, 0)
            below[pod] *= born != hour
            labels = {"job": "model", "pod": f"model-{pod}-{born}"}
            times = start + 3600 * hour + 60 * np.arange(60) + pod + 1
            running = below[pod] + rng.poisson(600 * chances, (60, len(chances))).cumsum(1).cumsum(
                0
            )
            below[pod] = running[-1]
            messages.append(whole_series("score_created", labels, times, start + 3600 * born))
            for bound, values in zip([*map(str, ADVISED), "+Inf"], running.T, strict=True):
                messages.append(whole_series("score_bucket", labels | {"le": bound}, times, values))
        store.send(messages)


def _is_settled(store: Store) -> bool:
    """Whether Prometheus has finished compacting what it was sent."""
    folder = store.log.with_name("store")
    before = set(folder.iterdir())
    time.sleep(10)
    return before == set(folder.iterdir())


def _elapsed(*arguments: object) -> tuple[float, float]:
    started = time.perf_counter()
    megabytes = whole_process(*arguments).megabytes
    return time.perf_counter() - started, megabytes


def scrapes(workload: Workload) -> Iterator[Row]:
    """In elapsed time, with start-up. Prometheus shares the core."""
    model = workload.folder / "buckets.model"
    monitor.fit(pd.DataFrame(draw(5000).table()), model, positive="spam", buckets=ADVISED)
    end = int(time.time()) // _DAY * _DAY
    start = end - _DAYS * _DAY
    first, last = (datetime.fromtimestamp(x, UTC).date() for x in (start, end))
    with Store(workload.folder) as store:
        _fill(store, start, workload.seed)
        until(partial(_is_settled, store), 1800)
        replay = ("-m", "monitor", "replay", store.url, "--metric=score", "--model", model)
        replay += ("--from", first, "--to", last, "--window=1h", "--output=csv")
        fetch = ("-c", _FETCH, store.url, start, end)
        turns = np.array([[_elapsed(*replay), _elapsed(*fetch)] for _ in range(3)])
    ours, theirs = turns.min(axis=0)
    peer = "only fetching and parsing those samples"
    yield Row("`replay` of 30 days of 20 pods, scraped each minute", ours[0], peer, theirs[0], 2)
    yield Row("its peak memory", turns[:, 0, 1].max(), peer, theirs[1], unit="MB")
