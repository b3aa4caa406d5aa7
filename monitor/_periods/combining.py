"""Makes one figure of a period's parts, and allows for the records that no part describes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from mlquantify.typing import Array, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._data.evidence import STRENGTH, Evidence
from monitor._data.figures import (
    NO_EVIDENCE,
    NO_METHOD,
    Figures,
    MethodFigures,
    PartFigures,
    PeriodFacts,
    Skips,
)
from monitor._data.periods import PeriodPart
from monitor._data.rows import WHOLE, RowIndex

_Z = 1.96


def widened(figures: Figures, missing: Floats) -> Figures:
    """Let this part of the records, for each class, be all of the class or none."""
    period = figures.period
    assert period
    if not missing.any():
        return figures

    def wider(bounds: Floats) -> Floats:
        return (1 - missing[:, None]) * bounds + missing[:, None] * [0, 1]

    estimates = {
        key: x if x.bounds is None else MethodFigures(x.records, x.shares, wider(x.bounds))
        for key, x in figures.estimates.items()
    }
    skips = period.skips and replace(period.skips, ranges=wider(period.skips.ranges))
    period = replace(period, missing=missing, skips=skips)
    return replace(figures, estimates=estimates, period=period)


def unknown_parts(parts: Sequence[PeriodPart], classes: Sequence[str]) -> Floats:
    """For each class, the part of the records that were counted without it, or by other amounts."""
    weight_by = parts[0].terms.basis.weight_by
    records = np.array([part.counts.records[WHOLE] for part in parts])
    bases = (part.terms.basis for part in parts)
    is_unknown = [
        [name not in x.classes or x.weight_by != weight_by for name in classes] for x in bases
    ]
    return records @ np.array(is_unknown) / max(records.sum(), 1)


class _Aligned:
    """Some parts' arrays, by part and by the whole period's rows and classes."""

    def __init__(self, parts: Sequence[Figures]) -> None:
        self._parts = parts
        named = [list(zip(part.fields, part.segments, strict=True)) for part in parts]
        self.segments = list(dict.fromkeys(chain.from_iterable(named)))
        self.classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
        self.rows = [_positions(self.segments, of_part) for of_part in named]
        self._columns = [_positions(self.classes, part.classes) for part in parts]

    def by_row(self, arrays: Iterable[Array | None], shape: tuple[int, ...] = ()) -> Floats:
        """What a part lacks is 0."""
        aligned = np.zeros((len(self._parts), len(self.segments), *shape))
        for into, array, rows in zip(aligned, arrays, self.rows, strict=True):
            if array is not None:
                into[rows >= 0] = array[rows[rows >= 0]]
        return aligned

    def by_class(self, arrays: Iterable[Array | None], width: int) -> Floats:
        """What a part lacks is NaN. Each class has this many numbers."""
        aligned = np.full((len(self._parts), len(self.segments), len(self.classes), width), np.nan)
        for into, array, rows, columns in zip(
            aligned, arrays, self.rows, self._columns, strict=True
        ):
            if array is not None:
                given = array.reshape(*array.shape[:2], width)[rows[rows >= 0]]
                into[np.ix_(rows >= 0, columns >= 0)] = given[:, columns[columns >= 0]]
        return aligned


def _positions(wanted: Sequence[Any], given: Sequence[Any]) -> Ints:
    positions = {name: at for at, name in enumerate(given)}
    return np.array([positions.get(name, -1) for name in wanted])


def combined(parts: Sequence[Figures], least: int) -> Figures:
    """Average the parts' estimates, and the ends of their intervals. The records of a part count
    by amount only if all parts have the same kind."""
    first = parts[0]
    aligned = _Aligned(parts)
    records = aligned.by_row(part.records for part in parts)
    weights = aligned.by_row(part.weight * _scale(part, first) for part in parts)
    is_shown = records.sum(axis=0) >= least

    def mean(values: Floats) -> Floats:
        counted = weights[..., None, None] * ~np.isnan(values) * is_shown[:, None, None]
        total = counted.sum(axis=0)
        return (counted * np.nan_to_num(values)).sum(axis=0) / np.where(total > 0, total, np.nan)

    estimates = {}
    for key in (key for key in first.estimates if all(key in part.estimates for part in parts)):
        each = [part.estimates[key] for part in parts]
        shares = aligned.by_class((x.shares for x in each), 1)
        bounds = aligned.by_class((x.bounds for x in each), 2)
        is_whole = (np.isnan(shares).all(axis=(2, 3)) * records).sum(axis=0) == 0
        estimates[key] = MethodFigures(
            aligned.by_row(x.records for x in each).sum(axis=0),
            np.where(is_whole[:, None], mean(shares)[..., 0], np.nan),
            None if np.isnan(bounds).all() else mean(bounds),
        )
    headlines = aligned.by_class(map(_headlines, parts), 3)
    triples = mean(headlines)
    primary = first.primary_of(WHOLE) or next(iter(first.estimates))
    ends = None if np.isnan(triples[..., 1:]).all() else triples[..., 1:]
    estimates[primary] = MethodFigures(records.sum(axis=0), triples[..., 0], ends)
    evidence = _evidence(aligned.by_class(map(_evidence_by_class, parts), 1)[..., 0], headlines)
    strength = np.where(evidence == NO_EVIDENCE, len(STRENGTH), STRENGTH[evidence])
    weakest = np.take_along_axis(evidence, strength.argmin(axis=1)[:, None], axis=1)[:, 0]
    unanswered = aligned.by_row(part.unanswered for part in parts) * records
    facts = _facts(parts, aligned, evidence, _skips(parts, aligned, headlines, weights, mean))
    portions = weights / np.maximum(weights.sum(axis=0), 1e-100)
    return replace(
        first,
        index=RowIndex(aligned.classes, first.index.is_multi_label),
        estimates=estimates,
        primary=np.where(
            np.isnan(triples[..., 0]).all(axis=1), NO_METHOD, list(estimates).index(primary)
        ),
        evidence=np.where(weakest == NO_EVIDENCE, Evidence.UNCHECKED, weakest),
        label_evidence=evidence if first.index.is_multi_label else None,
        uncertainty=_uncertainty(triples),
        versions=(),
        fields=[fields for fields, _ in aligned.segments],
        segments=[key for _, key in aligned.segments],
        records=records.sum(axis=0),
        weight=weights.sum(axis=0),
        size=float(records[:, WHOLE].sum()),
        unanswered=unanswered.sum(axis=0) / records.sum(axis=0).clip(1)
        if unanswered.any()
        else None,
        own_reference=None,
        baseline=np.full_like(triples[..., 0], np.nan),
        scores={"misfit": np.fmax.reduce(aligned.by_row(x.scores["misfit"] for x in parts))},
        period=replace(facts, parts=list(map(PartFigures, parts, aligned.rows, portions))),
    )


def _scale(part: Figures, first: Figures) -> float:
    """What gives a part with other amounts the first one's mean amount."""
    assert part.period
    assert first.period
    if part.period.weight_by == first.period.weight_by:
        return 1.0
    usual, mean = (x.weight[WHOLE] / max(x.records[WHOLE], 1) for x in (first, part))
    return float(usual / max(mean, 1e-100))


def _headlines(part: Figures) -> Floats:
    return np.array([part.headline(row)[:3].T for row in range(len(part.segments))])


def _evidence_by_class(part: Figures) -> Ints:
    if part.label_evidence is not None:
        return part.label_evidence
    return part.evidence[:, None].repeat(len(part.classes), axis=1)


def _evidence(kinds: Floats, headlines: Floats) -> Ints:
    """The weakest part's. Beside a part that rests on labels, the whole is partly labelled."""
    is_given = ~np.isnan(headlines[..., 0])
    codes = np.nan_to_num(kinds).astype(int)
    strength = np.where(is_given, STRENGTH[codes], len(STRENGTH))
    weakest = np.take_along_axis(codes, strength.argmin(axis=0)[None], axis=0)[0]
    has_labels = (is_given & np.isin(codes, [Evidence.LABELS, Evidence.PARTLY_LABELLED])).any(
        axis=0
    )
    is_mixed = has_labels & ~np.isin(weakest, [Evidence.LABELS, Evidence.UNCORRECTED])
    return np.where(
        is_given.any(axis=0), np.where(is_mixed, Evidence.PARTLY_LABELLED, weakest), NO_EVIDENCE
    )


def _uncertainty(triples: Floats) -> Uncertainty:
    """One with about these intervals, and no error that another period is known to share."""
    shares = triples[..., 0]
    none = np.zeros_like(shares)
    reach = np.nan_to_num(np.abs(triples[..., 1:] - shares[..., None]).max(axis=-1))
    return Uncertainty(shares, shares, none, none, none, none, none + 1, (reach / _Z) ** 2)


def _skips(
    parts: Sequence[Figures],
    aligned: _Aligned,
    headlines: Floats,
    weights: Floats,
    mean: Callable[[Floats], Floats],
) -> Skips | None:
    each = [part.period.skips if part.period else None for part in parts]
    if not any(each):
        return None
    ranges = aligned.by_class((x.ranges if x else None for x in each), 2)
    ranges = mean(np.where(np.isnan(ranges), headlines[..., 1:], ranges))
    matter = np.asarray(
        (aligned.by_class((x.matter if x else None for x in each), 1) > 0).any(axis=(0, 3))
    )
    skipped = (np.nan_to_num(aligned.by_row(x.part if x else None for x in each)) * weights).sum(
        axis=0
    )
    return Skips(
        part=np.where(skipped > 0, skipped / np.maximum(weights.sum(axis=0), 1e-100), np.nan),
        ranges=ranges,
        matter=matter,
        reach=np.where(matter[..., None], ranges - mean(headlines[..., 1:]), 0),
    )


def _facts(
    parts: Sequence[Figures], aligned: _Aligned, evidence: Ints, skips: Skips | None
) -> PeriodFacts:
    each = [part.period for part in parts if part.period]
    judged = aligned.by_row((x.judged for x in each), (2,)).sum(axis=0)
    skipped = aligned.by_row((x.skipped for x in each), (2,)).sum(axis=0)
    return replace(
        each[0],
        models=list(dict.fromkeys(model for x in each for model in x.models)),
        labels=aligned.by_row(x.labels for x in each).sum(axis=0),
        chosen=aligned.by_row(x.chosen for x in each).sum(axis=0),
        judged=judged if judged.any() else None,
        skipped=skipped if skipped.any() else None,
        answers=np.nansum(aligned.by_class((x.answers for x in each), 3), axis=0),
        labels_biased=any(x.labels_biased for x in each),
        skips=skips,
        quality=None,
        has_quality=np.zeros(evidence.shape, dtype=bool),
        is_corrected=evidence != Evidence.UNCORRECTED,
        labelling=None,
    )
