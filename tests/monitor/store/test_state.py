import json
import re
import resource
import sqlite3
from collections import deque
from contextlib import closing
from dataclasses import is_dataclass

import msgspec
import numpy as np
import pytest

from harness.commands import assert_same, cli, refusal
from harness.data import START, draw, jsonl, write_csv
from harness.processes import Daemon, until, write_config
from harness.sessions import Stored
from monitor import InputError
from monitor._base.errors import Refusal
from monitor._outputs.documents import period_documents
from monitor._outputs.label_export import export_document
from monitor._periods.calendar import days_between
from monitor._periods.comparing import compare
from monitor._plan.layout import Stretch
from monitor._plan.plan import Plan, Version
from monitor._store import retries

WINDOW = {"size": 2000, "step": 500}
SHIFTED = draw(4000, (0.4, 0.6), seed=5).records("proba", region=["eu", "us"] * 2000)


@pytest.fixture(scope="module")
def refitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("refitted")
    cli("fit", write_csv(folder / "r.csv", draw(4000, seed=9).table()), "-o", folder / "m")
    return folder / "m"


# What a restart may forget: things of the wall clock, remembered results, and notes of what is
# still to be written.
TRANSIENT = {
    "_last",
    "_evidence",
    "_of_fields",
    "_usual",
    "_is_starting",
    "_slowest",
    "_looks_left",
    "_schema",
    "_live",
    "changed",
    "settlings",
    "_edits",
    "_settled",
    "_results",
    "solved",
    "latest",
    "_figures",
    "_runs",
    "_likelihoods",
    "_posteriors",
    "_recalls",
    "_portions",
    "_tolerated",
    "_owed",
    "index",
    "_index",
    "changes",
}


def contents(value, seen):
    """All that our objects hold, however deep, whether or not they declare it as state.
    A part that several others hold is given once."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        return {getattr(key, "key", key): contents(item, seen) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return [contents(item, seen) for item in value]
    if isinstance(value, Plan | Version | Stretch | str) or not type(value).__module__.startswith(
        "monitor._"
    ):
        return value if isinstance(value, int | float | str | set) else None
    if hasattr(value, "__dict__") and not is_dataclass(value):
        if id(value) in seen:
            return "as above"
        seen.add(id(value))
    names = getattr(value, "__struct_fields__", None) or vars(value)
    return {name: contents(getattr(value, name), seen) for name in sorted(set(names) - TRANSIENT)}


def without_percentages(view):
    """In a sentence, 20.95% rounds either way. The numbers behind it are compared as numbers."""
    return json.loads(re.sub(r"[\d.]+%", "%", msgspec.json.encode(view).decode()))


@pytest.mark.parametrize(
    "settings",
    [
        {"window": WINDOW, "alerts": {"baseline": "learn", "learn_windows": 2}},
        {"window": WINDOW, "alerts": {"baseline": "learn", "catch": 0.1}},
        {"window": WINDOW, "audit": {"review": {"budget": 50, "per": "1m"}}, "periods": ["day"]},
        pytest.param(
            {"window": WINDOW | {"step": 100}, "alerts": {"detector": "adwin"}, "audit": True},
            marks=pytest.mark.long,
        ),
        {
            "window": {"size": "20s", "step": "5s", "lateness": "3s"},
            "segment_by": ["region"],
            "max_segments": 3,
            "audit": True,
            "alerts": {"method": "audited"},
        },
    ],
)
@pytest.mark.parametrize("interrupt", ["restart", pytest.param("reload", marks=pytest.mark.long)])
def test_an_interruption_at_any_point_changes_nothing(tmp_path, model, settings, interrupt):
    calm = Stored(model, **settings)
    shaken = Stored(model, tmp_path / "s" if interrupt == "restart" else None, **settings)
    rng = np.random.default_rng(0)
    kinds = set()
    for i in range(14):
        data = draw(1013, (0.8, 0.2) if i < 8 else (0.4, 0.6), seed=i)
        data.proba[:: 2 if i > 11 else 999] = 0.5
        ts = (START + 10 * i + np.linspace(0, 10, 1013) - 4 * rng.random(1013)).tolist()
        records = data.records("proba", "label", ts=ts, region=rng.integers(5, size=1013).tolist())
        for stream in (calm, shaken):
            stream.send(records)
        live = contents(shaken.pipeline, set())
        getattr(shaken, interrupt)()
        assert_same(contents(shaken.pipeline, set()), live)
        views = [stream.view() for stream in (calm, shaken)]
        for view in views:
            view["rejections"] = [rejection["record"] for rejection in view["rejections"]]
        assert_same(*map(without_percentages, views))
        assert_same(*(without_percentages(x.state()["windows"]) for x in (shaken, calm)))
        assert_same(shaken.snapshot().results.trend, calm.snapshot().results.trend)
        kinds |= {alert["kind"] for alert in calm.state()["alerts"]}
    assert kinds == {"shift", "change", "misfit", "anomaly"}


@pytest.mark.parametrize(
    "change",
    [
        {"window": {"size": 4000, "step": 500}},
        {"segment_by": ["region"]},
        {"methods": ["cc"]},
    ],
)
def test_a_new_window_starts_afresh_and_says_so(tmp_path, model, change, caplog):
    stream = Stored(model, tmp_path / "s", window=WINDOW)
    stream.send(SHIFTED, key="a")
    stream.restart(**change)
    assert "start afresh" in caplog.text
    state = stream.state()
    assert (state["windows"], state["alerts"], state["accepted"]) == ([], [], 4000)
    assert stream.send(SHIFTED, key="a").duplicate
    stream.send(draw(4000, seed=2).records())
    assert stream.window()["end"] == 4000
    assert stream.window()["estimates"]["cc"]["spam"] < 0.3
    stream.restart()
    assert stream.snapshot().counters.resets == 1


def test_other_settings_keep_the_windows(tmp_path, model):
    stream = Stored(model, tmp_path / "s", window=WINDOW, segment_by=["region"], max_segments=2)
    stream.send(SHIFTED)
    before = stream.window()["estimates"]
    stream.restart(max_segments=5, confidence=0.9, alerts={"kinds": ["misfit"]})
    assert_same(stream.window()["estimates"], before)
    assert stream.firing() == []


def test_an_accepted_baseline_clears_the_shift_and_outlives_the_model(tmp_path, model, refitted):
    stream = Stored(model, tmp_path / "s", window=WINDOW, segment_by=["region"])
    with pytest.raises(Refusal, match="no current window"):
        stream.accept(force=False)
    stream.send(SHIFTED)
    assert len(stream.firing()) == 6
    stream.accept(region="eu", force=False)
    assert len(stream.firing()) == 4
    stream.accept(force=False)
    accepted = [window["baseline"] for window in stream.state()["windows"]]
    assert accepted[0]["spam"] == pytest.approx(0.6, abs=0.04)
    for change in ({}, {"model": refitted}):
        stream.restart(**change)
        stream.restart()
        stream.send(SHIFTED)
        assert stream.firing() == []
        assert_same([window["baseline"] for window in stream.state()["windows"]], accepted)
    stream.reset()
    stream.send(SHIFTED)
    assert len(stream.firing()) == 6


def test_a_new_baseline_in_the_config_replaces_an_accepted_one(model):
    stream = Stored(model, window=WINDOW)
    stream.send(SHIFTED)
    stream.accept(force=False)
    stream.reload(alerts={"baseline": {"ham": 0.9, "spam": 0.1}})
    assert stream.state()["baseline"]["spam"] == pytest.approx(0.1)


def test_a_mix_is_accepted_during_a_misfit_only_by_force(model):
    stream = Stored(model, window=WINDOW)
    stream.send([{"proba": [0.5, 0.5]}] * 2000)
    with pytest.raises(Refusal, match="misfit is firing"):
        stream.accept(force=False)
    assert stream.accept(force=True)["baselines"]


def test_another_model_version_is_rejected_under_its_own_reason(model):
    stream = Stored(model, model_version=3)
    stream.send([{"pred": "ham", "model_version": v} for v in (3, "3", "4", None)])
    assert (stream.state()["accepted"], stream.state()["rejected"]) == (3, {"model_version": 1})


def test_a_key_counts_once_within_its_horizon(model, monkeypatch):
    stream = Stored(model)
    first, again = (stream.send([{"pred": "ham"}, {}], key="a") for _ in range(2))
    assert (again.accepted, again.errors, again.duplicate) == (1, first.errors, True)
    assert stream.send([{"pred": "spam"}], key="a").status == 422
    monkeypatch.setattr(retries, "MOST_KEYS", 10)
    for key in range(1000):
        stream.send([{"pred": "ham"}], key=str(key))
    assert stream.send([{"pred": "ham"}], key="999").duplicate
    assert not stream.send([{"pred": "ham"}], key="0").duplicate


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: b"something else" * 100,
        lambda content: content[:4096] + b"\xff" * 8192 + content[12288:],
        lambda content: content.replace(b"leaping", b"leaking"),
        lambda content: content.replace(b"<f8", b"<i8"),
    ],
)
def test_a_damaged_state_is_refused_and_left_as_it_is(tmp_path, model, damage):
    stream = Stored(model, path := tmp_path / "s", window=WINDOW)
    stream.send(SHIFTED)
    stream.session.close()
    path.write_bytes(content := damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"damaged or cut short.*left as it is"):
        stream.restart()
    assert path.read_bytes() == content


def test_a_state_from_a_newer_release_is_refused(tmp_path, model):
    Stored(model, path := tmp_path / "s").session.close()
    with closing(sqlite3.connect(path)) as db:
        db.execute("pragma user_version = 99")
    content = path.read_bytes()
    with pytest.raises(InputError, match="version 99, from a newer release"):
        Stored(model, path)
    assert path.read_bytes() == content


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_stops_acknowledgements_until_there_is_room(tmp_path, model):
    streams = {
        "http": {"model": model, "window": WINDOW},
        "log": {"model": model, "window": WINDOW, "source": {"type": "file", "path": "log"}},
    }
    with Daemon(tmp_path, streams, state_dir="state") as daemon:
        second = write_config(tmp_path, streams, state_dir="state")
        assert "another daemon is using the state_dir" in refusal("run", second)
        daemon.post(SHIFTED)
        before = daemon.state()["windows"]
        # No file can grow past this, which a write sees just as it sees a full disk.
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (20_000, -1))
        (tmp_path / "log").write_text(jsonl(SHIFTED))
        answer = daemon.post(SHIFTED)
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "1")
        until(lambda: daemon.value("state_writable", stream="log") == 0)
        assert "http: the state cannot be stored" in daemon.get("/-/ready").text
        assert daemon.get("/-/ready").status_code == 503
        assert daemon.get("/-/healthy").status_code == 200
        assert (daemon.state()["windows"], daemon.value("records_total", stream="log")) == (
            before,
            0,
        )
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
        until(lambda: daemon.get("/-/ready").status_code == 200)
        assert daemon.post(SHIFTED).status_code == 200
        assert (daemon.state()["accepted"], daemon.state("log")["accepted"]) == (8000, 4000)
        assert_same(daemon.state("log")["windows"][0]["estimates"], before[0]["estimates"])


def test_reading_changes_nothing(model):
    reviewers = {"judge": {}, "other": {}, "expert": {"gold": True, "budget": 30}}
    audit = {"review": {"budget": 100}, "reviewers": reviewers}
    stream = Stored(model, window={"size": "6h"}, audit=audit, periods=["day"])
    times = (START + 100 * np.arange(3000)).tolist()
    stream.send(draw(3000, (0.4, 0.6)).records("proba", id=list(range(3000)), ts=times))
    verdicts = [{"id": x["id"], "label": "ham", "reviewer": "judge"} for x in stream.review()]
    stream.send(verdicts, kind="labels")
    stream.clock.wait(90 * 86_400)  # after which a tick would make periods final
    pipeline = stream.session.pipeline
    before = contents(pipeline, set())
    writes = stream.session._db.total_changes

    assert pipeline.snapshot().results.firing
    assert pipeline.review("expert") == []
    assert period_documents(pipeline.periods())
    assert export_document(pipeline.label_export(days_between(None, None)))["labels"]
    sides = [{"from": f"2025-01-0{day}", "to": f"2025-01-0{day + 1}"} for day in (1, 2)]
    compare(pipeline.periods(with_old_models=True), *sides, None)

    assert_same(contents(pipeline, set()), before)
    assert stream.session._db.total_changes == writes
    assert pipeline.expiry.is_due()
