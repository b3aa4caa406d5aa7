"""Streams whose cost is in their steps: many references, labels, classes or segments."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import monitor
from benchmarks import moderation, workloads
from benchmarks.multi_label import TEN
from benchmarks.speed.timing import Row, best_seconds
from benchmarks.speed.workload import DUCKDB, Workload, plain_mean, save
from harness import topics
from harness.data import START, draw

_STEPS = 60


def _scored(n: int, mix: list[float], segments: int, seed: int) -> pd.DataFrame:
    """Over an hour."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(draw(n, mix, seed, separation=3).table()).round(5)
    return frame.assign(
        ts=START + 3600 * np.sort(rng.random(n)), region=rng.integers(segments, size=n)
    )


def _replay(file: Path, model: Path, step: str, *options: str) -> Callable[[], None]:
    arguments = ("--model", model, "--window=1h", "--step", step, "--output=csv", *options)
    return partial(workloads.command, "replay", file, *arguments)


def _a_step(*cases: tuple, steps: int = _STEPS) -> list[float]:
    """In milliseconds: what each case takes with that many steps, beyond what it takes with one."""
    lengths = (f"{3600 // steps}s", "1h")
    works = [_replay(file, model, x, *options) for file, model, *options in cases for x in lengths]
    many, one = np.reshape(best_seconds(*works, rounds=3), (-1, 2)).T
    return (1000 * (many - one) / (steps - 1)).tolist()


def _saved(model: object, path: Path) -> Path:
    model.save(path)
    return path


def _references(folder: Path, seed: int) -> Row:
    mix = [0.4, 0.3, 0.3]
    reference = _scored(40_000, mix, 200, seed).drop(columns="ts")
    own = _saved(monitor.fit(reference, segment_by="region"), folder / "own")
    pooled = _saved(monitor.fit(reference), folder / "pooled")
    file = _save_log(_scored(240_000, mix, 200, seed + 1), folder / "200.parquet")
    ours, theirs = _a_step(*((file, model, "--segment-by=region") for model in (own, pooled)))
    work = "a step of 200 segments, each with its own reference"
    return Row(work, ours, "that step with a pooled reference", theirs, 2.5, "ms")


def _save_log(frame: pd.DataFrame, path: Path) -> Path:
    log = frame.drop(columns=frame.filter(regex="^(label|truth)").columns)
    return save(log.assign(ts=pd.to_datetime(log.ts, unit="s", utc=True).dt.floor("ms")), path)


def _labels(folder: Path, seed: int) -> Row:
    reference = topics.reference(shares=TEN, usual=TEN, seed=seed)
    log = topics.topics(100_000, TEN, seed + 1, days=1 / 24, usual=TEN)
    first = {"label_t0": "label", "score_t0": "score"}
    ten = _saved(monitor.fit(reference, multi_label=True), folder / "ten")
    one = _saved(monitor.fit(reference[list(first)].rename(columns=first)), folder / "one")
    alone = log[["ts", "score_t0"]].rename(columns=first)
    ours, theirs = _a_step(
        (_save_log(log, folder / "ten.parquet"), ten),
        (_save_log(alone, folder / "one.parquet"), one),
        steps=360,
    )
    return Row("a step of ten labels", ours, "a step of one label", theirs, 3.5, "ms")


def _classes(folder: Path, seed: int) -> Row:
    mix = [0.05] * 20
    model = _saved(monitor.fit(_scored(5000, mix, 1, seed).drop(columns="ts")), folder / "twenty")
    file = _save_log(_scored(200_000, mix, 1000, seed + 1), folder / "1000.parquet")
    (ours,) = _a_step((file, model, "--segment-by=region"), steps=6)
    (theirs,) = best_seconds(plain_mean(file))
    work = "a step of 20 classes by 1,000 busy segments"
    return Row(work, ours, f"{DUCKDB} of its window, in Parquet", 1000 * theirs, unit="ms")


def wide(workload: Workload) -> Iterator[Row]:
    for case in (_references, _labels, _classes):
        yield case(workload.folder, workload.seed)


def comparisons(workload: Workload) -> Iterator[Row]:
    rng = np.random.default_rng(workload.seed)
    frame = moderation.posts(rng, 0.08, days=62)
    frame = frame.assign(forum=rng.integers(1000, size=len(frame)))
    frame["label"] = frame.truth.where(rng.random(len(frame)) < 0.06)
    options = {"segment_by": "forum", "periods": ["month"], "audit": True, "kinds": []}
    stream = monitor.Stream(moderation.fitted(rng), "1d", **options)
    stream.feed(frame.drop(columns=["truth", "id"]))
    march = {"from": "2025-03-01", "to": "2025-04-01"}
    april = {"from": "2025-04-01", "to": "2025-05-01"}
    compare = partial(stream.compare, march, april, "forum")
    ours, theirs = best_seconds(compare, partial(stream.periods, march["from"], april["to"]))
    yield Row("`compare` of two months by 1,000 segments", ours, "reading their periods", theirs)
