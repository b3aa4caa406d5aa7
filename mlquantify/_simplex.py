"""Finds the class mix ``p`` on the simplex for which ``matrix @ p`` is closest to a target."""

from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np
import scipy  # it imports the slow scipy.optimize at its first use
from scipy.linalg.lapack import dposv

from mlquantify.typing import Bools, Floats

_SLSQP_OPTIONS = {"ftol": 1e-14, "maxiter": 1000}
# SLSQP's status when its line search can gain no more, which at this tolerance is convergence.
_SLSQP_STALLED = 8
_FEW_CLASSES = 30
_MOST_GUESSES = 12


def normalised(weights: Floats) -> Floats:
    """Rows without the rounding errors that leave them just off the simplex."""
    weights = np.maximum(weights, 0)
    return weights / weights.sum(axis=-1, keepdims=True)


def exact_squares(matrix: Floats, target: Floats) -> Floats:
    """Least squares, by one non-negative solve.

    Shares sum to 1, so the residual is ``(matrix - target) @ p``, which scales with ``p``. One
    more row that asks for a sum of 1 therefore changes only the length of the best non-negative
    solution, not its direction.
    """
    residuals = matrix - target[:, None]
    system = np.ones((len(matrix) + 1, matrix.shape[1]))
    system[:-1] = residuals / (np.abs(residuals).max() or 1)
    goal = np.zeros(len(system))
    goal[-1] = 1
    weights = scipy.optimize.nnls(system, goal, maxiter=30 * matrix.shape[1])[0]
    return weights / weights.sum()


def exact_squares_of_many(matrices: Floats, targets: Floats, free: Floats) -> Floats:
    """:func:`exact_squares` for each row of ``targets``, whose solutions without the bounds are
    ``free``. Each has its own matrix, or one serves all."""
    outside = np.flatnonzero(free.min(axis=1, initial=0) < 0)
    if free.shape[1] == 2 or not len(outside):  # on a line, the nearer end is the nearest point
        return normalised(free)
    shares = free.copy()
    if len(matrices) == 1 and free.shape[1] > _FEW_CLASSES:
        shares[outside] = _of_many_classes(matrices[0], targets[outside], free[outside])
    else:
        for i in outside.tolist():
            shares[i] = exact_squares(matrices[i % len(matrices)], targets[i])
    return normalised(shares)


def _of_many_classes(matrix: Floats, targets: Floats, free: Floats) -> list[Floats]:
    """With 100 classes, guessing the absent ones from ``free`` is three times as fast."""
    middle = matrix.mean(axis=1)
    centred = matrix - middle[:, None]
    gram = centred.T @ centred
    gram += gram.trace() / len(gram) ** 2  # which changes nothing where the shares sum to 1
    guesses = map(_by_support, repeat(gram), (targets - middle) @ centred, free > 0)
    pairs = zip(guesses, targets, strict=True)
    return [exact_squares(matrix, target) if x is None else x for x, target in pairs]


def _by_support(gram: Floats, pull: Floats, present: Bools) -> Floats | None:
    """The optimum, if a few corrections of the classes that are ``present`` prove it to be."""
    sides = np.column_stack([pull, np.ones(len(pull))])
    for _ in range(_MOST_GUESSES):
        rows = gram[present]
        _, solutions, failed = dposv(rows[:, present], sides[present])
        if failed:
            return None
        totals = solutions.sum(axis=0)
        multiplier = (1 - totals[0]) / totals[1]
        shares = np.zeros(len(pull))
        present_shares = solutions @ (1, multiplier)
        shares[present] = present_shares
        better = np.where(present, shares > 0, pull + multiplier > present_shares @ rows)
        if (better == present).all():
            return shares
        present = better
    return None


def exact_absolute(matrix: Floats, target: Floats) -> Floats:
    """Least absolute deviations, as a linear programme."""
    cost, equations, goal = _absolute_programme(matrix, target)
    optimum = scipy.optimize.linprog(cost, A_eq=equations, b_eq=goal)
    if not optimum.success:
        raise RuntimeError(f"the linear programme failed: {optimum.message}")
    return normalised(optimum.x[: matrix.shape[1]])


def slsqp_squares(matrix: Floats, target: Floats) -> Floats:
    """Least squares, by SLSQP from the uniform mix."""
    k = matrix.shape[1]

    def loss(p: Floats) -> tuple[float, Floats]:
        residual = matrix @ p - target
        return float(residual @ residual), 2 * residual @ matrix

    return normalised(_slsqp(loss, np.full(k, 1 / k), np.ones((1, k)), np.ones(1)))


def slsqp_absolute(matrix: Floats, target: Floats) -> Floats:
    """Least absolute deviations, by SLSQP on the programme's form, which has no kinks."""
    k = matrix.shape[1]
    cost, equations, goal = _absolute_programme(matrix, target)
    gap = target - matrix.mean(axis=1)
    start = np.concatenate([np.full(k, 1 / k), np.maximum(gap, 0), np.maximum(-gap, 0)])
    return normalised(_slsqp(lambda x: (float(cost @ x), cost), start, equations, goal)[:k])


ALGORITHMS: dict[tuple[str, str], Callable[[Floats, Floats], Floats]] = {
    ("ls", "exact"): exact_squares,
    ("ls", "slsqp"): slsqp_squares,
    ("l1", "exact"): exact_absolute,
    ("l1", "slsqp"): slsqp_absolute,
}


def _absolute_programme(matrix: Floats, target: Floats) -> tuple[Floats, Floats, Floats]:
    """The programme over the shares, then the residuals' positive and negative parts."""
    d, k = matrix.shape
    cost = np.concatenate([np.zeros(k), np.ones(2 * d)])
    equations = np.vstack([np.hstack([matrix, np.eye(d), -np.eye(d)]), 1 - cost])
    return cost, equations, np.append(target, 1)


def _slsqp(loss: Callable[[Floats], Any], start: Floats, equations: Floats, goal: Floats) -> Floats:
    optimum = scipy.optimize.minimize(
        loss,
        start,
        jac=True,
        method="SLSQP",
        bounds=[(0, None)] * len(start),
        constraints={
            "type": "eq",
            "fun": lambda x: equations @ x - goal,
            "jac": lambda _: equations,
        },
        options=_SLSQP_OPTIONS,
    )
    if not optimum.success and optimum.status != _SLSQP_STALLED:
        raise RuntimeError(f"SLSQP failed ({optimum.message}); solver='exact' does not iterate")
    return optimum.x
