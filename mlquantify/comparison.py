"""How two estimates differ. A *triple* is an estimate and its bounds, in an array's last axis.

Intervals are recovered from the two estimates' own, so they keep their skew (MOVER; Newcombe,
1998; Donner and Zou, 2012). ``correlation`` is that of the two errors.
"""

from typing import NamedTuple

import numpy as np

from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty

__all__ = ["difference", "parts", "ratio", "reconciled", "triples"]

_TINY = 1e-100


def triples(estimate: Uncertainty, confidence: float) -> Floats:
    return np.stack([estimate.shares, *estimate.interval(confidence)], axis=-1)


def difference(a: Floats, b: Floats, correlation: Floats | float = 0.0) -> Floats:
    """The triple of ``b`` less ``a``.

    >>> difference(np.array([0.2, 0.17, 0.23]), np.array([0.3, 0.26, 0.34])).round(3)
    array([0.1 , 0.05, 0.15])
    """

    def reach(first: Floats, second: Floats) -> Floats:
        return np.sqrt(np.maximum(first**2 + second**2 - 2 * correlation * first * second, 0))

    gap = b[..., 0] - a[..., 0]
    down = reach(b[..., 0] - b[..., 1], a[..., 2] - a[..., 0])
    up = reach(b[..., 2] - b[..., 0], a[..., 0] - a[..., 1])
    return np.stack([gap, gap - down, gap + up], axis=-1)


def ratio(a: Floats, b: Floats, correlation: Floats | float = 0.0) -> Floats:
    """The triple of ``b`` over ``a``: the *t* for which the interval of ``b - t * a`` holds 0.
    Where ``a`` may be 0, it has no upper bound.

    >>> ratio(np.array([0.1, 0.1, 0.1]), np.array([0.3, 0.2, 0.5])).round(3)
    array([3., 2., 5.])
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate = b[..., 0] / a[..., 0]
        return np.stack([estimate, _lowest(a, b, correlation), 1 / _lowest(b, a, correlation)], -1)


def _lowest(a: Floats, b: Floats, correlation: Floats | float) -> Floats:
    down = b[..., 0] - b[..., 1]
    up = a[..., 2] - a[..., 0]
    constant = np.maximum(b[..., 0] ** 2 - down**2, 0)
    half = a[..., 0] * b[..., 0] - correlation * down * up
    root = np.sqrt(np.maximum(half**2 - constant * (a[..., 0] ** 2 - up**2), 0))
    return np.where(constant > 0, constant / (half + root), 0)


def reconciled(whole: Floats, traffic: Floats, shares: Floats, variances: Floats) -> Floats:
    """The segments' ``shares``, moved so that they add up to the ``whole``'s. Each is estimated on
    its own, so they do not quite, and the least certain give way most."""
    weights = traffic[:, None]
    give = weights * (variances + 1e-12)
    gap = whole - (weights * shares).sum(axis=0)
    return shares + gap * give / np.maximum((weights * give).sum(axis=0), _TINY)


class Parts(NamedTuple):
    """The two causes of a difference, with a row for each segment and a column for each class."""

    own: Floats
    """What the change in the segment's own share added."""
    mix: Floats
    """What the change in its part of the traffic added."""


def parts(traffic: Floats, shares: Floats) -> Parts:
    """Splits a difference between two sides, which are the arrays' first axis (Kitagawa, 1955).

    >>> split = parts(np.array([[0.5, 0.5], [0.25, 0.75]]), np.array([[[0.1], [0.3]]] * 2))
    >>> float(split.own.sum()), round(float(split.mix.sum()), 3)
    (0.0, 0.05)
    """
    usual = traffic.mean(axis=0)[:, None]
    typical = shares.mean(axis=0)
    excess = typical - (usual * typical).sum(axis=0)
    return Parts(usual * (shares[1] - shares[0]), (traffic[1] - traffic[0])[:, None] * excess)
