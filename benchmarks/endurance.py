"""The long trials: kills at random moments, a soak, and the join store's memory. It needs Linux."""

import argparse
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.tables import print_table
from harness.commands import assert_same
from harness.crashes import PART, SOURCES, Trial
from harness.data import draw, write_csv
from harness.processes import Daemon

BLOCK = 50_000


def crashes(folder: Path, kills: int = 200) -> None:
    workloads.command(
        "fit", write_csv(folder / "r", draw(4000).table()), "-o", model := folder / "m"
    )
    parts = 2 * kills + 100  # the test cluster keeps only 5 MiB
    calm = Trial(folder / "calm", model, parts).run(kills=0)
    assert_same(Trial(folder / "killed", model, parts).run(kills), calm)
    rows = [[s, f"{parts * PART:,}", int(sum(calm[s]["alerts_total"].values()))] for s in SOURCES]
    header = ["source", "records", "alerts"]
    print_table(f"After {kills} kills, everything equals the undisturbed run", header, rows)


def soak(folder: Path) -> None:
    """About 300 segments are alive at a time, and every one of them is replaced."""
    rng = np.random.default_rng(0)

    def shops(numbers: np.ndarray) -> list[int]:
        return (numbers // 5000 + rng.integers(300, size=len(numbers))).tolist()

    blocks = workloads.blocks(100_000_000, BLOCK, ts=workloads.times(5000), shop=shops)
    stream = {"window": {"size": "100s", "step": "20s"}, "segment_by": ["shop"]}
    posts = ((block, "records") for block in blocks)
    _watch("Soak: churning segments, constant scraping", folder, stream, posts, 100_000_000)


def labels(folder: Path) -> None:
    def posts() -> Iterator[tuple[object, str]]:
        rng = np.random.default_rng(0)
        blocks = workloads.blocks(10_000_000, BLOCK, id=lambda ns: [f"request-{n}" for n in ns])
        for i, block in enumerate(blocks):
            yield block, "records"
            chosen = max(i - 5, 0) * BLOCK + rng.choice(BLOCK, BLOCK // 100, replace=False)
            yield [{"id": f"request-{n}", "label": "ham"} for n in chosen], "labels"

    stream = {"window": {"size": 100_000, "step": 10_000}, "audit": True}
    _watch("Records with ids, 1% labelled later", folder, stream, posts(), 10_000_000)


def _watch(title: str, folder: Path, stream: dict, posts: Iterator, total: int) -> None:
    streams = {"s": stream | {"model": workloads.model(folder)}}
    with Daemon(folder, streams, state_dir="state") as daemon:
        done = threading.Event()
        statuses = []
        rows = []
        accepted = 0

        def scrape() -> None:
            while not done.wait(0.5):
                statuses.append(daemon.get("/metrics").status_code)

        (scraper := threading.Thread(target=scrape)).start()
        started = time.monotonic()
        for i, (body, route) in enumerate(posts):
            answer = daemon.post(body, route=route, headers={"Idempotency-Key": str(i)}).json()
            assert not answer["rejected"], answer
            accepted += answer["accepted"] * (route == "records")
            if route == "records" and accepted % (total // 10) == 0:
                disk = sum(file.stat().st_size for file in (folder / "state").iterdir()) / 1e6
                rows.append((accepted / 1e6, workloads.memory(daemon.process.pid), disk))
        done.set()
        scraper.join()
    assert set(statuses) == {200}
    records, memory, disk = (
        [f"{value:.0f}" for value in column] for column in zip(*rows, strict=True)
    )
    title += f" ({len(statuses):,} scrapes in {time.monotonic() - started:.0f} s)"
    print_table(
        title, ["million records", *records], [["memory, MB", *memory], ["disk, MB", *disk]]
    )


PARTS = {part.__name__: part for part in (crashes, soak, labels)}

if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    for name in arguments.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))
