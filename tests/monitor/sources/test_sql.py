"""Reading a query and writing the sink."""

import uuid
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import monitor
from harness.commands import assert_same, cli, refusal
from harness.databases import PASSWORD, Database
from harness.nightly import Job, assert_same_tables, date, predictions
from harness.processes import Daemon, until
from monitor import InputError
from monitor._config.sources import SqlSource
from monitor._read.sql import query as paging
from monitor._read.sql.connection import transaction
from monitor._read.sql.query import Query
from monitor._sources import following
from monitor._sources.columns import Identity
from monitor._sources.following import Follower, QueryPosition
from monitor._sources.known_rows import Blocks


class Reader:
    """It goes on only from what would have been stored."""

    def __init__(self, database, **settings):
        own = {"type": "sql", "uri": database.uri, "query": "select * from log", "cursor": "c"}
        self.config = SqlSource.model_validate(own | settings)
        self.place = QueryPosition("c")
        self.blocks = {}
        self.missed = 0

    def read(self, identity=None, is_full=True, pages=10**6):
        follower = Follower(self.config, self.place, Blocks(self.blocks))
        rows = []
        with transaction(self.config.address) as connection:
            query = Query(connection, self.config.query)
            found = follower.new_rows(query, Identity(identity or query.columns), is_full)
            for _, page in zip(range(pages), found, strict=False):
                rows += page.rows["x"].to_pylist()
            self.place = follower.place
            self.blocks = dict(follower.blocks)
            self.missed += follower.missed
            found.close()
        return rows


@pytest.fixture
def small_pages(monkeypatch):
    whole = Query._pages

    def cut(*arguments):
        return (page[at : at + 7] for page in whole(*arguments) for at in range(0, len(page), 7))

    monkeypatch.setattr(paging.Query, "_pages", cut)


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(following, "_REMEMBERED", 40)


@pytest.mark.usefixtures("small_pages", "short_memory")
@pytest.mark.parametrize("seed", range(3))
def test_every_row_is_read_once_whatever_happens_within_the_overlap(database, seed):
    """Ties, twins, late commits, NULL cursors that are filled in, and passes that break off."""
    rng = np.random.default_rng(seed)
    database.run("create table log (c bigint, x bigint)")
    reader = Reader(database, overlap_rows=[60, 20, 0][seed])
    added = []
    read = []
    for step in range(12):
        cursors = [*(2 * step + rng.integers(-2, 2, 15)), *["null"] * rng.integers(3)]
        values = rng.integers(4, size=len(cursors)).tolist()
        if step % 4 == 3:
            read += reader.read()
            database.run(f"update log set c = {2 * step} where c is null")
            read += reader.read()
        rows = ", ".join(f"({c}, {x})" for c, x in zip(cursors, values, strict=True))
        database.run(f"insert into log values {rows}")
        added += values
        read += reader.read(is_full=rng.random() < 0.7, pages=rng.integers(1, 20))
        if step % 2:
            read += reader.read()
    assert Counter(read) == Counter(added)
    assert reader.read() == []
    assert sum(len(block.fingerprints) for block in reader.blocks.values()) <= len(added)
    assert reader.place.floor > 4
    assert not reader.missed


@pytest.mark.parametrize("kind", ["timestamp", "timestamptz", "date", "text", "numeric(20, 2)"])
def test_any_rising_type_is_a_cursor(database, kind):
    def add(*days):
        values = (f"{x}.25" if "numeric" in kind else f"'2025-03-{x:02} 00:00:00'" for x in days)
        rows = ", ".join(f"({c}, {x})" for c, x in zip(values, days, strict=True))
        database.run(f"insert into log values {rows}")

    database.run(f"create table log (c {kind}, x bigint)")
    reader = Reader(database, overlap_rows=1, overlap="2d")
    add(1, 10, 20)
    assert reader.read() == [1, 10, 20]
    add(5, 9, 10, 20, 21)
    assert reader.read() == [5, 9, 10, 20, 21]
    add(22, 23)
    reader.config = Reader(database, overlap_rows=1, overlap="1h").config
    assert (reader.read(), reader.read()) == ([22, 23], [])


def numbered(database, cursors, start=0):
    database.add("log", {"c": cursors, "x": [start + c for c in cursors]})


@pytest.mark.usefixtures("short_memory")
def test_a_commit_below_the_overlap_counts_or_is_noticed(database):
    reader = Reader(database, overlap_rows=10)
    numbered(database, range(0, 400, 2))
    assert len(reader.read()) == 200
    database.run("delete from log where c < 20")
    assert reader.read() == []
    numbered(database, [321, 401])
    assert (reader.read(), reader.missed) == ([321, 401], 0)
    numbered(database, [101, 103])
    assert (reader.read(), reader.read(), reader.missed) == ([], [], 2)


@pytest.mark.usefixtures("short_memory")
def test_a_cursor_that_starts_again_is_followed_and_a_deleted_load_is_not_taken_for_one(database):
    reader = Reader(database, overlap_rows=10)
    for load, rows in enumerate([200, 150, 300]):
        numbered(database, range(rows), 1000 * load)
        assert reader.read() == list(range(1000 * load, 1000 * load + rows))
        database.run("delete from log where c >= 100")
        assert reader.read() == []
        database.run("delete from log")
    assert not reader.missed


def test_a_run_stops_before_it_passes_rows_over(tmp_path, model, database, monkeypatch):
    monkeypatch.setattr(following, "_REMEMBERED", 100)
    frame = predictions(2).assign(loaded=lambda x: x.index)
    job = Job(tmp_path, model, database, source={"overlap_rows": 100})
    job.load(frame.drop(range(700, 750)))
    job.update(0)
    job.load(frame[700:750])
    with pytest.raises(InputError, match="50 rows would be passed over"):
        job.update(1)
    job.update(1, skip_bad_rows=True)
    cli("recompute", job.config, "--from", date(1), "--to", date(2))
    assert set(job.table("periods").query("period == 'week'").records) == {1200}


@pytest.mark.parametrize("has_ids", [True, False])
def test_unused_columns_and_their_types_are_no_part_of_a_row(tmp_path, model, database, has_ids):
    frame = predictions(2).assign(status="new").drop(columns=[] if has_ids else ["id"])
    job = Job(tmp_path, model, database)
    job.load(frame[:900])
    first = job.update(0)
    database.run("update log set status = 'blocked' where proba_spam > 0.5")
    if database.kind == "sqlite":
        database.run("insert into log (ts, proba_spam, loaded) values ('2025-03-04', '', 1)")
    else:
        database.run("alter table log alter proba_spam type real")
    second = job.update(1)
    assert (first.accepted + second.accepted, second.repeated, second.late) == (900, 0, 0)
    assert sum(second.rejected.values()) == (database.kind == "sqlite")


def test_a_row_counts_once_its_scores_are_filled_in(tmp_path, model, database):
    job = Job(tmp_path, model, database)
    job.load(predictions(1))
    database.run("update log set proba_ham = null, proba_spam = null where id like 'r1_'")
    assert job.update(0).accepted == 590
    database.run("update log set proba_ham = 0.5, proba_spam = 0.5")
    assert job.update(1).accepted == 10


def test_a_load_that_is_run_twice_counts_once_and_a_reused_id_does_not(tmp_path, model, database):
    frame = predictions(2).assign(id=lambda x: x.groupby("loaded").cumcount())
    job = Job(tmp_path, model, database)
    job.load(frame[:600])
    first = job.update(0)
    job.load(frame.assign(loaded=2))
    second = job.update(1)
    assert (first.accepted + second.accepted, second.repeated) == (1200, 600)
    replayed = monitor.replay(database.uri, model, "all", query="select * from log")
    assert replayed.windows[0]["records"] == 1200


@pytest.mark.parametrize("moves_cursor", [False, True])
def test_a_label_that_is_written_into_its_row_later_is_read(
    tmp_path, model, database, moves_cursor
):
    frame = predictions(3).assign(label=lambda x: x.hidden.where(x.index < 50))
    job = Job(tmp_path, model, database, audit=True, source={"overlap_rows": 200})
    job.load(frame)
    job.update(1)
    cursor = ", loaded = 3" if moves_cursor else ""
    ids = ", ".join(f"'r{i}'" for i in range(100, 170))
    database.run(f"update log set label = hidden{cursor} where id in ({ids})")
    assert job.update(2).accepted == sum(frame.loaded == 2)
    assert not job.update(2).labels
    labels = database.frame("select id, label from prevalence_labels").set_index("id").label
    expected = frame.iloc[[*range(50), *range(100, 170)]].set_index("id").hidden
    assert labels.to_dict() == expected.to_dict()


@pytest.mark.parametrize(
    ("kind", "values", "problem"),
    [("text", ("9", "10"), "numbers as text"), ("timestamptz", ("2025-01-01", "infinity"), "inf")],
)
@pytest.mark.long
def test_a_cursor_that_would_lose_rows_is_refused(postgres, kind, values, problem):
    database = postgres.new_database()
    database.run(
        f"create table log (c {kind}, x int)",
        "insert into log values ('{}', 1), ('{}', 2)".format(*values),
    )
    with pytest.raises(InputError, match=problem):
        Reader(database).read()


@pytest.mark.long
def test_a_column_may_change_its_type(postgres):
    database = postgres.new_database()
    database.add("log", {"c": [1, 1], "x": [1, 2]})
    reader = Reader(database)
    reader.read()
    database.run("alter table log alter x type text")
    assert reader.read() == []


def test_a_query_that_gains_a_column_reads_no_row_again(database):
    database.run(
        "create table log (c bigint, x bigint)", "insert into log values (1, 1), (null, 2)"
    )
    reader = Reader(database)
    assert reader.read() == [2, 1]
    database.run("alter table log add column y text", "insert into log values (2, 3, 'a')")
    assert reader.read() == [3]


def test_with_ids_a_row_may_be_changed(database):
    database.add("log", {"c": [1, 1], "id": ["a", "b"], "x": [1, 2]})
    reader = Reader(database)
    assert sorted(reader.read(["id"])) == [1, 2]
    database.run("update log set x = 5")
    assert reader.read(["id"]) == []


def test_fit_and_replay_take_a_query(tmp_path, database):
    frame = predictions(3)
    database.add("log", frame)
    query = "select proba_ham, proba_spam, hidden as label, ts from log order by ts -- all"
    cli("fit", database.uri, "--query", query, "-o", tmp_path / "m")
    expected = monitor.replay(
        frame,
        monitor.fit(frame, fields={"label": "hidden"}),
        "1d",
        labels=frame[["id", "hidden"]].rename(columns={"hidden": "label"}),
    )
    labels = ["--labels", database.uri, "--labels-query", "select id, hidden as label from log"]
    options = ["--model", tmp_path / "m", "--window", "1d", "--output", "jsonl", *labels]
    found = cli("replay", database.uri, "--query", "select * from log", *options).windows
    assert_same(found, expected.windows)
    assert "--query" in refusal("fit", database.uri, "-o", tmp_path / "m")


def test_sqlites_types_may_widen_after_many_rows(tmp_path, model):
    database = Database(f"sqlite:///{tmp_path}/a.db")
    database.run(
        "create table log as with recursive n(i) as (select 1 union all select i + 1 from n "
        "where i < 40000) select 0 as proba_spam, null as region from n",
        "insert into log values (0.5, 'eu')",
    )
    found = monitor.replay(
        database.uri, model, "all", query="select * from log", segment_by="region"
    )
    assert [x["records"] for x in found.windows] == [40_001, 40_000, 1]
    assert found.windows[0]["estimates"]["pcc"]["spam"] == pytest.approx(0.5 / 40_001)


@pytest.mark.long
def test_postgresqls_own_types_are_read(model, postgres):
    key = uuid.UUID(int=7)
    query = (
        f"select '{key}'::uuid as id, timestamp '2025-03-03 23:30' as ts, {{}} as proba, "
        "interval '1d' as age, interval '170000000 years 2000000000 hours' as long, "
        "timestamptz 'infinity' as expires, date '-infinity' as born, "
        "12.50::numeric as amount from generate_series(1, 20)"
    )
    uri = postgres.new_database().uri.replace("postgresql", "postgresql+psycopg")
    for proba in ("array[0.25, 0.75]", "'[0.25, 0.75]'::jsonb"):
        options = {"labels": [{"id": str(key), "label": "spam"}], "weight_by": "amount"}
        options["unique_ids"] = False
        (day,) = monitor.replay(
            uri, model, query=query.format(proba), period="day", **options
        ).windows
        assert (day["start"], day["weight"], day["labels"]) == ("2025-03-03T00:00:00Z", 250, 1)
        assert day["estimates"]["pcc"]["spam"] == pytest.approx(0.75)


def test_a_source_cannot_be_written(database):
    database.add("log", {"c": [1], "x": [1]})
    with (
        pytest.raises(InputError, match=r"read.?only"),
        transaction(Reader(database).config.address) as own,
    ):
        own.run("delete from log")


def test_a_mistyped_path_makes_no_file(tmp_path, model):
    with pytest.raises(InputError, match="fourth slash"):
        monitor.replay(f"sqlite:///{tmp_path}/none.db", model, 10, query="select 1")
    assert not list(tmp_path.iterdir())


def test_another_driver_can_be_named(tmp_path, model):
    database = Database(f"sqlite:///{tmp_path}/a.db")
    source = {"driver": "adbc_driver_sqlite", "uri": f"file:{tmp_path}/a.db"}
    job = Job(tmp_path, model, database, source=source, sink=None)
    job.load(predictions(1))
    assert [job.update(0).accepted for _ in range(2)] == [600, 0]


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://u:{}@127.0.0.1:port/d",
        "postgresql://u:{}@x@127.0.0.1:1/d",
        "postgresql://u:x/{}@127.0.0.1:1/d",
        "postgresql://u:{}?x@127.0.0.1:1/d",
        "postgresql://u:{}%zz@127.0.0.1:1/d",
        "postgresql://u:{}@[::1/d",
        "postgresql://u@127.0.0.1:1/d?password={}&nonsense",
        "mysql://u:{}@127.0.0.1:1/d",
        "host=127.0.0.1 password={}",
        "sqlite:///none.db?password={}",
        "postgresql://127.0.0.1:1/d;password={}",
    ],
)
def test_no_error_shows_a_password(tmp_path, model, uri, monkeypatch):
    monkeypatch.setattr("monitor._sources.ahead._RETRY_SECONDS", ())
    uri = uri.format(PASSWORD)
    job = Job(tmp_path, model, Database("sqlite:///x"), source={"uri": uri}, sink=None)
    problems = [refusal("replay", uri, "--query", "select 1", "--model", model, "--window", 9)]
    for source in (job.settings["source"], uri, [uri], {"type": "sql", "uri": [uri]}):
        job.change(source=source)
        with pytest.raises(InputError) as caught:
            job.update(0)
        problems.append(str(caught.value))
    assert not [problem for problem in problems if PASSWORD[:6] in problem]


def test_check_warns_of_what_cannot_be_guaranteed(tmp_path, model, database):
    job = Job(tmp_path, model, database)
    job.load(predictions(1).drop(columns="id"))
    assert "no id column" in cli("check", job.config).err
    job.change(source=job.settings["source"] | {"cursor": "n"})
    assert "the cursor 'n' is not among the query's columns" in refusal("check", job.config)


def test_a_table_of_another_shape_is_refused_and_nothing_is_written(tmp_path, model, database):
    job = Job(tmp_path, model, database)
    job.load(predictions(1))
    database.run("create table prevalence_periods (stream text, start bigint)")
    assert "another shape" in refusal("check", job.config)
    with pytest.raises(InputError, match="its column 'start' is"):
        job.update(0)
    with (
        pytest.raises(InputError, match="prevalence_windows"),
        transaction(database._address) as own,
    ):
        own.table("select * from prevalence_windows")
    database.run("drop table prevalence_periods")
    job.update(0)
    assert set(job.table("windows").records) == set(job.table("periods").records) == {600}
    before = job.table("periods")
    database.run("drop table prevalence_periods")
    job.update(0)
    assert_same_tables(job.table("periods"), before)


@pytest.mark.long
def test_a_daemon_follows_a_table_and_outlives_its_database(tmp_path, model, database, monkeypatch):
    frame = predictions(4)
    monkeypatch.setenv("DATABASE", database.uri)
    job = Job(tmp_path, model, database, sink={"uri_env": "DATABASE"}, source={"every": "100ms"})
    job.load(frame[:1500])

    def is_written(n):
        state = daemon.state()
        return state["accepted"] == n and state["sink"] == {"problem": None, "backlog": 0}

    with Daemon(tmp_path, {"s": job.settings}, state_dir="state") as daemon:
        until(lambda: is_written(1500))
        with database.down():
            until(lambda: daemon.value("source_connected") == 0)
            shown = daemon.get("/-/view").text
        until(lambda: daemon.value("source_connected") == 1)
    job.load(frame[1500:].sample(frac=1, random_state=0))
    with Daemon(tmp_path, {"s": job.settings}, state_dir="state") as daemon:
        until(lambda: is_written(len(frame)))
        assert daemon.stop() == 0
    expected = job.replayed(frame)
    assert_same_tables(job.table("windows"), expected[expected.partial == 0])
    stored = b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())
    assert "The source cannot be read" in shown
    assert PASSWORD not in shown + daemon.log.read_text() + stored.decode("latin-1")


@pytest.mark.long
def test_a_daemon_serves_while_its_sink_is_down_and_then_catches_up(tmp_path, model, database):
    frame = predictions(3).drop(columns="hidden")
    settings = {"model": model, "window": {"size": 100}}
    streams = {"s": settings, "t": settings | {"segment_by": "region"}}
    with Daemon(tmp_path, streams, state_dir="state", sink=database.uri) as daemon:
        with database.down():
            for name in streams:
                assert daemon.post(frame.to_parquet(), name).json()["accepted"] == 1800
            until(lambda: daemon.value("sink_writable", stream="s") == 0)
            assert daemon.value("sink_backlog_windows", stream="s") == 18
        until(lambda: not any(x.value for x in daemon.samples("sink_backlog_windows")))
        daemon.stop()
    rows = database.frame("select * from prevalence_windows where method = 'cc' and class = 'ham'")
    assert rows.groupby("stream").size().to_dict() == {"s": 18, "t": 54}
    assert pd.unique(rows.end.sort_values()).tolist() == list(range(100, 1801, 100))
