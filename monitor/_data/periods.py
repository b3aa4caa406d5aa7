"""A period as it was solved. A closed one is stored, so these fields are the state's format.

Arrays have the engine's rows, unless they say otherwise.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._data.basis import Basis
from monitor._data.batch import Segment
from monitor._data.figures import DayFactors, MethodFigures, Recomputation, VersionFigures
from monitor._data.rows import WHOLE, RowIndex


class Counts(NamedTuple):
    records: Floats
    unanswered: Floats
    weight: Floats


class Terms(msgspec.Struct, frozen=True):
    """The settings under which a period was solved. They stay with it through any reload."""

    basis: Basis
    confidence: float
    min_records: int
    min_labels: int
    labelled_methods: tuple[str, ...]
    """Those that show the figure from labels. The first is then the primary one."""

    @property
    def index(self) -> RowIndex:
        return self.basis.index


class Scored(msgspec.Struct, frozen=True):
    """What the scores alone say."""

    slots: Ints
    segments: list[Segment]
    counts: Floats
    """These three are by slot."""
    methods: dict[str, MethodFigures]
    primary: Ints
    evidence: Ints
    uncertainty: Floats
    """The primary method's, from ``packed``."""
    misfit: Floats
    own_reference: Bools | None
    versions: list[VersionFigures]
    models: list[str]


class Correction(msgspec.Struct, frozen=True):
    """The figures from labels. What a row lacks is NaN."""

    reached: Floats
    """The part of each row that the labels speak for. It is 0 where they are too few."""
    is_gold: Bools
    """Otherwise the row goes by fallible answers alone."""
    mean_scores: Floats
    """Of the part that is reached."""
    rest: Floats
    """The estimate for the other part."""
    uncertainty: Floats
    bounds: Floats
    trust: Floats
    skipped: Floats
    ranges: Floats
    """The part of the traffic that skipped records stand for, and the bounds whatever they are."""
    quality: Floats
    """For each class, the triples of a ``Quality``, with ``missed`` as a count."""
    has_quality: Bools
    of_answers: Floats | None = None
    """Where there are skips, what the bounds would be if those were like the answered records.
    A period that an earlier release closed has that as its ``bounds``."""


class Labelled(msgspec.Struct, frozen=True):
    """What the labels say."""

    labels: Floats
    chosen: Floats
    is_biased: bool
    answers: Floats | None
    """Counts of records: judged, judged with no class, left unsure, and gone."""
    correction: Correction | None
    factors: list[DayFactors]
    """For each problem."""


class PeriodPart(msgspec.Struct, frozen=True):
    """A period's records that were counted under one basis. Most periods have only one."""

    terms: Terms
    scored: Scored
    labelled: Labelled

    @property
    def counts(self) -> Counts:
        return Counts(*self.scored.counts.T)


class Waits(NamedTuple):
    """How long a closed period takes records, and how long it takes labels."""

    settle: int = 0
    retention: int = 0


class SolvedPeriod(msgspec.Struct, frozen=True):
    kind: str
    first: int
    stop: int
    """Its first day, and the one after its last."""
    start: str
    end: str
    end_time: int
    timezone: str
    days: int
    covers: float
    parts: list[PeriodPart]
    """The largest comes first."""
    missing: float = 0.0
    """The part of its records that were left out, or are thought to have fallen in gaps."""
    left_out: dict[str, int] = {}
    """By reason, as it was solved."""
    recomputed: list[Recomputation] = []
    revision: int = 0
    is_open: bool = True
    closed_at: int = 0
    waits: Waits = Waits()
    """Those that held as it closed. A reload can lengthen them, but not cut them short."""
    is_settled: bool = False
    """Whether it takes no more records."""
    is_final: bool = False
    left_out_since: dict[str, int] = {}
    """``left_out`` as it stood when its days were dropped."""

    @property
    def records(self) -> int:
        return round(sum(part.counts.records[WHOLE] for part in self.parts))

    @property
    def span(self) -> range:
        return range(self.first, self.stop)


def packed(uncertainty: Uncertainty) -> Floats:
    """Its fields as one array, whose first axis is still the rows."""
    return np.stack(list(vars(uncertainty).values()), axis=1)


def unpacked(fields: Floats) -> Uncertainty:
    return Uncertainty(*fields.transpose(1, 0, 2))
