"""Records at rest, through the command and through Python."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import monitor
from benchmarks.speed.timing import Row, best_process, best_seconds, whole_process
from benchmarks.speed.workload import (
    DUCKDB,
    HOURS,
    N,
    Workload,
    mean_query,
    plain_mean,
    records,
    save,
)

_MEMORY_LIMIT = 500


def replays(workload: Workload) -> Iterator[Row]:
    csv, lines, parquet = map(workload.file, ("csv", "jsonl", "parquet"))
    tenth = workload.file("csv", N // 10)
    on_csv = f"{DUCKDB} of the million in CSV"
    for work, ours, peer, file, goal in (
        ("`replay` of a million records in CSV", workload.replay(csv), DUCKDB, csv, 4),
        ("the same in JSON Lines", workload.replay(lines), DUCKDB, lines, 4),
        ("the same in Parquet", workload.replay(parquet), on_csv, csv, 3),
        (
            "a tenth of them, in 432 steps of 5 minutes",
            workload.replay(tenth, "--step=5m"),
            on_csv,
            csv,
            3.5,
        ),
    ):
        seconds, theirs = best_seconds(ours, plain_mean(file))
        yield Row(work, seconds, peer, theirs, goal)


def features(workload: Workload) -> Iterator[Row]:
    csv = workload.file("csv")
    labelled = workload.folder / "labelled.csv"
    scores = workload.frame.filter(like="proba_")
    draws = np.random.default_rng(workload.seed).random((N, 1))
    truth = (scores.cumsum(axis=1) < draws).sum(axis=1).clip(upper=2)
    save(workload.frame.assign(label=scores.columns.str[6:][truth]), labelled)
    works = {
        "with 1% bad rows": workload.replay(_with_faults(csv, workload.seed)),
        "out of order": workload.replay(
            save(workload.frame.sample(frac=1, random_state=0), csv.with_stem("shuffled"))
        ),
        "with `--unique-ids`": workload.replay(csv, "--unique-ids"),
        "with `--period week`": workload.replay(csv, "--period=week"),
        "with a review queue of 10 labels an hour": workload.replay(labelled, "--review=10"),
        "with `--output jsonl`": workload.replay(csv, "--output=jsonl"),
    }
    theirs, *ours = best_seconds(plain_mean(csv), *works.values(), rounds=3)
    for name, seconds in zip(works, ours, strict=True):
        yield Row(f"`replay` of the CSV, {name}", seconds, f"{DUCKDB} of the clean CSV", theirs)


def _with_faults(csv: Path, seed: int) -> Path:
    lines = csv.read_text().splitlines()
    for i, row in enumerate(1 + np.random.default_rng(seed).choice(N, N // 100, replace=False)):
        lines[row] = lines[row].rpartition(",")[0] + ("", ",83", ",NaN", ",")[i % 4]
    (bad := csv.with_stem("bad")).write_text("\n".join(lines))
    return bad


def notebook(workload: Workload) -> Iterator[Row]:
    frame = workload.frame.assign(ts=pd.to_datetime(workload.frame.ts))
    options = {"window": "1h", "segment_by": "region"}
    dicts = workload.frame[: N // 5].to_dict("records")

    def replay() -> None:
        monitor.replay(frame, workload.model, **options).to_pandas()

    def feed() -> None:
        stream = monitor.Stream(workload.model, **options)
        for start in range(0, len(dicts), 1000):
            stream.feed(dicts[start : start + 1000])

    ours, theirs = best_seconds(replay, plain_mean(frame), rounds=3)
    yield Row("`monitor.replay` of the million as a DataFrame", ours, DUCKDB, theirs)
    ours, theirs = best_seconds(feed, lambda: plain_mean(pd.DataFrame(dicts))(), rounds=3)
    work = "`Stream.feed` of 200,000 dicts, 1,000 at a call"
    yield Row(work, ours, f"a DataFrame of them, and {DUCKDB}", theirs)


def start_up(workload: Workload) -> Iterator[Row]:
    def in_duckdb(file: Path) -> float:
        query = mean_query(f"'{file}'")
        return best_process("-c", f"import duckdb; duckdb.sql({query!r}).fetchall()").seconds

    for n in (5000, N):
        file = workload.file("csv", n)
        ours = best_process("-m", "monitor", *workload.arguments(file)).seconds
        work = f"`replay` of {n:,} records in CSV, with start-up"
        yield Row(work, ours, f"{DUCKDB}, with start-up", in_duckdb(file))
    folder = workload.folder
    ours = best_process("-m", "monitor", "fit", folder / "reference.csv", "-o", folder / "again")
    theirs = best_process("-c", "import sklearn.linear_model")
    work = "`fit` of 5,000 rows, with start-up"
    yield Row(work, ours.seconds, "only importing scikit-learn's linear models", theirs.seconds)


def growth(workload: Workload) -> Iterator[Row]:
    long = save(records(10 * N, 10 * HOURS, workload.seed), workload.folder / "long.csv")
    ours, theirs = best_seconds(*map(workload.replay, (long, workload.file("csv"))), rounds=2)
    yield Row(
        "`replay` of ten million records in CSV", ours, "ten replays of a million", 10 * theirs, 1
    )
    peak = whole_process("-m", "monitor", *workload.arguments(long)).megabytes
    yield Row("its peak memory", peak, "the limit", _MEMORY_LIMIT, 1, "MB")
