"""How two ranges of days differ. A *triple* is an estimate and its bounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan, nan
from typing import NamedTuple

from mlquantify.typing import Floats, Ints
from monitor._data.batch import SegmentKey
from monitor._data.evidence import EVIDENCE
from monitor._data.figures import Figures, PeriodFacts

DIRECTION_NAMES = {1: "up", -1: "down"}
"""Of the values in ``changed``."""


class Side(NamedTuple):
    """One segment of some figures."""

    figures: Figures
    row: int
    models: list[str]
    version: str | None = None
    """The model version, if the side is of one alone."""

    @property
    def period(self) -> PeriodFacts:
        assert self.figures.period
        return self.figures.period

    @property
    def weight(self) -> float:
        return float(self.figures.weight[self.row])

    def evidence_of(self, class_name: str) -> str:
        c = self.figures.classes.index(class_name)
        return EVIDENCE[self.figures.class_evidence[self.row, c]]

    def headline(self, class_name: str) -> list[float]:
        """The class's share, as a triple."""
        return self.figures.headline(self.row)[:3, self.figures.classes.index(class_name)].tolist()


@dataclass(frozen=True, eq=False)
class Parts:
    """Where a difference came from. Arrays are by segment, and then by class."""

    fields: Sequence[str]
    segments: list[SegmentKey]
    traffic: Floats
    """By segment and side."""
    shares: Floats
    """Its last axis is for the sides. They are adjusted to add up to each side's share."""
    sides: list[tuple[Side | None, Side | None]]
    """Each segment's own figures, where it has any."""
    own: Floats
    """What the change in the segment's own share added, as a triple."""
    mix: Floats
    """What the change in its part of the traffic added."""
    changed: Ints
    total_mix: Floats
    """A triple for each class."""

    def own_shares(self, segment: int, class_name: str) -> list[float | None]:
        """A class's share in the segment's own figures, or None on a side with too few records."""
        shares = (side.headline(class_name)[0] if side else nan for side in self.sides[segment])
        return [None if isnan(share) else share for share in shares]

    def shares_of(self, segment: int, c: int) -> list[float | None]:
        """A class's share on each side, or None on one that lacks the segment."""
        pairs = zip(self.shares[segment, c].tolist(), self.traffic[segment], strict=True)
        return [share if traffic else None for share, traffic in pairs]


@dataclass(frozen=True, eq=False)
class Comparison:
    a: Side
    b: Side
    classes: tuple[str, ...]
    """Those that both sides have an estimate of."""
    difference: Floats
    ratio: Floats
    """A triple for each class."""
    changed: Ints
    """1 for a class that has clearly risen, -1 for one that has clearly fallen, and else 0."""
    overlap: float
    parts: Parts | None

    @property
    def model_changed(self) -> bool:
        return set(self.a.models) != set(self.b.models)
