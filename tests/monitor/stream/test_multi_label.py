"""All that a stream has, where a record may have several labels."""

import numpy as np
import pandas as pd
import pytest

import monitor
from harness import topics
from harness.browser import PHONE, Tab
from harness.commands import assert_same, cli, replay
from harness.nightly import Job, assert_same_tables
from harness.processes import Daemon, write_config
from harness.sessions import Stored
from harness.topics import SHARES, answers, assert_holds, true_shares, unlabelled
from monitor import Client, Stream

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MORE_HATE = SHARES | {"hate": 0.35}
WEEKS = [{"from": "2025-01-06", "to": "2025-01-13"}, {"from": "2025-01-13", "to": "2025-01-20"}]


def records(frame):
    return unlabelled(frame).to_dict("records")


def reviewed(model, frame, **options):
    stream = Stream(model, "1d", periods=["week"], review={"budget": 150}, **options)
    for _, day in frame.groupby((frame.ts - topics.MONDAY) // topics.DAY):
        stream.feed(unlabelled(day))
        stream.label(answers(frame, stream.review()))
    return stream


def test_each_label_equals_a_stream_of_its_own(labels_model):
    frame = topics.topics(3000, MORE_HATE, seed=1)
    joint = Stream(labels_model, 1000, segment_by=["region"]).feed(unlabelled(frame))
    for name in SHARES:
        names = {f"label_{name}": "label", f"score_{name}": "score"}
        model = monitor.fit(topics.reference()[list(names)].rename(columns=names))
        own = frame[[f"score_{name}", "region"]].rename(columns=names)
        for a, b in zip(joint, Stream(model, 1000, segment_by=["region"]).feed(own), strict=True):
            assert a["estimates"]["blend"][name] == pytest.approx(b["estimates"]["blend"]["1"])
            assert a["intervals"]["blend"][name] == pytest.approx(b["intervals"]["blend"]["1"])


def test_any_label_is_its_own_estimate_within_its_bounds(labels_model):
    frame = topics.topics(4000, seed=2)
    for window in Stream(labels_model, 100).feed(unlabelled(frame)):
        for some, *others in (shares.values() for shares in window["estimates"].values()):
            assert max(others) <= some <= sum(others) + 1e-12
    (whole,) = Stream(labels_model, 4000).feed(unlabelled(frame))
    assert whole["estimates"]["blend"] == pytest.approx(true_shares(frame), abs=0.015)


def test_shares_by_amount_and_by_version(tmp_path):
    old = topics.reference().assign(amount=1.0)
    models = {"a": monitor.fit(old, multi_label=True, weight_by="amount")}
    blunt = topics.reference(separation=2).assign(amount=1.0)
    models["b"] = monitor.fit(blunt, multi_label=True, weight_by="amount")
    first = topics.topics(3000, seed=1).assign(model_version="a")
    frame = pd.concat([first, topics.topics(3000, seed=2, separation=2).assign(model_version="b")])
    frame["amount"] = 1 + frame.label_hate
    stream = Stream(models, "all", weight_by="amount")
    stream.feed(unlabelled(frame))
    (window,) = stream.finish()
    assert_holds(window, true_shares(frame, frame.amount))
    assert [own["traffic"] for own in window["versions"].values()] == pytest.approx(
        [0.5, 0.5], 0.05
    )


@pytest.mark.long
def test_one_queue_gives_periods_quality_and_a_comparison(labels_model):
    weeks = [topics.topics(7000, seed=1, days=7), topics.topics(7000, MORE_HATE, 2, 7, 7)]
    stream = reviewed(labels_model, pd.concat(weeks), segment_by=["region"])
    periods = [period for period in stream.periods() if not period["segment"]]
    for period, frame in zip(periods, weeks, strict=True):
        assert_holds(period, true_shares(frame), slack=0.005)
        assert period["labels"] == pytest.approx(7 * 150, rel=0.15)
        assert set(period["evidence_by_class"].values()) == {"labels"}
        recall = (frame.score_spam[frame.label_spam == 1] > 0.5).mean()
        assert period["quality"]["spam"]["recall"][0] == pytest.approx(recall, abs=0.06)
    found = stream.compare(*WEEKS, by=["region"])
    assert found["difference"]["hate"][1] > 0.2
    assert found["difference"]["spam"][1] < 0.005 > -found["difference"]["spam"][2]
    parts = sum(part["own"]["hate"][0] + part["mix"]["hate"] for part in found["parts"])
    assert parts == pytest.approx(found["difference"]["hate"][0])


def test_a_reviewer_may_answer_some_labels_and_add_the_rest_later(labels_model):
    frame = topics.topics(1000, seed=3)
    stream = Stream(labels_model, "1d", audit=True, periods=["day"])
    stream.feed(unlabelled(frame))
    stream.label(frame[["id", "label_spam"]])
    (day,) = stream.periods()
    assert [x for x, own in day["evidence_by_class"].items() if own == "labels"] == ["spam"]
    assert day["estimates"]["audited"]["spam"] == pytest.approx(frame.label_spam.mean())
    stream.label(frame[["id", "label_hate", "label_threat"]])
    assert stream.periods()[0]["estimates"]["audited"] == pytest.approx(true_shares(frame))


@pytest.mark.long
def test_gold_labels_correct_a_judge_for_each_label(labels_model):
    frame = topics.topics(7000, seed=4, days=7)
    reviewers = {"judge": {}, "expert": {"gold": True, "budget": 60}}
    stream = Stream(
        labels_model, "1d", periods=["week"], review={"budget": 300}, reviewers=reviewers
    )
    rng = np.random.default_rng(0)
    for _, day in frame.groupby((frame.ts - topics.MONDAY) // topics.DAY):
        stream.feed(unlabelled(day))
        verdicts = answers(frame, stream.review(reviewer="judge"), reviewer="judge")
        for verdict in verdicts:
            verdict["labels"] = [*verdict["labels"], *["threat"] * (rng.random() < 0.15)]
        stream.label(verdicts)
        stream.label(answers(frame, stream.review(reviewer="expert"), reviewer="expert"))
    assert_holds(stream.periods()[0], true_shares(frame), slack=0.005)
    rates = stream.reviewers()["judge"]["error_rates"]
    assert rates["not threat"][1] < 0.15 < rates["not threat"][2]
    assert rates["not spam"][0] == 0


def test_a_cold_start_goes_from_labels_to_a_model(tmp_path):
    settings = {"classes": list(SHARES), "multi_label": True, "periods": ["day"]}
    settings |= {"window": {"size": "1d"}, "audit": {"review": {"budget": 600}}}
    (tmp_path / "state").mkdir()
    stream = Stored(None, tmp_path / "state" / "s.sqlite", **settings)
    frame = topics.topics(2000, seed=5)
    stream.send(records(frame))
    assert stream.periods()[0]["evidence"] == "uncorrected"
    stream.send(answers(frame, stream.review()), kind="labels")
    assert_holds(stream.periods()[0], true_shares(frame))
    stream.session.close()
    cli("refit", write_config(tmp_path, {"s": settings}, state_dir="state"), "-o", tmp_path / "m")
    later = topics.topics(2000, seed=6)
    assert_holds(Stream(tmp_path / "m", 2000).feed(unlabelled(later))[0], true_shares(later))


def test_a_restart_changes_nothing_and_a_new_label_keeps_the_others(tmp_path, labels_model):
    settings = {"window": {"size": "1d"}, "periods": ["day"], "audit": {"review": {"budget": 200}}}
    stream = Stored(labels_model, tmp_path / "s", **settings)
    frame = topics.topics(3000, seed=7, days=3)
    stream.send(records(frame))
    stream.send(answers(frame, stream.review()[::2]), kind="labels")
    before = [stream.state()["windows"], stream.periods()]
    queue = stream.review()
    stream.restart()
    assert_same([stream.state()["windows"], stream.periods()], before)
    assert stream.review() == queue
    more = {"scam": 0.1} | SHARES
    monitor.fit(topics.reference(shares=more), tmp_path / "m", multi_label=True)
    stream.restart(model=tmp_path / "m")
    assert stream.send(records(topics.topics(1000, more, 8, 1, 3))).accepted == 1000
    days = stream.periods()
    assert_same(days[0]["estimates"], before[1][0]["estimates"])
    assert "scam" in days[-1]["estimates"]["blend"]


def test_only_the_label_that_moved_alerts_and_accept_ends_it(labels_model):
    stream = Stored(labels_model, window={"size": 3000})
    stream.send(records(topics.topics(6000, seed=1)))
    assert stream.firing() == []
    stream.send(records(topics.topics(9000, SHARES | {"threat": 0.3}, seed=2)))
    assert set(stream.firing()) - {("__any__", "up")} == {("threat", "up")}
    stream.accept(force=False)
    stream.send(records(topics.topics(6000, SHARES | {"threat": 0.3}, seed=3)))
    assert stream.firing() == []


def test_a_nightly_job_equals_a_replay(tmp_path, labels_model, database):
    frame = unlabelled(topics.topics(2000, seed=1, days=4, first_day=56))
    frame["ts"] = pd.to_datetime(frame.ts.round(), unit="s", utc=True)
    job = Job(tmp_path, labels_model, database)
    job.load(frame.assign(loaded=1))
    job.update(1)
    job.update(3)
    assert_same_tables(job.table("windows"), job.replayed(frame), but=["partial"])


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, labels_model):
    audit = {"review": {"budget": 200}}
    streams = {
        "posted": {"window": {"size": "1d"}, "periods": ["day", "week"], "audit": audit},
        "tallied": {"window": {"size": "6h"}},
    }
    shared = {"model": labels_model, "segment_by": ["region"]}
    streams = {name: shared | stream for name, stream in streams.items()}
    with Daemon(tmp_path_factory.mktemp("daemon"), streams) as daemon:
        moved = topics.topics(9000, SHARES | {"threat": 0.3}, 2, 3, 7)
        frame = pd.concat([topics.topics(14_000, seed=1, days=7), moved])
        daemon.post(records(frame))
        queue = daemon.get("/v1/streams/posted/review", params={"limit": 5000}).json()["records"]
        daemon.post(answers(frame, queue), route="labels")
        yield daemon


@pytest.mark.long
def test_shares_are_under_the_class_label_of_the_same_metrics(daemon):
    window = daemon.state()["windows"][0]
    samples = daemon.samples("estimate_ratio", stream="posted", method="blend")
    found = {sample.labels["class"]: sample.value for sample in samples}
    assert found == pytest.approx(window["estimates"]["blend"])
    assert list(found) == ["__any__", *SHARES]
    assert (
        daemon.value("alert", stream="posted", kind="shift", class_="threat", direction="up") == 1
    )
    assert "NaN" not in daemon.get("/metrics").text


def test_a_clients_tallies_equal_the_records(tmp_path, labels_model, daemon):
    frame = unlabelled(topics.topics(4000, seed=3))
    scores = frame.filter(like="score_")
    with Client(daemon.url, "tallied", labels_model, segment_by=["region"]) as client:
        client.observe(scores.iloc[:-1, ::-1], ts=frame.ts[:-1], segment=frame[:-1].to_dict("list"))
        last = dict(zip(SHARES, scores.iloc[-1], strict=True))
        client.observe(last, ts=frame.ts.iloc[-1], segment={"region": "eu"})
    frame.to_csv(file := tmp_path / "s.csv", index=False)
    expected = replay(file, labels_model, "6h", "--segment-by", "region").windows
    expected = [window | {"stream": "tallied"} for window in expected if "partial" not in window]
    assert daemon.state("tallied")["accepted"] == 4000
    assert_same(daemon.state("tallied")["windows"], expected[-3:])


@pytest.mark.parametrize("device", [{}, PHONE])
def test_the_page_opens_on_any_label_and_on_what_moved(daemon, browser, device):
    tab = Tab(browser, f"{daemon.url}/#stream=posted", **device)
    tab.shows("any label", within="#answers")
    tab.shows("threat", within="#answers")
    assert "NaN" not in tab.page.inner_text("body")
    assert "undefined" not in tab.page.inner_text("body")
    tab.assert_clean()


@pytest.mark.long
def test_the_report_does_too(tmp_path, labels_model, browser):
    moved = topics.topics(9000, SHARES | {"threat": 0.3}, 2, 3, 7)
    frame = pd.concat([topics.topics(14_000, seed=1, days=7), moved]).drop(columns="truth")
    frame.to_csv(file := tmp_path / "s.csv", index=False)
    options = ("--window", "1d", "--period", "week", "--report", tmp_path / "r.html")
    cli("replay", file, "--model", labels_model, *options)
    tab = Tab(browser, (tmp_path / "r.html").as_uri())
    tab.shows("any label", within="#answers")
    tab.shows("threat")
    assert "NaN" not in tab.page.inner_text("body")
    tab.assert_clean()
