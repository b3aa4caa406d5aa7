"""`publish`, `verify` and `recompute`, with and without a daemon."""

import csv
import json
import shutil
import sqlite3

import pandas as pd
import pytest
from typer.testing import CliRunner

import monitor
from harness.commands import cli, refusal
from harness.data import draw
from harness.ledger import Traffic, on_day, spam_in
from harness.operated import Nightly
from harness.processes import Daemon, until
from monitor._cli import app
from monitor._outputs.documents import period_documents

WEEK = ("--period", "week", "--start", "2025-01-06")
DAYS = ("--from", "2025-01-07", "--to", "2025-01-09")
REGIONS = ["eu", "=1+1 <b>"]


class Team(Nightly):
    def __init__(self, folder, model, **settings):
        self.settings = {
            "model": model,
            "window": {"size": "1d"},
            "periods": ["day", "week"],
            "segment_by": ["region"],
            "source": self.source,
            "sink": {"uri": "sqlite:///sink.db"},
            "audit": {"review": {"budget": 80}, "source": self.labels},
        } | settings
        super().__init__(folder, self.settings)
        self.traffic = Traffic()
        self.sent = self.traffic.records(0, 2400, days=8, region=REGIONS)

    def listed(self, reviewer=None):
        return [{"id": x.id} for x in self.read(lambda pipeline: pipeline.review(reviewer))]

    def week(self):
        self.stop()
        periods = self.read(lambda pipeline: period_documents(pipeline.periods()))
        return next(x for x in periods if x["period"] == "week")

    def week_in_sink(self):
        rows = (x for x in self.sink("periods") if x["period"] == "week" and not x["region"])
        return next(x for x in rows if x["primary"] and x["class"] == "spam" and not x["open"])


@pytest.fixture(autouse=True)
def _clock():
    with on_day(8):
        yield


@pytest.fixture
def team(tmp_path, model):
    """Its first week has closed, and has its labels."""
    found = Team(tmp_path, model)
    found.step(found.sent)
    found.step(labels=found.traffic.answers(found.listed()))
    return found


@pytest.fixture
def published(team):
    cli("publish", team.config, *WEEK, "-o", team.folder / "out")
    return team.folder / "out"


def verdict(folder):
    result = CliRunner().invoke(app, ["verify", str(folder)], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_a_published_week_is_final_and_its_folder_stands_alone(team, published):
    figure = json.loads((published / "figure.json").read_text())
    week = team.week()
    assert week["final"]
    assert figure | week == figure
    page = (published / "report.html").read_text()
    assert f"{100 * spam_in(week)[0]:.1f}%" in page
    assert "=1+1 &lt;b&gt;" in page
    shutil.rmtree(team.state.parent)
    assert "It agrees: 6 shares" in cli("verify", published).out


def test_the_same_files_come_again_after_a_day_has_been_corrected(team, published):
    first = next(csv.DictReader((published / "labels.csv").read_text().splitlines()))
    other = {"ham": "spam", "spam": "ham"}[first["label"]]
    team.step(labels=[{"id": first["id"], "label": other}])
    assert {x["label"] for x in team.sink("labels") if x["id"] == first["id"]} == {other}
    cli("publish", team.config, *WEEK, "-o", again := team.folder / "again")
    assert [x.read_text() for x in sorted(again.iterdir())] == [
        x.read_text() for x in sorted(published.iterdir())
    ]


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table.iloc[1:],
        lambda table: table.assign(label=table.label.where(table.index > 5, "spam")),
        lambda table: table.assign(audit_probability=0.5),
    ],
)
def test_other_labels_do_not_verify(published, edit):
    edit(pd.read_csv(published / "labels.csv")).to_csv(published / "labels.csv", index=False)
    code, text = verdict(published)
    assert (code, "does NOT agree" in text) == (1, True)


def test_another_figure_does_not_verify(published):
    figure = json.loads((published / "figure.json").read_text())
    figure["estimates"]["blend"]["spam"] += 0.001
    (published / "figure.json").write_text(json.dumps(figure))
    code, text = verdict(published)
    assert (code, "but the labels give" in text) == (1, True)


def test_files_that_were_saved_again_still_verify(published):
    table = pd.read_csv(published / "labels.csv")
    table.to_csv(
        published / "labels.csv", index=False, sep=";", encoding="utf-16", lineterminator="\r\n"
    )
    figure = json.loads((published / "figure.json").read_text())
    (published / "figure.json").write_text(json.dumps(figure, sort_keys=True), "utf-8-sig")
    assert verdict(published)[0] == 0


def test_verdicts_and_gold_labels_verify(tmp_path, model):
    reviewers = {"judge": {}, "expert": {"gold": True, "budget": 30}}
    audit = {"review": {"budget": 150}, "reviewers": reviewers, "source": Team.labels}
    team = Team(tmp_path, model, audit=audit)
    team.step(team.sent)
    verdicts = team.traffic.answers(team.listed(), reviewer="judge")
    team.step(labels=[x | {"label": "ham"} if i % 7 else x for i, x in enumerate(verdicts)])
    team.step(labels=team.traffic.answers(team.listed("expert"), reviewer="expert"))
    cli("publish", team.config, *WEEK, "-o", tmp_path / "out")
    assert "trust" in team.week()["labelling"]
    assert "It agrees: 6 shares" in cli("verify", tmp_path / "out").out


def test_a_figure_without_labels_is_not_said_to_be_recomputed(tmp_path, model):
    team = Team(tmp_path, model, audit=None)
    team.step(team.sent)
    cli("publish", team.config, *WEEK, "-o", tmp_path / "out")
    text = cli("verify", tmp_path / "out").out
    assert ("NOT recomputed" in text, "It agrees" in text) == (True, False)


@pytest.mark.parametrize(
    ("start", "problem"),
    [
        ("2025-01-13", "still open"),
        ("2025-01-07", "starts on 2025-01-06"),
        ("2024-01-01", "no week"),
    ],
)
def test_only_a_closed_period_is_published(team, start, problem):
    options = ("--period", "week", "--start", start, "-o", team.folder / "out")
    assert problem in refusal("publish", team.config, *options)
    assert not (team.folder / "out").exists()


def test_a_folder_of_another_period_is_refused_before_anything_is_final(team, published):
    day = ("--period", "day", "--start", "2025-01-06")
    assert "another folder" in refusal("publish", team.config, *day, "-o", published)
    assert not team.read(lambda pipeline: period_documents(pipeline.periods()))[0]["final"]


def test_a_wrong_model_is_mended_with_the_same_labels(tmp_path, model):
    monitor.fit(
        draw(2000, separation=0.3).records("proba", "label"),
        tmp_path / "bad",
        classes=["ham", "spam"],
    )
    team = Team(tmp_path, tmp_path / "bad")
    team.step(team.sent)
    listed = team.listed()
    team.step(labels=team.traffic.answers(listed[::2]))
    before = team.week()
    chances = {x["id"]: x["audit_probability"] for x in team.sink("labels")}
    team.configure(team.settings | {"model": model})
    cli("recompute", team.config, "--from", "2025-01-06", "--to", "2025-01-13")
    week = team.week()
    assert (week["records"], week["labels"]) == (before["records"], before["labels"])
    assert (week["revision"], len(week["model"])) == (before["revision"] + 1, 1)
    assert week["model"] != before["model"]
    assert team.week_in_sink()["estimate"] == spam_in(week)[0] != spam_in(before)[0]
    assert team.listed() == listed[1::2]
    team.step(labels=team.traffic.answers(team.listed()))
    cli("publish", team.config, *WEEK, "-o", tmp_path / "out")
    assert "It agrees" in cli("verify", tmp_path / "out").out
    assert chances.items() < {x["id"]: x["audit_probability"] for x in team.sink("labels")}.items()


def test_a_bad_load_that_was_replaced_counts_once(tmp_path, model):
    source = {"type": "sql", "uri": "sqlite:///log.db", "query": "select * from log", "cursor": "n"}
    team = Team(tmp_path, model, source=source, audit=None)
    frame = pd.json_normalize(team.sent, sep="_").rename_axis("n")
    with sqlite3.connect(tmp_path / "log.db") as db:
        frame.assign(proba_ham=frame.proba_spam, proba_spam=frame.proba_ham).drop(
            columns="pred"
        ).to_sql("log", db)
    team.step()
    with sqlite3.connect(tmp_path / "log.db") as db:
        db.execute("delete from log")
        frame.set_index(frame.index + 5000).drop(columns="pred")[:2100].to_sql(
            "log", db, if_exists="append"
        )
    cli("recompute", team.config, "--from", "2025-01-06", "--to", "2025-01-13")
    team.step()
    week = team.week()
    assert week["records"] == 2100
    assert week["estimates"]["pcc"]["spam"] == pytest.approx(frame.proba_spam[:2100].mean())


def test_a_final_period_is_recomputed_only_by_force_and_says_so(team, published):
    team.step(team.traffic.records(1, 200, spam=0.9, region=REGIONS))
    before = team.week_in_sink()
    assert (before["records"], before["left_out"]) == (2100, 200)
    assert "stay as they are" in cli("recompute", team.config, *DAYS).out
    assert team.week_in_sink() == before
    cli("recompute", team.config, *DAYS, "--force")
    week = team.week()
    assert (week["records"], week["final"], week["left_out"]) == (2300, True, {})
    assert [x["was_final"] for x in week["recomputed"]] == [True]
    assert team.week_in_sink()["records"] == 2300
    assert "revision" in refusal("publish", team.config, *WEEK, "-o", published)
    cli("publish", team.config, *WEEK, "-o", team.folder / "new")
    assert "after it had become final" in (team.folder / "new" / "report.html").read_text()
    assert verdict(team.folder / "new")[0] == verdict(published)[0] == 0


def test_days_that_the_source_has_lost_are_not_emptied(team):
    before = team.week()
    (team.folder / "records.jsonl").write_text("")
    assert "no usable row for '2025-01-07'" in refusal("recompute", team.config, *DAYS)
    assert "only closed days" in refusal(
        "recompute", team.config, "--from", "2025-01-07", "--to", "2025-02-01"
    )
    assert team.week() == before


def test_a_daemon_publishes_and_recomputes(tmp_path, model):
    team = Team(tmp_path, model, sink=None, audit={"review": {"budget": 80}})
    team.append(team.sent, [])
    with Daemon(tmp_path, {"s": team.settings}) as daemon:
        url = ("--url", daemon.url)
        daemon.await_accepted(2400)
        listed = daemon.get("/v1/streams/s/review").json()["records"]
        daemon.post(team.traffic.answers(listed), route="labels")
        assert "counted 600 records again" in cli("recompute", daemon.config, *DAYS, *url).out
        team.append(team.traffic.records(8, 100, region=REGIONS), [])
        until(lambda: daemon.state()["accepted"] == 2500)
        cli("publish", daemon.config, *WEEK, "-o", tmp_path / "out", *url)
        route = "/v1/streams/s/periods?period=week&to=2025-01-07&revision="
        first, last = (daemon.get(f"{route}{n}").json()["periods"][0] for n in (0, 2))
    assert (first["labels"], first["final"], last["final"]) == (0, False, True)
    assert "It agrees" in cli("verify", tmp_path / "out").out


def test_publishing_reads_the_answers_that_wait_in_the_source(tmp_path, model):
    team = Team(tmp_path, model)
    team.step(team.sent)
    answers = team.traffic.answers(team.listed())
    team.append([], answers)
    cli("publish", team.config, *WEEK, "-o", team.folder / "out")
    published = json.loads((team.folder / "out" / "figure.json").read_text())["labels"]
    in_week = {x["id"] for x in team.sent[:2100]}
    assert published == len([x for x in answers if x["id"] in in_week]) > 300
    team.step()
    assert len(team.sink("labels")) == len(answers)


def test_a_new_state_publishes_over_neither_a_folder_nor_the_sink(team, published):
    team.step()
    before = {path.name: path.read_bytes() for path in published.iterdir()}
    shutil.rmtree(team.state.parent)
    team.step(team.traffic.records(2, 300, days=1, spam=0.9, region=REGIONS))
    team.step(labels=team.traffic.answers(team.listed()))
    other = team.folder / "other"
    assert "another figure" in refusal("publish", team.config, *WEEK, "-o", other)
    assert not team.week()["final"]
    team.configure(team.settings | {"sink": {"uri": "sqlite:///sink.db", "prefix": "new_"}})
    assert "another figure" in refusal("publish", team.config, *WEEK, "-o", published)
    assert {path.name: path.read_bytes() for path in published.iterdir()} == before


def test_an_edited_report_is_found_and_a_spreadsheets_cells_are_read_or_named(published):
    labels = published / "labels.csv"
    table = pd.read_csv(labels)
    table.to_csv(labels, sep=";", decimal=",", index=False)
    assert verdict(published)[0] == 0
    report = published / "report.html"
    report.write_text(report.read_text().replace("%", "0%"))
    assert "report.html has been changed" in verdict(published)[1]
    table.assign(day="1/6/2025").to_csv(labels, index=False)
    assert "line 2: 'day' is '1/6/2025'" in refusal("verify", published)
