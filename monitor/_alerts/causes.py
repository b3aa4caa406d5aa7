"""Which segments, or which model version, account for most of a move."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlquantify.typing import Bools, Floats
from monitor._data.alerts import TrafficMove
from monitor._data.batch import SegmentKey
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE

_MOST_SEGMENTS = 3
_MOST_OF_IT = 0.6
MUCH_OF_IT = 0.25
"""The mix of traffic is named as a cause from this part of a move on."""
_STANDARD_ERRORS = 3
# In a move that is everywhere, the largest parts have most of it only by their size. A cause must
# have moved this many times as far as the whole.
_FURTHER = 1.2


@dataclass(frozen=True, eq=False)
class MoveParts:
    """Where one class's move from the whole stream's baseline came from. Arrays are by segment:
    the window's, and then the usual ones that it lacks."""

    whole: float
    size: float
    """The window's, in equal records."""
    segments: list[SegmentKey]
    traffic: Floats
    usual: Floats
    knows_usual: bool
    """If not, the window's traffic stands in for it."""
    moves: Floats
    """Of each segment's own share. It is NaN where that is not known."""
    mix: Floats
    """What the change in its traffic adds."""
    was_accepted: Bools
    """Whether its move is counted from an earlier baseline."""

    @classmethod
    def of(cls, window: Figures, c: int) -> Self:
        assert window.window
        usual_segments, origin = window.window.usual
        present = window.segments[1:]
        absent = sorted(usual_segments.keys() - set(present))
        segments = [*present, *absent]
        traffic = np.pad(_portions(window.weight[1:]), (0, len(absent)))
        weights = [usual_segments[key].weight if key in usual_segments else 0 for key in segments]
        usual = _portions(np.array(weights)) if usual_segments else traffic
        estimates = window.uncertainty.shares[:, c]
        moves = np.pad(estimates[1:] - origin[1:, c], (0, len(absent)), constant_values=np.nan)
        shares = np.pad(estimates[1:], (0, len(absent)), constant_values=np.nan)
        for at in np.flatnonzero(np.isnan(shares)).tolist():
            before = usual_segments.get(segments[at])
            shares[at] = before.shares[c] if before else estimates[WHOLE]
        return cls(
            whole=float(estimates[WHOLE] - window.baseline[WHOLE, c]),
            size=max(window.size, 1),
            segments=segments,
            traffic=traffic,
            usual=usual,
            knows_usual=bool(usual_segments),
            moves=moves,
            mix=(traffic - usual) * (shares - usual @ shares),
            was_accepted=np.pad(np.abs(origin - window.baseline)[1:, c] > 0, (0, len(absent))),
        )

    @property
    def own(self) -> Floats:
        """What the move of each one's share adds, at its usual traffic."""
        return self.usual * self.moves

    def traffic_behind(self) -> list[TrafficMove]:
        """The segments whose traffic has clearly changed, if that made much of the move."""
        if not self.mix.sum() * self.whole > MUCH_OF_IT * self.whole**2:
            return []
        noise = np.sqrt(np.maximum(self.traffic, self.usual) / self.size)
        is_clear = np.abs(self.traffic - self.usual) > _STANDARD_ERRORS * noise
        return [
            TrafficMove(self.segments[at], float(self.usual[at]), float(self.traffic[at]))
            for at in largest_parts(self.mix)
            if is_clear[at]
        ]

    def shares_behind(self) -> list[SegmentKey]:
        """The segments whose own shares made most of the move, if a few did."""
        behind = _behind(self.whole, self.moves, self.traffic, _MOST_SEGMENTS)
        return [self.segments[at] for at in behind]


def _portions(weights: Floats) -> Floats:
    return weights / (weights.sum() or 1)


def largest_parts(parts: Floats) -> list[int]:
    """The positions of the few parts that make most of their sum, largest first."""
    towards = parts * np.sign(parts.sum())
    order = np.argsort(-towards, kind="stable")[:_MOST_SEGMENTS]
    so_far = np.cumsum(towards[order].clip(0))
    count = int(np.searchsorted(so_far, _MOST_OF_IT * towards.sum())) + 1
    return order[:count].tolist()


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
