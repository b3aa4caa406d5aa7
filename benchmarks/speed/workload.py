"""Records as users have them, and the query that a user would run instead of the monitor.

Each has an id, an RFC 3339 time, one of 24 segments and three scores.
"""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks import workloads
from harness.data import CLASSES, START, draw

N = 1_000_000
HOURS = 360
SEGMENTS = 24
HOURLY = ("--window", "1h", "--segment-by", "region")
STREAM = {"model": "m", "window": {"size": "1h"}, "segment_by": ["region"]}
DUCKDB = "DuckDB's plain mean"


def records(n: int, hours: float, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    milliseconds = np.sort(rng.integers(round(3_600_000 * hours), size=n))
    times = (1000 * START + milliseconds).astype("datetime64[ms]")
    regions = np.array([f"region-{i}" for i in range(SEGMENTS)])
    proba = draw(n, workloads.MIX, seed + 1).proba.round(5)
    return pd.DataFrame(
        {
            "id": [f"{x:016x}" for x in rng.integers(1 << 62, size=n).tolist()],
            "ts": np.datetime_as_string(times, timezone="UTC"),
            "region": rng.choice(regions, n),
            **{f"proba_{name}": proba[:, c] for c, name in enumerate(CLASSES)},
        }
    )


def save(frame: pd.DataFrame, path: Path) -> Path:
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.assign(ts=pd.to_datetime(frame.ts)).to_parquet(path)
    return path


def mean_query(source: object) -> str:
    return (
        "select date_trunc('hour', ts::timestamp) as hour, region, count(*), "
        f"avg(columns('proba_.*')) from {source} group by all order by all"
    )


def plain_mean(source: Path | pd.DataFrame) -> Callable[[], object]:
    database = duckdb.connect(config={"threads": 1})
    if isinstance(source, Path):
        return lambda: database.sql(mean_query(f"'{source}'")).fetchall()
    database.register("log", source)
    return lambda: database.sql(mean_query("log")).df()


class Workload:
    """Its files are made on first use."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder = folder
        self.seed = seed
        self.model = workloads.model(folder)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return records(N, HOURS, self.seed)

    def file(self, suffix: str, n: int = N) -> Path:
        path = self.folder / f"first-{n}.{suffix}"
        return path if path.exists() else save(self.frame[:n], path)

    def arguments(self, file: Path, *options: object) -> tuple[object, ...]:
        return ("replay", file, "--model", self.model, *HOURLY, "--output", "csv", *options)

    def replay(self, file: Path, *options: object) -> Callable[[], None]:
        return partial(workloads.command, *self.arguments(file, *options))
