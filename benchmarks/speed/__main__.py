"""Prints the table of speeds. It needs Linux, and for some parts wrk, PostgreSQL or Prometheus."""

import argparse
import logging
import os
import tempfile
import warnings
from pathlib import Path

from benchmarks.speed import counts, daemon, files, library, reviewing, senders, sql, steps
from benchmarks.speed.timing import CORES
from benchmarks.speed.workload import Workload
from benchmarks.tables import print_table
from monitor._base.runtime import tune_process

PARTS = {
    "files": files.replays,
    "features": files.features,
    "python": files.notebook,
    "start": files.start_up,
    "growth": files.growth,
    "daemon": daemon.batches,
    "single": daemon.single_records,
    "sql": sql.updates,
    "counted": counts.counted,
    "scrapes": counts.scrapes,
    "steps": steps.wide,
    "compare": steps.comparisons,
    "answers": reviewing.answers,
    "senders": senders.tallies,
    "library": library.methods,
}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--seed", type=int, default=0, help="of the made-up records")
    options = arguments.parse_args()
    os.sched_setaffinity(0, CORES[:1])
    tune_process()
    logging.disable()
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as folder:
        workload = Workload(Path(folder), options.seed)
        rows = (row.cells() for part in options.parts for row in PARTS[part](workload))
        print_table("Speed", ["work", "ours", "beside", "its cost", "ratio", "goal"], rows)


if __name__ == "__main__":
    main()
