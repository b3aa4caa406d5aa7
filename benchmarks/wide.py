"""Wide streams, beside release 5f4641d in an environment of its own. It needs Linux and git."""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from benchmarks import peer_cache, speed, speed_http, workloads
from benchmarks.tables import print_table
from harness.data import CLASSES, START, Outputs, draw, write_csv
from harness.processes import Daemon

RELEASE = "5f4641d"
HOUR = {"size": "1h", "step": "1m"}


def released() -> Path:
    if not ((venv := peer_cache.CACHE / RELEASE) / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        source = f"git+file://{Path(__file__).parents[1]}@{RELEASE}"
        subprocess.run([venv / "bin/pip", "install", "--quiet", source], check=True)
        (venv / "complete").touch()
    return venv.absolute() / "bin/python"


@dataclass(frozen=True)
class Subject:
    """One version of the monitor. Each work gives its processor time, or another cost."""

    python: Path
    folder: Path

    def command(self, *arguments: object) -> float:
        """Its best time of three, without the start-up."""
        script = "import sys, time; from monitor._cli import app; times = []\n"
        script += "for _ in range(int(sys.argv[1])):\n start = time.process_time()\n"
        script += (
            " app(sys.argv[2:], standalone_mode=False)\n times += [time.process_time() - start]\n"
        )
        script += "open('seconds', 'w').write(str(min(times)))"
        rounds = 1 if arguments[0] == "fit" else 3
        command = [self.python, "-c", script, *map(str, (rounds, *arguments))]
        subprocess.run(
            command,
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return float((self.folder / "seconds").read_text())

    def model(self, k: int, features: int = 0) -> str:
        if not (self.folder / (name := f"{k}-{features}.model")).exists():
            data = scored(k, 150 if features else max(50 * k, 5000))
            data.features = np.random.default_rng(0).random((len(data.labels), features)).round(2)
            self.command(
                "fit", write_csv(self.folder / "r", data.table(bool(features))), "-o", name
            )
        return name

    @contextmanager
    def daemon(self, k: int, n: int = 1, features: int = 0, **stream: object) -> Iterator[Daemon]:
        shutil.rmtree(self.folder / "state", ignore_errors=True)
        streams = {f"s{i}": {"model": self.model(k, features), **stream} for i in range(n)}
        with Daemon(self.folder, streams, python=self.python, state_dir="state") as found:
            yield found


def scored(k: int, n: int, seed: int = 0) -> Outputs:
    data = draw(n, [1 / k] * k, seed, 3, classes=tuple(map(str, range(k))))
    data.proba = data.proba.round(5)
    return data


def minute(k: int, at: int, segments: int, each: int, seed: int = 0) -> bytes:
    n = segments * each
    shops = np.random.default_rng([at, seed]).integers(segments, size=n)
    records = scored(k, n, 1 + 10 * at + seed).records(
        "proba", ts=[START + 60 * at] * n, shop=shops.tolist()
    )
    return msgspec.json.Encoder().encode_lines(records)


def cpu(daemon: Daemon, work: Callable[[], object]) -> float:
    before = workloads.cpu_seconds(daemon.process.pid)
    work()
    return workloads.cpu_seconds(daemon.process.pid) - before


def steps(subject: Subject, k: int, segments: int) -> Iterator[tuple[str, float]]:
    """With 100 classes, fewer segments are run and the time is scaled up to 1,000."""
    scale = 1000 / segments if k > 20 else 1
    name = f"{k} classes and {1000 if k > 20 else segments:,} segments"
    with subject.daemon(k, window=HOUR, segment_by=["shop"], max_segments=segments) as daemon:

        def post(body: bytes) -> None:
            daemon.post(body, timeout=600).raise_for_status()

        for at in range(10):
            post(minute(k, 0, segments, 10, at))
        post(minute(k, 1, segments, 8))
        for at, what in ((2, "every segment has new records"), (3, "one segment has")):
            yield (
                f"a step of {name}: {what}, s",
                scale * cpu(daemon, partial(post, minute(k, at, 1, 1))),
            )
        if k == 20:
            scrape = partial(daemon.get, "/metrics", timeout=600)
            yield f"the first scrape of {name}, s", cpu(daemon, scrape)
            yield (
                f"another scrape of {name}, s",
                cpu(daemon, lambda: [scrape() for _ in range(3)]) / 3,
            )


def abandoned(subject: Subject) -> Iterator[tuple[str, float]]:
    with subject.daemon(20, window={"size": 10_000}, segment_by=["shop"]) as daemon:
        daemon.post(minute(20, 0, 1000, 10))
        for _ in range(6):
            with socket.create_connection(
                ("127.0.0.1", int(daemon.url.rpartition(":")[2]))
            ) as caller:
                caller.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
                time.sleep(0.3)
        daemon.get("/metrics", timeout=600)
        yield (
            "peak memory after six abandoned scrapes, MB",
            workloads.memory(daemon.process.pid, "VmHWM"),
        )


def pause(subject: Subject, hours: int) -> Iterator[tuple[str, float]]:
    with subject.daemon(3, window={"size": "24h", "step": "1m"}, segment_by=["shop"]) as daemon:
        daemon.post(minute(3, 0, 1000, 30))
        daemon.post(minute(3, 1, 1, 1))
        body = minute(3, 1 + 60 * hours, 1, 1)
        yield (
            f"the first record after a pause of {hours} hours, s",
            cpu(daemon, partial(daemon.post, body, timeout=900)),
        )


def files(subject: Subject, n: int) -> Iterator[tuple[str, float]]:
    (folder := subject.folder / f"files-{n}").mkdir()
    source = {"type": "file", "path": folder.name + "/in"}
    with subject.daemon(3, window={"size": 100_000}, source=source) as daemon:
        (draft := folder / "draft").mkdir()
        body = minute(3, 0, 1, 10)
        for i in range(n):
            (draft / f"{i:06}.jsonl").write_bytes(body)
        started = time.monotonic()
        before = workloads.cpu_seconds(daemon.process.pid)
        draft.rename(folder / "in")
        while (done := daemon.state()["accepted"] / 10) < n and time.monotonic() < started + 20:
            time.sleep(0.25)
        yield (
            f"a followed folder of {n:,} files, ms for each",
            1000 * (workloads.cpu_seconds(daemon.process.pid) - before) / done,
        )


def columns(subject: Subject, width: int) -> Iterator[tuple[str, float]]:
    data = scored(3, 1)
    data.features = np.zeros((1, width))
    file = write_csv(subject.folder / "row", data.table(True))
    model = subject.model(3, width)
    yield (
        f"one row with {width:,} feature columns, s",
        subject.command("replay", file, "--model", model, "--window", 1),
    )


def sparse(subject: Subject, n: int) -> Iterator[tuple[str, float]]:
    records = scored(3, n).records()
    records[0]["features"] = [0.5] * 4096
    with subject.daemon(3, features=4096, window={"size": 100_000}) as daemon:
        daemon.post(records, timeout=600).raise_for_status()
        yield (
            f"{n:,} records of which one has 4,096 features, peak MB",
            workloads.memory(daemon.process.pid, "VmHWM"),
        )


def joins(subject: Subject) -> Iterator[tuple[str, float]]:
    def ids(numbers: np.ndarray) -> list[str]:
        return [uuid4().hex for _ in numbers]

    bodies = list(workloads.blocks(400_000, 10_000, id=ids, ts=workloads.times(1000)))
    settings = {
        "without `audit`": False,
        "with the full join store": True,
        "with a review queue": {"review": {"budget": 300}},
    }
    for name, audit in settings.items():
        with subject.daemon(3, window={"size": 100_000, "step": 10_000}, audit=audit) as daemon:
            seconds = cpu(daemon, lambda: [daemon.post(body).raise_for_status() for body in bodies])
            yield f"ingestion of random ids {name}, µs a record", seconds / 0.4


def replays(subject: Subject) -> Iterator[tuple[str, float]]:
    if not (plain := subject.folder.parent / "plain").exists():
        workloads.write(plain, speed.N)
        proba = np.concatenate(
            [
                [r["proba"] for r in msgspec.json.Decoder().decode_lines(b)]
                for b in workloads.blocks(speed.N)
            ]
        )
        parquet.write_table(
            pa.table({f"proba_{name}": proba[:, c] for c, name in enumerate(CLASSES)}),
            plain.with_suffix(".parquet"),
        )
        shops = {
            "ts": workloads.times(10_000),
            "shop": lambda numbers: [f"shop-{n * 7919 % 1000}" for n in numbers.tolist()],
        }
        workloads.write(plain.with_name("shops"), speed.N // 2, **shops)
    subject.command(
        "fit", write_csv(subject.folder / "r", draw(5000, workloads.MIX).table()), "-o", "m"
    )
    wide = "--window 100000 --step 10000"
    narrow = "--window 10000 --step 1000"
    by_shop = "--window 100s --step 10s --segment-by shop"
    for name, file, n, options in (
        ("JSON Lines, window 100,000", plain, speed.N, wide),
        ("the same with 1% bad records", speed.with_faults(plain), speed.N, wide),
        ("Parquet, the same records", plain.with_suffix(".parquet"), speed.N, wide),
        ("JSON Lines, window 10,000", plain, speed.N, narrow),
        ("1,000 segments in time", plain.with_name("shops"), speed.N // 2, by_shop),
    ):
        seconds = subject.command("replay", file, "--model=m", "--output=jsonl", *options.split())
        yield f"`replay` of {name}, ns a record", 1e9 * seconds / n
    floors = workloads.best_seconds(
        partial(speed.only_decode, plain),
        partial(parquet.read_table, plain.with_suffix(".parquet"), use_threads=False),
        rounds=3,
    )
    yield from zip(
        (
            "msgspec alone on those lines, ns a record",
            "reading that Parquet file alone, ns a record",
        ),
        1e9 * np.array(floors) / speed.N,
        strict=True,
    )


def posts(subject: Subject) -> Iterator[tuple[str, float]]:
    workloads.write(subject.folder / "plain", 100_000)
    with subject.daemon(3, window={"size": 100_000, "step": 10_000}) as daemon:
        for batch, connections in ((10_000, 8), (1000, 64), (1, 64)):
            runs = (
                speed_http.load(subject.folder, daemon.url, batch, connections) for _ in range(2)
            )
            yield f"POSTs of {batch:,}, µs a record", 1e6 / max(rate for rate, _ in runs)


def idle(subject: Subject, n: int) -> Iterator[tuple[str, float]]:
    with subject.daemon(3, n, window=HOUR) as daemon:
        for name in range(n):
            daemon.post(minute(3, 0, 1, 10), f"s{name}")
        yield f"{n:,} idle streams, % of a core", 10 * cpu(daemon, partial(time.sleep, 10))


WORKS = {
    "steps": [partial(steps, k=20, segments=1000), partial(steps, k=100, segments=100), abandoned],
    "pause": [partial(pause, hours=10)],
    "files": [partial(files, n=1000), partial(files, n=10_000)],
    "features": [
        partial(columns, width=400),
        partial(columns, width=4000),
        partial(sparse, n=60_000),
    ],
    "joins": [joins],
    "replays": [replays],
    "posts": [posts] * 4,  # in turns, since the machine's speed wanders
    "idle": [partial(idle, n=100)],
}
LARGER = [
    partial(steps, k=20, segments=10_000),
    partial(pause, hours=100),
    partial(files, n=100_000),
    partial(sparse, n=600_000),
    partial(idle, n=1000),
]


def _shown(number: float | None) -> str:
    return "" if number is None else f"{float(f'{number:.3g}'):,g}"


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument(
        "--parts", nargs="+", choices=[*WORKS, "larger"], default=[*WORKS, "larger"]
    )
    arguments.add_argument("--alone", action="store_true", help="without the release")
    options = arguments.parse_args()
    least = [defaultdict(lambda: np.inf) for _ in range(2)]
    pythons = [Path(sys.executable), *([] if options.alone else [released()])]
    os.sched_setaffinity(0, workloads.CORES[:1])
    with tempfile.TemporaryDirectory() as name:
        subjects = [Subject(python, Path(tempfile.mkdtemp(dir=name))) for python in pythons]
        for part in options.parts:
            for work in WORKS.get(part, LARGER):
                for subject, costs in zip(
                    subjects[: 1 if part == "larger" else 2], least, strict=False
                ):
                    for what, cost in work(subject):
                        costs[what] = min(costs[what], cost)
    pairs = ((what, cost, least[1].get(what)) for what, cost in least[0].items())
    rows = [[what, *map(_shown, (cost, old, old and old / cost))] for what, cost, old in pairs]
    print_table(
        "Wide streams",
        ["work, and the unit of its cost", "now", f"release {RELEASE}", "times better"],
        rows,
    )


if __name__ == "__main__":
    main()
