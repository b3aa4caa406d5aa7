"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

__all__ = ["Array", "Bools", "Data", "Floats", "Ints", "Weights"]

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Weights: TypeAlias = Floats | None
"""How many records each one stands for; None is one each."""

Data: TypeAlias = Any
"""Whatever scikit-learn takes: arrays, lists, sparse matrices, DataFrames."""

Shares: TypeAlias = dict[Any, float]
