import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from harness.topics import SHARES, topics, true_shares
from mlquantify.counting import CC, GPACC
from mlquantify.multilabel import ANY, MultiLabel

MOVED = SHARES | {"hate": 0.3}


def part(frame, kind):
    return frame.filter(like=f"{kind}_").rename(columns=lambda key: key.partition("_")[2])


def test_scores_give_each_share_and_that_of_any_label():
    old = topics(4000)
    new = topics(4000, MOVED, seed=1)
    fitted = MultiLabel(GPACC()).fit_outputs(part(old, "score"), part(old, "label"))
    shares = fitted.aggregate(part(new, "score"))
    assert shares == pytest.approx(true_shares(new), abs=0.02)
    assert fitted.aggregate(part(new, "score").iloc[:, ::-1]) == shares


def test_it_trains_a_classifier_for_each_label():
    old = topics(3000)
    new = topics(3000, MOVED, seed=1)
    fitted = clone(MultiLabel(GPACC(LogisticRegression())))
    fitted.fit(part(old, "score"), part(old, "label"))
    assert fitted.predict(part(new, "score")) == pytest.approx(true_shares(new), abs=0.03)
    with pytest.raises(ValueError, match="use predict"):
        fitted.aggregate(part(new, "score"))


@pytest.mark.parametrize("unknown", [-1, np.nan])
def test_an_unknown_truth_costs_a_record_no_other_label(unknown):
    frame = topics(3000)
    scores = part(frame, "score")
    truth = part(frame, "label").astype(float)
    whole = MultiLabel().fit_outputs(scores, truth).aggregate(scores)
    truth.loc[::2, "spam"] = unknown
    shares = MultiLabel().fit_outputs(scores, truth).aggregate(scores)
    assert shares["hate"] == whole["hate"]
    assert shares == pytest.approx(whole, abs=0.02)


def test_any_label_lies_between_the_largest_and_the_sum():
    truth = pd.DataFrame([[0, 0], [1, 0], [0, 1], [1, 1]] * 5)
    shares = MultiLabel(CC()).fit_outputs(truth, truth).aggregate(np.full((9, 2), 0.4))
    assert shares == {ANY: 0, 0: 0, 1: 0}


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ([[0, 2], [1, 0]], "must hold 1 or 0"),
        ([[0, 0], [1, 0]], "label 1 needs"),
        ([[0, 1]], "rows"),
    ],
)
def test_bad_labels_are_named(truth, words):
    with pytest.raises(ValueError, match=words):
        MultiLabel().fit_outputs(np.full((2, 2), 0.5), np.array(truth))
