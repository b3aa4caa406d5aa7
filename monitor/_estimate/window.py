"""A window that has been solved, as the alerts are given it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._data.alerts import Moment
from monitor._data.batch import SegmentKey
from monitor._data.cells import Cells
from monitor._data.figures import NO_METHOD, MethodFigures
from monitor._data.rows import RowIndex
from monitor._estimate.solving import VersionPart
from monitor._plan.layout import RECORDS


class Pane(NamedTuple):
    """A window's newest pane."""

    number: int
    start: int
    cells: Cells


@dataclass(frozen=True, eq=False)
class SolvedWindow:
    """Its arrays are by row: the whole stream's, and then those of each segment with records."""

    index: RowIndex
    pane: Pane
    start: int
    end: int
    """Record offsets, or times if ``is_time``."""
    is_time: bool
    end_time: int
    is_complete: bool
    """False before a count window has filled."""
    rows: Ints
    segments: list[SegmentKey]
    """One for each slot."""
    references: Ints
    """The position of each row's among those of the main model."""
    counts: Floats
    """The first columns of its tallies."""
    weight: Floats
    """The sum of ``weight_by``, or else the records."""
    sizes: Floats
    parts: list[VersionPart]
    estimates: Mapping[str, MethodFigures]
    by_scores: Uncertainty
    """That of the best method without labels."""
    primary: Ints
    evidence: Ints
    uncertainty: Uncertainty
    watched: Uncertainty
    by_mix: Uncertainty
    unlabelled: Uncertainty | None
    """These five are those of ``Primary``."""

    @property
    def records(self) -> Floats:
        return self.counts[:, RECORDS]

    @property
    def moment(self) -> Moment:
        return Moment(self.end, self.end_time)

    @property
    def peers(self) -> Floats:
        return peers_of(self.rows, len(self.segments) - 1, self.index.problems)

    def primary_of(self, at: int) -> str | None:
        return None if self.primary[at] == NO_METHOD else list(self.estimates)[self.primary[at]]

    def segment_of(self, at: int) -> SegmentKey:
        return self.segments[at // self.index.problems]

    def can_be_baseline(self) -> Bools:
        """The rows that have an estimate, other than one from raw scores."""
        return (self.primary != NO_METHOD) & ~np.isnan(self.watched.shares).all(axis=1)


def peers_of(rows: Ints, segments: int, problems: int) -> Floats:
    """How many rows share a confidence level with each: the segments do, and the problems."""
    return np.where(rows >= problems, segments, 1.0) * problems
