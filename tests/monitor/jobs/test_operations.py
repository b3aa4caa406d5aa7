"""Failed runs, pauses, restores and lost states, through the commands and the sink."""

import shutil

import pandas as pd
import pytest

import monitor
from harness.commands import cli, refusal
from harness.ledger import Live, Traffic, on_day, spam_in
from harness.nightly import Job, assert_same_tables, predictions
from harness.operated import Nightly
from harness.processes import Daemon, write_config
from harness.topics import reference


@pytest.fixture
def job(tmp_path, model):
    """Four days have been counted, and their sample waits."""
    settings = {
        "model": model,
        "window": {"size": "6h"},
        "periods": ["day", "week"],
        "source": Nightly.source,
        "sink": {"uri": "sqlite:///sink.db"},
        "audit": {"review": {"budget": 60}, "source": Nightly.labels},
    }
    found = Nightly(tmp_path, settings)
    found.settings = settings
    found.traffic = Traffic()
    with on_day(4):
        found.step(found.traffic.records(0, 1200, days=4))
    found.answers = found.traffic.answers(found.sink("review"))
    return found


def weeks(job):
    rows = (x for x in job.sink("periods") if x["period"] == "week")
    return [x for x in rows if x["primary"] and x["class"] == "spam"]


def test_a_failed_run_and_a_reader_leave_the_file_as_it_was(job):
    before = job.state.read_bytes()
    wrong = job.settings | {"model": None, "classes": ["a", "b"]}
    with on_day(5):
        job.fail(wrong, job.traffic.records(4))
        job.configure(wrong)
        cli("review", job.config)
        refusal("accept", job.config)
    assert job.state.read_bytes() == before


def test_a_job_that_runs_seldom_finds_its_answers_in_time(job):
    with on_day(15):
        job.step(job.traffic.records(4, 3300, days=11), job.answers)
    assert weeks(job)[0]["labels"] == len(job.answers)


def test_a_run_whose_clock_is_far_ahead_closes_nothing_more(job):
    records = job.traffic.records(4, 600, days=2)
    with on_day(400):
        job.step(records[:10])
    with on_day(6):
        job.step(records[10:], job.answers)
    windows = [x["records"] for x in job.sink("windows") if x["primary"] and x["class"] == "spam"]
    assert windows == [75] * 24
    assert weeks(job)[0]["labels"] == len(job.answers)


def test_a_new_state_rewrites_nothing_that_the_sink_has_for_good(job):
    with on_day(8):
        job.step(job.traffic.records(4, 1200, days=4), job.answers)
    with on_day(16):
        job.step(job.traffic.records(8, 2400, days=8))
        before = (weeks(job)[0], job.sink("windows"), job.sink("labels"))
        shutil.rmtree(job.state.parent)
        audit = job.settings["audit"] | {"review": {"budget": 5}}
        job.configure(job.settings | {"audit": audit, "confidence": 0.5})
        job.step()
    assert before[0]["final"]
    assert (weeks(job)[0], job.sink("windows")) == before[:2]
    chances = [[x["audit_probability"] for x in rows] for rows in (job.sink("labels"), before[2])]
    assert chances[0] == chances[1]


def test_a_restore_keeps_later_labels_and_final_weeks_and_owns_up_to_its_gap(model, tmp_path):
    config = write_config(tmp_path, {"s": {"model": model, "window": {"size": "6h"}}})
    (tmp_path / "monitor.state").mkdir()
    stream = Live(model, tmp_path / "monitor.state" / "s.sqlite")
    stream.play(0, 2400, days=8)
    cli("backup", config, tmp_path / "backup")
    stream.answer()
    lost = stream.play(8, 1500, days=5, spam=0.6)
    stream.answer()
    stream.session.change(lambda pipeline: pipeline.publish("week", 20_094))
    before = (stream.period(), len(stream.labels()["labels"]), stream.period(number=1)["labels"])
    stream.session.close()
    for _ in range(2):
        cli("restore", config, tmp_path / "backup")
    stream.restart()
    assert (stream.period(), len(stream.labels()["labels"])) == before[:2]
    sent = lost + stream.play(13, days=1.5)
    week = stream.period(number=1)
    assert (week["left_out"], week["covers"]) == ({"lost": 1500}, pytest.approx(0.25, abs=0.01))
    assert spam_in(week)[2] > stream.traffic.share(sent)
    stream.send(lost)
    week = stream.period(number=1)
    assert (week["left_out"], "covers" in week, week["labels"]) == ({}, False, before[2])


def test_a_backup_knows_its_stream(job):
    cli("backup", job.config, backup := job.folder / "backup")
    (backup / "s.sqlite").rename(backup / "t.sqlite")
    config = write_config(job.folder, {"t": job.settings})
    assert "of the stream 's', and not of 't'" in refusal("restore", config, backup)
    assert "Restored" in cli("restore", config, backup, "--renamed-from", "s").out


def test_state_is_kept_unless_that_is_turned_off(tmp_path, model):
    streams = {"s": {"model": model, "window": {"size": 100}}}
    with Daemon(tmp_path, streams, state_dir=False):
        assert not (tmp_path / "monitor.state").exists()
    (tmp_path / "monitor.state").symlink_to("/dev/null/none")
    problem = refusal("run", write_config(tmp_path, streams))
    assert "a folder that can be written, or to `false`" in problem


def test_the_database_alone_gives_the_published_weeks_again(tmp_path, model, database):
    reviewers = {"judge": {}, "expert": {"gold": True, "budget": 25}}
    answers = {"type": "sql", "uri": database.uri, "query": "select * from answers", "cursor": "n"}
    audit = {"review": {"budget": 80}, "reviewers": reviewers, "source": answers}
    job = Job(tmp_path, model, database, audit=audit, segment_by="region", periods=["week"])
    frame = predictions(15, each=200).set_index("id", drop=False)
    job.load(frame)
    database.run("create table answers (n bigint, id text, label text, reviewer text)")
    job.update(14)
    for n, reviewer in enumerate(["judge", "expert"]):
        ids = database.frame(f"select id from prevalence_review where reviewer = '{reviewer}'").id
        labels = frame.hidden[ids].to_numpy().copy()
        labels[:: 9 + 30 * n] = "unsure" if n else "ham"
        database.add("answers", {"n": n, "id": ids, "label": labels, "reviewer": reviewer})
        job.update(14)
    for start in ("2025-03-03", "2025-03-10"):
        cli("publish", job.config, "--period", "week", "--start", start, "-o", tmp_path / start)
    job.update(14)
    published = job.table("periods").query("final == 1")

    shutil.rmtree(tmp_path / "state")
    database.run("drop table answers")
    answers |= {"query": "select * from prevalence_labels", "cursor": "labelled_at"}
    job.change(audit=audit, sink={"uri": database.uri, "prefix": "prevalence_again_"})
    job.update(14)
    assert (len(published), set(published.evidence)) == (2 * 3 * 2 * 7, {"labels"})
    again = job.table("again_periods").query("open == 0")
    assert_same_tables(again, published, but=["final", "revision"])


def test_the_answers_on_several_labels_can_be_given_back(tmp_path, labels_model):
    records = (
        reference().filter(regex="score|proba")[:3].assign(id=["a", "b", "c"], ts=1_736_200_000)
    )
    settings = {"model": labels_model, "window": {"size": "1d"}, "source": Nightly.source}
    job = Nightly(
        tmp_path,
        settings | {"audit": {"source": Nightly.labels}, "sink": {"uri": "sqlite:///sink.db"}},
    )
    labels = [{"id": "a", "labels": ["spam"]}, {"id": "b", "labels": {"hate": True}}]
    job.step(records.to_dict("records"), [*labels, {"id": "c", "skipped": "gone"}])
    before = job.sink("labels")
    shutil.rmtree(job.state.parent)
    source = {
        "type": "sql",
        "uri": "sqlite:///sink.db",
        "query": "select * from prevalence_labels",
        "cursor": "labelled_at",
    }
    job.configure(
        settings
        | {"audit": {"source": source}, "sink": {"uri": "sqlite:///sink.db", "prefix": "new_"}}
    )
    assert monitor.update(job.config)["s"].labels == {"waiting": 3, "joined": 3}
    assert pd.DataFrame(job.sink("labels")).equals(pd.DataFrame(before))


def test_a_late_load_has_its_whole_sample_after_the_windows_start_afresh(job):
    late = job.traffic.records(1, 300, days=1)
    job.configure(job.settings | {"window": {"size": "1d"}})
    with on_day(4):
        job.step(late)
    listed = {x["id"] for x in job.sink("review")} & {x["id"] for x in late}
    assert 40 < len(listed) < 85


def test_a_restore_whose_rows_are_all_read_again_lacks_nothing(job):
    with on_day(4):
        cli("backup", job.config, job.folder / "backup")
    with on_day(5):
        job.step(job.traffic.records(1, 300, days=1) + job.traffic.records(4, 300, days=1))
        cli("restore", job.config, job.folder / "backup")
        job.step()
    assert {x["left_out"] for x in job.sink("periods")} == {0}
