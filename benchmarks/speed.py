"""Each speed target beside its baseline, on one core. It needs Linux, and wrk for HTTP."""

import argparse
import gc
import os
import tempfile
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
from sklearn.neighbors import NearestNeighbors

from benchmarks import peer_cache, speed_http, workloads
from benchmarks.tables import geometric_mean, print_table
from benchmarks.workloads import Row, best_seconds, rates
from harness.data import draw
from mlquantify.counting import GPACC
from mlquantify.neighbors import PWK
from monitor._base.runtime import tune_process

N = 2_000_000


class Record(msgspec.Struct, gc=False):
    proba: tuple[float, float, float]


def only_decode(file: Path) -> None:
    decoder = msgspec.json.Decoder(Record)
    gc.disable()
    with file.open("rb") as source:
        while block := source.read(1 << 16):  # the fastest size
            records = decoder.decode_lines(block + source.readline())
            values = chain.from_iterable([record.proba for record in records])
            np.fromiter(values, float, 3 * len(records))
    gc.enable()


def replay(file: Path, size: object, step: object, *options: str) -> partial:
    arguments = ("--model", file.with_name("m"), "--window", size, "--step", step, *options)
    return partial(workloads.command, "replay", file, "--output=jsonl", *arguments)


def with_faults(plain: Path) -> Path:
    lines = plain.read_bytes().splitlines(keepends=True)
    faults = [
        b'{"proba":[0.5,\n',
        b'{"proba":[83,17,0]}\n',
        b'{"proba":[NaN,0,1]}\n',
        b'{"pred":"x"}\n',
    ]
    for i, row in enumerate(np.random.default_rng(0).choice(N, N // 100, replace=False)):
        lines[row] = faults[i % len(faults)]
    (bad := plain.with_name("bad")).write_bytes(b"".join(lines))
    return bad


def files(folder: Path) -> Iterator[Row]:
    plain = folder / "plain"
    ids = {"ts": workloads.times(10_000), "id": lambda numbers: [f"r{i}" for i in numbers]}
    files = (plain, with_faults(plain), workloads.write(folder / "timed", N, **ids))
    works = [replay(file, 100_000, 10_000) for file in files]
    clean, dirty, timed, floor = best_seconds(*works, partial(only_decode, plain))
    yield rates("`replay`, window 100,000, step 10,000", "msgspec alone", N / clean, N / floor, 0.7)
    yield rates("the same with 1% bad records", "the clean file", N / dirty, N / clean, 0.5)
    yield rates("the same with a time and an id", "the clean file", N / timed, N / clean, 0.7)

    with plain.open("rb") as source:
        (short := folder / "short").write_bytes(b"".join(source.readline() for _ in range(N // 4)))
    reference = draw(5000, workloads.MIX)
    np.savez(inputs := folder / "in.npz", reference=reference.proba, labels=reference.labels)
    turns = [
        (float(peer_cache.run_script("speed.py", inputs, short)), *best_seconds(work, rounds=3))
        for work in [replay(short, 10_000, 1000)] * 3
    ]
    theirs, ours = np.min(turns, axis=0)
    by_hand = "`json.loads`, a deque and PyPI's mlquantify"
    yield rates("`replay`, window 10,000, step 1,000", by_hand, N / 4 / ours, N / 4 / theirs, 10)


def segments(folder: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)

    def shops(numbers: np.ndarray) -> list[str]:
        return [f"shop-{i}" for i in rng.integers(1000, size=len(numbers))]

    file = workloads.write(folder / "shops", N, ts=workloads.times(10_000), shop=shops)
    works = [replay(file, "100s", "10s", *options) for options in (["--segment-by", "shop"], [])]
    split, whole = best_seconds(*works)
    work = "1,000 segments, 100,000 records a step"
    yield rates(work, "the same without segments", N / split, N / whole, 0.3)


def update(folder: Path) -> Iterator[Row]:
    ratios = []
    ours = []
    theirs = []
    for k in (2, 4, 20):
        reference, stream = (draw(n, [1 / k] * k, seed=n) for n in (5000, 110_000))
        inputs = {"reference": reference.proba, "labels": reference.labels, "stream": stream.proba}
        np.savez(folder / "in.npz", **inputs)
        theirs.append(float(peer_cache.run_script("speed.py", folder / "in.npz")))
        q = GPACC(solver="exact").fit_outputs(reference.proba, reference.labels)
        ours.append(best_seconds(partial(_slide, q, np.split(stream.proba, 1100)))[0] / 1100)
        ratios.append(theirs[-1] / ours[-1])
    cells = [", ".join(f"{1e6 * seconds:,.0f}" for seconds in x) + " µs" for x in (ours, theirs)]
    work = "a GPACC update by 100 records, at 2, 4 and 20 classes"
    yield Row(work, "the faster peer on the window of 10,000", *cells, geometric_mean(ratios), 40)


def _slide(q: GPACC, parts: list[np.ndarray]) -> None:
    panes = deque()
    total = q.tally([])
    for part in parts:
        panes.append(q.tally(part))
        total += panes[-1]
        if len(panes) > 100:
            total -= panes.popleft()
        q.solve(total)


def neighbours(_: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    y = rng.choice(3, 5000, p=workloads.MIX)
    X = rng.normal(size=(5000, 20)) + y[:, None] / 3
    queries = rng.normal(size=(20_000, 20))
    q = PWK().fit(X, y)
    index = NearestNeighbors(n_neighbors=10).fit(X)
    search = partial(index.kneighbors, queries, return_distance=False)
    votes = np.eye(3)[y[search()]].sum(axis=1) * (np.bincount(y).min() / np.bincount(y))
    assert (q.classify(queries) == votes.argmax(axis=1)).all()
    ours, theirs = best_seconds(partial(q.predict, queries), search, rounds=15)
    work = "PWK, 5,000 rows of 20 features, with the same labels"
    yield rates(work, "`kneighbors` alone", 20_000 / ours, 20_000 / theirs, 0.9)


def http(folder: Path) -> Iterator[Row]:
    (seconds,) = best_seconds(replay(folder / "plain", 100_000, 10_000))
    yield from speed_http.rows(folder, N / seconds)


def flatness(folder: Path) -> None:
    plain = folder / "plain"
    long = folder / "long"
    long.write_bytes(plain.read_bytes() * 10)
    cases = {
        "2 million records, window 100,000": (replay(plain, 100_000, 10_000), N),
        "ten times the window": (replay(plain, 1_000_000, 10_000), N),
        "ten times the file": (replay(long, 100_000, 10_000), 10 * N),
    }
    seconds = best_seconds(*(work for work, _ in cases.values()), rounds=3)
    rows = [
        [name, f"{1e9 * took / n:.0f}", f"{workloads.peak_memory(*work.args):.0f}"]
        for (name, (work, n)), took in zip(cases.items(), seconds, strict=True)
    ]
    print_table("Growth", ["`replay`", "ns a record", "peak MB"], rows)


PARTS = {part.__name__: part for part in (files, update, neighbours, segments, http, flatness)}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parts = arguments.parse_args().parts
    os.sched_setaffinity(0, workloads.CORES[:1])
    tune_process()
    with tempfile.TemporaryDirectory() as name:
        workloads.model(folder := Path(name))
        workloads.write(folder / "plain", N)
        rows = [row for part in parts for row in PARTS[part](folder) or ()]
    cells = ([*row[:4], f"**{row.ratio:.3g}**", row.target] for row in rows)
    print_table("Speed", ["work", "baseline", "ours", "the baseline's", "ratio", "target"], cells)


if __name__ == "__main__":
    main()
