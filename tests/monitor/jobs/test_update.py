"""The nightly job, against real databases."""

import json
import signal
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import monitor
from harness.commands import cli
from harness.data import START, draw, write_jsonl
from harness.databases import Database
from harness.nightly import Job, assert_same_tables, date, predictions
from harness.processes import Daemon, program, write_config
from monitor import InputError
from monitor._sources import ahead
from monitor._store import database as state_files

KILLS = {
    2: "from monitor._stream.intake import Intake; Intake.close_before",
    4: "from monitor._outputs.sink.result_table import ResultTable; ResultTable.delete",
    5: "from monitor._jobs.stored import sink; sink._acknowledge",
}
"""By night: while it counts, halfway through the sink, and just after that."""


@pytest.fixture
def sqlite(tmp_path):
    (tmp_path / "db").mkdir()
    return Database(f"sqlite:///{tmp_path}/db/log.db")


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(ahead, "_RETRY_SECONDS", (0.01,))


@pytest.mark.long
def test_seven_nights_equal_one_replay(tmp_path, model, database):
    frame = predictions(8).rename(columns={"hidden": "label"})
    frame["label"] = frame.label.where(frame.index % 9 == 0)
    window = {"size": "12h", "step": "3h"}
    job = Job(tmp_path, model, database, window=window, segment_by="region", audit=True)
    days = [own.sample(frac=1, random_state=0) for _, own in frame.groupby("loaded")]
    job.load(days[0])
    for night in range(7):
        early, slow = days[night + 1][:400], days[night + 1][400:]
        if night == 3:
            job.load(days[2].assign(loaded=4))
        job.load(early)
        if night in KILLS:
            prelude = f"import os; {KILLS[night]} = lambda *_: os.kill(os.getpid(), 9)"
            killed = job.command("--through", date(night), prelude=prelude)
            assert killed.returncode == -signal.SIGKILL, killed.stderr
        if night == 1:
            with database.down(), pytest.raises(InputError):
                job.update(night)
        done = job.update(night)
        assert (done.late, done.rejected, done.waiting) == (0, {}, 400)
        assert done.repeated == (len(days[2]) if night == 3 else 0)
        job.load(slow.assign(loaded=night))  # as if begun before the rows that have been read
    windows = job.replayed(frame)
    windows = windows[windows.end <= pd.Timestamp(date(7), tz="UTC")]
    assert_same_tables(job.table("windows"), windows)
    week = frame[frame.loaded < 7]
    periods = pd.concat([job.replayed(week, "--period", kind) for kind in ("day", "week")])
    found = job.table("periods")
    assert_same_tables(
        found, periods.loc[:, :"left_out"].reset_index(drop=True), but=["open", "final"]
    )
    assert not found.open.any()
    again = job.update(6)
    assert (again.windows, again.periods) == (0, [])
    assert_same_tables(job.table("periods"), found)


@pytest.mark.long
def test_a_transaction_that_commits_after_a_run_is_read_by_the_next(tmp_path, model, postgres):
    database = postgres.new_database()
    frame = predictions(2).assign(loaded=lambda x: x.index)
    job = Job(tmp_path, model, database, source={"overlap_rows": 300})
    job.load(frame[:900])
    with database.cursor() as cursor:
        cursor.execute("begin")
        database.add_with(cursor, "log", frame[900:1000])
        job.load(frame[1000:])
        first = job.update(0)
        cursor.execute("commit")
    assert first.accepted + first.waiting == 1100
    assert first.accepted + job.update(1).accepted == 1200


@pytest.mark.long
def test_the_whole_circle_needs_only_sql(tmp_path, model, database):
    frame = predictions(each=1000).assign(text=lambda x: "'); drop table log; -- " + x.id)
    database.run("create table answers (n integer, id text, label text)")
    answers = {"type": "sql", "uri": database.uri, "query": "select * from answers", "cursor": "n"}
    audit = {"review": {"budget": 60, "carry": ["text"]}, "source": answers}
    job = Job(tmp_path, model, database, audit=audit)
    for day in range(7):
        job.load(frame[frame.loaded == day])
        job.update(day)
        queue = database.frame("select * from prevalence_review order by position")
        assert (queue.text == "'); drop table log; -- " + queue.id).all()
        if day == 0:
            listed = cli("review", job.config).out.splitlines()[1:]
            assert [line.split(",")[0] for line in listed] == list(queue.id)
        database.run(
            f"insert into answers select {day}, r.id, hidden from prevalence_review r "
            "join log on log.id = r.id"
        )
    figure = (
        "select * from prevalence_periods where period = 'week' and \"primary\" and class = 'spam'"
    )
    (before,) = database.frame(figure).itertuples()
    assert job.update(6).labels == {"joined": len(queue)}
    (week,) = database.frame(figure).itertuples()
    assert (before.revision, week.revision, week.evidence, week.records) == (0, 1, "labels", 7000)
    assert week.labels == len(database.frame("select * from answers")) > 350
    assert week.lower < (frame.hidden == "spam").mean() < week.upper < week.lower + 0.1
    assert database.frame("select * from prevalence_review").empty
    sides = ["--a", f"{date(0)}..{date(3)}", "--b", f"{date(3)}..{date(7)}", "--output", "json"]
    assert json.loads(cli("compare", job.config, *sides).out)["b"]["evidence"] == "labels"
    assert "Wrote" in cli("refit", job.config, "-o", tmp_path / "new.model").out


def test_a_gold_list_that_was_printed_is_the_one_that_counts(tmp_path, model, sqlite):
    frame = predictions(1).assign(reviewer="crowd", label=lambda x: x.hidden)
    reviewers = {"expert": {"gold": True, "budget": 40}}
    sqlite.run("create table answers (id, label, reviewer)")
    query = "select rowid, * from answers"
    answers = {"type": "sql", "uri": sqlite.uri, "query": query, "cursor": "rowid"}
    job = Job(tmp_path, model, sqlite, audit={"reviewers": reviewers, "source": answers}, sink=None)
    job.load(frame.drop(columns=["reviewer", "label"]))
    sqlite.add("answers", frame[["id", "label", "reviewer"]])
    job.update(0)
    listed = cli("review", job.config, "--reviewer", "expert").out.splitlines()[1:]
    chosen = frame[frame.id.isin(line.split(",")[0] for line in listed)]
    sqlite.add("answers", chosen[["id", "label", "reviewer"]].assign(reviewer="expert"))
    assert job.update(0).periods[0]["labels"] == len(chosen) > 20


@pytest.mark.parametrize(
    "window", [{"size": "1d"}, {"size": "1h", "lateness": "2d"}, {"size": 100}]
)
def test_rows_for_a_final_day_are_left_out_and_change_no_figure(tmp_path, model, sqlite, window):
    frame = predictions(2)
    settings = {"timezone": "America/Lima", "periods": "day", "settle": "0s"}
    job = Job(tmp_path, model, sqlite, window=window, **settings)
    is_first = frame.ts < pd.Timestamp(date(1), tz="America/Lima")
    frame["ts"] = frame.ts.astype(str)
    job.load(frame[is_first][30:])
    job.update(0)
    before = job.table("periods")
    job.load(pd.concat([frame[:30], frame[~is_first]]).assign(loaded=9))
    done = job.update(1)
    late = 0 if window["size"] == 100 else 30  # a window of a count takes records of any time
    assert (done.late, done.accepted) == (late, (~is_first).sum() + 30 - late)
    assert "rejected" not in done.periods[-1]
    assert_same_tables(job.table("periods")[: len(before)], before, but=["left_out"])
    assert job.table("periods").groupby("start").left_out.max().sum() == 30


@pytest.mark.long
def test_later_rows_wait_through_a_change_of_settings_and_a_daemon_takes_them(
    tmp_path, model, sqlite
):
    frame = predictions(4)
    job = Job(tmp_path, model, sqlite)
    job.load(frame)
    assert job.update(0).waiting == (frame.loaded > 0).sum()
    assert job.table("windows").end.nunique() == 1
    job.change(segment_by="region")
    job.update(1)
    days = job.table("periods").query("period == 'day' and `primary` == 1 and `class` == 'spam'")
    second = frame[frame.loaded == 1]
    assert list(days.records[1:]) == [*second.groupby("region").size(), len(second)]
    with Daemon(tmp_path, {"s": job.settings}, state_dir="state") as daemon:
        assert daemon.await_accepted(len(frame))["accepted"] == len(frame)
        refused = job.command()
    assert refused.returncode == 3
    assert "another daemon is using the state_dir" in refused.stderr


def test_it_reads_files_too(tmp_path, model):
    frame = predictions(3).assign(ts=lambda x: x.ts.astype(str))
    frame["proba"] = frame[["proba_ham", "proba_spam"]].to_numpy().tolist()
    write_jsonl(tmp_path / "log", frame.sample(frac=1, random_state=0).to_dict("records"))
    settings = {"model": model, "window": {"size": "1d"}, "source": {"type": "file", "path": "log"}}
    config = write_config(tmp_path, {"s": settings}, state_dir="state")
    counted = [monitor.update(config, date(day))["s"].accepted for day in (0, 0, 1, 2)]
    sizes = list(frame.groupby("loaded").size())
    assert counted == [sizes[0], 0, *sizes[1:]]


def test_an_empty_table_closes_nothing_so_history_can_still_be_loaded(tmp_path, model, sqlite):
    job = Job(tmp_path, model, sqlite)
    job.load(predictions(1)[:0])
    assert "nothing is closed" in cli("update", job.config).out
    job.load(predictions(1))
    assert job.update(0).accepted == 600


def test_a_wrong_setting_uses_up_no_row(tmp_path, model, sqlite):
    job = Job(tmp_path, model, sqlite, fields={"ts": "region"})
    job.load(predictions(1))
    with pytest.raises(InputError, match="600 of the 600 new records were rejected"):
        job.update(0)
    job.change(fields={})
    assert job.update(0).accepted == 600
    job.load(predictions(1).assign(proba_spam=7.0, loaded=1))
    assert job.update(1, skip_bad_rows=True).rejected == {"bad_proba": 600}


def test_a_day_that_has_not_ended_cannot_be_closed(tmp_path, model, sqlite):
    with pytest.raises(InputError, match="has not ended in UTC"):
        monitor.update(Job(tmp_path, model, sqlite).config, datetime.now(UTC).date())


@pytest.mark.long
def test_exit_codes_tell_what_to_do_and_a_missed_sink_is_made_up(tmp_path, model, sqlite):
    frame = predictions(2)
    other = Database(f"sqlite:///{tmp_path}/results/r.db")
    job = Job(tmp_path, model, sqlite, sink={"uri": other.uri}, periods="day", settle="0s")
    job.load(frame[5:])
    assert job.command("--through", date(0)).returncode == 5
    (tmp_path / "results").mkdir()
    job.load(frame[:5])
    late = job.command("--through", date(1), "--strict")
    assert (late.returncode, "5 late" in late.stdout) == (6, True)
    assert other.frame("select distinct start from prevalence_windows").size == 2
    with state_files.locked(tmp_path / "state"), pytest.raises(InputError, match="an `update` is"):
        job.update(1)
    with closing(sqlite3.connect(tmp_path / "db" / "log.db")) as db:
        db.execute("begin exclusive")
        prelude = "from monitor._sources import ahead; ahead._RETRY_SECONDS = (); "
        prelude += "from monitor._read.sql import dialects; dialects._WAIT_SECONDS = 0"
        assert job.command(prelude=prelude).returncode == 4


def test_its_metrics_suit_the_textfile_collector(tmp_path, model, sqlite):
    job = Job(tmp_path, model, sqlite, segment_by="region")
    job.load(predictions())
    job.update(6, metrics=tmp_path / "m.prom")
    text = (tmp_path / "m.prom").read_text()
    values = {s.name: s.value for x in text_string_to_metric_families(text) for s in x.samples}
    assert (
        values["prevalence_update_through_timestamp_seconds"] == pd.Timestamp(date(7)).timestamp()
    )
    assert values["prevalence_period_records"] == 4200
    assert all(name.startswith("prevalence_") for name in values)
    subprocess.run([program("promtool"), "check", "metrics"], input=text.encode(), check=True)


def test_a_run_keeps_the_series_of_streams_that_it_leaves_out_or_that_are_broken(tmp_path, model):
    records = draw(300).records("proba", ts=[START] * 300, region=['a"b\n'] * 300)
    source = {"type": "file", "path": str(write_jsonl(tmp_path / "log", records))}
    defaults = {"model": model, "source": source, "window": {"size": 100}, "segment_by": "region"}
    config = write_config(tmp_path, {"a": {}}, include="team.yml", defaults=defaults)
    (tmp_path / "team.yml").write_text("streams: {b: {metric_labels: {team: x}}}")
    file = tmp_path / "m.prom"

    def series_of(stream):
        subprocess.run(
            [program("promtool"), "check", "metrics"], input=file.read_bytes(), check=True
        )
        families = text_string_to_metric_families(file.read_text())
        return [x for family in families for x in family.samples if x.labels["stream"] == stream]

    cli("update", config, "--metrics", file)
    before = series_of("b")
    assert {x.labels["team"] for x in before} == {"x"}
    cli("update", config, "--metrics", file, "--stream", "a")
    assert sorted(map(repr, series_of("b"))) == sorted(map(repr, before))

    (tmp_path / "team.yml").write_text("streams: {")
    write_jsonl(tmp_path / "log", records * 2)
    with pytest.raises(InputError, match="not valid YAML"):
        monitor.update(config, metrics=file)
    assert sorted(map(repr, series_of("b"))) == sorted(map(repr, before))
    assert [x.name for x in series_of("")] == ["prevalence_stream_broken"]
    assert [x.value for x in series_of("a") if x.name == "prevalence_records_total"] == [600]


def test_old_history_may_be_loaded_in_parts(tmp_path, model, sqlite):
    frame = predictions(3).assign(ts=lambda x: x.ts - pd.Timedelta(weeks=200))
    job = Job(tmp_path, model, sqlite)
    job.load(frame[frame.loaded < 2][100:])
    monitor.update(job.config)
    ancient = frame[:1].assign(id="ancient", ts=pd.Timestamp("2001-01-01", tz="UTC"))
    job.load(pd.concat([frame[:100], frame[frame.loaded == 2], ancient]).assign(loaded=2))
    done = monitor.update(job.config)["s"]
    assert (done.accepted, done.late) == (100 + sum(frame.loaded == 2), 1)
    assert set(job.table("periods").records) == {*frame.loaded.value_counts(), len(frame)}


def test_an_answer_may_be_filled_in_changed_and_changed_back(tmp_path, model, sqlite):
    frame = predictions(1)
    answers = {"type": "sql", "uri": sqlite.uri, "query": "select * from answers", "cursor": "n"}
    job = Job(tmp_path, model, sqlite, audit={"source": answers}, sink=None)
    job.load(frame)
    sqlite.add(
        "answers",
        frame[:50].assign(n=1, label=None).astype({"label": "string"})[["n", "id", "label"]],
    )
    assert job.update(0).labels == {}
    for label, outcome in (("ham", "joined"), ("spam", "corrected"), ("ham", "corrected")):
        sqlite.run(f"update answers set label = '{label}'")
        assert job.update(0).labels == {outcome: 50}


def test_a_strict_run_closes_no_day_whose_load_is_missing(tmp_path, model, sqlite):
    frame = predictions(2)
    job = Job(tmp_path, model, sqlite)
    job.load(frame[frame.loaded == 0])
    with pytest.raises(InputError, match="there is no record from 2025-03-04"):
        job.update(1, strict=True)
    job.load(frame[frame.loaded == 1])
    assert job.update(1, strict=True).accepted == len(frame)


def test_the_summary_has_each_incident_and_tells_of_a_move_once(tmp_path, model, sqlite):
    frame = predictions(3)
    is_later = frame.loaded > 0
    frame.loc[is_later, ["proba_ham", "proba_spam"]] = draw(is_later.sum(), (0.2, 0.8)).proba
    job = Job(tmp_path, model, sqlite, segment_by="region")
    job.load(frame)
    lines = cli("update", job.config, "--through", date(1)).out.splitlines()
    (incident,) = (line for line in lines if "incident:" in line)
    assert "shift: “spam” is up" in incident
    assert "shift: The true share of 'spam'" in next(line for line in lines if "alert:" in line)
    assert not any("'ham'" in line for line in lines)
