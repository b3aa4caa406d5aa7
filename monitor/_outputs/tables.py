"""Figures as a tidy table, for programs: a row for each segment, method and class."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, count
from typing import Any

import numpy as np

from mlquantify.typing import Array, Floats, Ints
from monitor._data.batch import SegmentKey
from monitor._data.evidence import EVIDENCE
from monitor._data.figures import Figures, PeriodFacts
from monitor._model.methods import AUDITED
from monitor._outputs.columns import Columns, Repeated, as_csv
from monitor._outputs.qualifiers import Qualified

_TIDY = ("records", "method", "primary", "class", "estimate", "lower", "upper", "baseline")
_TIDY_TAIL = ("alerts", "partial", "evidence", "count", "count_lower", "count_upper")
_OF_PERIODS = ("period", "open", "labels", "final", "revision", "model", "covers")
_OF_GAPS = ("skipped", "range_lower", "range_upper", "skips_matter", "left_out")
_OF_QUALIFIERS = ("verdicts", "qualifiers")


def tidy_columns(segment_by: Sequence[str], is_calendar: bool = False) -> list[str]:
    """Those that the sink stores."""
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


def table_columns(segment_by: Sequence[str], is_calendar: bool = False) -> list[str]:
    """Those of a CSV or a frame. A period's end with its qualifiers, which may change with no
    change of its figures."""
    stored = tidy_columns(segment_by, is_calendar)
    if not is_calendar:
        return stored
    return [*(f"segment_{x}" if x in _OF_QUALIFIERS else x for x in stored), *_OF_QUALIFIERS]


def periods_csv(every: Iterable[Figures], segment_by: Sequence[str]) -> Iterator[str]:
    """The header, and then each period's rows as it is worked out."""
    yield as_csv([table_columns(segment_by, True)])
    for figures in every:
        yield tidy_table([figures], segment_by, True).csv()


def tidy_table(
    every: Iterable[Figures], segment_by: Sequence[str], is_calendar: bool = False
) -> Columns:
    """The whole stream has no value for the segments' fields."""
    names = table_columns(segment_by, is_calendar)
    parts = [_columns(figures, tuple(segment_by)) for figures in every if figures.is_shown]
    return Columns.joined(names, parts)


def tidy_rows(figures: Figures, segment_by: Sequence[str]) -> list[list[Any]]:
    """With the columns that the sink stores."""
    names = tidy_columns(segment_by, bool(figures.period))
    table = tidy_table([figures], segment_by, bool(figures.period))
    return Columns(names, table.columns[: len(names)]).rows()


def _columns(figures: Figures, segment_by: tuple[str, ...]) -> list[Array | Repeated]:
    n, k = figures.baseline.shape
    triples = np.full((n, len(figures.estimates), k, 3), np.nan)
    for method, estimate in enumerate(figures.estimates.values()):
        triples[:, method, :, 0] = estimate.shares
        if estimate.bounds is not None:
            triples[:, method, :, 1:] = estimate.bounds
    order, values = _segment_values(tuple(figures.fields), tuple(figures.segments), segment_by)
    places, methods, classes = np.nonzero(~np.isnan(triples[order, :, :, 0]))
    rows = order[places]
    shares = triples[rows, methods, classes].T
    cells = rows * k + classes
    once = np.zeros(len(rows), dtype=np.int64)
    is_primary = figures.primary[rows] == methods
    columns = [
        *(Repeated([value], once) for value in (figures.stream, figures.start, figures.end)),
        *(Repeated(of_field, rows) for of_field in values),
        Repeated(figures.records.astype(np.int64), rows),
        Repeated(list(figures.estimates), methods),
        is_primary,
        Repeated(figures.classes, classes),
        *shares,
        Repeated(figures.baseline.ravel(), cells),
        _alert_kinds(figures, cells),
        Repeated([figures.is_partial], once),
        Repeated(EVIDENCE, figures.class_evidence[rows, classes]),
        *(shares * figures.weight[rows]),
    ]
    if not (period := figures.period):
        return columns
    is_from_labels = is_primary | (np.array(list(figures.estimates))[methods] == AUDITED)
    labels, verdicts, skipped = period.answers[rows, classes].round().astype(np.int64).T
    return [
        *columns,
        Repeated([period.kind], once),
        Repeated([period.is_open], once),
        labels,
        Repeated([period.is_final], once),
        Repeated([period.revision], once),
        Repeated([" ".join(period.models)], once),
        np.minimum(figures.covers, 1.0)[rows],
        skipped,
        *np.where(is_from_labels, _ranges(period, n, k)[rows, classes].T, np.nan),
        Repeated(list(map(period.skips_matter, range(n))), rows),
        Repeated([sum(period.left_out.values())], once),  # the segments of those are not known
        verdicts,
        _qualifier_names(figures, cells),
    ]


def _qualifier_names(figures: Figures, cells: Ints) -> Repeated:
    marks = Qualified(figures).marks
    flags = np.array([applies.ravel() for applies in marks.values()]).T
    bits = flags @ 2 ** np.arange(len(marks))
    _, firsts, codes = np.unique(bits, return_index=True, return_inverse=True)
    return Repeated([" ".join(compress(marks, flags[at])) for at in firsts], codes[cells])


@lru_cache(maxsize=1)
def _segment_values(
    fields: tuple[tuple[str, ...], ...],
    segments: tuple[SegmentKey, ...],
    segment_by: tuple[str, ...],
) -> tuple[Ints, list[list[str | None]]]:
    """The rows in the order of the table, and each field's value by row."""
    pairs = list(zip(fields, segments, strict=True))
    order = np.array(sorted(range(len(pairs)), key=pairs.__getitem__))
    named = [dict(zip(*pair, strict=True)) for pair in pairs]
    return order, [[segment.get(field) for segment in named] for field in segment_by]


def _alert_kinds(figures: Figures, cells: Ints) -> Repeated:
    """The kinds that fire for each of these cells, which number the rows' classes."""
    k = len(figures.classes)
    rows = {key: row for row, key in enumerate(figures.segments)} if figures.alerts else {}
    kinds = defaultdict[int, list[str]](list)
    for alert in (alert for alert in figures.alerts if alert.segment in rows):
        for c, name in enumerate(figures.classes):
            if alert.subject.class_name in ("", name):
                kinds[rows[alert.segment] * k + c].append(alert.subject.kind)
    texts = defaultdict(count(1).__next__, {"": 0})
    codes = np.zeros(figures.baseline.size, dtype=np.int64)
    codes[list(kinds)] = [texts[" ".join(of_cell)] for of_cell in kinds.values()]
    return Repeated(list(texts), codes[cells])


def _ranges(period: PeriodFacts, n: int, k: int) -> Floats:
    if not period.skips:
        return np.full((n, k, 2), np.nan)
    return np.where(np.isnan(period.skips.part)[:, None, None], np.nan, period.skips.ranges)
