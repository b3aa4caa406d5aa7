import numpy as np
import pytest

from harness.data import draw
from mlquantify import Tally
from mlquantify.counting import GACC, GPACC
from mlquantify.matching import WMM

METHODS = pytest.mark.parametrize("method", [GACC, GPACC, WMM])


def fitted(method, data):
    q = method() if method is WMM else method(solver="exact")
    return q.fit_outputs(data.proba, data.labels)


@METHODS
@pytest.mark.long
def test_intervals_cover_over_redrawn_references(method):
    """Windows of 100, 1,000 and 100,000 records, with a class at 0, 0.1%, 1% and 30%."""
    pool = draw(1000, (0.5, 0.5), seed=999, separation=1.3)
    rng = np.random.default_rng(0)
    members = [np.flatnonzero(pool.labels == c) for c in (0, 1)]
    cases = [(n, round(n * share)) for n in (100, 1000, 100_000) for share in (0, 0.001, 0.01, 0.3)]
    sizes = np.array([n for n, _ in cases])
    truth = np.array([m / n for n, m in cases])

    def times_drawn(counts):
        times = np.zeros(1000, dtype=int)
        for rows, n in zip(members, counts, strict=True):
            times[rows] = rng.multinomial(n, np.full(len(rows), 1 / len(rows)))
        return times

    covered = []
    for _ in range(250):
        rows = np.repeat(np.arange(1000), times_drawn((600, 200)))
        q = (method() if method is WMM else method(solver="exact")).fit_outputs(
            pool.proba[rows], pool.labels[rows]
        )
        vectors = q.representation_.transform(
            pool.proba.argmax(1) if method is GACC else pool.proba
        )
        windows = np.array([times_drawn((n - m, m)) for n, m in cases])
        low, high = q.solver_.intervals(Tally(windows @ vectors, sizes))
        covered.append((low[:, 1] <= truth) & (truth <= high[:, 1]))
    by_case = np.mean(covered, axis=0)
    assert by_case.min() >= 0.91
    assert 0.93 <= by_case[3::4].mean() <= 0.97


@METHODS
def test_an_interval_does_not_collapse_at_zero(method):
    q = fitted(method, draw(2000))
    low, high = q.interval(q.tally([[1.0, 0.0]] * 1000))[1]
    assert low == 0 < 0.002 < high < 0.05


@METHODS
def test_a_reference_without_mistakes_does_not_give_certainty(method):
    q = fitted(method, draw(100, (0.5, 0.5), separation=30))
    low, high = q.interval(q.tally([[1.0, 0.0]] * 7000 + [[0.0, 1.0]] * 3000))[1]
    assert 0.2 < low < 0.28 < 0.32 < high < 0.4


@METHODS
@pytest.mark.parametrize("identical", [True, False])
def test_classes_that_cannot_be_told_apart_get_wide_intervals(method, identical):
    data = draw(3000, (0.3, 0.7))
    if identical:
        data.proba = np.vstack([data.proba, data.proba[data.labels == 1]])
        data.labels = np.append(data.labels, [2] * data.labels.sum())
    else:
        data.labels = data.labels * (1 + np.arange(3000) % 2)
    split = np.array([[1, 0, 0], [0, 0.5, 0.5]])
    data.proba = data.proba @ split
    q = fitted(method, data)
    intervals = q.interval(q.tally(draw(10_000, (0.4, 0.6), seed=1).proba @ split))
    assert intervals[0] == pytest.approx((0.4, 0.4), abs=0.1)
    for low, high in (intervals[1], intervals[2]):
        assert low < 0.05 < 0.55 < high <= 1


def test_gacc_agrees_with_the_textbook_variance():
    """tpr 0.8 and fpr 0.1 from 100,000 records each, and a count of 0.31 in 100,000."""
    labels = np.repeat([0, 0, 1, 1], [90_000, 10_000, 20_000, 80_000])
    q = GACC().fit_outputs(np.repeat([0, 1, 0, 1], [90_000, 10_000, 20_000, 80_000]), labels)
    low, high = q.interval(Tally([69_000, 31_000], 100_000))[1]
    variance = (0.3 * 0.16 + 0.7 * 0.09 + 0.3**2 * 0.16 + 0.7**2 * 0.09) / 100_000 / 0.7**2
    assert (low, high) == pytest.approx(0.3 + 1.96 * variance**0.5 * np.array([-1, 1]), abs=1e-4)
