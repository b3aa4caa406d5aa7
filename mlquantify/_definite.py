"""Linear algebra on stacks of positive definite matrices."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from mlquantify.typing import Floats

# From this size on, a Cholesky factor's inverse and two products are several times as fast as
# numpy's general solver, although each matrix needs its own calls.
_LARGE = 16


def _inverse_roots(matrices: Floats) -> Floats | None:
    """Each inverse is ``root @ root.T``. It is None if rounding has left one indefinite."""
    if matrices.shape[1] < _LARGE:
        return None
    roots = matrices.copy()
    for root in roots:
        if (
            dpotrf(root.T, lower=True, overwrite_a=True)[1]
            or dtrtri(root.T, lower=True, overwrite_c=True)[1]
        ):
            return None
    return roots


def inverse(matrices: Floats) -> Floats:
    roots = _inverse_roots(matrices)
    return np.linalg.inv(matrices) if roots is None else roots @ roots.mT


def solved(matrices: Floats, right: Floats) -> Floats:
    roots = _inverse_roots(matrices)
    return np.linalg.solve(matrices, right) if roots is None else roots @ (roots.mT @ right)
