"""Figures as a tidy table, for programs."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import isnan
from types import SimpleNamespace
from typing import Any

import numpy as np

from mlquantify.typing import Floats
from monitor._data.alerts import Subject
from monitor._data.batch import SegmentKey
from monitor._data.evidence import EVIDENCE
from monitor._data.figures import Figures, MethodFigures
from monitor._model.methods import AUDITED

_TIDY = ("records", "method", "primary", "class", "estimate", "lower", "upper", "baseline")
_TIDY_TAIL = ("alerts", "partial", "evidence", "count", "count_lower", "count_upper")
_OF_PERIODS = ("period", "open", "labels", "final", "revision", "model", "covers")
_OF_GAPS = ("skipped", "range_lower", "range_upper", "skips_matter", "left_out")


def tidy_columns(segment_by: Sequence[str], is_calendar: bool = False) -> list[str]:
    taken = (
        "stream",
        "start",
        "end",
        *_TIDY,
        *_TIDY_TAIL,
        *((*_OF_PERIODS, *_OF_GAPS) if is_calendar else ()),
    )
    fields = (f"segment_{name}" if name in taken else name for name in segment_by)
    return [*taken[:3], *fields, *taken[3:]]


def tidy_rows(figures: Figures, segment_by: Sequence[str]) -> Iterator[list[Any]]:
    """One for each segment, method and class. The whole stream has no value for those fields."""
    if not figures.is_shown:
        return
    classes = figures.classes
    subjects = defaultdict[SegmentKey, list[Subject]](list)
    for alert in figures.alerts:
        subjects[alert.segment].append(alert.subject)
    methods = [(key, _triples(estimate)) for key, estimate in figures.estimates.items()]
    baselines = _with_none(figures.baseline)
    is_partial = figures.is_partial
    for row in figures.in_order():
        segment = map(figures.named(row).get, segment_by)
        start = [figures.stream, figures.start, figures.end, *segment, int(figures.records[row])]
        weight = float(figures.weight[row])
        primary = figures.primary_of(row)
        firing = subjects.get(figures.segments[row], [])
        kinds = [" ".join(x.kind for x in firing if x.class_name in ("", name)) for name in classes]
        by_class = figures.evidence_by_class(row)
        evidence = [by_class.get(name, EVIDENCE[figures.evidence[row]]) for name in classes]
        for method, triples in methods:
            ends = _of_period(figures, row, method in (primary, AUDITED))
            for c, (share, lower, upper) in enumerate(triples[row]):
                if share is None:
                    continue
                has_bounds = lower is not None
                yield [
                    *start,
                    method,
                    method == primary,
                    classes[c],
                    share,
                    lower,
                    upper,
                    baselines[row][c],
                    kinds[c],
                    is_partial,
                    evidence[c],
                    share * weight,
                    lower * weight if has_bounds else None,
                    upper * weight if has_bounds else None,
                    *(ends[c] if ends else ()),
                ]


def _triples(estimate: MethodFigures) -> list[Any]:
    triples = np.full((*estimate.shares.shape, 3), np.nan)
    triples[..., 0] = estimate.shares
    if estimate.bounds is not None:
        triples[..., 1:] = estimate.bounds
    return _with_none(triples)


def _with_none(values: Floats) -> list[Any]:
    """The values as lists, with None for NaN."""
    cells = values.astype(object)
    cells[np.isnan(values)] = None
    return cells.tolist()


def _of_period(figures: Figures, row: int, is_from_labels: bool) -> list[list[Any]] | None:
    """For each class, the columns that only a period has."""
    if not (period := figures.period):
        return None
    labels = round(period.labels[row])
    cells = [period.kind, period.is_open, labels, period.is_final, period.revision]
    cells += [" ".join(period.models), min(float(figures.covers[row]), 1.0)]
    cells.append(0 if period.skipped is None else round(period.skipped[row].sum()))
    ranges = [[None, None]] * len(figures.classes)
    if is_from_labels and period.skips and not isnan(period.skips.part[row]):
        ranges = _with_none(period.skips.ranges[row])
    left_out = sum(period.left_out.values())  # of the whole stream, since its segment is not known
    return [[*cells, *ends, period.skips_matter(row), left_out] for ends in ranges]


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """Write CSV. Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def cell(value: Any) -> Any:
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky and not re.fullmatch(r"[+-][\d.]*", value) else value

    # The writer quotes only the characters of its own line end, so that must have both.
    text = io.StringIO()
    lines = SimpleNamespace(write=lambda line: text.write(line.removesuffix("\r\n") + "\n"))
    csv.writer(lines, lineterminator="\r\n").writerows(map(cell, row) for row in rows)
    return text.getvalue()
