"""Errors between true and estimated class shares.

Each takes the truth first. Shares are dicts by class, or arrays in class order. Given several
sets of shares, as rows or as a list of dicts, each returns the mean of their errors.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import rel_entr

from mlquantify.typing import Floats

__all__ = ["KLD", "MAE", "MSE", "RAE"]

_ASSUMED_SAMPLE_SIZE = 1000


def MAE(true: Any, estimated: Any) -> float:
    """The mean absolute error.

    >>> MAE({"ham": 0.75, "spam": 0.25}, {"spam": 0.5, "ham": 0.5})
    0.25
    """
    p, q = _aligned(true, estimated)
    return float(np.abs(p - q).mean())


def MSE(true: Any, estimated: Any) -> float:
    """The mean squared error.

    >>> MSE([0.75, 0.25], [0.5, 0.5])
    0.0625
    """
    p, q = _aligned(true, estimated)
    return float(((p - q) ** 2).mean())


def RAE(true: Any, estimated: Any, sample_size: int | None = None) -> float:
    """The mean absolute error relative to each true share.

    With ``sample_size``, half a record is added to every class first (Forman's smoothing).
    Without it, that is done only where the error would be infinite, as if for 1,000 records.

    >>> RAE([0.5, 0.5], [0.75, 0.25])
    0.5
    """
    p, q = _aligned(true, estimated)
    p, q = _smoothed(p, q, sample_size, p == 0)
    return float((np.abs(p - q) / p).mean())


def KLD(true: Any, estimated: Any, sample_size: int | None = None) -> float:
    """The Kullback-Leibler divergence of the estimate from the truth, in nats.

    It is smoothed as :func:`RAE` is.

    >>> round(KLD([1, 0], [0.5, 0.5]), 4)
    0.6931
    """
    p, q = _aligned(true, estimated)
    return float(rel_entr(*_smoothed(p, q, sample_size, (q == 0) & (p > 0))).sum(axis=1).mean())


def _smoothed(p: Floats, q: Floats, size: int | None, infinite: Any) -> tuple[Floats, Floats]:
    if size is not None and size < 1:
        raise ValueError(f"sample_size must be at least 1, not {size!r}")
    added = 0.5 / size if size else infinite.any(axis=1)[:, None] * 0.5 / _ASSUMED_SAMPLE_SIZE
    total = 1 + added * p.shape[1]
    return (p + added) / total, (q + added) / total


def _aligned(true: Any, estimated: Any) -> tuple[Floats, Floats]:
    """Both sides as rows. Dicts are matched by class, and a missing class has share 0."""
    sides = [[side] if isinstance(side, Mapping) else list(side) for side in (true, estimated)]
    classes = {c: None for side in sides for row in side if isinstance(row, Mapping) for c in row}

    def in_order(row: Any) -> Any:
        return [row.get(c, 0) for c in classes] if isinstance(row, Mapping) else row

    p, q = (np.atleast_2d([in_order(row) for row in side]) for side in sides)
    if p.shape != q.shape or not p.size:
        raise ValueError(f"shares of shapes {p.shape} and {q.shape} cannot be compared")
    if not ((p >= 0).all() and (q >= 0).all()):
        raise ValueError("shares must be numbers of at least 0")
    return p.astype(float), q.astype(float)
