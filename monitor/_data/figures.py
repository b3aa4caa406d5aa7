"""The result for a window, a period or a side of a comparison. Every output is made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._data.alerts import Alert, Event, Moment
from monitor._data.batch import SegmentKey
from monitor._data.evidence import EVIDENCE
from monitor._data.rows import WHOLE, RowIndex

NO_METHOD = -1
NO_EVIDENCE = -1
_MANY_REJECTED = 0.05
"""Of the records, where there is no interval to go by."""


class MethodFigures(msgspec.Struct, frozen=True):
    """One method's results. They are NaN where it has none."""

    records: Floats
    """What each rests on: the records that it could use, or the labels."""
    shares: Floats
    bounds: Floats | None = None

    @property
    def solved(self) -> Bools:
        return np.asarray(~np.isnan(self.shares).all(axis=1))

    def __getitem__(self, rows: Any) -> "MethodFigures":
        bounds = None if self.bounds is None else self.bounds[rows]
        return MethodFigures(self.records[rows], self.shares[rows], bounds)

    @classmethod
    def unknown(cls, rows: int, classes: int) -> Self:
        shares = np.full((rows, classes), np.nan)
        return cls(np.zeros(rows), shares, np.full((rows, classes, 2), np.nan))

    def take(self, other: "MethodFigures", rows: Any) -> None:
        """Overwrite some rows with another's, while these figures are being made."""
        self.records[rows] = other.records[rows]
        self.shares[rows] = other.shares[rows]
        if self.bounds is not None:
            self.bounds[rows] = np.nan if other.bounds is None else other.bounds[rows]


class VersionFigures(msgspec.Struct, frozen=True):
    """What one of several models makes of its own records, without labels."""

    name: str
    traffic: float
    estimate: MethodFigures


class DayFactors(msgspec.Struct, frozen=True):
    """How one problem's labels were weighted, by day. Those of other days were not used."""

    expansions: dict[int, float] = {}
    judged_expansions: dict[int, float] = {}
    lines: dict[int, Floats] = {}
    """For each day of raw scores, the offset and the slope of what was added to them."""


class Truth(NamedTuple):
    """What all of a log's labels say. Where a segment has none, its shares mean nothing."""

    shares: Floats
    labels: Floats


class UsualSegment(msgspec.Struct, frozen=True):
    """A segment as it was when the whole stream got its baseline. It is stored."""

    weight: float
    shares: Floats


class Usual(NamedTuple):
    """What a window's segments are compared with, to explain the whole stream's move."""

    segments: Mapping[SegmentKey, UsualSegment]
    """It is empty until they have been learnt."""
    origin: Floats
    """The baselines, but for a segment that was accepted alone, which has its earlier one."""


@dataclass(frozen=True, eq=False)
class WindowFacts:
    """What only a window has."""

    pane: int
    """The number of its newest."""
    at: Moment
    is_complete: bool
    """False before a count window has filled. Such a window is not shown."""
    is_partial: bool
    """Whether the input ended inside it."""
    is_judged: bool
    """Whether alerts could fire or clear as it closed."""
    events: tuple[Event, ...]
    is_watched: Bools
    truth: Truth | None
    usual: Usual


@dataclass(frozen=True, eq=False)
class Skips:
    """What the records that reviewers skipped could do to the shares."""

    part: Floats
    """Of the traffic. It is NaN for a segment without such records."""
    ranges: Floats
    """The bounds, whatever those records are."""
    matter: Bools
    """For each segment and class, whether its range is much wider than its interval."""
    reach: Floats
    """Where it is, how far beyond the interval the range goes."""


@dataclass(frozen=True, eq=False)
class Labelling:
    """What an auditor needs beside the label rows. Its arrays are by segment and problem."""

    is_used: Bools
    reached: Floats
    mean_scores: Floats
    rest: Floats
    trust: Floats
    allowance: Floats
    """How far skipped records have moved each end of the interval."""
    factors: list[DayFactors]


class Recomputation(NamedTuple):
    """Some of a period's days were read again."""

    time: int
    was_final: bool


class PartFigures(NamedTuple):
    """Those of a period's records that were counted with the same classes and amounts."""

    figures: "Figures"
    rows: Ints
    """Its row for each of the period's, or -1."""
    weights: Floats
    """What it counts for in each of those."""


@dataclass(frozen=True, eq=False)
class PeriodFacts:
    """What only a period or a side has."""

    kind: str
    span: range
    """Its days."""
    timezone: str
    confidence: float
    """Of its intervals. A closed period keeps the level that it was estimated at."""
    weight_by: str | None
    is_open: bool
    is_final: bool
    revision: int
    models: list[str]
    days: int
    """How many of its days have records."""
    labels: Floats
    chosen: Floats
    judged: Floats | None
    """The records with a verdict, and those of them on which it names no class."""
    skipped: Floats | None
    """The records that were left unsure, and those that were gone."""
    answers: Floats
    """By segment and class: the gold labels, the verdicts and the skipped records. In a multi-label
    stream they differ by label, and the counts above are the highest."""
    labels_biased: bool
    skips: Skips | None
    quality: Floats | None
    """By segment and class: precision, recall and the missed records, each with its bounds."""
    has_quality: Bools
    is_corrected: Bools
    """By segment and class, also where there are too few records for an estimate to be shown."""
    labelling: Labelling | None
    left_out: Mapping[str, int] = field(default_factory=dict)
    """The records that belong to it and are not in its figures, by reason."""
    missing: Floats | None = None
    """By class, the part of its records of which the intervals assume nothing."""
    recomputed: Sequence[Recomputation] = ()
    parts: Sequence[PartFigures] = ()
    """It is empty unless the classes or amounts changed during it."""

    def skips_matter(self, row: int) -> bool:
        return bool(self.skips and self.skips.matter[row].any())


@dataclass(frozen=True, eq=False)
class Shares:
    """Every method's estimate, and the choice among them."""

    estimates: Mapping[str, MethodFigures]
    primary: Ints
    """As a position in ``estimates``."""
    evidence: Ints
    """What the primary estimate rests on. Of several labels' evidence, it is the weakest."""
    label_evidence: Ints | None
    """In a multi-label stream, each label's own."""
    uncertainty: Uncertainty
    """Of the primary method."""
    versions: Sequence[VersionFigures]


@dataclass(frozen=True, eq=False)
class Figures(Shares):
    """Its arrays have the whole stream first, and then each segment. Where they have a second
    axis, that is for the stream's classes."""

    stream: str
    index: RowIndex
    start: int | str
    end: int | str
    """Record offsets, or times as they are shown."""
    end_time: int
    segments: list[SegmentKey]
    fields: list[tuple[str, ...]]
    """What each segment is by."""
    records: Floats
    weight: Floats
    """The sum of ``weight_by``, or else the records."""
    is_by_amount: bool
    size: float
    """The number of equal records that would be as precise as the whole stream's."""
    covers: Floats
    """The part of the span in which it was counted."""
    rejected: int
    unanswered: Floats | None
    """The part of the records for which a language model named no class."""
    own_reference: Bools | None
    baseline: Floats
    scores: Mapping[str, Floats]
    """By kind of alert. Like ``baseline``, they are NaN where there is none."""
    alerts: tuple[Alert, ...] = ()
    window: WindowFacts | None = None
    period: PeriodFacts | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.index.classes

    @property
    def is_shown(self) -> bool:
        return self.window is None or self.window.is_complete

    @property
    def is_partial(self) -> bool:
        return self.window is not None and self.window.is_partial

    @property
    def moment(self) -> Moment:
        """Where it ends."""
        return self.window.at if self.window else Moment(self.end_time, self.end_time)

    @property
    def truth(self) -> Truth | None:
        return self.window.truth if self.window else None

    def is_watched(self, row: int) -> bool:
        """Whether the first class can be compared with a baseline. Raw scores cannot."""
        return self.window is not None and bool(self.window.is_watched[row])

    def named(self, row: int) -> dict[str, str]:
        return dict(zip(self.fields[row], self.segments[row], strict=True))

    def in_order(self) -> list[int]:
        """The rows, as outputs list them."""
        names = list(zip(self.fields, self.segments, strict=True))
        return sorted(range(len(names)), key=names.__getitem__)

    def primary_of(self, row: int) -> str | None:
        return None if self.primary[row] == NO_METHOD else list(self.estimates)[self.primary[row]]

    def headline(self, row: int) -> Floats:
        """Rows of the primary estimate, its bounds and the baseline. What is unknown is NaN."""
        headline = np.full((4, len(self.classes)), np.nan)
        if primary := self.primary_of(row):
            estimate = self.estimates[primary]
            headline[0] = estimate.shares[row]
            headline[3] = self.baseline[row]
            if estimate.bounds is not None:
                headline[1:3] = estimate.bounds[row].T
        return headline

    @cached_property
    def class_evidence(self) -> Ints:
        """What each share rests on, by segment and class."""
        weakest = self.evidence[:, None].repeat(len(self.classes), axis=1)
        if self.label_evidence is None:
            return weakest
        return np.where(self.label_evidence == NO_EVIDENCE, weakest, self.label_evidence)

    def evidence_by_class(self, row: int) -> dict[str, str]:
        """It is empty unless the classes are labels, which rest on different things."""
        if self.label_evidence is None:
            return {}
        pairs = zip(self.classes, self.label_evidence[row].tolist(), strict=True)
        return {name: EVIDENCE[kind] for name, kind in pairs if kind != NO_EVIDENCE}

    def rejections_matter(self) -> bool:
        """Whether the records that were rejected could carry a class beyond its interval."""
        if not self.rejected:
            return False
        _, lower, upper, _ = self.headline(WHOLE)
        if np.isnan(narrowest := np.fmin.reduce(upper - lower)):
            return bool(self.rejected > _MANY_REJECTED * self.records[WHOLE])
        if self.period and self.period.missing is not None:  # which the interval allows for
            narrowest -= self.period.missing.min()
        # By amount, a few records weigh much, and those that were rejected may be among them.
        return bool(self.rejected / (self.rejected + self.size) > narrowest)
