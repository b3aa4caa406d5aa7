"""The correction by true labels, on populations whose truth is known."""

import numpy as np
import pytest

from mlquantify.audit import (
    AnswerSums,
    LabelSums,
    Part,
    corrected,
    expansions,
    fitted_trust,
    hinted,
    lifted,
)

N = 6000
DRAWS = 4000


def population(by_amount):
    """A tenth is of the second class, and half of that scores like the first."""
    rng = np.random.default_rng(0)
    labels = (rng.random(N) < 0.1).astype(int)
    is_seen = labels * (rng.random(N) < 0.5)
    score = 1 / (1 + np.exp(3 - 5 * is_seen - rng.normal(size=N)))
    amounts = rng.lognormal(0, 0.5, N) if by_amount else np.ones(N)
    return np.column_stack([1 - score, score]), labels, amounts


def sampled(scores, labels, amounts, chances, draws=DRAWS):
    groups, rows = np.nonzero(np.random.default_rng(1).random((draws, N)) < chances)
    sums = LabelSums.of(
        scores[rows], labels[rows], 1 / chances[rows], amounts[rows], None, groups, draws
    )
    return corrected(sums, np.average(scores, axis=0, weights=amounts), np.full(draws, N))


@pytest.mark.parametrize("by_amount", [False, True])
@pytest.mark.parametrize(("flagged", "others"), [(1, 0.03), (1, 0.1), (0.5, 0.2), (0.3, 0.05)])
def test_stratified_labels_cover_as_often_as_they_claim(flagged, others, by_amount):
    scores, labels, amounts = population(by_amount)
    estimate = sampled(scores, labels, amounts, np.where(scores[:, 1] > 0.5, flagged, others))
    truth = np.average(labels, weights=amounts)
    assert estimate.shares[:, 1].mean() == pytest.approx(truth, abs=0.003)
    for level, slack in ((0.95, 0.02), (0.9, 0.035), (0.8, 0.05)):
        lower, upper = estimate.interval(level)
        covered = (lower[:, 1] <= truth) & (truth <= upper[:, 1])
        assert covered.mean() == pytest.approx(level, abs=slack)


def test_with_every_record_labelled_the_share_is_exact():
    scores, labels, amounts = population(by_amount=True)
    lower, upper = sampled(scores, labels, amounts, np.ones(N), draws=1).interval(0.95)
    assert [lower[0, 1], upper[0, 1]] == pytest.approx([np.average(labels, weights=amounts)] * 2)


def test_useless_scores_cost_next_to_nothing():
    _, labels, amounts = population(by_amount=False)
    noise = np.random.default_rng(2).dirichlet([0.3, 0.3], N)
    lower, upper = sampled(noise, labels, amounts, np.full(N, 0.05), draws=200).interval(0.95)
    alone = 2 * 1.96 * np.sqrt(0.1 * 0.9 / 300)
    assert (upper - lower).mean() < 1.1 * alone


def test_a_lone_label_does_not_stand_for_a_whole_day():
    labels = np.array([100.0] * 6 + [1.0])
    factors = expansions(np.full(7, 10_000.0), labels, labels)
    assert factors[-1] < 10_000 / 5


@pytest.mark.parametrize(("errs", "most"), [(0.02, 0.8), (0.5, 1.05)])
def test_verdicts_narrow_an_interval_as_far_as_they_deserve(errs, most):
    scores, labels, _ = population(by_amount=False)
    rng = np.random.default_rng(3)
    hints = hinted(scores, np.eye(2)[labels ^ (rng.random(N) < errs)])
    errors = np.eye(2)[labels] - scores
    draws = rng.random((1000, N))

    def sums(chance, x, y):
        groups, rows = np.nonzero(draws < chance)
        return LabelSums.of(
            x[rows], y[rows], np.full(len(rows), 1 / chance), None, None, groups, 1000
        )

    gold = sums(0.05, scores, labels)
    parts = {
        Part.JUDGED: sums(0.3, scores, hints),
        Part.CHECKED: sums(0.05, scores, hints),
        Part.ERRORS: sums(0.05, hints - scores, hints - scores + errors),
    }
    answers = AnswerSums(np.hstack([parts[x].rows if x in parts else 0 * gold.rows for x in Part]))
    mean = np.tile(scores.mean(axis=0), (1000, 1))
    moved = lifted(gold, answers, mean, fitted_trust(gold, answers))
    lower, upper = corrected(
        moved.sums, moved.scores, np.full(1000, N), noise=moved.noise
    ).interval(0.95)
    alone = np.ptp(corrected(gold, mean, np.full(1000, N)).interval(0.95), axis=0).mean()
    assert 0.93 < np.mean((lower[:, 1] <= labels.mean()) & (labels.mean() <= upper[:, 1])) < 0.98
    assert (upper - lower).mean() < most * alone


def test_a_huge_amount_that_was_sure_to_be_labelled_costs_the_others_no_digits():
    scores, labels, amounts = population(by_amount=True)
    weights = np.append(1, np.full(N - 1, 3.0))
    sums = [LabelSums.of(scores, labels, weights, np.append(x, amounts[1:])) for x in (1, 1e12)]
    assert sums[1].unlabelled.rows == pytest.approx(sums[0].unlabelled.rows)
