"""``update`` from PostgreSQL, beside the driver's bare read of the same pages."""

import os
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

import pandas as pd

import monitor
from benchmarks.tables import print_table
from harness.data import draw
from harness.databases import Database, Postgres
from harness.processes import write_config

QUERY = "select n, id, ts, score from log"
LOAD = """
create table log as select n, md5(n::text) as id, random() as score,
    timestamptz '2025-03-03 00:00Z' + n * interval '7 days' / {rows}
        - random() * interval '1 min' as ts
from generate_series(1::bigint, {rows}) as n
"""
BARE = f"""
import sys
from adbc_driver_postgresql.dbapi import connect
with connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    cursor.adbc_statement.set_options(**{{"adbc.postgresql.batch_size_hint_bytes": "{4 << 20}"}})
    cursor.execute("{QUERY} order by n")
    print(sum(map(len, cursor.fetch_record_batch())))
"""


KEYSET = f"""
import sys
from adbc_driver_postgresql.dbapi import connect
with connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    last = 0
    while last is not None:
        cursor.execute("{QUERY} where n > $1 order by n limit 50000", [last])
        page = cursor.fetch_arrow_table()
        last = page["n"][-1].as_py() if len(page) else None
"""
READS = {"the bare read": BARE, "a bare read with a query for each page": KEYSET}


def timed(*arguments: object) -> tuple[float, float]:
    """A whole process's seconds, and its peak memory in MB."""
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1000


def rows_read(database: Database) -> int:
    time.sleep(1)  # for the server's statistics to catch up
    query = (
        "select seq_tup_read + idx_tup_fetch as n from pg_stat_user_tables where relname = 'log'"
    )
    return int(database.frame(query).n[0])


def measure(database: Database, folder: Path, rows: int, repeats: int) -> None:
    database.run(LOAD.format(rows=rows), "create index on log (n)", "vacuum analyze log")
    monitor.fit(pd.DataFrame(draw(4000).table()), folder / "model", positive="spam")
    source = {"type": "sql", "uri": database.uri, "query": QUERY, "cursor": "n"}
    usual = {"model": folder / "model", "window": {"size": "1h"}, "periods": ["day", "week"]}
    cases = {"`update`": {}, "with `unique_ids`": {"unique_ids": True}}
    found = {name: [] for name in (*READS, *cases)}
    for repeat in range(repeats):
        for name, script in READS.items():
            found[name].append(timed("-c", script, database.uri))
        for i, (name, own) in enumerate(cases.items()):
            streams = {"s": usual | own | {"source": source}}
            config = write_config(folder, streams, state_dir=f"{repeat}-{i}", sink=database.uri)
            command = ("-m", "monitor", "update", config, "--through", "2025-03-09")
            found[name].append(timed(*command))
    seconds = {name: median(x for x, _ in runs) for name, runs in found.items()}
    table = [
        [
            name,
            f"{rows / own / 1e6:.2f}",
            f"{seconds['the bare read'] / own:.2f}",
            f"{max(memory for _, memory in found[name]):.0f}",
        ]
        for name, own in seconds.items()
    ]
    print_table(f"{rows:,} rows", ["", "million rows a second", "over the bare read", "MB"], table)
    before = rows_read(database)
    idle, _ = timed(*command)
    print(
        f"With nothing new: {idle:.1f} s, and the server read {rows_read(database) - before:,} rows"
    )


if __name__ == "__main__":
    arguments = ArgumentParser(description=__doc__)
    arguments.add_argument("--rows", type=int, default=10_000_000)
    arguments.add_argument("--repeats", type=int, default=3)
    options = arguments.parse_args()
    server = Postgres()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            measure(server.new_database(), Path(scratch), options.rows, options.repeats)
    finally:
        server.close()
