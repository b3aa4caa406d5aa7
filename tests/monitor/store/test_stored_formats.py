"""What earlier releases stored must open whole. These fixtures are never made again."""

import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from harness.commands import assert_same, cli, refusal
from harness.data import write_jsonl
from harness.processes import write_config
from harness.sessions import Stored
from monitor import InputError, replay
from monitor._model.model import load_model
from monitor._outputs.metrics.instruments import Instruments
from monitor._outputs.metrics.scraper import Scraper
from monitor._store.database import path_of

FIXTURES = Path(__file__).parents[2] / "fixtures"
MODEL = FIXTURES / "model-v1.model"
NOTES = json.loads((FIXTURES / "state-v1.json").read_text())
"""The stream's settings, and what it showed when it was stored."""


def without_labels(by_method):
    return {key: value for key, value in by_method.items() if key not in ("blend", "audited")}


def without_chances(entries):
    return [{key: x for key, x in entry.items() if key != "audit_probability"} for entry in entries]


def assert_estimates_kept(new, old):
    """The blend's model has changed, so those that build on it may move within their intervals."""
    assert_same(without_labels(new), without_labels(old))
    assert new.get("audited", {}) == pytest.approx(old.get("audited", {}), abs=0.03)


def assert_shown_as_before(new, old):
    """A closed period is as it was. What is solved anew differs by the blend's model."""
    if old.get("open") is False:
        assert_same({key: new[key] for key in old}, old)
        return
    kept = old.keys() - {"estimates", "intervals", "counts", "versions", "range", "quality"}
    assert_same({key: new[key] for key in kept}, {key: old[key] for key in kept})
    for key in old.keys() & {"estimates", "intervals"}:
        assert_same(without_labels(new[key]), without_labels(old[key]))
    for name, (lower, upper) in old.get("intervals", {}).get("blend", {}).items():
        assert lower <= new["estimates"]["blend"][name] <= upper


def numbers_in(message):
    """An alert is worded anew from its facts."""
    return re.findall(r"\d+(?:\.\d+)?", message)


def assert_alerts_kept(new, old):
    assert all(alert["since"] for alert in new)
    for alert, before in zip(new, old, strict=True):
        facts = {key: value for key, value in before.items() if key != "message"}
        assert_same({key: alert[key] for key in facts}, facts)
        assert numbers_in(alert["message"]) == numbers_in(before["message"])


def test_a_version_1_state_opens_and_goes_on(tmp_path):
    stream = Stored(
        MODEL, Path(shutil.copy(FIXTURES / "state-v1.sqlite", tmp_path)), **NOTES["settings"]
    )
    state = stream.state()
    assert (state["accepted"], state["rejected"]) == (1200, {"unknown_class": 1})
    for new, old in zip(state["windows"], NOTES["windows"], strict=True):
        assert_estimates_kept(new["estimates"], old["estimates"])
        assert_same(without_labels(new["intervals"]), without_labels(old["intervals"]))
        assert_same(
            [new[key] for key in ("segment", "baseline")], [old["segment"], old["baseline"]]
        )
        assert_alerts_kept(new["alerts"], old["alerts"])
    view = stream.view()
    assert (view["state"]["name"], len(view["series"]["end"]) > 1) == ("shift", True)
    assert b'finding="shift"' in b"".join(
        Scraper(Instruments().registry).page([stream.snapshot()], "")[0]
    )
    assert stream.send([{"pred": "ham"}], key="stored").status == 422
    assert stream.send([{"id": 1, "label": "ham"}], kind="labels").outcomes == {"joined": 1}
    assert stream.send((FIXTURES / "tally-v1.json").read_bytes(), kind="tallies").accepted == 600
    assert_estimates_kept(stream.window()["estimates"], NOTES["after_the_tallies"])


def test_a_version_2_state_opens_and_goes_on(tmp_path):
    notes = json.loads((FIXTURES / "state-v2.json").read_text())
    path = Path(shutil.copy(FIXTURES / "state-v2.sqlite", tmp_path))
    stream = Stored(FIXTURES / "model-v2.model", path, **notes["settings"])
    for new, old in zip(stream.state()["windows"], notes["windows"], strict=True):
        assert_estimates_kept(new["estimates"], old["estimates"])
        assert_same(
            [new[key] for key in ("records", "baseline")], [old["records"], old["baseline"]]
        )
    for new, old in zip(stream.periods(), notes["periods"], strict=True):
        kept = ("records", "weight", "labels", "chosen", "open") if old["open"] else old
        assert_same({key: new[key] for key in kept}, {key: old[key] for key in kept})
        assert_same(new["estimates"]["pcc"], old["estimates"]["pcc"])
    assert len(stream.labels()["labels"]) == 60
    assert stream.review()[:3] == notes["review"]
    assert stream.send([{"pred": "ham"}], key="stored").status == 422
    assert stream.send((FIXTURES / "tally-v2.json").read_bytes(), kind="tallies").accepted == 600
    assert_estimates_kept(stream.window()["estimates"], notes["after_the_tallies"])
    assert stream.send([notes["review"][0] | {"label": "ham"}], kind="labels").outcomes == {
        "joined": 1
    }
    revised = [period["revision"] for period in stream.periods() if not period["segment"]]
    assert sum(revised) == (notes["review"][0]["ts"] < "2025-01-03")


def test_a_version_3_state_opens_and_goes_on(tmp_path):
    notes = json.loads((FIXTURES / "state-v3.json").read_text())
    path = Path(shutil.copy(FIXTURES / "state-v3.sqlite", tmp_path))
    stream = Stored(FIXTURES / "model-v3.model", path, **notes["settings"])
    for new, old in zip(stream.state()["windows"], notes["windows"], strict=True):
        assert_shown_as_before(new, old)
    periods = stream.periods()
    for new, old in zip(periods, notes["periods"], strict=True):
        assert_shown_as_before(new, old)
    assert stream.labels()["labels"][:3] == notes["labels"]
    assert stream.review(reviewer="expert") == without_chances(notes["gold"])
    assert_same(stream.state()["reviewers"], notes["reviewers"])
    assert stream.review()[:3] == notes["review"]
    assert stream.send([{"pred": "ham"}], key="stored").status == 422
    answer = stream.send([notes["review"][0] | {"label": "ham"}], kind="labels")
    assert answer.outcomes == {"joined": 1}


def test_a_model_of_version_4_keeps_its_buckets():
    scores = [0.01] * 60 + [0.5] * 20 + [0.51] * 10 + [1.0] * 10
    (window,) = replay([{"score": x} for x in scores], FIXTURES / "model-v4.model", "all").windows
    spam = {method: window["estimates"][method]["spam"] for method in ("cc", "pcc", "wmm")}
    assert spam == pytest.approx({"cc": 0.2, "pcc": 0.230163478, "wmm": 0.146347601})


def test_a_damaged_or_newer_model_is_refused_and_never_overwritten(tmp_path):
    with zipfile.ZipFile(MODEL) as old, zipfile.ZipFile(tmp_path / "newer", "w") as new:
        new.writestr("model.json", json.dumps(json.loads(old.read("model.json")) | {"version": 99}))
    content = MODEL.read_bytes()
    (tmp_path / "short").write_bytes(content[:-500])
    (tmp_path / "flipped").write_bytes(content[:200] + b"\0\0\0\0" + content[204:])
    reference = write_jsonl(tmp_path / "r", [{"label": i % 2, "pred": i % 2} for i in range(9)])
    for name, words in (("newer", "newer release"), ("short", "cut short"), ("flipped", "damaged")):
        before = (path := tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=words):
            load_model(path)
        assert "left as it is" in refusal("fit", reference, "-o", path)
        assert path.read_bytes() == before


def test_the_labels_in_a_version_1_state_can_be_refitted_on(tmp_path):
    (tmp_path / "state").mkdir()
    path = Path(shutil.copy(FIXTURES / "state-v1.sqlite", path_of(tmp_path / "state", "s")))
    with closing(sqlite3.connect(path)) as db:
        (labels,) = db.execute("select count(*) from labelled").fetchone()
    config = write_config(tmp_path, {"s": NOTES["settings"] | {"model": MODEL}}, state_dir="state")
    before = path.read_bytes()
    cli("refit", config, "-o", tmp_path / "m")
    assert sum(load_model(tmp_path / "m").counts) == labels
    assert path.read_bytes() == before


def test_a_version_1_stream_with_the_usual_methods_goes_on_with_the_blend(tmp_path):
    """Its methods need the same tallies as all those that it was stored with."""
    settings = NOTES["settings"] | {"methods": [*NOTES["settings"]["methods"], "blend"]}
    stream = Stored(MODEL, Path(shutil.copy(FIXTURES / "state-v1.sqlite", tmp_path)), **settings)
    for new, old in zip(stream.state()["windows"], NOTES["windows"], strict=True):
        evidence = "labels" if "audited" in old["estimates"] else "scores"
        assert (new["primary"], new["evidence"]) == ("blend", evidence)
        assert_same(new["baseline"], old["baseline"])
        assert_alerts_kept(new["alerts"], old["alerts"])
    assert stream.snapshot().counters.resets == 0


def test_labels_that_waited_in_a_version_2_state_find_their_records(tmp_path):
    notes = json.loads((FIXTURES / "state-v2.json").read_text())
    path = Path(shutil.copy(FIXTURES / "state-v2.sqlite", tmp_path))
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("insert into waiting values (null, 'early', ?, 1, 4.0)", [1 << 62])
    stream = Stored(FIXTURES / "model-v2.model", path, **notes["settings"])
    record = {"id": "early", "pred": "ham", "amount": 1, "ts": "2025-02-01T00:00:00Z"}
    assert stream.send([record]).accepted == 1
    row = stream.labels()["labels"][-1]
    assert (row["id"], row["label"], row["audit_probability"]) == ("early", "spam", 0.25)


def test_a_multi_label_state_of_version_3_opens_and_goes_on(tmp_path):
    notes = json.loads((FIXTURES / "state-v3-labels.json").read_text())
    path = Path(shutil.copy(FIXTURES / "state-v3-labels.sqlite", tmp_path))
    stream = Stored(FIXTURES / "model-v3-labels.model", path, **notes["settings"])
    shown = [*stream.state()["windows"], *stream.periods()]
    for new, old in zip(shown, notes["shown"], strict=True):
        assert_shown_as_before(new, old)
    for new, old in zip(stream.labels()["labels"], notes["labels"], strict=False):
        assert new | {"votes": {name: new["votes"][name] for name in old["votes"]}} == old
    assert stream.send((FIXTURES / "tally-v3.json").read_bytes(), kind="tallies").accepted == 300
    assert_estimates_kept(stream.window()["estimates"], notes["after_the_tallies"])


@pytest.mark.parametrize("name", ["state-v3-sink", "state-v4"])
def test_a_state_with_two_models_and_a_sink_opens_and_goes_on(tmp_path, name):
    notes = json.loads((FIXTURES / f"{name}.json").read_text())
    path = Path(shutil.copy(FIXTURES / f"{name}.sqlite", tmp_path))
    models = dict.fromkeys("ab", FIXTURES / "model-v3.model")
    stream = Stored(None, path, models=models, **notes["settings"])
    shown = [*stream.state()["windows"], *stream.periods()]
    for new, old in zip(shown, [*notes["windows"], *notes["periods"]], strict=True):
        assert_shown_as_before(new, old)
    assert stream.labels()["labels"][:3] == notes["labels"]
    assert stream.review() == notes["review"]
    assert stream.review(reviewer="expert") == without_chances(notes["gold"])
    unwritten = [row for window in stream.session.outbox.through(10**9) for row in window.rows]
    assert_same(unwritten, notes["unwritten"])
    assert stream.send([{"pred": "ham"}], key="stored").status == 422
    record = {"id": "early", "pred": "ham", "amount": 1, "ts": "2025-01-04", "model_version": "a"}
    stream.send([record])
    assert stream.labels()["labels"][-1]["id"] == "early"
