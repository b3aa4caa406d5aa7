"""An incident is one thing, from the first alert to its end."""

import logging

import numpy as np
import pandas as pd
import pytest

import monitor
from harness import topics
from harness.agreement import Screens
from harness.commands import cli, refusal
from harness.data import START, draw, drifted
from harness.processes import write_config
from harness.sessions import Stored
from monitor._base.errors import Refusal


def traffic(each=1000, seed=0, ts=START, **shares):
    """The regions take turns."""
    parts = [
        draw(each, (1 - share, share), 10 * seed + i + 1).records(
            "proba", region=[region] * each, ts=[ts] * each
        )
        for i, (region, share) in enumerate(shares.items())
    ]
    return [record for turn in zip(*parts, strict=True) for record in turn]


@pytest.fixture
def stream(model, tmp_path, caplog):
    caplog.set_level(logging.INFO, "monitor")
    alerts = {"kinds": ["shift", "anomaly"], "tolerance": 0.09}
    return Stored(
        model, tmp_path / "s", window={"size": 3000}, segment_by=["region"], alerts=alerts
    )


def accept(stream, force=False, only_incident=False, **values):
    return stream.accept(force, only_incident, **values)


def endings(stream):
    return [found["ending"] for found in stream.state()["past_incidents"]]


def test_the_card_gives_the_figure_now_and_none_once_the_stream_is_silent(stream):
    stream.send(traffic(3000, eu=0.45))
    then = stream.window()["estimates"]["blend"]["spam"]
    stream.send(traffic(3000, 1, eu=0.7))
    now = stream.window()["estimates"]["blend"]["spam"]
    share, moved, _ = stream.view()["cards"]
    assert f"{now:.1%} “spam”" in share["title"]
    assert f"estimate of its share is {now:.1%}" in moved["text"]
    assert f"That was {then:.1%} when the alert fired" in moved["text"]
    stream.clock.wait(3600)
    assert "latest estimate" not in stream.view()["cards"][1]["text"]
    (found,) = stream.state()["incidents"]
    assert (found["now"], found["then"]["estimate"]) == (None, pytest.approx(then))


def test_a_segment_that_went_the_other_way_is_not_said_to_go_along(stream):
    stream.send(traffic(eu=0.01, us=0.01, asia=0.58))
    (found,) = stream.state()["incidents"]
    assert (found["class"], found["direction"]) == ("spam", "up")
    assert found["segments"] == [{"region": "asia"}]
    assert "“spam” is down in eu" in found["summary"]
    assert "So too" not in found["summary"]


def test_the_start_is_the_first_alerts_even_after_that_has_cleared_and_a_restart(stream):
    stream.send(traffic(eu=0.5, us=0.1, asia=0.1))
    stream.send(traffic(seed=1, ts=START + 60, eu=0.2, us=0.55, asia=0.1))
    stream.restart()
    (found,) = stream.state()["incidents"]
    assert (found["segment"], found["start"]) == ({"region": "us"}, "2025-01-01T00:00:00Z")
    assert "began at 2025-01-01 00:00:00 UTC" in stream.view()["cards"][1]["text"]
    stream.send(traffic(seed=2, ts=START + 120, eu=0.2, us=0.6, asia=0.1))
    assert "at 2025-01-01 00:01:00 UTC, when this alert joined" in stream.view()["cards"][1]["text"]
    assert endings(stream) == []


def canary(old, new, n=10_000, seed=0):
    ours = iter(draw(n // 10, (1 - new, new), seed + 100).records())
    theirs = iter(draw(n, (1 - old, old), seed + 200).records())
    return [
        next(theirs) | {"model_version": "v1"} if i % 10 else next(ours) | {"model_version": "v2"}
        for i in range(n)
    ]


def test_a_move_in_a_canary_is_sized_for_the_stream_and_names_the_version(model):
    stream = Stored(None, models={"v1": model, "v2": model}, window={"size": 20_000, "step": 2000})
    stream.send(canary(0.2, 0.2, 40_000) + canary(0.2, 0.4, seed=1))
    (change,) = stream.state()["alerts"]
    assert change["versions"] == {"v2": pytest.approx(0.2, abs=0.07)}
    assert change["size"] == pytest.approx(change["versions"]["v2"] / 10)
    assert "Version 'v2', with 10.0% of the records" in change["message"]
    assert "model version 'v2'" in stream.view()["cards"][1]["text"]


@pytest.mark.parametrize(("old", "new", "version"), [(0.2, 0.98, "v2"), (0.5, 0.5, None)])
def test_a_shift_names_a_version_only_if_that_moved_alone(model, old, new, version):
    settings = {"window": {"size": 20_000}, "alerts": {"tolerance": 0.01}}
    stream = Stored(None, models={"v1": model, "v2": model}, **settings)
    stream.send(canary(old, new, 20_000))
    assert [x["version"] for x in stream.state()["incidents"] if x["kind"] == "shift"] == [version]
    assert ("roll it back" in stream.view()["steps"][-1]["advice"]) == bool(version)


@pytest.mark.parametrize("choice", [{}, {"only_incident": True}, {"region": "asia"}])
def test_accept_ends_an_incident_in_a_segment_that_is_absent(stream, choice):
    stream.send(traffic(eu=0.1, us=0.1, asia=0.5))
    stream.send(traffic(1500, 1, eu=0.2, us=0.2))
    answer = accept(stream, **choice)
    assert (answer["learning"], answer["remaining"]) == ([{"region": "asia"}], [])
    assert (stream.firing(), endings(stream)) == ([], ["accepted"])
    for seed in range(2, 7):
        stream.send(traffic(seed=seed, eu=0.1, us=0.1, asia=0.5))
    assert stream.firing() == []
    stream.send(traffic(seed=7, eu=0.2, us=0.2, asia=0.1))
    assert stream.state()["incidents"][0]["summary"].startswith("“spam” is down in asia")


def test_an_absent_segments_anomaly_needs_force_and_does_not_come_back(stream):
    def faulty(seed):
        records = traffic(seed=seed, eu=0.2, us=0.2, asia=0.2)
        return [x | {"proba": [0.5, 0.5]} if i % 6 == 2 else x for i, x in enumerate(records)]

    for seed in range(3):
        stream.send(traffic(seed=seed, eu=0.2, us=0.2, asia=0.2))
    stream.send(faulty(3))
    stream.send(traffic(1500, 4, eu=0.2, us=0.2))
    with pytest.raises(Refusal, match="anomaly is firing in asia"):
        accept(stream)
    assert accept(stream, force=True)["remaining"] == []
    stream.send(faulty(5))
    assert {"region": "asia"} not in [x["segment"] for x in stream.state()["alerts"]]


def test_accepting_a_part_says_what_remains_and_leaves_the_others_baselines(stream):
    stream.send(traffic(eu=0.7, us=0.7, asia=0.2))
    before = stream.state()["windows"][1]["baseline"]
    answer = accept(stream, region="eu")
    assert answer["ended"] == []
    assert [found["kind"] for found in answer["remaining"]] == ["shift"]
    answer = accept(stream, only_incident=True)
    assert [entry["segment"] for entry in answer["baselines"]] == [{}, {"region": "us"}]
    assert [found["ending"] for found in answer["ended"]] == ["accepted"]
    asia = stream.state()["windows"][1]
    assert (asia["segment"], asia["baseline"]) == ({"region": "asia"}, before)
    with pytest.raises(Refusal, match="no incident is open"):
        accept(stream, only_incident=True)


def test_what_is_accepted_is_the_move_that_was_shown_last(stream):
    stream.send(traffic(eu=0.8, us=0.8, asia=0.8))
    stream.send(traffic(seed=1, eu=0.02, us=0.02, asia=0.02))
    (found,) = stream.state()["incidents"]
    (ended,) = accept(stream)["ended"]
    assert found["direction"] == ended["direction"] == "down"
    assert ended["start"] == found["start"]


def test_the_step_offers_no_command_that_would_just_be_refused(model):
    alerts = {"method": "wmm", "kinds": ["shift", "misfit"]}
    stream = Stored(model, window={"size": 3000}, alerts=alerts)
    stream.send(drifted(3000, (0.3, 0.7), lean=3, separation=2).records())
    with pytest.raises(Refusal, match="misfit is firing"):
        accept(stream)
    (step,) = stream.view()["steps"]
    assert step["command"].endswith("--force")
    assert "may not be real" in step["advice"]
    stream.clock.wait(3600)
    assert "First get its records flowing" in stream.view()["steps"][0]["advice"]


def test_a_segment_that_never_has_a_class_does_not_page_for_that(tmp_path):
    usual = {"eu": 0.4, "us": 0.4, "bots": 0}
    parts = [
        draw(1000, (1 - share, share), seed=i).table(region=[region] * 1000)
        for i, (region, share) in enumerate(usual.items())
    ]
    model = monitor.fit(pd.concat(map(pd.DataFrame, parts)), tmp_path / "m", segment_by="region")
    assert "learn a baseline: 'bots'" in str(model)
    stream = Stored(tmp_path / "m", tmp_path / "s", window={"size": 3000}, segment_by=["region"])
    for seed in range(1, 7):
        stream.send(traffic(seed=seed, **usual))
        stream.restart()
        assert stream.firing() == []
    stream.send(traffic(seed=7, **usual | {"bots": 0.27}))
    assert {"region": "bots"} in [x["segment"] for x in stream.state()["alerts"]]


def test_undo_says_what_it_has_undone(tmp_path, model):
    settings = {"window": {"size": 3000}, "segment_by": ["region"]}
    config = write_config(tmp_path, {"s": {"model": model, **settings}}, state_dir=".")
    stream = Stored(model, tmp_path / "s.sqlite", **settings)
    stream.send(traffic(eu=0.2, us=0.2, asia=0.2))
    stream.session.close()
    assert "baseline of 1 segment is" in cli("accept", config, "--undo", "--segment=region=eu").out
    assert "no segment matches" in refusal("accept", config, "--undo", "--segment=region=typo")
    assert "its segments are 'region=eu'" in refusal("accept", config, "--segment=region=typo")


def test_accept_stores_the_share_that_is_shown_even_at_the_edge(tmp_path):
    monitor.fit(pd.DataFrame(draw(300, separation=0.7).table()), tmp_path / "weak")
    settings = {"window": {"size": 200}, "alerts": {"method": "wmm", "kinds": ["shift"]}}
    stream = Stored(tmp_path / "weak", tmp_path / "s", **settings)
    records = draw(200, (0, 1), 1, separation=0.7, bias=0.3).records()
    stream.send(records)
    shown = stream.window()["estimates"]["wmm"]
    assert stream.snapshot().results.window.uncertainty.centre[0, 1] > 1 > shown["spam"] + 0.01
    assert accept(stream)["baselines"][0]["baseline"] == pytest.approx(shown)
    stream.restart()
    stream.send(records)
    assert (stream.state()["baseline"], stream.firing()) == (pytest.approx(shown), [])


def test_an_incident_expires_at_an_event_time_however_the_records_are_cut(model, tmp_path):
    records = [*traffic(eu=0.1, us=0.1, asia=0.5), *traffic(18_000, 1, eu=0.2, us=0.2)]
    records = [record | {"ts": START + i} for i, record in enumerate(records)]
    ends = set()
    for size in (250, len(records)):
        settings = {"window": {"size": 1500}, "segment_by": ["region"]}
        stream = Stored(model, tmp_path / f"s{size}", **settings)
        for start in range(0, len(records), size):
            stream.send(records[start : start + size])
        (incident,) = stream.state()["past_incidents"]
        assert (incident["ending"], incident["now"]) == ("expired", None)
        ends.add(incident["end"])
    (end,) = ends
    assert end.startswith("2025-01-01")


def test_a_segment_expires_at_the_same_window_however_far_time_moves_at_once(model, tmp_path):
    records = [x | {"ts": START} for x in traffic(eu=0.1, us=0.1, asia=0.5)]
    for minute in range(1, 20):
        records += [x | {"ts": START + 60 * minute} for x in traffic(300, minute, eu=0.2, us=0.2)]
    ends = []
    for minutes in (range(20, 51), [50]):
        settings = {"window": {"size": "1m", "lateness": "30m"}, "segment_by": ["region"]}
        stream = Stored(model, tmp_path / f"s{len(minutes)}", **settings)
        stream.send([*records, *(records[-1] | {"ts": START + 60 * x} for x in minutes)])
        ends += [(x["ending"], x["end"]) for x in stream.state()["past_incidents"]]
    assert ends == 2 * [("expired", "2025-01-01T00:11:00Z")]


@pytest.mark.parametrize("ending", ["recovered", "accepted", "expired", "reset"])
def test_the_history_and_the_log_say_how_it_ended(stream, caplog, ending):
    stream.send(traffic(eu=0.1, us=0.1, asia=0.5))
    if ending == "recovered":
        stream.send(traffic(seed=1, eu=0.2, us=0.2, asia=0.2))
    elif ending == "accepted":
        accept(stream)
    elif ending == "expired":
        stream.send(traffic(18_000, 1, eu=0.2, us=0.2))
    else:
        stream.reset()
    stream.restart()
    assert (stream.state()["incidents"], endings(stream)) == ([], [ending])
    view = stream.view()
    assert view["incidents"][0]["text"].startswith("“spam” was up in asia")
    assert {event["kind"] for event in view["events"]} == {"shift", ending}
    logged = [x for x in caplog.records if x.fields["event"] in ("alert_cleared", "incident_ended")]
    assert {x.fields["ending"] for x in logged} == {ending}
    assert all(ending in x.getMessage() for x in logged)


def test_a_multi_label_streams_cards_lead_with_the_label_that_moved(labels_model):
    stream = Stored(labels_model, window={"size": 3000})
    frame = topics.topics(3000, topics.SHARES | {"threat": 0.4}, seed=1).filter(like="score_")
    stream.send(frame.to_json(orient="records", lines=True))
    assert Screens(stream).disagreements() == []
    assert [card["title"].count("“threat”") for card in stream.view()["cards"]] == [1, 1, 0]
    assert accept(stream, force=True)["remaining"] == []


def test_the_screens_agree_while_three_classes_and_their_segments_wander(tmp_path):
    usual = np.array([0.6, 0.3, 0.1])
    monitor.fit(pd.DataFrame(draw(5000, usual, separation=3).table()), tmp_path / "m")
    stream = Stored(tmp_path / "m", window={"size": 1200, "step": 600}, segment_by=["region"])
    screens = Screens(stream)
    rng = np.random.default_rng(0)
    for step in range(24):
        records = []
        for region in rng.choice(6, 2, replace=False).tolist():
            mix = rng.dirichlet(usual * (4 if step % 12 < 8 else 1000))
            data = draw(300, mix, int(rng.integers(1000)), separation=3)
            data.proba[:: 2 if step in (18, 19) else 999] = 1 / 3
            records += data.records("proba", region=[region] * 300)
        stream.send(records)
        stream.clock.wait(1)
        assert screens.disagreements() == [], step
    assert screens.incidents > 15
