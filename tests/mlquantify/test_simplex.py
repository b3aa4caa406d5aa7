import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlquantify._simplex import exact_squares, exact_squares_of_many
from mlquantify.counting import GPACC


@pytest.mark.parametrize(("loss", "order"), [("ls", 2), ("l1", 1)])
@given(
    seed=st.integers(0, 2**32 - 1),
    k=st.integers(2, 20),
    skill=st.sampled_from([0, 0.05, 0.5, 1]),
    twins=st.booleans(),
)
def test_the_exact_solver_is_never_worse_than_slsqp(loss, order, seed, k, skill, twins):
    rng = np.random.default_rng(seed)
    means = skill * np.eye(k) + (1 - skill) * rng.dirichlet(np.ones(k), k)
    if twins:
        means[1] = means[0]
    target = rng.dirichlet(np.full(k, 0.5))
    if seed % 2:
        target = target @ means
    distance = {}
    for solver in ("exact", "slsqp"):
        shares = GPACC(loss=loss, solver=solver).aggregate([target], means, np.arange(k))
        p = np.array(list(shares.values()))
        assert p.min() >= 0
        assert p.sum() == pytest.approx(1)
        distance[solver] = np.linalg.norm(p @ means - target, order)
    assert distance["exact"] <= distance["slsqp"] + 1e-9
    assert distance["slsqp"] <= distance["exact"] + 1e-4


@pytest.mark.parametrize("twins", [False, True])
def test_many_targets_of_many_classes_get_what_each_gets_alone(twins):
    rng = np.random.default_rng(0)
    matrix = np.eye(40) + rng.random((40, 40))
    if twins:
        matrix[:, 1] = matrix[:, 0]
    targets = rng.dirichlet([0.3] * 40, 30) @ matrix.T + rng.normal(0, 0.02, (30, 40))
    together = exact_squares_of_many(matrix[None], targets, rng.normal(size=(30, 40)))
    alone = np.array([exact_squares(matrix, target) for target in targets])
    assert together @ matrix.T == pytest.approx(alone @ matrix.T, abs=1e-9)
    assert together.min() >= 0
