"""A period as it was solved. A closed one is stored, so these fields are the state's format.

Arrays have the engine's rows, unless they say otherwise.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._data.batch import Segment
from monitor._data.figures import DayFactors, MethodFigures, VersionFigures
from monitor._data.rows import RowIndex


class Counts(NamedTuple):
    records: Floats
    rejected: Floats
    unanswered: Floats
    weight: Floats


class Terms(msgspec.Struct, frozen=True):
    """The settings under which a period was solved. They stay with it through any reload."""

    classes: tuple[str, ...]
    is_multi_label: bool
    is_by_amount: bool
    confidence: float
    min_records: int
    min_labels: int
    labelled_methods: tuple[str, ...]
    """Those that show the figure from labels. The first is then the primary one."""

    @property
    def index(self) -> RowIndex:
        return RowIndex(self.classes, self.is_multi_label)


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
    terms: Terms
    scored: Scored
    labelled: Labelled
    is_open: bool = True
    revision: int = 0

    @property
    def span(self) -> range:
        return range(self.first, self.stop)


def packed(uncertainty: Uncertainty) -> Floats:
    """Its fields as one array, whose first axis is still the rows."""
    return np.stack(list(vars(uncertainty).values()), axis=1)


def unpacked(fields: Floats) -> Uncertainty:
    return Uncertainty(*fields.transpose(1, 0, 2))
