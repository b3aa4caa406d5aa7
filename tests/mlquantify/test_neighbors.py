import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mlquantify.neighbors import PWK

rng = np.random.default_rng(0)
y = rng.choice(3, 400, p=[0.7, 0.2, 0.1])
X = rng.normal(size=(400, 3)) + y[:, None] * 0.6
TEST = rng.normal(size=(300, 3)) + 0.5


def brute_force(alpha=1, n_neighbors=10, **distance):
    sizes = np.bincount(y)
    weights = (sizes.min() / sizes) ** (1 / alpha)
    nearest = np.argsort(cdist(TEST, X, **distance), axis=1)[:, :n_neighbors]
    return [int(np.argmax(np.bincount(y[row], minlength=3) * weights)) for row in nearest]


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, {}),
        ({"alpha": 3}, {"alpha": 3}),
        ({"n_neighbors": 3}, {"n_neighbors": 3}),
        ({"p": 1}, {"metric": "cityblock"}),
        ({"p": 3}, {"metric": "minkowski", "p": 3}),
        ({"metric": "manhattan"}, {"metric": "cityblock"}),
        ({"metric": "cosine"}, {"metric": "cosine"}),
        (
            {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 9, 25])}},
            {"metric": "seuclidean", "V": [1, 9, 25]},
        ),
        ({"algorithm": "ball_tree", "leaf_size": 2, "n_jobs": 2}, {}),
    ],
)
def test_the_vote_equals_a_brute_force_one(parameters, expected):
    q = PWK(**parameters).fit(X, y)
    labels = brute_force(**expected)
    assert q.classify(TEST).tolist() == labels
    assert list(q.predict(TEST).values()) == pytest.approx(np.bincount(labels) / len(TEST))
    assert (labels == brute_force()) == (not expected)


def test_search_parameters_reach_the_search():
    index = PWK(algorithm="ball_tree", leaf_size=2, n_jobs=2).fit(X, y).vote_.index
    assert (index.algorithm, index.leaf_size, index.n_jobs) == ("ball_tree", 2, 2)


@pytest.mark.parametrize("parameters", [{"alpha": 0}, {"n_neighbors": 401}, {"algorithm": "x"}])
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        PWK(**parameters).fit(X, y)
