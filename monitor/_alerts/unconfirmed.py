"""Tests of one window that never page, but keep a stream from being shown as steady."""

from collections.abc import Iterable
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from mlquantify.typing import Bools, Floats, Ints
from monitor._alerts.tolerances import SIGNS, Tolerances
from monitor._data.figures import Figures, VersionFigures
from monitor._data.rows import WHOLE

_FACTOR = 2
"""A class that has grown or shrunk this many times has moved, whatever the tolerance. And to be
steady, its interval must lie within this many tolerances."""
_CHANCE = 0.005
"""Of a move that is only noise, in one window, over all its classes and segments."""
DISAGREEMENT = 0.05
"""Two estimates of one share disagree if there is this gap between them."""


class UnconfirmedMove(NamedTuple):
    row: int
    c: int
    is_watched: bool
    is_tolerated: bool


def unconfirmed_move(window: Figures, rows: Ints, tolerances: Tolerances) -> UnconfirmedMove | None:
    """A move that is real and large, but which the alerts have not confirmed or do not look for."""
    estimate = window.uncertainty[rows]
    baseline = window.baseline[rows].clip(0, 1)
    shares = estimate.shares
    allowed = tolerances.around(baseline)
    moves = (shares - baseline)[..., None] * SIGNS
    large = moves > np.minimum(allowed, baseline[..., None] * [_FACTOR - 1, 1 - 1 / _FACTOR])
    larger = np.maximum(shares, baseline)
    errors = np.sqrt(estimate.variance(larger) + larger * (1 - larger) / estimate.records)
    real = large & (moves > -ndtri(_CHANCE / shares.size) * errors[..., None])
    sizes = np.nan_to_num(np.abs(np.log((shares + 1e-6) / (baseline + 1e-6))))[..., None]
    for is_watched, chosen in ((True, real & tolerances.watched), (False, real)):
        if chosen.any():
            i = int(chosen.any(axis=(1, 2)).argmax())
            c, side = divmod(int((chosen[i] * sizes[i]).argmax()), 2)
            is_tolerated = bool(moves[i, c, side] <= allowed[i, c, side])
            return UnconfirmedMove(int(rows[i]), c, is_watched, is_tolerated)
    return None


def may_have_moved(
    window: Figures, rows: Ints, tolerances: Tolerances, confidence: float
) -> tuple[Bools, Floats]:
    """The classes whose intervals reach far from their baselines, and those intervals."""
    baseline = window.baseline[rows]
    bounds = np.stack(window.uncertainty[rows].interval(confidence), axis=-1)
    reach = (bounds[..., ::-1] - baseline[..., None]) * SIGNS
    is_far = (~(reach <= _FACTOR * tolerances.around(baseline)) & tolerances.watched).any(axis=2)
    if window.index.is_multi_label:  # a label may lack an estimate or a baseline by itself
        is_far &= ~np.isnan(baseline + bounds[..., 1])
    return is_far, bounds


def disagreeing_versions(
    versions: Iterable[VersionFigures], c: int
) -> tuple[VersionFigures, VersionFigures] | None:
    """A higher and a lower one that differ on a class by more than their intervals and the split
    of the traffic allow."""
    spans = [
        (x, x.estimate.bounds[WHOLE, c] + np.array([-1, 1]) / np.sqrt(x.estimate.records[WHOLE]))
        for x in versions
        if x.estimate.solved[WHOLE] and x.estimate.bounds is not None
    ]
    for (higher, (lowest, _)), (lower, (_, highest)) in permutations(spans, 2):
        if lowest - highest > DISAGREEMENT:
            return higher, lower
    return None
