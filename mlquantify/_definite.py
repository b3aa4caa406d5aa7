"""Linear algebra on stacks of positive definite matrices."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from mlquantify.typing import Floats

# From this size on, a Cholesky factor's inverse and two products are several times as fast as
# numpy's general solver, although each matrix needs its own calls.
_LARGE = 16


def _inverse_roots(matrices: Floats) -> Floats | None:
    """Roots for which each inverse is ``root @ root.T``; None if small or indefinite."""
    if matrices.shape[1] < _LARGE:
        return None
    roots = matrices.copy()
    for root in roots:
        _, failed = dpotrf(root.T, lower=True, overwrite_a=True)
        if not failed:
            _, failed = dtrtri(root.T, lower=True, overwrite_c=True)
        if failed:
            return None
    return roots


def inverse(matrices: Floats) -> Floats:
    roots = _inverse_roots(matrices)
    return np.linalg.inv(matrices) if roots is None else roots @ roots.mT


def solved(matrices: Floats, right: Floats) -> Floats:
    roots = _inverse_roots(matrices)
    return np.linalg.solve(matrices, right) if roots is None else roots @ (roots.mT @ right)
