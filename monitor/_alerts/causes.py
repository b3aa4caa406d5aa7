"""Which segments, or which model version, account for most of a move."""

import numpy as np

from mlquantify.typing import Floats
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE

_MOST_SEGMENTS = 3
_MOST_OF_IT = 0.6
# In a move that is everywhere, the largest parts have most of it only by their size. A cause must
# have moved this many times as far as the whole.
_FURTHER = 1.2


def segments_behind(weights: Floats, moves: Floats) -> list[int]:
    """The positions of the segments that have most of one class's move from its baseline. Both
    arrays start with the whole stream."""
    traffic = weights[1:] / (weights[WHOLE] or 1)
    return [1 + at for at in _behind(float(moves[WHOLE]), moves[1:], traffic, _MOST_SEGMENTS)]


def version_behind(window: Figures, row: int, c: int, baseline: float) -> str:
    """The one of several versions that has moved alone, or nearly. It is empty if none has."""
    if len(versions := window.versions) < 2:
        return ""
    moves = np.array([version.estimate.shares[row, c] for version in versions]) - baseline
    traffic = np.array([version.traffic for version in versions])
    behind = _behind(float(np.nansum(traffic * moves)), moves, traffic, 1)
    return versions[behind[0]].name if behind else ""


def _behind(whole: float, moves: Floats, traffic: Floats, most: int) -> list[int]:
    parts = np.nan_to_num(traffic * moves * np.sign(whole))
    order = np.argsort(-parts, kind="stable")[:most]
    count = int(np.searchsorted(np.cumsum(parts[order].clip(0)), _MOST_OF_IT * abs(whole))) + 1
    chosen = order[:count]
    is_further = parts[chosen].sum() > _FURTHER * abs(whole) * traffic[chosen].sum()
    return chosen.tolist() if count <= len(order) and is_further else []
