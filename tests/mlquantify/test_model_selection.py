import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from harness.data import draw
from mlquantify.counting import CC, GPACC
from mlquantify.metrics import KLD, MAE, MSE, RAE
from mlquantify.model_selection import APP, NPP, UPP, GridSearchQ, evaluate
from mlquantify.neighbors import PWK

DATA = draw(900, (0.6, 0.3, 0.1), separation=1.5)
X = DATA.features
Y = DATA.labels


def mixes(protocol):
    return np.array([np.bincount(Y[rows], minlength=3) for rows in protocol.split(X, Y)])


def test_app_visits_every_grid_point():
    expected = [(a, b, 100 - a - b) for a in range(0, 101, 25) for b in range(0, 101 - a, 25)]
    assert sorted(map(tuple, mixes(APP(100, 5, repeats=2)))) == sorted(expected * 2)


def test_upp_is_uniform_and_npp_is_natural():
    uniform, natural = (mixes(p(50, 600, random_state=0)) / 50 for p in (UPP, NPP))
    assert uniform.sum(axis=1) == pytest.approx(1)
    assert uniform.std(axis=0) == pytest.approx([(1 / 18) ** 0.5] * 3, abs=0.02)
    assert natural.mean(axis=0) == pytest.approx(np.bincount(Y) / len(Y), abs=0.01)


def test_a_seed_repeats_the_samples():
    first, again, other = (np.array(list(UPP(9, 5, random_state=s).split(X, Y))) for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_a_huge_grid_is_refused():
    with pytest.raises(ValueError, match="use UPP"):
        next(APP(100).split(None, range(20)))


def test_an_evaluation_classifies_once():
    calls = []

    class Counting(LogisticRegression):
        def predict_proba(self, X):
            calls.append(len(X))
            return super().predict_proba(X)

    q = GPACC(Counting()).fit(X, Y)
    calls.clear()
    assert len(evaluate(q, X, Y, UPP(100, 20, random_state=0))) == 20
    assert calls == [900]


def test_different_grid_points_give_different_models():
    search = GridSearchQ(
        quantifier=PWK(),
        param_grid={"alpha": [1, 2, 5], "n_neighbors": [5, 10, 20]},
        protocol=APP(batch_size=100, n_prevalences=6, repeats=2, random_state=0),
        error=MAE,
    ).fit(X, Y)
    scores = [score for _, score in search.results_]
    assert len(set(scores)) == 9
    assert (search.best_params_, min(scores)) in search.results_
    assert search.predict(X[:50]) == PWK(**search.best_params_).fit(X, Y).predict(X[:50])


@pytest.mark.long
def test_the_search_reaches_the_classifier_and_runs_in_parallel():
    search = GridSearchQ(CC(LogisticRegression()), {"estimator__C": [1e-6, 1]}, n_jobs=2)
    assert clone(search).fit(X, Y).best_params_ == {"estimator__C": 1}


@pytest.mark.parametrize(
    ("error", "expected"),
    [(MAE, 0.1), (MSE, 0.01), (RAE, 0.3125), (KLD, 0.8 * np.log(8 / 7) + 0.2 * np.log(2 / 3))],
)
def test_errors_take_dicts_or_arrays(error, expected):
    true = {"a": 0.8, "b": 0.2}
    estimated = {"b": 0.3, "a": 0.7}
    assert error(true, estimated) == pytest.approx(expected)
    assert error(np.array([0.8, 0.2]), {"a": 0.7, "b": 0.3}) == pytest.approx(expected)
    assert error([true, true], [estimated, true]) == pytest.approx(expected / 2)
    assert np.isfinite(error([1, 0], [0, 1]))
    with pytest.raises(ValueError, match="cannot be compared"):
        error([0.5, 0.5], [0.2, 0.3, 0.5])


def test_smoothing_adds_half_a_record_to_each_class():
    assert RAE([1, 0], [0.9, 0.1], sample_size=10) == pytest.approx((1 / 10.5 + 1 / 0.5) / 2)
