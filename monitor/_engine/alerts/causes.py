"""Which segments, or which model version, account for most of a move."""

import numpy as np

from mlquantify.typing import Floats
from monitor._data.batch import SegmentKey
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Solved

_MOST_SEGMENTS = 3
_MOST_OF_IT = 0.6
# In a move that is everywhere, the largest parts have most of it only by their size. A cause must
# have moved this many times as far as the whole.
_FURTHER = 1.2


def segments_behind(window: Solved, moves: Floats) -> list[SegmentKey]:
    """``moves`` has one class's move from its baseline, for each of the window's rows."""
    traffic = window.weight[1:] / (window.weight[WHOLE] or 1)
    rows = _behind(float(moves[WHOLE]), moves[1:], traffic, _MOST_SEGMENTS)
    return [window.segments[1 + row] for row in rows]


def version_behind(window: Solved, row: int, c: int, baseline: float) -> str:
    """It is empty unless one of several versions has moved alone, or nearly."""
    if len(versions := list(window.versions())) < 2:
        return ""
    moves = np.array([own.estimate.shares[row, c] for own in versions]) - baseline
    traffic = np.array([own.traffic for own in versions])
    found = _behind(float(np.nansum(traffic * moves)), moves, traffic, 1)
    return versions[found[0]].name if found else ""


def _behind(whole: float, moves: Floats, traffic: Floats, most: int) -> list[int]:
    parts = np.nan_to_num(traffic * moves * np.sign(whole))
    order = np.argsort(-parts, kind="stable")[:most]
    count = int(np.searchsorted(np.cumsum(parts[order].clip(0)), _MOST_OF_IT * abs(whole))) + 1
    chosen = order[:count]
    is_further = parts[chosen].sum() > _FURTHER * abs(whole) * traffic[chosen].sum()
    return chosen.tolist() if count <= len(order) and is_further else []
