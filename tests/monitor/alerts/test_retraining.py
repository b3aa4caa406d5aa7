"""Alerts through refits and new versions, and what is said of them beforehand and afterwards."""

import json

import numpy as np
import pandas as pd
import pytest

import monitor
from harness.commands import cli, refusal
from harness.data import draw, write_csv, write_jsonl
from harness.processes import write_config
from harness.sessions import Stored


def records(n, share, seed=1, bias=0.0, **columns):
    data = draw(n, (1 - share, share), seed, bias=bias)
    return data.records("proba", **{name: [value] * n for name, value in columns.items()})


def fitted(path, share, n=4000, **options):
    monitor.fit(pd.DataFrame(draw(n, (1 - share, share), seed=7, **options).table()), path)
    return path


def stream_of(model, tmp_path, **settings):
    return Stored(model, tmp_path / "s", window={"size": 3000}, **settings)


def incidents(stream):
    return [(x["kind"], x["version"]) for x in stream.state()["incidents"]]


@pytest.mark.parametrize("change", [{}, {"window": {"size": 1500}}])
def test_a_refit_leaves_the_baseline_and_only_undo_takes_its_mix(model, tmp_path, change):
    stream = stream_of(model, tmp_path)
    stream.send(records(3000, 0.2))
    before = stream.state()["baseline"]
    stream.restart(model=fitted(tmp_path / "new", 0.4), **change)
    stream.send(records(3000, 0.4, seed=2))
    assert stream.state()["baseline"] == before
    assert incidents(stream) == [("shift", None)]
    stream.reset()
    assert stream.state()["baseline"]["spam"] == pytest.approx(0.4, abs=0.02)


def test_a_refit_ends_no_incident(model, tmp_path):
    stream = stream_of(model, tmp_path)
    stream.send(records(3000, 0.4))
    (before,) = stream.state()["incidents"]
    stream.restart(model=fitted(tmp_path / "new", 0.4))
    stream.send(records(6000, 0.4, seed=2))
    state = stream.state()
    assert ([x["start"] for x in state["incidents"]], state["past_incidents"]) == (
        [before["start"]],
        [],
    )


def test_a_move_just_after_a_refit_is_not_blamed_on_the_model(model, tmp_path):
    stream = Stored(model, tmp_path / "s", window={"size": 4000, "step": 1000})
    stream.send(records(4000, 0.2))
    stream.restart(model=fitted(tmp_path / "new", 0.2))
    stream.send(records(2000, 0.7, seed=2))
    assert incidents(stream) == [("shift", None)]


def test_a_model_that_has_seen_no_record_leaves_no_baseline(model, tmp_path):
    stream = stream_of(model, tmp_path)
    stream.restart(model=fitted(tmp_path / "new", 0.4))
    assert stream.state()["baseline"]["spam"] == pytest.approx(0.4, abs=0.02)


def test_a_version_without_a_model_is_named_until_it_has_one(model, tmp_path):
    stream = stream_of(model, tmp_path)
    stream.send(records(6000, 0.2, model_version="v1"))
    stream.send(records(6000, 0.2, seed=2, bias=2.0, model_version="v2"))
    stream.restart()
    assert incidents(stream) == [("anomaly", "v2")]
    assert {x["kind"] for x in stream.state()["alerts"]} <= {"anomaly", "misfit"}
    stream.restart(model=fitted(tmp_path / "new", 0.2, bias=2.0))
    stream.send(records(6000, 0.2, seed=3, bias=2.0, model_version="v2"))
    assert incidents(stream) == []
    stream.send(records(3000, 0.45, seed=4, bias=2.0, model_version="v2"))
    assert incidents(stream) == [("shift", None)]


def test_a_new_name_alone_pages_nobody_and_a_few_strays_hide_no_move(model, tmp_path):
    stream = stream_of(model, tmp_path)
    stream.send(records(6000, 0.2, model_version="v1"))
    stream.send(records(6000, 0.2, seed=2, model_version="v2"))
    assert stream.state()["past_incidents"] == incidents(stream) == []
    stream.send(records(2950, 0.45, 3, model_version="v1") + records(50, 0.45, model_version="v3"))
    assert incidents(stream) == [("shift", None)]


def test_the_streams_own_past_shows_a_move_that_a_small_reference_hides(tmp_path):
    model = fitted(tmp_path / "m", 0.2, n=150)
    moved = records(40_000, 0.3, seed=2)
    assert monitor.replay(records(20_000, 0.2) + moved, model, 10_000).pages == 1
    assert monitor.replay(moved, model, 10_000).pages == 0


def test_one_of_two_classes_follows_the_others_settings(tmp_path):
    model = fitted(tmp_path / "m", 0.02, n=20_000, separation=4)
    tripled = draw(30_000, (0.94, 0.06), 1, separation=4).records("proba")
    assert monitor.replay(tripled, model, 10_000).pages == 1
    for spam in ({"tolerance": 0.1}, {"direction": "down"}):
        assert monitor.replay(tripled, model, 10_000, alerts={"classes": {"spam": spam}}).pages == 0


@pytest.mark.parametrize(("steps", "pages"), [(1, 1), (20, 0)])
def test_sureness_that_fades_pages_only_if_it_goes_at_once(tmp_path, steps, pages):
    model = fitted(tmp_path / "m", 0.2, separation=2.5)
    powers = np.repeat(0.4 ** np.minimum(np.arange(-2, 24).clip(0) / steps, 1), 1000)
    proba = draw(len(powers), seed=1, separation=2.5).proba ** powers[:, None]
    frame = pd.DataFrame(
        proba / proba.sum(axis=1, keepdims=True), columns=["proba_ham", "proba_spam"]
    )
    assert [x["kind"] for x in monitor.replay(frame, model, 1000).incidents] == ["anomaly"] * pages


def test_a_replay_and_a_daemon_page_alike_on_records_without_times(model):
    sent = records(6000, 0.2) + records(20_000, 0.27, seed=2)
    stream = Stored(model, window={"size": 1000, "step": 100})
    for at in range(0, len(sent), 1000):
        stream.send(sent[at : at + 1000])
        stream.clock.wait(0.01)
    (incident,) = monitor.replay(sent, model, 1000, step=100).incidents
    assert {x["since"] for x in stream.state()["alerts"] if x["kind"] == "shift"} == {
        incident["start"]
    }


def test_replay_ends_with_its_incidents_and_tells_of_a_move_once(model, tmp_path):
    sent = (
        records(3000, 0.2) + records(3000, 0.5, 2) + records(3000, 0.2, 3) + records(3000, 0.5, 4)
    )
    log = write_jsonl(tmp_path / "log.json", sent)
    command = ("replay", log, "--model", model, "--window", 3000, "--summary")
    result = cli(*command, tmp_path / "s.json")
    assert "would have sent 2 pages" in result.err
    assert (result.out.count("shift up"), result.out.count("shift down")) == (2, 0)
    summary = json.loads((tmp_path / "s.json").read_text())
    spans = [(x["start"], x["end"], x["ending"]) for x in summary["incidents"]]
    assert (summary["pages"], spans) == (2, [(6000, 9000, "recovered"), (12_000, None, None)])
    cli(*command, tmp_path / "s.json")
    assert "is not a summary" in refusal(*command, log)


def test_a_coin_flip_is_called_useless_and_fails_a_strict_check(tmp_path):
    reference = write_csv(tmp_path / "r.csv", draw(4000, separation=0.01).table())
    result = cli("fit", reference, "-o", tmp_path / "m")
    assert "too weak to be of use" in result.err
    assert "would help" not in result.out
    config = write_config(tmp_path, {"s": {"model": tmp_path / "m", "window": {"size": 10_000}}})
    assert "--strict" in refusal("check", config, "--strict")


def test_labels_overrule_the_scores_of_a_classifier_that_has_got_worse(model):
    held = []
    for seed in range(8):
        data = draw(20_000, (0.7, 0.3), seed + 50)
        disguised = (data.labels == 1) & (np.arange(20_000) % 3 == 0)
        data.proba[disguised] = draw(disguised.sum(), (1, 0), seed + 10).proba
        windows = monitor.replay(
            pd.DataFrame(data.table()), model, 2000, audit=0.03, seed=seed
        ).windows
        bounds = np.array([window["intervals"]["blend"]["spam"] for window in windows])
        truth = data.labels.reshape(-1, 2000).mean(axis=1)
        held.append((bounds[:, 0] <= truth) & (truth <= bounds[:, 1]))
    assert np.mean(held) > 0.87


@pytest.mark.parametrize("alerts", [{"tolerance": 0.4}, {"direction": "none"}])
def test_an_incident_that_new_settings_end_has_not_recovered(model, tmp_path, alerts):
    stream = stream_of(model, tmp_path)
    stream.send(records(3000, 0.35))
    stream.restart(alerts=alerts)
    stream.send(records(3000, 0.35, seed=2))
    assert [x["ending"] for x in stream.state()["past_incidents"]] == ["reset"]


def test_a_new_references_own_error_ends_no_incident_and_a_return_does(model, tmp_path):
    stream = stream_of(model, tmp_path)
    stream.send(records(9000, 0.2) + records(6000, 0.3, seed=2))
    stream.restart(model=fitted(tmp_path / "new", 0.2, n=200, bias=0.9))
    stream.send(records(15_000, 0.3, seed=3))
    assert (incidents(stream), stream.state()["past_incidents"]) == ([("shift", None)], [])
    stream.send(records(9000, 0.2, seed=4))
    assert incidents(stream) == []


@pytest.mark.parametrize("first", [{}, {"model_version": "v1"}])
def test_a_version_stays_unknown_through_new_windows_until_it_has_proved_harmless(
    model, tmp_path, first
):
    stream = stream_of(model, tmp_path)
    stream.send(records(6000, 0.2, **first))
    stream.restart(window={"size": 2000})
    stream.send(records(4000, 0.2, seed=2, bias=2.0, model_version="v2"))
    assert incidents(stream) == [("anomaly", "v2")]
    stream.send(records(12_000, 0.2, seed=3, model_version="v3"))
    stream.send(records(2000, 0.45, seed=4, model_version="v3"))
    assert incidents(stream) == [("shift", None)]
