"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__ = ["Array", "Bools", "Data", "Floats", "Ints", "Shares"]

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

Data: TypeAlias = Any
"""Whatever scikit-learn takes: arrays, lists, sparse matrices, DataFrames."""

Shares: TypeAlias = dict[Any, float]
