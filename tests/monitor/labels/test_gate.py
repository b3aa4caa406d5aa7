"""Labels that cannot be the truth, and answers that are missing."""

import numpy as np
import pytest

import monitor
from harness.data import draw
from harness.posts import OTHER, REVIEWERS, answers, holds, posts, public, share_of
from harness.sessions import Stored
from monitor._jobs.refit import recent_references

WEEKLY = {"window": {"size": "1d"}, "periods": ["week"]}


def predicted(frame):
    return np.where(frame.proba_spam > 0.5, "spam", "ham")


def week_of(stream):
    return stream.periods()[0]


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (predicted, "equal the predictions"),
        (lambda x: x.truth.map(OTHER), "run against"),
        (lambda _: "ham", "all name one class"),
    ],
)
def test_wrong_labels_count_only_once_the_user_says_so(tmp_path, model, labels, words):
    frame = posts(1, 1000, share=0.3)
    stream = Stored(model, tmp_path / "state", audit=True, **WEEKLY)
    stream.send(public(frame))
    reply = stream.send(answers(frame.assign(said=labels(frame))[::2], "said"), kind="labels")
    assert words in reply.warnings[0]
    stream.restart()
    assert week_of(stream)["evidence"] != "labels"
    plan = stream.session.plan
    with pytest.raises(monitor.InputError, match=words):
        recent_references(tmp_path / "state", plan, plan.main, 1000, 0)
    stream.reload(audit={"trust_labels": True})
    assert week_of(stream)["evidence"] == "labels"


def test_labels_count_again_when_they_are_mended(model):
    frame = posts(1, 1000, share=0.3)
    stream = Stored(model, audit=True, **WEEKLY)
    stream.send(public(frame))
    stream.send(answers(frame.assign(said=frame.truth.map(OTHER))[::2], "said"), kind="labels")
    assert not stream.send(answers(frame[::2], "truth"), kind="labels").warnings
    assert week_of(stream)["evidence"] == "labels"


def test_labels_that_have_proved_good_can_expose_a_broken_classifier(model):
    frame = posts(8, 300, share=0.3)
    swapped = frame.rename(columns={"proba_ham": "proba_spam", "proba_spam": "proba_ham"})
    stream = Stored(model, audit=True, **WEEKLY)
    for day, records in ((frame[:300], frame[:300]), (frame[300:], swapped[300:])):
        stream.send(public(records))
        assert not stream.send(answers(day, "truth"), kind="labels").warnings
    assert week_of(stream)["estimates"]["blend"]["spam"] == pytest.approx(share_of(frame[:2100]))


def test_predictions_logged_as_labels_do_not_answer_the_review_queue(model):
    frame = posts(1, 2000)
    stream = Stored(model, audit={"review": {"budget": 100}}, **WEEKLY)
    records = public(frame.assign(label=predicted(frame)))
    for at in range(0, len(records), 20):
        stream.send(records[at : at + 20])
    assert week_of(stream)["labels"] == 0
    assert len(stream.review()) > 60


def test_a_label_with_a_time_joins_the_record_of_that_time(model):
    frame = posts(2, 300, share=0.3).assign(id=[f"n{i}" for i in range(300)] * 2)
    labels = frame[300:][["id", "ts", "truth"]].rename(columns={"truth": "label"})
    first, second = monitor.replay(public(frame), model, period="day", labels=labels).windows
    assert (first["labels"], second["labels"]) == (0, 300)


def test_reviewers_who_contradict_each_other_are_not_all_the_truth(model):
    frame = posts(1, 1000, errs=0.3)
    stream = Stored(model, audit=True, **WEEKLY)
    stream.send(public(frame))
    labels = [*answers(frame, "verdict", "judge"), *answers(frame[::4], "truth", "expert")]
    assert "contradict each other" in " ".join(stream.send(labels, kind="labels").warnings)
    assert week_of(stream)["evidence"] != "labels"


def test_a_language_models_replies_are_only_verdicts(model):
    frame = posts(1, 400)
    stream = Stored(model, audit=True, **WEEKLY)
    stream.send(public(frame))
    replies = [{"id": i, "choices": [{"text": x}]} for i, x in frame.verdict.items()]
    stream.send(replies, kind="labels")
    assert week_of(stream)["evidence"] == "uncorrected"


def test_a_slip_in_a_reviewers_name_is_pointed_out(model):
    frame = posts(1, 10)
    stream = Stored(model, audit={"reviewers": REVIEWERS})
    stream.send(public(frame))
    assert (
        "'expert' was meant"
        in stream.send(answers(frame, "truth", "exprt"), kind="labels").warnings[0]
    )


@pytest.mark.parametrize("is_inline", [False, True])
def test_the_interval_allows_for_labels_that_cannot_be_read(model, is_inline):
    frame = posts(1, 2000, share=0.25)
    is_mistyped = (frame.truth == "spam") & (np.arange(len(frame)) % 8 < 4)
    said = frame.truth.mask(is_mistyped, "junk").where(np.arange(len(frame)) % 4 == 0, None)
    stream = Stored(model, audit=True, **WEEKLY)
    assert stream.send(public(frame.assign(label=said) if is_inline else frame)).accepted == 2000
    if not is_inline:
        stream.send(answers(frame.assign(said=said)[::4], "said"), kind="labels")
    week = week_of(stream)
    assert week["skips_matter"]
    assert holds(week["intervals"]["blend"], frame)
    stream.send(answers(frame[::4], "truth"), kind="labels")
    assert np.ptp(week_of(stream)["intervals"]["blend"]["spam"]) < 0.07


@pytest.mark.parametrize("in_order", [True, False])
def test_records_that_are_passed_over_stay_listed_and_widen_the_interval(model, in_order):
    frame = posts(1, 3000, share=0.2)
    stream = Stored(model, audit={"review": {"budget": 400, "in_order": in_order}}, **WEEKLY)
    stream.send(public(frame))
    listed = frame.loc[[entry["id"] for entry in stream.review()]]
    is_hard = (listed.truth == "spam") & (listed.proba_spam < 0.8)
    stream.send(answers(listed[~is_hard], "truth"), kind="labels")
    assert holds(week_of(stream)["intervals"]["blend"], frame) == in_order
    assert {entry["id"] for entry in stream.review()} == set(listed.id[is_hard])
    stream.send(answers(listed[is_hard], "truth"), kind="labels")
    assert "skipped" not in week_of(stream)


def test_stopping_early_or_dividing_the_list_is_not_passing_over(model):
    frame = posts(1, 3000, share=0.2)
    stream = Stored(model, audit={"review": {"budget": 400}}, **WEEKLY)
    stream.send(public(frame))
    done = stream.review()[:100] + stream.review()[200:250]
    reply = stream.send(answers(frame, "truth", ids=done), kind="labels")
    assert not reply.warnings
    assert "skipped" not in week_of(stream)


def test_a_partial_answer_keeps_its_record_listed():
    settings = {
        "classes": ["a", "b"],
        "multi_label": True,
        "audit": {"review": {"budget": 99, "per": 100}},
    }
    stream = Stored(None, **settings)
    stream.send([{"id": i, "scores": {"a": 0.5, "b": 0.4}} for i in range(50)])
    first = stream.review()[0]["id"]
    stream.send([{"id": first, "labels": {"a": True, "b": None}}], kind="labels")
    assert stream.review()[0]["id"] == first
    stream.send([{"id": first, "labels": {"a": True, "b": False}}], kind="labels")
    assert stream.review()[0]["id"] != first


def test_a_few_labels_do_not_hide_a_move_that_the_scores_show(model):
    records = draw(2000, (0.68, 0.32), seed=3).records("proba", "label")
    result = monitor.replay(records, model, 1000, audit=0.03, kinds=["shift"])
    assert result.windows[-1]["evidence"] == "labels"
    assert result.pages == 1
