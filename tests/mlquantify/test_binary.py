"""The threshold and histogram methods, and EMQ, against plain versions of their definitions."""

import numpy as np
import pytest

from harness.data import draw
from mlquantify.counting import ACC, GACC, MS, MS2, T50, TAC, TMAX, TX
from mlquantify.likelihood import EMQ
from mlquantify.matching import DyS, HDy

REFERENCE = draw(401, separation=1)
WINDOW = draw(300, (0.4, 0.6), seed=1, separation=1)
SCORES = REFERENCE.proba[:, 1]
SEEN = WINDOW.proba[:, 1]
POSITIVE = SCORES[REFERENCE.labels == 1]
NEGATIVE = SCORES[REFERENCE.labels == 0]


def estimate(q):
    return q.aggregate(WINDOW.proba, REFERENCE.proba, REFERENCE.labels)[1]


def rates(threshold):
    return np.mean(threshold < POSITIVE), np.mean(threshold < NEGATIVE)


def adjusted(threshold):
    tpr, fpr = rates(threshold)
    return (np.mean(threshold < SEEN) - fpr) / (tpr - fpr)


@pytest.mark.parametrize(
    ("q", "threshold"), [(ACC(), 0.5), (GACC(), 0.5), (TAC(), 0.5), (TAC(threshold=0.3), 0.3)]
)
def test_a_fixed_threshold(q, threshold):
    assert estimate(q) == pytest.approx(adjusted(threshold), abs=1e-6)


@pytest.mark.parametrize(
    ("method", "cost"),
    [
        (TX, lambda t, f: abs(1 - t - f)),
        (TMAX, lambda t, f: f - t),
        (T50, lambda t, f: abs(t - 0.5)),
    ],
)
def test_a_chosen_threshold(method, cost):
    ordered = np.sort(SCORES)
    between = (ordered[1:] + ordered[:-1]) / 2
    best = min(between, key=lambda t: (round(cost(*rates(t)), 12), rates(t)[1] - rates(t)[0]))
    assert estimate(method()) == pytest.approx(adjusted(best))


@pytest.mark.parametrize(("method", "gap"), [(MS, 0), (MS2, 0.25)])
def test_a_median_sweep(method, gap):
    every = [adjusted(t) for t in SCORES if rates(t)[0] - rates(t)[1] > gap]
    assert estimate(method()) == pytest.approx(np.median(every), abs=0.005)


def hellinger(p, q):
    return np.sqrt(np.sum((np.sqrt(p) - np.sqrt(q)) ** 2))


def topsoe(p, q):
    return sum(x * np.log(2 * x / (a + b)) for a, b in zip(p, q, strict=True) for x in (a, b) if x)


@pytest.mark.parametrize(
    ("q", "binnings", "distance"),
    [
        (DyS(bins=(4, 6, 8)), (4, 6, 8), topsoe),
        (DyS(bins=7, distance="hellinger"), [7], hellinger),
        (HDy(), range(10, 111, 10), hellinger),
    ],
)
def test_histogram_matching(q, binnings, distance):
    def best(bins):
        pos, neg, seen = (
            np.histogram(s, bins, (0, 1))[0] / len(s) for s in (POSITIVE, NEGATIVE, SEEN)
        )
        return min(np.linspace(0, 1, 1001), key=lambda a: distance(a * pos + (1 - a) * neg, seen))

    assert estimate(q) == pytest.approx(np.median([best(n) for n in binnings]), abs=1e-3)


@pytest.mark.parametrize("method", [TAC, TMAX, MS2, DyS])
def test_more_classes_are_each_set_against_the_rest(method):
    reference = draw(900, (0.5, 0.3, 0.2))
    window = draw(300, (0.2, 0.2, 0.6), seed=1)
    alone = np.array(
        [
            method().aggregate(window.proba[:, c], reference.proba[:, c], reference.labels == c)[
                True
            ]
            for c in range(3)
        ]
    )
    shares = method().aggregate(window.proba, reference.proba, reference.labels)
    assert list(shares.values()) == pytest.approx(alone / alone.sum(), abs=1e-5)


def test_emq_maximises_the_likelihood():
    ratios = WINDOW.proba / np.bincount(REFERENCE.labels)
    best = max(np.linspace(0, 1, 2001), key=lambda p: np.log(ratios @ [1 - p, p]).sum())
    assert estimate(EMQ()) == pytest.approx(best, abs=1e-3)


def test_recalibration_repairs_emq():
    reference = draw(5000, bias=2)
    window = draw(5000, (0.6, 0.4), seed=1, bias=2)
    plain, repaired = (
        EMQ(recalibrate=flag).aggregate(window.proba, reference.proba, reference.labels)[1]
        for flag in (False, True)
    )
    assert abs(repaired - 0.4) < 0.02 < 0.1 < abs(plain - 0.4)
