"""Arithmetic on the tiny arrays that each pane gives."""

from typing import Any

import numpy as np

from mlquantify.typing import Floats


def clip(values: Any, low: Any, high: Any) -> Floats:
    """``np.clip`` checks its arguments for several times as long as this takes."""
    return np.minimum(np.maximum(values, low), high)
