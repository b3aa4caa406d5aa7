"""A period's figure is right, can be recomputed, and stays as it was published."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import monitor
from harness.auditor import recomputed
from harness.commands import cli, replay
from harness.data import draw, write_jsonl
from harness.processes import Daemon
from harness.sessions import Stored

DAY = 86_400
MONDAY = pd.Timestamp("2025-01-06", tz="UTC").timestamp()


def traffic(days=8, per_day=500, mix=(0.8, 0.2), start=MONDAY):
    n = days * per_day
    return pd.DataFrame(
        draw(n, mix, seed=3).table(
            id=[f"r{i}" for i in range(n)],
            ts=start + np.arange(n) * DAY / per_day,
            region=np.where(np.arange(n) % 4, "eu", "us"),
        )
    )


def rows(frame):
    return [
        {key: value for key, value in row.items() if not pd.isna(value)}
        for row in frame.to_dict("records")
    ]


def labelled(frame, which):
    return frame.assign(label=frame.label.where(which))


def first(stream, period="week"):
    return next(x for x in stream.periods() if x["period"] == period)


def label(stream, frame):
    return stream.send(rows(frame[["id", "label"]]), kind="labels").outcomes


@pytest.fixture
def stream(tmp_path, model):
    """It has a closed week, with a label on every tenth record."""
    settings = {"periods": ["day", "week"], "segment_by": ["region"], "audit": True}
    found = Stored(model, tmp_path / "s", window={"size": "1d"}, **settings)
    log = traffic()
    found.send(rows(labelled(log, log.index % 10 == 1)))
    return found


def test_thin_days_do_not_inflate_a_month(model):
    log = traffic(days=26, per_day=12, mix=(0.99, 0.01))
    (month,) = monitor.replay(log, model, "1d", period="month").windows
    (whole,) = monitor.replay(log, model, "all").windows
    assert month["estimates"]["blend"] == pytest.approx(whole["estimates"]["blend"], abs=0.005)
    assert month["estimates"]["wmm"] == pytest.approx(whole["estimates"]["wmm"])
    assert month.keys() >= whole.keys() - {"partial"}


@pytest.mark.parametrize("comes", ["before", "on", "after"])
def test_chargebacks_are_no_random_sample_whenever_they_come(model, comes):
    audit = {"review": {"budget": 100}, "max_records": 10_000}
    stream = Stored(model, window={"size": "1d"}, periods=["week"], audit=audit)
    log = traffic()
    spam = log[log.label == "spam"]
    if comes == "before":
        label(stream, spam)
    stream.send(rows(labelled(log, (log.label == "spam") & (comes == "on"))))
    if comes == "after":
        label(stream, spam)
    label(stream, log[log.id.isin([entry["id"] for entry in stream.review()])])
    week = first(stream)
    assert week["labels"] == week["chosen"]
    assert week["estimates"]["blend"]["spam"] == pytest.approx(0.2, abs=0.04)


def test_one_label_on_a_sunday_hardly_moves_the_week(model):
    stream = Stored(model, window={"size": "1d"}, periods=["week"], audit=True)
    log = traffic()
    stream.send(rows(labelled(log, (log.index % 10 == 0) & (log.ts < MONDAY + 6 * DAY))))
    before = first(stream)
    label(stream, log[3000:3500].nsmallest(1, "proba_spam").assign(label="spam"))
    after = first(stream)
    assert (after["evidence"], after["revision"]) == ("partly_labelled", before["revision"] + 1)
    assert after["estimates"]["blend"] == pytest.approx(before["estimates"]["blend"], abs=0.005)


def test_a_mornings_labels_do_not_speak_for_the_day(model):
    log = traffic(days=1, per_day=6000)

    def day(which):
        found = monitor.replay(labelled(log, which), model, "1h", audit=True, period="day")
        return found.windows[0]

    morning = day(log.index < 1500)
    assert morning["evidence"] == "partly_labelled"
    assert morning["labelling"]["reached"] == pytest.approx(0.25)
    even = day(log.index % 4 == 0)
    assert even["evidence"] == "labels"
    widths = [np.diff(x["intervals"]["blend"]["spam"]) for x in (morning, even)]
    assert widths[0] > 1.5 * widths[1]


@pytest.mark.parametrize(
    "change",
    [
        {"audit": False},
        {"audit": {"min_labels": 5000, "retention": "1s"}},
        {"timezone": "Asia/Tokyo", "week_start": "sunday"},
        {"max_segments": 1},
        {"segment_by": []},
        {"confidence": 0.5, "methods": ["cc"]},
    ],
)
def test_no_setting_rewrites_a_closed_period(stream, change):
    before = [period for period in stream.periods() if not period["open"]]
    stream.clock.wait(60)
    stream.reload(**change)
    stream.send([{"pred": "ham", "ts": MONDAY + 8 * DAY - 1}])
    stream.restart()
    assert [period for period in stream.periods() if not period["open"]] == before


def test_data_raises_the_revision_until_the_period_is_final(stream):
    before = first(stream)
    assert (before["open"], before["final"]) == (False, False)
    one = traffic()[2:3]
    assert label(stream, one) == {"joined": 1}
    once = first(stream)
    assert label(stream, one) == {"repeated": 1}
    assert label(stream, one.replace({"ham": "spam", "spam": "ham"})) == {"corrected": 1}
    assert first(stream)["estimates"]["blend"] != once["estimates"]["blend"]
    assert label(stream, one) == {"corrected": 1}
    assert first(stream)["intervals"]["blend"]["spam"] == pytest.approx(
        once["intervals"]["blend"]["spam"]
    )
    stream.clock.wait(7 * DAY + 1)
    stream.send([{"pred": "ham", "ts": MONDAY + 8 * DAY - 1}])
    final = first(stream)
    assert (final["final"], final["revision"]) == (True, before["revision"] + 3)
    assert label(stream, traffic()[3:4]) == {"expired": 1}
    assert first(stream) == final


def test_old_rows_stay_as_their_sums_are_stored(model, stream, monkeypatch):
    monkeypatch.setattr("monitor._labels.kept._FOLDED_AT_ONCE", 20)
    settings = {"periods": ["week"], "segment_by": ["region"], "audit": {"max_labels": 50}}
    small = Stored(model, window={"size": "1d"}, **settings)
    log = traffic()
    for start in range(0, len(log), 250):
        small.send(rows(labelled(log, log.index % 10 == 1)[start : start + 250]))
    export = small.labels()
    assert small.pipeline.engine.labels.kept.state.folded_before > 200
    assert (len(export["labels"]), export["folded"]) == (400, {})
    bounds = (first(x)["intervals"]["blend"]["spam"] for x in (small, stream))
    assert next(bounds) == pytest.approx(next(bounds))


def test_an_auditor_recomputes_the_week_from_the_export(tmp_path):
    amounts = np.random.default_rng(0).lognormal(size=8000)
    log = traffic(per_day=1000, start=MONDAY - DAY).assign(amount=amounts)
    log["id"] = log.id + "\r,"
    monitor.fit(log, tmp_path / "m", weight_by="amount")
    settings = {"model": "m", "window": {"size": "1d"}, "weight_by": "amount"}
    settings |= {"periods": ["week"], "week_start": "sunday", "segment_by": ["region"]}
    settings |= {"audit": {"review": {"budget": 100}}}
    with Daemon(tmp_path, {"s": settings}) as daemon:

        def get(route):
            return daemon.get(f"/v1/streams/s/{route}")

        daemon.post(rows(log.drop(columns="label")))
        chosen = log[log.id.isin([x["id"] for x in get("review").json()["records"][:600]])]
        daemon.post(rows(chosen[["id", "label"]]), route="labels")
        span = "from=2025-01-05&to=2025-01-12"
        weeks = get(f"periods?{span}").json()["periods"]
        export = get(f"labels?{span}").json()["labels"]
        table = csv.DictReader(io.StringIO(get(f"labels?{span}&format=csv").text, newline=""))
        assert "must be after" in get("periods?from=2025-01-05&to=2025-01-05").json()["error"]
        assert get("labels?from=soon").status_code == 400
    assert [row["id"] for row in table] == [row["id"] for row in export]
    assert [week["start"][:10] for week in weeks] == ["2025-01-05"] * 3
    assert len(export) == weeks[0]["labels"]
    for week in weeks:
        published = [week["estimates"]["blend"]["spam"], *week["intervals"]["blend"]["spam"]]
        assert recomputed(week, weeks[0], export, "spam") == pytest.approx(published, abs=1e-6)


def test_a_period_names_each_model_that_scored_it(tmp_path, model):
    monitor.fit(pd.DataFrame(draw(3000, seed=7).table()), tmp_path / "other")
    stream = Stored(None, window={"size": "1d"}, periods=["week"], models={"a": model})
    log = traffic().drop(columns="label").assign(model_version="a")
    stream.send(rows(log[:700]))
    stream.reload(models={"a": tmp_path / "other"})
    stream.send(rows(log[700:]))
    week = first(stream)
    shares = [week["versions"][f"a@{name}"]["traffic"] for name in week["model"]]
    assert shares == pytest.approx([0.2, 0.8])


def test_a_huge_amount_leaves_no_trace_once_it_has_left_the_window(model):
    log = traffic(days=1).assign(amount=[1e15] + [0.01] * 499)
    last = monitor.replay(log, model, 200, step=50, weight_by="amount").windows[-1]
    assert last["weight"] == pytest.approx(2)
    assert last["estimates"]["pcc"]["spam"] == pytest.approx(log.proba_spam[300:].mean())


def test_replay_leaves_out_a_streams_labels_that_are_its_predictions(tmp_path, model):
    log = traffic(days=2)
    own = log.assign(label=np.where(log.proba_spam > 0.5, "spam", "ham"))
    arguments = ["replay", write_jsonl(tmp_path / "log", rows(own)), "--model", model]
    arguments += ["--window", "500", "--output", "jsonl"]
    arguments += ["--labels", write_jsonl(tmp_path / "labels", rows(log[["id", "label"]][::5]))]
    result = cli(*arguments)
    assert "equal the predictions" in result.err
    assert result.windows == cli(*arguments, "--field", "label=").windows
    assert result.windows[0]["method_records"]["audited"] == 100


def test_the_reports_truth_follows_the_labels_chances(tmp_path, model):
    log = traffic(per_day=1000)
    chance = np.where(log.proba_spam > 0.5, 1, 0.1)
    known = np.random.default_rng(0).random(len(log)) < chance
    sample = labelled(log, known).assign(audit_probability=chance)
    file = write_jsonl(tmp_path / "log", rows(sample))
    (window,) = replay(file, model, "all", "--report", tmp_path / "r.html").windows
    assert window["truth"]["spam"] == pytest.approx((log.label == "spam").mean(), abs=0.02)


@pytest.mark.parametrize("skipped", ["nights", "segment"])
def test_what_reviewers_always_skip_is_not_reached(model, skipped):
    settings = {"periods": ["week"], "segment_by": ["region"], "audit": {"review": {"budget": 60}}}
    stream = Stored(model, window={"size": "1d"}, **settings)
    log = traffic()
    stream.send(rows(log.drop(columns="label")))
    chosen = log[log.id.isin([entry["id"] for entry in stream.review()])]
    is_done = chosen.ts % DAY >= DAY / 4 if skipped == "nights" else chosen.region == "eu"
    label(stream, chosen[is_done])
    week = first(stream)
    assert week["evidence"] == "partly_labelled"
    assert week["labelling"]["reached"] == pytest.approx(0.75, abs=0.01)


def test_segments_say_when_they_began_inside_a_period_and_outlast_their_setting(tmp_path, model):
    log = traffic().drop(columns="label")
    stream = Stored(model, tmp_path / "s", window={"size": "1d"}, periods=["week"])
    stream.send(rows(log[:700]))
    stream.reload(segment_by=["region"])
    stream.send(rows(log[700:]))
    stream.reload(segment_by=[])
    weeks = stream.periods()[:3]
    assert [week.get("covers") for week in weeks] == [None, 0.8, 0.8]
    assert stream.pipeline.periods().segment_fields == ["region"]
