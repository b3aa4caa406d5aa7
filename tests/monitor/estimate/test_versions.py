"""Several models in one stream: canaries and retraining."""

import shutil

import numpy as np
import pandas as pd
import pytest

import monitor
from harness.commands import cli
from harness.data import START, draw, write_csv
from harness.processes import Daemon
from harness.sessions import Stored
from harness.streams import Driver

BIASES = {"v1": 0.0, "v2": 2.5}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    for seed, (name, bias) in enumerate(BIASES.items()):
        monitor.fit(pd.DataFrame(draw(5000, seed=seed, bias=bias).table()), folder / name)
    return {name: folder / name for name in BIASES}


def rollout(share):
    """The second version goes from 5% of the records to all of them."""
    parts = []
    for i, new in enumerate([0.05] * 4 + [0.25, 0.5, 0.5, 0.75] + [1] * 4):
        mix = (1 - share(i), share(i))
        a, b = (pd.DataFrame(draw(3000, mix, 10 + i, bias=x).table()) for x in BIASES.values())
        is_new = np.random.default_rng(i).random(3000) < new
        parts.append(
            a.mask(pd.Series(is_new), b, axis=0).assign(model_version=np.where(is_new, "v2", "v1"))
        )
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("baseline", ["reference", "learn"])
def test_a_rollout_on_a_constant_truth_is_quiet_and_a_real_shift_pages(models, baseline):
    log = rollout(lambda _: 0.2)
    windows = monitor.replay(log, models, 3000, step=1000, baseline=baseline).windows
    held = []
    for window in windows:
        lower, upper = window["intervals"]["blend"]["spam"]
        held.append(lower <= (log.label[window["start"] : window["end"]] == "spam").mean() <= upper)
        assert window["alerts"] == []
    assert np.mean(held) > 0.9
    canary = windows[0]["versions"]["v2"]
    assert canary["traffic"] == pytest.approx(0.05, abs=0.01)
    assert canary["interval"]["spam"][0] < 0.2 < canary["interval"]["spam"][1]
    assert list(windows[-1]["versions"]) == ["v2"]

    windows = monitor.replay(
        rollout(lambda i: 0.2 + 0.15 * (i >= 5)), models, 3000, baseline=baseline
    ).windows
    assert [any(a["kind"] == "shift" for a in w["alerts"]) for w in windows] == [False] * 5 + [
        True
    ] * 7


def test_a_broken_canary_is_an_anomaly_until_it_is_rolled_back(models):
    log = rollout(lambda _: 0.2)[:24_000]
    log.loc[
        (log.index >= 12_000) & (log.index % 3 == 0) & (log.model_version == "v2"),
        ["proba_ham", "proba_spam"],
    ] = 0.5
    log = log[(log.index < 15_000) | (log.model_version == "v1")]
    windows = monitor.replay(log, models, 3000).windows
    found = [[a["message"] for a in w["alerts"] if a["kind"] == "anomaly"] for w in windows[:6]]
    assert [len(messages) for messages in found] == [0, 0, 0, 0, 1, 0]
    assert "of version 'v2'" in found[4][0]


def test_a_canary_that_was_never_well_is_an_anomaly_too(models):
    log = rollout(lambda _: 0.2)[:24_000]
    log = log[(log.index >= 12_000) | (log.model_version == "v1")].copy()
    log.loc[log.model_version == "v2", ["proba_ham", "proba_spam"]] = 0.999, 0.001
    alerts = monitor.replay(log, models, 3000).windows[5]["alerts"]
    assert ["of version 'v2'" in a["message"] for a in alerts if a["kind"] == "anomaly"] == [True]


def test_records_clients_and_metrics_know_their_versions(tmp_path, models):
    stream = {"models": models, "window": {"size": "10s"}}
    with Daemon(tmp_path, {"s": stream}) as daemon:
        answer = daemon.post(
            [{"pred": "ham", "model_version": v, "ts": START} for v in ("v1", "v3", None)]
        )
        assert [error["reason"] for error in answer.json()["errors"]] == ["model_version"] * 2
        for name, bias in BIASES.items():
            with monitor.Client(daemon.url, "s", models[name]) as client:
                client.observe(draw(2000, (0.5, 0.5), 3, bias=bias).proba, ts=START + 1)
        daemon.post([{"pred": "ham", "model_version": "v1", "ts": START + 10}])
        assert daemon.value("version_traffic_ratio", version="v2") == pytest.approx(2000 / 4001)
        for name in BIASES:
            assert daemon.value(
                "version_estimate_ratio", version=name, class_="spam"
            ) == pytest.approx(0.5, abs=0.04)
    file = write_csv(tmp_path / "log", rollout(lambda _: 0.2)[:3000].to_dict("list"))
    options = [f"--model={name}={path}" for name, path in models.items()]
    assert list(
        cli("replay", file, *options, "--window=all", "--output=jsonl").windows[0]["versions"]
    ) == ["v1", "v2"]


def test_a_weeks_window_and_its_labels_come_through_a_retrain_and_a_restart(tmp_path, models):
    shutil.copy(models["v1"], path := tmp_path / "m")
    stream = Stored(path, tmp_path / "s", window={"size": "7d", "step": "1d"}, audit=True)
    labels = []
    for day in range(13):
        if day == 5:
            shutil.copy(models["v2"], path)
            stream.reload()
        data = draw(1000, (0.7, 0.3), day + 5, bias=BIASES["v2" if day >= 5 else "v1"])
        ids = [f"{day}/{i}" for i in range(1000)]
        stream.send(data.records("proba", ts=[START + 86_400 * day] * 1000, id=ids))
        labels += data.records("label", id=ids)[:20] if day < 5 else []
        stream.restart()
        if day == 7:
            assert stream.window()["estimates"]["blend"]["spam"] == pytest.approx(0.3, abs=0.02)
            assert stream.send(labels, kind="labels").outcomes == {"joined": 100}
            assert (stream.window()["method_records"]["audited"], stream.window()["evidence"]) == (
                100,
                "labels",
            )
        if day:
            assert (stream.window()["records"], stream.window().get("covers", 1)) == (
                1000 * min(day, 7),
                min(day / 7, 1),
            )
    assert stream.snapshot().counters.resets == 0
    assert len(stream.snapshot().plan.versions) == 1


def test_new_classes_start_afresh_and_the_window_says_what_it_covers(tmp_path, model):
    monitor.fit(pd.DataFrame(draw(900, (0.5, 0.3, 0.2)).table()), tmp_path / "three")
    stream = Stored(model, tmp_path / "s", window={"size": "7d", "step": "1d"})
    stream.send([{"pred": "ham", "ts": START + 86_400 * day} for day in range(10)])
    stream.restart(model=tmp_path / "three")
    stream.send([{"pred": "ham", "ts": START + 86_400 * day} for day in (10, 11)])
    assert (stream.window()["records"], stream.window()["covers"]) == (1, pytest.approx(1 / 7))


@pytest.mark.parametrize(("every", "matter"), [(1000, False), (5, True)])
def test_a_window_says_when_its_rejections_could_matter(model, every, matter):
    records = draw(4000, seed=1).records()
    for at in range(2000, 0, -every):
        records.insert(at - 1, {"proba": [7, 7]})
    first, second = Driver(model, 2000).feed(records, cuts=range(0, 4000, 11)).windows
    assert (first["rejected"], first["rejections_matter"]) == (2000 // every, matter)
    assert "rejected" not in second
