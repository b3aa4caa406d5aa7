import numpy as np
import pytest

from harness.data import draw
from mlquantify.counting import GPACC
from mlquantify.matching import WMM
from mlquantify.matching._edge import confined_mean

DISTORTIONS = {
    "calibrated": lambda p: p,
    "timid": lambda p: p**0.2,
    "overconfident": lambda p: p**8,
    "biased": lambda p: p * [20, 1, 0.2],
    "exact zeros": lambda p: (p * 5).round(),
}


@pytest.mark.parametrize("name", DISTORTIONS)
def test_wmm_beats_gpacc_whatever_the_calibration(name):
    def outputs(n, mix, seed):
        data = draw(n, mix, seed, separation=1.5)
        scores = DISTORTIONS[name](data.proba)
        return scores / scores.sum(axis=1, keepdims=True), data.labels

    errors = []
    rng = np.random.default_rng(0)
    for seed in range(12):
        pair = [
            q.fit_outputs(*outputs(3000, [1 / 3] * 3, seed)) for q in (WMM(), GPACC(solver="exact"))
        ]
        for i in range(15):
            proba, labels = outputs(1000, rng.dirichlet([1] * 3), 100 + 15 * seed + i)
            truth = np.bincount(labels, minlength=3) / 1000
            errors.append([np.abs(list(q.aggregate(proba).values()) - truth).mean() for q in pair])
    wmm, gpacc = np.mean(errors, axis=0)
    assert wmm < gpacc


def test_an_absent_class_can_read_zero():
    reference = draw(5000)
    q = WMM().fit_outputs(reference.proba, reference.labels)
    shares = [q.aggregate(draw(5000, (1, 0), seed).proba)[1] for seed in range(1, 20)]
    assert min(shares) == 0
    assert max(shares) < 0.01


def test_the_confined_mean_matches_rejection_sampling():
    mean = np.array([-0.05, 0.25, 0.8])
    covariance = 0.04 * (np.eye(3) - 1 / 3)
    samples = np.random.default_rng(0).multivariate_normal(mean, covariance, 400_000)
    expected = samples[(samples >= 0).all(axis=1)].mean(axis=0)
    assert confined_mean(mean[None], covariance[None])[0] == pytest.approx(expected, abs=0.003)
