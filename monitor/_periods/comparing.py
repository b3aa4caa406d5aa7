"""The difference between two sides, and where it came from. docs/statistics.md has the rules."""

from collections.abc import Callable, Sequence
from math import isnan, nan
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from mlquantify import comparison
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.errors import InputError, listed
from monitor._data.batch import SegmentKey
from monitor._data.comparison import Comparison, Parts, Side
from monitor._data.figures import Figures
from monitor._periods.reading import PeriodReader
from monitor._periods.regrouping import VERSION
from monitor._periods.sides import SideChoice, Sides, rows_by

_TINY = 1e-100
_DOWN = 0
_UP = 1
_LABELLED = ("labels", "partly_labelled")
_SegmentSides = dict[SegmentKey, tuple[Side | None, Side | None]]


def compare(reader: PeriodReader, a: Any, b: Any, by: Any = None) -> Comparison:
    """Compare two sides. The arguments are as the user gave them."""
    choices = (SideChoice.of(a, "a", reader), SideChoice.of(b, "b", reader))
    return compared(Sides(reader), choices, _fields(by, reader))


def _fields(by: Any, reader: PeriodReader) -> list[str]:
    fields = [by] if isinstance(by, str) else by or []
    known = [*reader.segment_fields, *([VERSION] if reader.versions else [])]
    if not isinstance(fields, list | tuple) or not all(field in known for field in fields):
        raise InputError(f"`by` must be among this stream's {listed(known) or 'segments: none'}")
    return list(dict.fromkeys(fields))


class _Columns(NamedTuple):
    """Some rows of a side's figures, for the classes that are compared."""

    weight: Floats
    uncertainty: Uncertainty
    unknown: Floats
    """How far down and up the records that were skipped or are missing could move each share."""
    is_corrected: Bools

    @classmethod
    def of(cls, figures: Figures, classes: Sequence[str]) -> Self:
        assert figures.period
        columns = list(map(figures.classes.index, classes))
        uncertainty = Uncertainty(*(x[:, columns] for x in vars(figures.uncertainty).values()))
        skips = figures.period.skips
        reach = skips.reach[:, columns] if skips else np.zeros((*uncertainty.shares.shape, 2))
        if (missing := figures.period.missing) is not None:
            reach = reach + missing[columns, None] * ([0, 1] - uncertainty.shares[..., None])
        return cls(figures.weight, uncertainty, reach, figures.period.is_corrected[:, columns])

    def take(self, rows: Sequence[int]) -> Self:
        at = np.array(rows)
        return type(self)(
            self.weight[at], self.uncertainty[at], self.unknown[at], self.is_corrected[at]
        )

    def joined(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.weight, other.weight]),
            Uncertainty.joined([self.uncertainty, other.uncertainty]),
            np.concatenate([self.unknown, other.unknown]),
            np.concatenate([self.is_corrected, other.is_corrected]),
        )


def compared(sides: Sides, choices: tuple[SideChoice, SideChoice], by: Sequence[str]) -> Comparison:
    a, b = map(sides.side, choices)
    classes = _common_classes(a, b, choices)
    confidence = max(a.period.confidence, b.period.confidence)
    first, second = (_Columns.of(x.figures, classes).take([x.row]) for x in (a, b))
    shared = sides.overlap(*choices)
    overlap = np.array([[shared / max(side.weight, _TINY)] for side in (a, b)])
    # Unless both rest on labels or neither does, their errors are unrelated.
    is_labelled = [[side.evidence_of(name) in _LABELLED for name in classes] for side in (a, b)]
    are_alike = np.equal(is_labelled[0], is_labelled[1])
    has_own = any(side.figures.own_reference is not None for side in (a, b))
    is_same_segment = choices[0].values == choices[1].values
    share_reference = set(a.models) == set(b.models) and (is_same_segment or not has_own)
    (correlation,) = _correlation(first, second, overlap * are_alike, share_reference)
    (difference,) = _between(comparison.difference, first, second, correlation, confidence)
    parts = None
    if by:
        segments, pair = _paired(sides, choices, by, classes)
        wholes = np.vstack([first.uncertainty.shares, second.uncertainty.shares])
        correlations = _correlation(*pair, overlap, share_reference)
        parts = _parts(by, segments, pair, wholes, correlations, confidence)
    return Comparison(
        a=a,
        b=b,
        classes=classes,
        difference=difference,
        ratio=_between(comparison.ratio, first, second, correlation, confidence)[0],
        changed=_directions(difference, first, second)[0],
        overlap=float(overlap.max()),
        parts=parts,
    )


def _common_classes(a: Side, b: Side, choices: Sequence[SideChoice]) -> tuple[str, ...]:
    """Those that both sides have an estimate of. Labels may come and go, but classes may not."""
    are_labels = a.figures.index.is_multi_label and b.figures.index.is_multi_label
    are_alike = are_labels or set(a.figures.classes) == set(b.figures.classes)
    if not are_alike or a.figures.is_by_amount != b.figures.is_by_amount:
        raise InputError("the sides have other classes, or only one of them is by amount")
    classes = a.figures.classes
    for side, choice in zip((a, b), choices, strict=True):
        shares = dict(zip(side.figures.classes, side.figures.headline(side.row)[0], strict=True))
        classes = tuple(name for name in classes if not isnan(shares.get(name, nan)))
        if not classes:
            raise InputError(f"there are too few records for an estimate for {choice}")
    return classes


def _correlation(
    first: _Columns, second: _Columns, overlap: Floats, share_reference: bool
) -> Floats:
    """That of two sides' errors. ``overlap`` has the part of each that is also on the other side.
    The side with the larger part says how much error those records bring."""
    a = first.uncertainty
    b = second.uncertainty
    error_of_a, error_of_b = (x.errors.sampling + x.errors.drift for x in (a, b))
    of_a, of_b = overlap
    covariance = np.where(of_a >= of_b, error_of_a * of_b, error_of_b * of_a)
    if share_reference:
        covariance += np.sqrt(a.own_error * b.own_error) * a.shares * b.shares
        covariance += np.sqrt(a.rest_error * b.rest_error) * (1 - a.shares) * (1 - b.shares)
    scale = np.sqrt(a.variance(a.shares) * b.variance(b.shares))
    return np.minimum(covariance / np.maximum(scale, _TINY), 1)


def _between(
    measure: Callable[[Floats, Floats, Floats], Floats],
    first: _Columns,
    second: _Columns,
    correlation: Floats,
    confidence: float,
) -> Floats:
    """The triples of a difference or a ratio. Each bound is taken with the unknown records at
    their worst for it, since they are no matter of chance."""
    a, b = (comparison.triples(x.uncertainty, confidence).round(15) for x in (first, second))

    def moved(of_a: int, of_b: int) -> Floats:
        ends_of_a = (a + first.unknown[..., of_a, None]).clip(0, 1)
        ends_of_b = (b + second.unknown[..., of_b, None]).clip(0, 1)
        return measure(ends_of_a, ends_of_b, correlation)

    triples = measure(a, b, correlation)
    if first.unknown.any() or second.unknown.any():
        triples[..., 1] = np.fmin(triples[..., 1], moved(_UP, _DOWN)[..., 1])
        triples[..., 2] = np.fmax(triples[..., 2], moved(_DOWN, _UP)[..., 2])
    return triples


def _directions(difference: Floats, first: _Columns, second: _Columns) -> Ints:
    """Which way each share has clearly moved."""
    directions = np.select([difference[..., 1] > 1e-12, difference[..., 2] < -1e-12], [1, -1])
    return np.where(first.is_corrected & second.is_corrected, directions, 0)


def _parts(
    by: Sequence[str],
    segments: _SegmentSides,
    pair: tuple[_Columns, _Columns],
    wholes: Floats,
    correlation: Floats,
    confidence: float,
) -> Parts:
    traffic = np.array([side.weight / side.weight.sum() for side in pair])
    estimates = [side.uncertainty for side in pair]
    variances = np.array([x.variance(x.shares) for x in estimates])
    apart = [x.shares for x in estimates]
    shares = np.array(list(map(comparison.reconciled, wholes, traffic, apart, variances)))
    shares = np.where(traffic[..., None] > 0, shares, shares[::-1])
    added = comparison.parts(traffic, shares)
    in_both = (traffic.min(axis=0) > 0)[:, None]

    def moves(level: float) -> Floats:
        return _between(comparison.difference, *pair, correlation, level) * in_both[..., None]

    plain = moves(confidence)
    spread = (plain - plain[..., :1]) * traffic.mean(axis=0)[:, None, None]
    mix_variance = (np.diff(traffic, axis=0).T ** 2 * variances.mean(axis=0) / 2).sum(axis=0)
    reach = ndtri(0.5 + confidence / 2) * np.sqrt(mix_variance)[:, None] * [0, -1, 1]
    return Parts(
        fields=by,
        segments=list(segments),
        sides=list(segments.values()),
        traffic=traffic.T,
        shares=shares.transpose(1, 2, 0),
        own=spread + added.own[..., None],
        mix=added.mix,
        changed=_directions(moves(1 - (1 - confidence) / len(segments)), *pair),
        total_mix=added.mix.sum(axis=0)[:, None] + reach,
    )


def _paired(
    sides: Sides, choices: Sequence[SideChoice], by: Sequence[str], classes: Sequence[str]
) -> tuple[_SegmentSides, tuple[_Columns, _Columns]]:
    """Both sides' segments, in one order. A side that lacks one has no weight there, and borrows
    the other's estimate."""
    (first, of_a), (second, of_b) = (_segments(sides, x, by, classes) for x in choices)
    if not of_a.keys() & of_b.keys():
        raise InputError(f"the sides have no {listed(by)} in common, so there are no parts")
    keys = sorted(of_a.keys() | of_b.keys())
    both = first.joined(second)
    rows_of_a = {key: side.row for key, side in of_a.items()}
    rows_of_b = {key: side.row + len(first.weight) for key, side in of_b.items()}

    def in_order(rows: dict[SegmentKey, int], others: dict[SegmentKey, int]) -> _Columns:
        columns = both.take(list(map((others | rows).__getitem__, keys)))
        return columns._replace(weight=np.where([key in rows for key in keys], columns.weight, 0))

    segments = {key: (of_a.get(key), of_b.get(key)) for key in keys}
    return segments, (in_order(rows_of_a, rows_of_b), in_order(rows_of_b, rows_of_a))


def _segments(
    sides: Sides, choice: SideChoice, by: Sequence[str], classes: Sequence[str]
) -> tuple[_Columns, dict[SegmentKey, Side]]:
    """A side's segments, and those of them that have an estimate."""
    fields = {*by, *choice.values}
    if VERSION in fields and len(fields) > 1:
        raise InputError(f"segments are not kept for each {VERSION}, so those cannot be combined")
    figures = sides.figures(choice.span, fields)
    columns = _Columns.of(figures, classes)
    has_estimate = ~np.isnan(columns.uncertainty.shares).any(axis=1) & (figures.weight > 0)
    rows = (row for row in rows_by(figures, fields, choice.values) if has_estimate[row])
    assert figures.period
    each = (Side(figures, row, figures.period.models) for row in rows)
    return columns, {tuple(map(figures.named(x.row).__getitem__, by)): x for x in each}
