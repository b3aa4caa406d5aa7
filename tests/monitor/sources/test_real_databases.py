"""Databases as they are found in use: pooled, replicated, shared, and with few privileges."""

import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import pytest

import monitor
from harness.commands import cli, refusal
from harness.databases import PASSWORD, Database, pooled
from harness.nightly import Job, predictions
from monitor import InputError
from monitor._base.errors import Unreachable
from monitor._read.sql import dialects
from monitor._read.sql.connection import transaction
from monitor._read.sql.query import Query


def records_by_day(job):
    days = job.table("periods").query("period == 'day' and method == 'cc'")
    return days.groupby("start").records.max().tolist()


@contextmanager
def kept_busy(database):
    stop = threading.Event()

    def work():
        while not stop.is_set():
            with transaction(database._address) as connection:
                connection.run("select pg_sleep(0.002)")

    threads = [threading.Thread(target=work) for _ in range(6)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@pytest.mark.long
def test_update_works_through_a_busy_pgbouncer(tmp_path, model, postgres, monkeypatch):
    monkeypatch.setattr("monitor._sources.ahead._RETRY_SECONDS", ())
    direct = postgres.new_database()
    direct.add("log", predictions(8, 100))
    direct.run("create schema results")
    with pooled(direct) as database, kept_busy(database):
        job = Job(tmp_path, model, database, sink={"uri": database.uri, "schema": "results"})
        accepted = sum(job.update(day).accepted for day in range(8))
    windows = direct.frame("select distinct start, records from results.prevalence_windows")
    assert accepted == windows.records.sum() == 800


@pytest.mark.long
def test_a_database_may_publish_all_its_tables(tmp_path, model, postgres):
    database = postgres.new_database()
    job = Job(tmp_path, model, database, audit={"review": {"budget": 20}})
    job.load(frame := predictions(3))
    job.update(0)
    database.run(
        "alter table prevalence_periods replica identity default",  # as an earlier release left it
        "drop table prevalence_review",
        "create publication everything for all tables",
    )
    job.update(1)
    job.update(2)
    assert records_by_day(job) == frame.groupby("loaded").size().tolist()


@pytest.mark.long
def test_a_long_name_is_cut_as_postgresql_cuts_it(tmp_path, model, postgres):
    """A field of a JSON file may have any length."""
    database = postgres.new_database()
    name = "é" * 40
    frame = predictions(2).assign(**{name: "x", f"{name}2": "y"})
    frame.to_json(tmp_path / "log", orient="records", lines=True, date_format="iso")
    job = Job(tmp_path, model, database)
    review = {"budget": 20, "carry": [name]}
    job.change(source={"type": "file", "path": "log"}, audit={"review": review})
    job.update(0)
    job.update(1)
    assert set(database.frame("select * from prevalence_review")["é" * 31]) == {"x"}
    job.change(audit={"review": review | {"carry": [name, f"{name}2"]}})
    assert "cuts long names" in refusal("check", job.config)


@pytest.mark.long
def test_check_notices_a_role_that_cannot_make_tables(tmp_path, model, postgres):
    database = postgres.new_database()
    database.run(
        f"create role writer login password '{PASSWORD}'",
        "revoke create on schema public from public",
        'create schema "Results" authorization writer',
    )
    uri = database.uri.replace("monitor:", "writer:")
    job = Job(tmp_path, model, database, sink={"uri": uri})
    job.load(predictions(1))
    assert "may not create tables in 'public'" in refusal("check", job.config)
    job.change(sink={"uri": uri, "schema": "Results"})
    cli("check", job.config)
    job.update(0)
    assert len(database.frame('select * from "Results".prevalence_windows'))


@pytest.mark.long
def test_an_outage_in_the_middle_of_a_read_is_not_taken_for_a_mistake(postgres):
    database = postgres.new_database()
    database.run(
        "create function late(n int) returns int language plpgsql as $$ begin if n > 900000 then "
        "raise 'canceling statement due to conflict with recovery' using errcode = '40001'; "
        "end if; return n; end $$"
    )
    with pytest.raises(Unreachable), transaction(database._address) as connection:
        list(Query(connection, "select late(n) from generate_series(1, 1000000) n").all_pages())


@pytest.mark.long
def test_the_catalogue_is_read_once_and_again_after_an_error(postgres):
    database = postgres.new_database()

    def select(query):
        with transaction(database._address) as connection:
            return next(Query(connection, query).all_pages()).to_pylist()

    select("select 1 as x")
    loads = dialects._catalogue.cache_info().misses
    database.run("create type mood as enum ('calm')")
    assert select("select 'calm'::mood as x") == [{"x": "calm"}]
    assert dialects._catalogue.cache_info().misses == loads
    with pytest.raises(InputError):
        select("select nothing")
    assert not dialects._catalogue.cache_info().currsize


def test_a_mistyped_column_is_not_taken_for_a_lock(model, database):
    database.add("log", predictions(1))
    with pytest.raises(InputError, match="blocked") as caught:
        monitor.replay(database.uri, model, 10, query="select blocked from log")
    assert not isinstance(caught.value, Unreachable)


@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
def test_a_notebook_may_keep_the_file_open_across_an_update(tmp_path, model, kind):
    database = Database(f"{kind}:///{tmp_path}/shared.db")
    job = Job(tmp_path, model, database)
    job.load(predictions(2, 50))
    with closing(
        {"duckdb": duckdb, "sqlite": sqlite3}[kind].connect(tmp_path / "shared.db")
    ) as own:
        own.execute("create table notes (n integer)")
        for day in range(2):
            job.update(day)
            own.execute("insert into notes values (?)", [day])
            own.commit()
    assert database.frame("select * from notes").n.tolist() == [0, 1]
    assert sum(records_by_day(job)) == 100


def test_a_duckdb_file_that_a_notebook_only_reads_is_not_written(tmp_path, model):
    database = Database(f"duckdb:///{tmp_path}/shared.db")
    job = Job(tmp_path, model, database)
    job.load(predictions(1))
    with (
        duckdb.connect(tmp_path / "shared.db", read_only=True),
        pytest.raises(InputError, match="open in this process"),
    ):
        job.update(0)
    job.update(0)
    assert records_by_day(job) == [600]


def test_a_new_duckdb_file_suits_older_versions_and_may_have_a_schema(tmp_path, model):
    source = Database(f"duckdb:///{tmp_path}/log.db")
    results = Database(f"duckdb:///{tmp_path}/new.db")
    job = Job(tmp_path, model, source, sink={"uri": results.uri})
    job.load(predictions(2))
    source.run("alter table log add expires timestamp default 'infinity'")
    job.update(0)
    query = "select tags['storage_version'] as v from duckdb_databases() where not internal"
    assert results.frame(query).v.tolist() == ["v1.2.0+"]
    results.run('create schema "My results"')
    job.change(sink={"uri": results.uri, "schema": "My results"})
    job.update(1)
    assert len(results.frame('select * from "My results".prevalence_periods'))


def test_sqlite_in_wal_mode_is_read_from_a_folder_that_cannot_be_written():
    """Root may write anywhere, so the read is done as another user."""
    with tempfile.TemporaryDirectory() as folder:
        database = Database(f"sqlite:///{folder}/log.db")
        database.add("log", {"x": [7]})
        database.run("pragma journal_mode = wal")
        Path(folder).chmod(0o555)
        script = f"""
import os, pandas, pyarrow
from monitor._config.databases import Address
from monitor._read.sql.connection import transaction
address = Address.of({database.uri!r})
os.getuid() or os.setuid(65534)
with transaction(address) as connection:
    print(connection.table("select x from log").to_pylist())
"""
        shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert shown == "[{'x': 7}]\n"
