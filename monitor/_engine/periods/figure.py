"""A period's figure, and the JSON that it is shown as. A closed one is stored as it is."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import isnan
from typing import Any, NamedTuple

import msgspec
import numpy as np

from mlquantify.audit import Quality
from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._config.stream import Period
from monitor._engine.estimate.estimates import NO_METHOD
from monitor._engine.estimate.evidence import EVIDENCE, Evidence
from monitor._engine.periods.calendar import date_of
from monitor._engine.periods.days import Counts, Segment
from monitor._engine.periods.labelled import Labelled, Used
from monitor._engine.periods.scored import Scored
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Document, by_class, in_counts, rejections_matter

_NEARLY_ALL = 0.98
"""The part of a period that labels must reach for it to rest on them alone."""
_WIDER = 1.5
"""Skipped records matter where their range is this many times as wide as the interval."""


class Terms(msgspec.Struct, frozen=True):
    """The settings under which a figure was made. They stay with it, whatever a reload changes."""

    classes: tuple[str, ...]
    is_by_amount: bool
    confidence: float
    min_records: int
    min_labels: int
    labelled_methods: tuple[str, ...]
    """Those that show the figure from labels. The first is then the primary one."""


class Figure(msgspec.Struct, frozen=True):
    period: Period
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
    open: bool = True
    revision: int = 0

    @property
    def span(self) -> range:
        return range(self.first, self.stop)


class Headline(NamedTuple):
    """Of each row's primary estimate."""

    uncertainty: Uncertainty
    evidence: Ints
    skips: Floats
    """How far beyond its interval skipped records could take each share, if they matter."""


def headline(figure: Figure) -> Headline:
    fields = figure.scored.uncertainty
    evidence = figure.scored.evidence
    skips: Floats = np.zeros((*fields.shape[1:], 2))
    for used in filter(None, (figure.labelled.unchecked, figure.labelled.used)):
        assert used.uncertainty is not None
        fields = np.where(used.reached[:, None] > 0, used.uncertainty, fields)
        evidence = np.where(used.reached > 0, _evidence(figure, used, used.reached), evidence)
        own = (
            0
            if used.ranges is None
            else (used.ranges - used.bounds) * _skips_matter(used)[:, None, None]
        )
        skips = np.where(used.reached[:, None, None] > 0, own, skips)
    return Headline(Uncertainty(*fields), evidence, skips)


def _skips_matter(used: Used) -> Bools:
    assert used.ranges is not None
    return np.any(np.diff(used.ranges) > _WIDER * np.diff(used.bounds), axis=(1, 2))


def documents(
    figure: Figure,
    stream: str,
    segments: Mapping[int, Segment],
    is_final: bool,
    only: Segment | None,
) -> Iterator[Document]:
    """One for the whole stream, then one for each segment. They are shaped like windows."""
    named = [segments[slot] for slot in figure.scored.slots.tolist()]
    records: Counter[tuple[str, ...]] = Counter()
    for (fields, _), count in zip(named, Counts(*figure.scored.counts.T).records, strict=True):
        records[fields] += count
    has_all_rows = only is None or not figure.open
    for row in sorted(range(len(named)), key=named.__getitem__):
        segmented = records[named[row][0]] / max(records[()], 1) if has_all_rows else 1
        if only in (None, named[row]):
            yield {
                "stream": stream,
                "segment": dict(zip(*named[row], strict=True)),
                "period": figure.period,
                "start": figure.start,
                "end": figure.end,
                "timezone": figure.timezone,
                "open": figure.open,
                "final": is_final,
                "revision": figure.revision,
                "model": figure.scored.models,
                "days": figure.days,
                **_row(figure, row, figure.covers * (segmented or 1)),
            }


def _row(figure: Figure, row: int, covers: float) -> Document:
    scored = figure.scored
    terms = figure.terms
    counts: Any = Counts(*scored.counts[row].tolist())
    labels = round(figure.labelled.labels[row])
    is_solved = counts.records >= terms.min_records and scored.primary[row] != NO_METHOD
    primary = list(scored.methods)[scored.primary[row]] if is_solved else None
    evidence = int(scored.evidence[row]) if is_solved else Evidence.UNCHECKED
    estimates = {}
    intervals = {}
    method_records = {}
    for key, shown in scored.methods.items():
        if shown.records[row]:
            method_records[key] = round(shown.records[row])
        if is_solved and not isnan(shown.shares[row, 0]):
            estimates[key] = by_class(terms.classes, shown.shares[row])
            if shown.bounds is not None:
                intervals[key] = by_class(terms.classes, shown.bounds[row])
    answers = figure.labelled.answers
    extra: Document = {}
    if answers and answers.judged[WHOLE]:
        extra["judged"] = round(answers.judged[row])
        extra["judged_unsure"] = round(answers.judged_unsure[row])
    if answers and answers.unsure[WHOLE] + answers.gone[WHOLE]:
        extra["skipped"] = {"unsure": round(answers.unsure[row]), "gone": round(answers.gone[row])}
    sources = (figure.labelled.used, figure.labelled.unchecked)
    if is_solved and (used := next((x for x in sources if x and x.reached[row] > 0), None)):
        primary = terms.labelled_methods[0]
        for key in terms.labelled_methods:
            estimates[key] = by_class(terms.classes, used.shares[row])
            intervals[key] = by_class(terms.classes, used.bounds[row])
        extra |= _range(terms, used, row)
        evidence = int(_evidence(figure, used, used.reached[row]))
        if used is figure.labelled.used:
            method_records[terms.labelled_methods[-1]] = labels
            if used.expansions:  # a figure from a state of version 2 has none
                extra["labelling"] = _labelling(terms, used, row)
            if used.quality is not None and not extra.get("skips_matter"):
                extra["quality"] = _quality(terms, used.quality[:, row])
    if terms.is_by_amount:
        extra["weight"] = counts.weight
    if scored.counts[WHOLE, Counts._fields.index("unanswered")]:
        extra["unanswered"] = counts.unanswered / max(counts.records, 1)
    if covers < 1:
        extra["covers"] = float(covers)
    if figure.labelled.is_biased:
        extra["labels_biased"] = True
    bounds = intervals.get(primary or "")
    if row == WHOLE and counts.rejected:
        ends = np.array([*bounds.values()]) if bounds else None
        extra["rejected"] = round(counts.rejected)
        extra["rejections_matter"] = rejections_matter(counts.rejected, counts.records, ends)
    if row == WHOLE and scored.versions:
        extra["versions"] = scored.versions
    if row != WHOLE and scored.own_reference is not None:
        extra["own_reference"] = bool(scored.own_reference[row])
    return {
        "records": int(counts.records),
        "labels": labels,
        "chosen": round(figure.labelled.chosen[row]),
        "primary": primary,
        "evidence": EVIDENCE[evidence],
        "estimates": estimates,
        "intervals": intervals,
        "counts": in_counts(estimates.get(primary or ""), bounds, counts.weight),
        "method_records": method_records,
        "baseline": None,
        "misfit": None if isnan(scored.misfit[row]) else float(scored.misfit[row]),
        "alerts": [],
        **extra,
    }


def _evidence(figure: Figure, used: Used, reached: Floats) -> Ints:
    if used is figure.labelled.unchecked:
        return np.full(np.shape(reached), Evidence.UNCORRECTED)
    return np.where(reached >= _NEARLY_ALL, Evidence.LABELS, Evidence.PARTLY_LABELLED)


def _quality(terms: Terms, figures: Floats) -> Document:
    return {
        name: {
            key: None if isnan(triple[0]) else triple
            for key, triple in zip(Quality._fields, figures[:, c].tolist(), strict=True)
        }
        for c, name in enumerate(terms.classes)
    }


def _range(terms: Terms, used: Used, row: int) -> Document:
    if used.ranges is None or used.skipped is None:
        return {}
    return {
        "skipped_part": float(used.skipped[row]),
        "range": by_class(terms.classes, used.ranges[row]),
        "skips_matter": bool(_skips_matter(used)[row]),
    }


def _labelling(terms: Terms, used: Used, row: int) -> Document:
    """What an auditor needs beside the label rows."""
    found = {
        "reached": float(used.reached[row]),
        "mean_scores": by_class(terms.classes, used.mean_scores[row]),
    }
    if used.reached[row] < 1:
        found["rest"] = by_class(terms.classes, used.rest[row])
    if used.trust is not None:
        found["trust"] = by_class(terms.classes, used.trust[row])
    if row == WHOLE:
        by_day: dict[str, Mapping[int, Any]] = {
            "expansions": used.expansions,
            "judged_expansions": used.first_expansions,
            "lines": {day: by_class(terms.classes, line) for day, line in used.lines.items()},
        }
        for key, values in by_day.items():
            if values:
                found[key] = {str(date_of(day)): value for day, value in values.items()}
    return found
