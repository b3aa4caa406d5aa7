"""Makes counted records of what processes have counted."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import gcd, nan
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mlquantify.typing import Floats, Ints
from monitor._base.arrays import mixed
from monitor._base.clock import MINUTE
from monitor._base.errors import InputError
from monitor._config.prometheus import PrometheusSource
from monitor._config.stream import StreamConfig
from monitor._data.buckets import Buckets
from monitor._data.names import ClassIndex
from monitor._data.schema import LabelSchema, Schema
from monitor._read.bucketing import edges_of
from monitor._read.files.arrow_rows import arrow_texts
from monitor._read.prometheus.columns import COUNT, score_columns
from monitor._read.prometheus.counts import Counts, Labels
from monitor._read.prometheus.meaning import bounds_of

_ZONES = 15 * MINUTE
"""Every time zone's midnight is a multiple of this."""
_NEGLIGIBLE = 1e-3
_TICK = 1000
"""A scrape's records are from just before it, so one at midnight belongs to the day before."""


class _Cells(NamedTuple):
    """Some processes' records, summed over short spans of time."""

    times: Ints
    counts: Floats
    """By span, score and bucket."""


class Tabulator:
    def __init__(
        self, config: StreamConfig, source: PrometheusSource, schemas: Mapping[str, Schema]
    ) -> None:
        """``schemas`` are those of the stream's models, by version."""
        window = config.window
        self._span = gcd(window.stride.amount, _ZONES) if window.size.is_time else _ZONES
        self._class_label = source.class_label
        self._default_version = config.model_version or ""
        self._versions = ClassIndex(list(schemas))
        self._schemas = list(schemas.values())
        self._labels = {"model_version": str(config.fields.get("model_version", "model_version"))}
        self._labels |= {name: name for name in config.segment_by}
        self.records = 0.0
        """In the last table."""
        self.divided = defaultdict[Labels, float](float)
        """By process, how many of those came in a bucket that spans several of the model's."""

    def table(self, increases: Sequence[Counts], earliest: int) -> Any:
        """An Arrow table in order of time, or None. What came late is dated ``earliest``."""
        self.records = 0.0
        self.divided.clear()
        groups = defaultdict[tuple[str, ...], list[Counts]](list)
        names = dict(self._labels)
        if increases and increases[0].kind == "counter":
            names["pred"] = str(self._class_label)
        for counts in increases:
            if counts.below[:, -1].any():
                labels = dict(counts.labels)
                groups[tuple(labels.get(name, "") for name in names.values())].append(counts)
        parts = [self._columns(members, key[0], earliest) for key, members in groups.items()]
        if not sum(len(part["ts"]) for part in parts):
            return None
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.argsort(joined["ts"], kind="stable")
        group = _arrow(np.arange(len(parts)).repeat([len(x["ts"]) for x in parts])[order])
        columns = {name: _arrow(values[order]) for name, values in joined.items()}
        columns["ts"] = columns["ts"].cast(pa.timestamp("us", "UTC"))
        for name, values in zip(names, zip(*groups, strict=True), strict=True):
            columns[name] = arrow_texts(values).take(group)
        return pa.table(columns)

    def _columns(self, members: list[Counts], version: str, earliest: int) -> dict[str, Any]:
        schema = self._schemas[max(self._versions[version or self._default_version], 0)]
        is_counter = members[0].kind == "counter"
        if not (is_counter or schema.buckets):
            bounds = ",".join(f"{x:.12g}" for x in bounds_of(members))
            model = f"the model of {version!r}" if len(self._schemas) > 1 else "the model"
            raise InputError(
                f"{model} must read its reference in the same buckets as this histogram. Fit it "
                f"again with --buckets {bounds}"
            )
        buckets = () if is_counter else schema.buckets
        cells = self._cells(members, schema, buckets, earliest)
        spans, positions, records = _side_by_side(_whole_numbers(cells))
        columns = {"ts": cells.times[spans], COUNT: records}
        for name, of_score, position in zip(
            score_columns(schema), buckets, positions, strict=False
        ):
            columns[name] = np.array([*of_score.scores, nan])[position]
        return columns

    def _cells(
        self, members: list[Counts], schema: Schema, buckets: Sequence[Buckets], earliest: int
    ) -> _Cells:
        times = [np.maximum(counts.times - _TICK, earliest) for counts in members]
        every = np.unique(np.concatenate(times))
        spans, firsts = np.unique(every // self._span, return_index=True)
        width = len(buckets[0].scores) if buckets else 1
        sums = np.zeros((len(spans), len(buckets) or 1, width))
        for counts, own_times in zip(members, times, strict=True):
            if (score := self._score_in(counts, schema) if buckets else 0) < 0:
                continue
            places = np.searchsorted(spans, own_times // self._span)
            for rows, bounds, own in _by_bounds(counts):
                if buckets:
                    parts = buckets[score].parts_of(edges_of(bounds, schema))
                    own = self._in_buckets(own, parts, counts.labels)
                starts = np.flatnonzero(np.diff(places[rows], prepend=-1))
                sums[places[rows][starts], score] += np.add.reduceat(own, starts)
        return _Cells(every[firsts], sums)

    def _score_in(self, counts: Counts, schema: Schema) -> int:
        """Which of the model's scores a histogram holds. It is negative for any other."""
        if self._class_label is None:
            return 0
        c = schema.index[dict(counts.labels).get(self._class_label, "")]
        if isinstance(schema, LabelSchema):
            return c - 1
        return 0 if c == schema.index[str(schema.positive)] else -1

    def _in_buckets(self, counts: Floats, parts: Floats, labels: Labels) -> Floats:
        totals = counts.sum(axis=0)
        self.records += float(totals.sum())
        if (divided := float(totals @ (1 - parts.max(axis=1)))) > _NEGLIGIBLE:
            self.divided[labels] += divided
        return counts @ parts


def _by_bounds(counts: Counts) -> Iterator[tuple[Ints, Floats, Floats]]:
    """The rows that know the same bounds: their numbers, the finite bounds, and each bucket's own
    counts."""
    is_known = ~np.isnan(counts.below)
    changes = np.flatnonzero((is_known[1:] != is_known[:-1]).any(axis=1)) + 1
    for rows in np.split(np.arange(len(is_known)), changes):
        known = is_known[rows[0]]
        below = counts.below[rows][:, known]
        rising = np.minimum(np.maximum.accumulate(below, axis=1), below[:, -1:])
        yield rows, counts.bounds[known][:-1], np.diff(rising, axis=1, prepend=0)


def _whole_numbers(cells: _Cells) -> Ints:
    """Running sums over the buckets. A fraction is rounded up with that chance, by a hash of the
    time, so that small counts are not biased."""
    chance = (mixed(cells.times.astype(np.uint64)) % 1000 + 0.5) / 1000
    return np.floor(cells.counts.cumsum(axis=2) + chance[:, None, None]).astype(np.int64)


def _side_by_side(below: Ints) -> tuple[Ints, Ints, Ints]:
    """Rows that give each score its own histogram, by pairing the scores in order of size.

    It gives each row's span, its bucket for each score, and its records. Where one score has fewer
    records than another, the bucket after the last stands for none.
    """
    _, scores, width = below.shape
    totals = below[:, :, -1].max(axis=1)
    ends = totals.cumsum()
    padded = np.concatenate([below, np.tile(totals[:, None, None], (1, scores, 1))], axis=2)
    running = (padded + (ends - totals)[:, None, None]).transpose(1, 0, 2).reshape(scores, -1)
    cuts = np.unique(running[running > 0])
    positions = np.array([np.searchsorted(of_score, cuts) for of_score in running]) % (width + 1)
    return np.searchsorted(ends, cuts), positions, np.diff(cuts, prepend=0)


def _arrow(values: Any) -> Any:
    """As ``pyarrow.array``, which would also import pandas."""
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
