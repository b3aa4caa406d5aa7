"""Labels, lists and incidents outlive changes of config and model, and their bounds."""

import numpy as np
import pytest

import monitor
from harness import changes
from harness.ledger import DAY, MONDAY, Live, spam_in


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """By their classes."""
    made = changes.make_models(tmp_path_factory.mktemp("models"))
    return {classes: path for each in made.values() for path, classes in each.items()}


@pytest.mark.parametrize(
    "change",
    [
        {"segment_by": ["region"]},
        {"weight_by": "amount"},
        {"methods": ["pcc", "wmm", "blend"]},
        {"window": {"size": 100}},
        {"model": ("spam", "ham")},
    ],
)
def test_a_list_can_be_answered_after_a_change_and_the_open_week_is_whole(models, change):
    stream = Live(models["ham", "spam"])
    fields = {"region": ["eu", "us"], "amount": [1]}
    sent = stream.play(0, 900, days=3, spam=0.4, **fields)
    listed = stream.review()
    stream.answer(listed[::2])
    stream.reload(**change | ({"model": models[change["model"]]} if "model" in change else {}))
    assert stream.review() == listed[1::2]
    sent += stream.play(3, 900, days=3, spam=0.1, **fields)
    labels = len(listed[::2]) + stream.answer()["joined"]
    week = stream.period()
    _, lower, upper = spam_in(week)
    assert (week["records"], week["labels"], week["evidence"]) == (1800, labels, "labels")
    assert lower < stream.traffic.share(sent) < upper
    assert {
        x["id"]: x["label"] for x in stream.labels()["labels"]
    }.items() < stream.traffic.truth.items()


def test_what_other_classes_cannot_use_returns_with_the_old_ones(models, tmp_path):
    stream = Live(models["ham", "spam"], tmp_path / "s")
    stream.play(0, 900, days=3)
    stream.answer()
    before = (stream.periods(), stream.labels())
    stream.restart(model=models["ham", "spam", "scam"])
    stream.send([])
    stream.restart(model=models["ham", "spam"])
    assert (stream.periods(), stream.labels()) == before


def test_a_label_that_is_added_or_removed_leaves_the_others_their_history(models):
    def play(day, labels):
        records = stream.traffic.records(day)
        stream.wait_until(day + 1)
        scores = (changes.scores_of(labels, x["proba"]["spam"]) for x in records)
        stream.send(
            [
                {"id": x["id"], "ts": x["ts"], "proba": p}
                for x, p in zip(records, scores, strict=True)
            ]
        )
        answers = stream.traffic.answers(stream.review())
        stream.send(
            [{"id": x["id"], "labels": labels * (x["label"] == "spam")} for x in answers],
            kind="labels",
        )
        return len(answers)

    stream = Live(models["twin", "spam"])
    labels = play(0, ("twin", "spam"))
    stream.reload(model=models["spam", "third"])
    labels += play(1, ("spam", "third"))
    week = stream.period()
    assert (week["records"], week["labels"]) == (600, labels)
    assert week["missing_part"] == {"__any__": 0, "spam": 0, "twin": 0.5, "third": 0.5}
    assert week["intervals"]["blend"]["third"][1] > 0.5 > week["intervals"]["blend"]["spam"][1]


def test_a_label_stays_as_gold_as_it_was_when_given(model):
    audit = {"review": {"budget": 100}}
    stream = Live(model, audit=audit | {"reviewers": {"judge": {}, "ann": {"gold": True}}})
    stream.play(0)
    listed = stream.review()
    stream.answer(listed, reviewer="judge")
    stream.answer(listed[:50], reviewer="ann")
    before = stream.period()
    stream.reload(audit=audit | {"reviewers": {"judge": {"gold": True}}})
    assert stream.period() == before
    assert before["labels"] == 50


def test_incidents_outlive_a_fresh_start_of_the_windows(model):
    stream = Live(model, segment_by=["region"])
    stream.play(0, 4000, spam=0.7, region=["eu"])
    (before,) = stream.state()["incidents"]
    stream.reload(segment_by=[])
    (past,) = stream.state()["past_incidents"]
    assert (past["kind"], past["ending"]) == (before["kind"], "reset")


def test_a_change_that_is_undone_before_any_input_leaves_the_windows(model, tmp_path):
    stream = Live(model, tmp_path / "s")
    stream.play(0)
    before = stream.state()
    stream.reload(window={"size": "1h"})
    stream.restart(window={"size": "2h"})
    stream.restart(window={"size": "6h"})
    assert stream.state() == before


def test_posted_labels_past_the_bound_are_refused_and_none_is_evicted(model):
    stream = Live(model, audit={"max_labels": 100})
    records = stream.traffic.records(0)
    assert stream.answer(records[:150]) == {"waiting": 100, "rejected": 50}
    stream.send(stream.traffic.answers(records[150:]), kind="labels", is_polled=True)
    stream.wait_until(1)
    stream.send(records)
    assert stream.period("day")["labels"] == 250


def test_a_record_waits_for_its_expert_however_many_labels_follow(model, monkeypatch):
    monkeypatch.setattr("monitor._labels.kept._FOLDED_AT_ONCE", 10)
    reviewers = {"judge": {}, "expert": {"gold": True, "budget": 40}}
    stream = Live(model, audit={"max_labels": 100, "reviewers": reviewers})
    stream.answer(stream.play(0), reviewer="judge")
    listed = stream.review(reviewer="expert")
    stream.answer(stream.play(1, 1500), reviewer="judge")
    assert stream.answer(listed, reviewer="expert") == {"joined": len(listed)}
    assert stream.period("day")["labels"] == len(listed) > 20


def test_an_answer_is_for_the_listed_record_though_its_id_was_used_before(model):
    stream = Live(model, audit={"review": {"budget": 1000}})
    first = stream.play(0, 100)
    stream.answer()
    stream.wait_until(2)
    again = stream.traffic.records(1, 100)
    stream.send([new | {"id": old["id"]} for new, old in zip(again, first, strict=True)])
    before = stream.period("day")
    stream.send([{"id": x["id"], "label": "spam"} for x in stream.review()], kind="labels")
    assert stream.period("day") == before
    assert stream.period("day", 1)["labels"] == 100


def test_a_record_that_is_sent_again_does_not_return_to_the_list(model):
    stream = Live(model, audit={"review": {"budget": 1000}})
    records = stream.play(0, 100)
    stream.answer()
    stream.send(records[-10:])
    assert stream.review() == []


@pytest.mark.parametrize("order", [1, -1])
def test_the_latest_answer_is_the_latest_given(model, order):
    stream = Live(model, audit=True)
    stream.play(0, days=3)
    answers = [("ham", MONDAY + DAY), ("spam", MONDAY + 2 * DAY)]
    for label, time in answers[::order]:
        stream.send([{"id": "r1", "label": label, "labelled_at": time}], kind="labels")
    assert [x["label"] for x in stream.labels()["labels"]] == ["spam"]


def test_a_second_answer_reads_no_more_with_many_rows(model):
    def statements(rows):
        stream = Live(model, audit={"reviewers": {"judge": {}, "ann": {"gold": True}}})
        stream.answer(stream.play(0, rows), reviewer="judge")
        stream.answer([{"id": "r1"}], reviewer="ann")
        steps = []
        stream.session._db.set_progress_handler(lambda: steps.append(1), 1)
        stream.answer([{"id": "r2"}], reviewer="ann")
        return len(steps)

    assert statements(10_000) < 1.1 * statements(1000)


def test_carried_text_leaves_every_file_of_the_state(model, tmp_path):
    def texts():
        return sum(file.read_bytes().count(b"PRIVATE") for file in tmp_path.iterdir())

    stream = Live(model, tmp_path / "s", audit={"review": {"budget": 60, "carry": ["text"]}})
    stream.play(0, text=["PRIVATE"])
    stream.answer()
    assert texts() == 0
    stream.play(1, text=["PRIVATE"])
    stream.send([{"proba": "none", "text": "PRIVATE"}])
    assert texts() > 30
    stream.wait_until(10)
    assert stream.review() == []
    assert texts() == 0


def test_labels_that_state_their_chances_count_in_a_replay_with_review(model):
    stream = Live(model)
    records = stream.play(0, 2400, days=8)
    listed = stream.review()
    stream.answer()
    labels = [x | answer for x, answer in zip(listed, stream.traffic.answers(listed), strict=True)]
    settings = {"period": "week", "review": 10, "labels": labels}
    week = monitor.replay(records, model, "6h", **settings).windows[0]
    assert week["labels"] == stream.period()["labels"]
    assert np.allclose(spam_in(week), spam_in(stream.period()))
