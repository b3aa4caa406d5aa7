"""``update`` from PostgreSQL into a sink there. The server's own time is left out on both sides."""

import timeit
from collections.abc import Callable, Iterator

import pandas as pd
import pyarrow as pa
from adbc_driver_postgresql.dbapi import connect

from benchmarks.speed.timing import Row, best_process, whole_process
from benchmarks.speed.workload import STREAM, Workload, mean_query
from harness.databases import Database, Postgres
from harness.processes import write_config
from monitor._config.sources import SqlSource
from monitor._read.sql.connection import transaction
from monitor._read.sql.query import Query
from monitor._sources.columns import Identity
from monitor._sources.following import Follower, QueryPosition
from monitor._sources.known_rows import Blocks

_PEER = f"""
import sys, duckdb
from adbc_driver_postgresql.dbapi import connect
with connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    cursor.execute("select * from log order by n")
    log = cursor.fetch_record_batch()
    duckdb.sql({mean_query("log")!r}).fetchall()
"""


def _load(database: Database, frame: pd.DataFrame) -> None:
    table = pa.table(frame.assign(ts=pd.to_datetime(frame.ts), n=range(len(frame))))
    with connect(database.uri, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("log", table)
    database.run("create index on log (n)", "vacuum analyze log")


def _rows(workload: Workload, database: Database) -> Iterator[Row]:
    _load(database, workload.frame)
    source = {"type": "sql", "uri": database.uri, "query": "select * from log", "cursor": "n"}
    streams = {"s": STREAM | {"periods": ["day", "week"], "source": source}}
    turns = []
    for turn in range(2):
        settings = {"state_dir": f"sql-{turn}", "sink": database.uri}
        config = write_config(workload.folder, streams, **settings)
        update = ("-m", "monitor", "update", config, "--through", "2025-01-15")
        turns.append(whole_process(*update))
    theirs = best_process("-c", _PEER, database.uri).seconds
    peer = "reading them through ADBC into DuckDB's plain mean"
    work = "`update` of the million from PostgreSQL, with periods, a sink and start-up"
    yield Row(work, min(turns).seconds, peer, theirs)
    yield Row("that `update` when nothing is new", best_process(*update).seconds, peer, theirs)


def _idle_poll(server: Postgres, others: int) -> Callable[[], object]:
    database = server.new_database()
    database.add("log", {"n": range(1000)})
    for start in range(0, others, 500):
        database.run(
            f"do $$ begin for i in {start}..{start + 499} loop "
            "execute format('create table other_%s (a int, b text)', i); end loop; end $$"
        )
    source = {"type": "sql", "uri": database.uri, "query": "select * from log", "cursor": "n"}
    config = SqlSource.model_validate(source)
    follower = Follower(config, QueryPosition("n"), Blocks())

    def poll() -> object:
        with transaction(config.address) as connection:
            return list(follower.new_rows(Query(connection, config.query), Identity([]), True))

    poll()
    return poll


def _polls(server: Postgres) -> Row:
    """In elapsed time, so that the server's work counts."""
    polls = (_idle_poll(server, others) for others in (5000, 0))
    crowded, alone = (min(timeit.repeat(poll, number=10, repeat=5)) * 100 for poll in polls)
    work = "an idle poll of PostgreSQL, which has 5,000 other tables"
    return Row(work, crowded, "that poll with no other table", alone, 2, "ms")


def updates(workload: Workload) -> Iterator[Row]:
    server = Postgres()
    try:
        yield from _rows(workload, server.new_database())
        yield _polls(server)
    finally:
        server.close()
