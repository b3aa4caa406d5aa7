"""Puts the series of an answer together: one table of running counts for each process."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf, nan
from typing import Literal, Self

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._read.prometheus.server import Series

Labels = tuple[tuple[str, str], ...]
Kind = Literal["classic", "native", "counter"]
_Samples = tuple[Ints, Floats]


@dataclass(frozen=True, eq=False)
class Counts:
    """Scrapes of one histogram. A counter is a histogram whose only bound is infinite."""

    labels: Labels
    kind: Kind
    times: Ints
    bounds: Floats
    """They rise, and the last is infinite."""
    below: Floats
    """By time and bound, the records up to that bound. It is NaN where that is not known."""
    created: float | None = None
    """When the counting began, in seconds, if the service says."""

    def __getitem__(self, rows: Bools | slice) -> Self:
        return replace(self, times=self.times[rows], below=self.below[rows])

    def at(self, bounds: Floats) -> Floats:
        """The counts at other bounds. One inside a bucket is known only if the bucket is empty."""
        if np.array_equal(bounds, self.bounds):
            return self.below
        padded = np.column_stack([np.zeros(len(self.times)), self.below])
        lower = padded[:, np.searchsorted(self.bounds, bounds, "right")]
        upper = padded[:, np.searchsorted(self.bounds, bounds) + 1]
        return np.where(lower == upper, upper, nan)

    def then(self, later: Self) -> Self:
        bounds = np.union1d(self.bounds, later.bounds)
        below = np.vstack([self.at(bounds), later.at(bounds)])
        return replace(later, times=np.append(self.times, later.times), bounds=bounds, below=below)


class _Native(msgspec.Struct):
    buckets: list[tuple[int, float, float, float]] = []
    """Each has a code for which edges it includes, its two edges, and its own count."""


def counts_in(answer: Iterable[Series]) -> list[Counts]:
    """Where the metric's name is a histogram's, a counter that shares it is left out."""
    buckets = defaultdict[Labels, dict[float, list[_Samples]]](lambda: defaultdict(list))
    counters: dict[Labels, _Samples] = {}
    created: dict[Labels, _Samples] = {}
    natives: dict[Labels, Counts] = {}
    for series in answer:
        named = dict(series.metric)
        name = named.pop("__name__", "")
        bound = named.pop("le", None)
        labels = tuple(sorted(named.items()))
        if len(series.histograms):
            natives[labels] = _native(labels, series.histograms)
        elif name.endswith("_created"):
            created[labels] = _samples(series.values)
        elif bound is None:
            counters[labels] = _samples(series.values)
        else:
            buckets[labels][float(bound)].append(_samples(series.values))
    kind: Kind = "classic" if buckets or natives else "counter"
    tables = buckets if kind == "classic" else {x: {inf: [y]} for x, y in counters.items()}
    counts = list[Counts]()
    for labels, by_bound in tables.items():
        counts += _by_process(labels, kind, by_bound, created.get(labels))
    for labels, native in natives.items():  # both kinds may be scraped
        classic_times = [times for times, _ in buckets.get(labels, {}).get(inf, ())]
        counts.append(native[~np.isin(native.times, np.concatenate([[0], *classic_times]))])
    return sorted((x for x in counts if len(x.times)), key=lambda x: x.times[0])


def _samples(values: msgspec.Raw) -> _Samples:
    """Read as one run of numbers, which takes a third of the time of a list of pairs."""
    numbers = np.fromstring(bytes(values).translate(None, b'[]"'), sep=",").reshape(-1, 2)
    numbers = numbers[np.isfinite(numbers[:, 1])]
    return _microseconds(numbers[:, 0]), numbers[:, 1]


def _microseconds(seconds: Floats) -> Ints:
    return (1000 * seconds).round().astype(np.int64) * 1000


def _by_process(
    labels: Labels, kind: Kind, by_bound: Mapping[float, list[_Samples]], created: _Samples | None
) -> Iterator[Counts]:
    """Processes that followed each other under the same labels, or took turns, come apart."""
    if inf not in by_bound:
        return
    bounds = sorted(by_bound)
    columns = [*(by_bound[bound] for bound in bounds), [created] if created else []]
    times = np.unique(np.concatenate([times for times, _ in by_bound[inf]]))
    table = np.full((len(times), len(columns)), nan)
    for c, spellings in enumerate(columns):
        for own_times, values in spellings:
            is_scrape = np.array_equal(own_times, times) or np.isin(own_times, times)
            is_scrape = np.broadcast_to(is_scrape, len(own_times))
            table[np.searchsorted(times, own_times[is_scrape]), c] = values[is_scrape]
    is_whole = _are_whole(~np.isnan(table))
    began = np.nan_to_num(table[:, -1])
    for moment in np.unique(began[is_whole]).tolist():
        rows = is_whole & (began == moment)
        yield Counts(labels, kind, times[rows], np.array(bounds), table[rows, :-1], moment or None)


def _are_whole(has: Bools) -> Bools:
    """A scrape's series may arrive one by one. It is not whole if it merely lacks some that the
    one before had, unless the next lacks the same."""
    is_whole = np.ones(len(has), bool)
    lacks = (has[:-1] > has[1:]).any(axis=1) & ~(has[:-1] < has[1:]).any(axis=1)
    lasts = np.append((has[1:-1] == has[2:]).all(axis=1), False)
    is_whole[1:] = ~lacks | lasts[: len(has) - 1]
    return is_whole


def _native(labels: Labels, histograms: msgspec.Raw) -> Counts:
    samples = msgspec.json.decode(histograms, type=list[tuple[float, _Native]], strict=False)
    rows = np.arange(len(samples)).repeat([len(x.buckets) for _, x in samples])
    buckets = np.array([bucket for _, x in samples for bucket in x.buckets]).reshape(-1, 4)
    edges = buckets[:, 1:3]
    bounds = np.union1d(edges[np.isfinite(edges)], [inf])
    first = np.searchsorted(bounds, edges[:, 0], "right")
    last = np.searchsorted(bounds, edges[:, 1])
    inside = np.zeros((len(samples), len(bounds) + 1))
    np.add.at(inside, (rows, np.minimum(first, last)), 1)
    np.add.at(inside, (rows, last), -1)
    counts = np.zeros((len(samples), len(bounds)))
    np.add.at(counts, (rows, last), buckets[:, 3])
    below = np.where(inside.cumsum(axis=1)[:, :-1] > 0, nan, counts.cumsum(axis=1))
    return Counts(labels, "native", _microseconds(np.array([x for x, _ in samples])), bounds, below)
