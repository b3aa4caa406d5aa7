"""A reviewer's answer and the next record, through a real daemon that keeps its state on disk."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.speed.timing import Row
from benchmarks.speed.workload import Workload
from harness.processes import Daemon
from harness.reviewing import Seat, last_week, link_for, stream

_PER_DAY = 20_000
_BUDGET = 300
_ANSWERS = 200
_POSTED_AT_ONCE = 10_000


def _seat(folder: Path, labels: int, servers: ExitStack) -> Seat:
    """Last week has that many label rows, and about 2,000 records in its list."""
    folder.mkdir()
    daemon = servers.enter_context(Daemon(folder, {"s": stream(_BUDGET)}))
    records = last_week(_PER_DAY)
    for at in np.random.default_rng(0).choice(len(records), labels, replace=False).tolist():
        records[at]["label"] = records[at]["text"].split()[0]
        records[at]["audit_probability"] = labels / len(records)
    for start in range(0, len(records), _POSTED_AT_ONCE):
        daemon.post(records[start : start + _POSTED_AT_ONCE]).raise_for_status()
    assert len(daemon.get("/v1/streams/s/labels").json()["labels"]) >= labels
    seat = Seat(link_for(daemon, "ann"))
    seat.turn()
    return seat


def answers(workload: Workload) -> Iterator[Row]:
    """In elapsed time, as the mean of answers that the two daemons get in turn."""
    with ExitStack() as servers:
        seats = [_seat(workload.folder / f"labels-{n}", n, servers) for n in (100_000, 1000)]
        seconds = np.zeros((_ANSWERS, len(seats)))
        for turn, at in np.ndindex(seconds.shape):
            started = time.perf_counter()
            seats[at].answer(seats[at].truth)
            seconds[turn, at] = time.perf_counter() - started
    many, few = 1000 * seconds.mean(axis=0)
    work = "an answer on the reviewers' page and the next record, with 100,000 label rows"
    yield Row(work, many, "the same with 1,000", few, 2, "ms")
