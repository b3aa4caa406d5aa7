"""A stream that starts with classes and no model."""

import numpy as np
import pandas as pd
import pytest
import yaml

import monitor
from harness.auditor import recomputed
from harness.commands import cli, refusal
from harness.posts import answers, holds, posts, public
from harness.processes import write_config
from harness.sessions import Stored
from monitor import InputError, Stream
from monitor._plan.options import plan_from_options

CLASSES = ["ham", "spam"]


def test_it_shows_raw_scores_until_labels_come_and_then_learns_from_them():
    frame = posts(7, 2000, share=0.04)
    stream = Stream(None, "1d", classes=CLASSES, review={"budget": 200}, periods=["week"])
    stream.feed(public(frame[:2000]))
    (week,) = stream.periods()
    assert (week["evidence"], week["primary"], week["intervals"]) == ("uncorrected", "pcc", {})
    assert week["estimates"]["pcc"]["spam"] == pytest.approx(frame.proba_spam[:2000].mean())
    for day in range(1, 8):
        stream.label(answers(frame, "truth", ids=stream.review()))
        if day < 7:
            (window,) = stream.feed(public(frame[frame.day == day]))
            assert window["evidence"] == "labels"
    (week,) = stream.periods()
    bounds = week["intervals"]["audited"]
    assert holds(bounds, frame)
    assert np.ptp(bounds["spam"]) < 0.8 * 2 * 1.96 * (0.04 * 0.96 / week["labels"]) ** 0.5
    share, *ends = recomputed(week, week, stream.labels()["labels"], "spam")
    assert [share, *ends] == pytest.approx([week["estimates"]["audited"]["spam"], *bounds["spam"]])
    assert "2025-01-06" in week["labelling"]["lines"]


def test_labels_that_start_or_stop_are_no_shift_but_a_real_move_is():
    calm = posts(40, 500, share=0.05)
    moved = posts(46, 500, share=0.3, seed=5)[len(calm) :]
    frame = pd.concat([calm, moved])
    is_labelled = (frame.day.between(6, 14) | (frame.day > 30)) & (np.arange(len(frame)) % 3 == 0)
    log = pd.DataFrame(public(frame.assign(label=frame.truth.where(is_labelled))))
    windows = monitor.replay(log, None, "1d", classes=CLASSES, audit=True).windows
    assert [windows[day]["evidence"] for day in (3, 10, 29)] == [
        "uncorrected",
        "labels",
        "uncorrected",
    ]
    assert [day for day, window in enumerate(windows) if window["alerts"]] == list(range(40, 46))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_its_history_survives_the_first_model(tmp_path):
    frame = posts(5)
    settings = {"classes": CLASSES, "window": {"size": "2d", "step": "1d", "max_age": "3650d"}}
    settings |= {"audit": {"review": {"budget": 150}}, "periods": ["day", "week"]}
    (tmp_path / "state").mkdir()
    stream = Stored(None, tmp_path / "state" / "s.sqlite", **settings)
    stream.send(public(frame[frame.day < 4]))
    assert stream.state()["refit"] == {"ready": False, "labels": {"ham": 0, "spam": 0}}
    assert "No model yet" in str(stream.view()["notices"])
    stream.send(answers(frame, "truth", ids=stream.review()[:-5]), kind="labels")
    assert stream.state()["refit"]["ready"]
    before = [x for x in stream.periods() if not x["open"]]
    queue = stream.review()
    cli("refit", write_config(tmp_path, {"s": settings}, state_dir="state"), "-o", tmp_path / "m")
    stream.restart(model=tmp_path / "m")
    assert stream.review() == queue
    stream.send(public(frame[frame.day == 4]))
    periods = stream.periods()
    assert periods[:3] == before
    assert (periods[-1]["records"], len(periods[-1]["model"])) == (5000, 2)
    assert holds(periods[-1]["intervals"]["blend"], frame)
    assert (stream.window()["records"], stream.snapshot().counters.resets) == (2000, 0)
    assert (stream.state()["refit"], stream.state()["alerts"]) == (None, [])


def test_init_sets_it_up(tmp_path):
    (sample := tmp_path / "sample").write_text("y_score,id\n0.2,1\n0.9,2\n")
    options = ("init", "--no-reference", "--output", config := tmp_path / "m.yml")
    assert "--classes" in refusal(*options)
    assert "--positive" in refusal(*options, "--classes=ok,bad")
    cli(*options, sample, "--classes=ok,bad", "--positive=bad")
    found = yaml.safe_load(config.read_text())["streams"]["default"]
    assert (found["classes"], found["fields"]) == (["ok", "bad"], {"score": "y_score"})
    assert cli("check", config).out.endswith("is valid\n")


def test_classes_as_a_mapping_are_still_the_alerts(model):
    plan = plan_from_options(model, {"window": 100, "classes": {"spam": {"tolerance": "2x"}}})
    assert plan.config.alerts.classes["spam"].tolerance.amount == 2
    with pytest.raises(InputError, match="the model's classes are"):
        Stream(model, 100, classes=["ok", "bad"])
    with pytest.raises(InputError, match="--classes"):
        Stream(None, 100, classes={"spam": {"tolerance": "2x"}})


@pytest.mark.parametrize("seed", range(12))
def test_a_class_that_no_label_has_gets_an_interval_near_the_rule_of_three(seed):
    rng = np.random.default_rng(seed)
    n = 3501
    times = 1_736_121_600 + np.arange(n) * 86_400 // 500
    records = pd.DataFrame({"id": range(n), "ts": times, "score": rng.random(n), "label": "ham"})
    options = {"classes": ["ham", "spam"], "positive": "spam", "review": 60, "seed": seed}
    week = monitor.replay(records, None, "1d", period="week", label_delay=8, **options).periods[0]
    upper = week["intervals"][week["primary"]]["spam"][1]
    assert 2 < upper * week["labels"] < 9
