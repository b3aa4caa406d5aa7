"""From a solved period to its figures."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mlquantify.typing import Bools, Floats
from monitor._data.evidence import Evidence
from monitor._data.figures import (
    NO_METHOD,
    DayFactors,
    Figures,
    Labelling,
    MethodFigures,
    PeriodFacts,
    Shares,
    Skips,
)
from monitor._data.periods import (
    Correction,
    Labelled,
    PeriodPart,
    Scored,
    SolvedPeriod,
    unpacked,
)
from monitor._data.rows import WHOLE, RowIndex
from monitor._estimate.by_class import by_class
from monitor._periods.combining import combined, unknown_parts, widened
from monitor._periods.left_out import rejected_in

_NEARLY_ALL = 0.98
"""The part of a period that labels must reach for it to rest on them alone."""
_WIDER = 1.5
"""Skipped records matter where they make the interval this many times as wide."""


def period_figures(stream: str, period: SolvedPeriod, left_out: Mapping[str, int]) -> Figures:
    """``left_out`` is as it stands now, which changes no figure."""
    least = period.parts[0].terms.min_records
    if len(period.parts) == 1:
        figures = _of_part(stream, period, period.parts[0], least)
    else:
        figures = combined([_of_part(stream, period, part, 1) for part in period.parts], least)
    assert figures.period
    facts = replace(figures.period, left_out=left_out, recomputed=period.recomputed)
    figures = replace(
        figures,
        covers=period.covers * _segmented_parts(figures.fields, figures.records),
        rejected=rejected_in(period.left_out),
        period=facts,
    )
    known = (1 - period.missing) * (1 - unknown_parts(period.parts, figures.classes))
    return widened(figures, 1 - known)


def _of_part(stream: str, period: SolvedPeriod, part: PeriodPart, least: int) -> Figures:
    scored = part.scored
    labelled = part.labelled
    correction = labelled.correction
    index = part.terms.index
    counts = part.counts
    has_enough = (counts.records >= least).repeat(index.problems)
    is_shown = has_enough & (scored.primary != NO_METHOD)
    by_row = _with_labels(part, is_shown) if correction else _by_scores(scored, is_shown)
    shown_evidence = np.where(is_shown, by_row.evidence, Evidence.UNCHECKED)
    shares = by_class(index, replace(by_row, evidence=shown_evidence))
    is_used = is_shown & (correction.reached > 0 if correction else False)
    skips_matter = is_used & (_skips_matter(correction) if correction else False)
    has_quality = is_used & ~skips_matter & (correction.has_quality if correction else False)
    fields = [fields for fields, _ in scored.segments]
    return Figures(
        **vars(shares),
        stream=stream,
        index=index,
        start=period.start,
        end=period.end,
        end_time=period.end_time,
        segments=[key for _, key in scored.segments],
        fields=fields,
        records=counts.records,
        weight=counts.weight,
        is_by_amount=bool(part.terms.basis.weight_by),
        size=float(counts.records[WHOLE]),
        covers=np.ones(len(fields)),
        rejected=0,
        unanswered=counts.unanswered / counts.records.clip(1) if counts.unanswered[WHOLE] else None,
        own_reference=scored.own_reference,
        baseline=np.full_like(shares.uncertainty.shares, np.nan),
        scores={"misfit": np.fmax.reduce(index.by_slot(scored.misfit), axis=1)},
        period=PeriodFacts(
            kind=period.kind,
            span=period.span,
            timezone=period.timezone,
            confidence=part.terms.confidence,
            weight_by=part.terms.basis.weight_by,
            is_open=period.is_open,
            is_final=period.is_final,
            revision=period.revision,
            models=scored.models,
            days=period.days,
            labels=index.by_slot(labelled.labels).max(axis=1),
            chosen=index.by_slot(labelled.chosen).max(axis=1),
            judged=_answers(index, labelled, slice(0, 2)),
            skipped=_answers(index, labelled, slice(2, 4)),
            answers=_answers_by_class(index, labelled),
            labels_biased=labelled.is_biased,
            skips=_skips(index, correction, is_used, shares) if correction else None,
            quality=index.by_class(correction.quality) if correction else None,
            has_quality=index.for_classes(has_quality),
            is_corrected=index.for_classes(by_row.evidence != Evidence.UNCORRECTED),
            labelling=_labelling(index, correction, labelled.factors, is_used)
            if correction
            else None,
        ),
    )


def _by_scores(scored: Scored, is_shown: Bools) -> Shares:
    """The estimates without labels, of the rows that are shown."""
    estimates = {}
    for key, method in scored.methods.items():
        shares = np.where(is_shown[:, None], method.shares, np.nan)
        bounds = method.bounds
        bounds = None if bounds is None else np.where(is_shown[:, None, None], bounds, np.nan)
        estimates[key] = MethodFigures(method.records, shares, bounds)
    primary = np.where(is_shown, scored.primary, NO_METHOD)
    uncertainty = unpacked(scored.uncertainty)
    return Shares(estimates, primary, scored.evidence, None, uncertainty, scored.versions)


def _with_labels(part: PeriodPart, is_shown: Bools) -> Shares:
    """The same, with the labels' figures in the rows that they reach."""
    correction = part.labelled.correction
    assert correction
    plain = _by_scores(part.scored, is_shown)
    is_reached = correction.reached > 0
    is_used = is_shown & is_reached
    shares = unpacked(correction.uncertainty).shares
    estimates = dict(plain.estimates)
    names = part.terms.labelled_methods
    for key in names:
        method = MethodFigures.unknown(*shares.shape)
        if key in estimates:
            method.take(estimates[key], slice(None))
        method.take(MethodFigures(method.records, shares, correction.bounds), is_used)
        estimates[key] = method
    is_gold = is_used & correction.is_gold
    estimates[names[-1]].records[is_gold] = part.labelled.labels[is_gold]
    of_gold = np.where(correction.reached >= _NEARLY_ALL, Evidence.LABELS, Evidence.PARTLY_LABELLED)
    of_labels = np.where(correction.is_gold, of_gold, Evidence.UNCORRECTED)
    fields = np.where(is_reached[:, None, None], correction.uncertainty, part.scored.uncertainty)
    return replace(
        plain,
        estimates=estimates,
        primary=np.where(is_used, list(estimates).index(names[0]), plain.primary),
        evidence=np.where(is_reached, of_labels, plain.evidence),
        uncertainty=unpacked(fields),
    )


def _segmented_parts(fields: list[tuple[str, ...]], records: Floats) -> Floats:
    """For each segment, the part of the period's records that were segmented by its fields."""
    totals = defaultdict[tuple[str, ...], float](float)
    for by, count in zip(fields, records.tolist(), strict=True):
        totals[by] += count
    return np.array([totals[by] / max(totals[()], 1) or 1 for by in fields])


def _answers(index: RowIndex, labelled: Labelled, columns: slice) -> Floats | None:
    """Some of the counts of answers, unless the whole stream has none."""
    if labelled.answers is None:
        return None
    counts = index.by_slot(labelled.answers[:, columns]).max(axis=1)
    return counts if counts[WHOLE].any() else None


def _answers_by_class(index: RowIndex, labelled: Labelled) -> Floats:
    counts = np.zeros((len(labelled.labels), 4)) if labelled.answers is None else labelled.answers
    judged, _, unsure, gone = counts.T
    by_row = (labelled.labels, judged, unsure + gone)
    return np.stack(list(map(index.for_classes, by_row)), axis=-1)


def _without_skips(correction: Correction) -> Floats:
    return correction.bounds if correction.of_answers is None else correction.of_answers


def _skips_matter(correction: Correction) -> Bools:
    narrow = np.diff(_without_skips(correction))
    return np.any(np.diff(correction.ranges) > _WIDER * narrow, axis=(1, 2))


def _skips(index: RowIndex, correction: Correction, is_used: Bools, shares: Shares) -> Skips | None:
    if np.isnan(correction.skipped).all():
        return None
    matter = _skips_matter(correction) & (correction.reached > 0)
    reach = np.nan_to_num(correction.ranges - _without_skips(correction))
    ranges = index.by_class(np.where(is_used[:, None, None], correction.ranges, np.nan))
    for i, method in enumerate(shares.estimates.values()):  # a label without skips has its interval
        if method.bounds is not None:
            np.copyto(
                ranges, method.bounds, where=np.isnan(ranges) & (shares.primary == i)[:, None, None]
            )
    parts = index.by_slot(np.where(is_used, correction.skipped, np.nan))
    return Skips(
        part=np.fmax.reduce(parts, axis=1),
        ranges=ranges,
        matter=index.for_classes(matter & is_used),
        reach=index.by_class(reach),
    )


def _labelling(
    index: RowIndex, correction: Correction, factors: list[DayFactors], is_used: Bools
) -> Labelling:
    is_weighted = index.by_row([bool(x.expansions) for x in factors], len(is_used))
    return Labelling(
        is_used=index.by_slot(is_used & correction.is_gold & is_weighted),
        reached=index.by_slot(correction.reached),
        mean_scores=index.by_slot(correction.mean_scores),
        rest=index.by_slot(correction.rest),
        trust=index.by_slot(correction.trust),
        allowance=index.by_slot(np.nan_to_num(correction.bounds - _without_skips(correction))),
        factors=factors,
    )
