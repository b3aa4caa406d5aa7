"""Differences, ratios and a classifier's quality, by simulation."""

import numpy as np
import pytest
from scipy.stats import binomtest

from mlquantify.audit import LabelSums, by_outcome, corrected, quality
from mlquantify.comparison import difference, ratio
from tests.mlquantify.test_audit import N, population


def holds(triples, truth):
    return np.mean((triples[..., 1] <= truth) & (truth <= triples[..., 2]))


def wilson(hits, n):
    table = [
        [x / n, *binomtest(x, n).proportion_ci(method="wilson")] for x in range(hits.max() + 1)
    ]
    return np.array(table)[hits]


def test_newcombes_example():
    triple = difference(wilson(np.array(48), 80), wilson(np.array(56), 70))
    assert triple == pytest.approx([0.2, 0.0524, 0.3339], abs=1e-4)


@pytest.mark.parametrize("shared", [0, 200])
def test_they_cover_where_samples_are_shared(shared):
    rng = np.random.default_rng(0)
    common = rng.binomial(shared, 0.05, 4000)
    a = wilson(common + rng.binomial(400 - shared, 0.05, 4000), 400)
    b = wilson(common + rng.binomial(400 - shared, 0.08, 4000), 400)
    truth = 0.08 - 0.03 * shared / 400
    correlation = shared / 400 * (0.05 / truth) ** 0.5
    assert holds(difference(a, b, correlation), truth - 0.05) == pytest.approx(0.95, abs=0.015)
    assert holds(ratio(a, b, correlation), truth / 0.05) == pytest.approx(0.95, abs=0.015)


def test_a_ratio_to_a_share_that_may_be_0_has_no_upper_bound():
    assert ratio(np.array([0.01, 0, 0.05]), np.array([0.2, 0.1, 0.3]))[2] == np.inf


@pytest.mark.parametrize("by_amount", [False, True])
def test_precision_recall_and_misses_cover(by_amount):
    scores, labels, amounts = population(by_amount)
    flagged = scores[:, 1] > 0.3
    chances = np.where(flagged, 0.3, 0.08)
    groups, rows = np.nonzero(np.random.default_rng(1).random((1500, N)) < chances)
    split = by_outcome(scores, flagged * 1)
    outcomes = labels + 2 * (labels != flagged)
    sums = LabelSums.of(
        split[rows], outcomes[rows], 1 / chances[rows], amounts[rows], None, groups, 1500
    )
    estimate = corrected(sums, np.average(split, axis=0, weights=amounts), np.full(1500, N))
    predicted = np.average(np.eye(2)[flagged * 1], axis=0, weights=amounts)
    hits, missed = (np.average(labels * x, weights=amounts) for x in (flagged, ~flagged))
    truths = (hits / predicted[1], hits / (hits + missed), missed)
    for triples, truth in zip(quality(estimate, predicted[None], 0.95), truths, strict=True):
        assert holds(triples[:, 1], truth) > 0.93
        assert np.diff(triples[:, 1, 1:]).mean() < 7 * triples[:, 1, 0].std()
