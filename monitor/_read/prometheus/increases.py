"""What each process has counted since its last scrape, through restarts and new processes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np

from mlquantify.typing import Bools, Floats
from monitor._base.clock import DAY, MINUTE, SECOND
from monitor._read.prometheus.counts import Counts, Labels

_REMEMBERED = 7 * DAY
"""A process that has not been scraped for this long is forgotten."""
_YOUNG = 15 * MINUTE
"""A process is first scraped within this time of its start."""
_OUTAGE = 10 * MINUTE
"""After this long without any scrape, Prometheus was down."""
_FEW = 10_000
"""Any process may have counted this many by then, whatever the traffic has been so far."""
_SLIP = 0.001
"""A bucket that is read while it is written may fall by this part of the total."""


class LastScrape(NamedTuple):
    """Of one process. It is stored, so the order of its fields is the file format."""

    labels: Labels
    below: Floats
    bounds: Floats
    time: int
    created: float | None

    @classmethod
    def stored(cls, values: Any) -> Self:
        labels, *rest = values
        return cls(tuple(map(tuple, labels)), *rest)

    def then(self, later: Counts) -> Counts:
        times = np.array([self.time])
        return replace(later, times=times, bounds=self.bounds, below=self.below[None]).then(later)


class Seen(NamedTuple):
    """Of all the processes together. It is stored too."""

    start: int
    """What was scraped up to this time only says where each count stood."""
    first: int | None = None
    newest: int = 0
    """The times of the first and the latest scrape."""
    fastest: float = 0
    """The most records that a process has counted in a microsecond."""


class Differ:
    """Takes the differences in one answer. It changes nothing that it is given."""

    def __init__(self, seen: Seen, known: Mapping[int, LastScrape]) -> None:
        self.seen = seen
        self.known = dict(known)
        self._scrapes = np.zeros(0, np.int64)
        self.doubted: list[Labels] = []
        """Processes that came with more than they can have counted since they were last seen."""

    def increases(self, answer: list[Counts]) -> list[Counts]:
        """Each process's new scrapes, with what it counted in place of its running counts."""
        if not answer:
            return []
        seen = self.seen
        scrapes = np.unique(np.concatenate([x.times for x in answer]))
        self._scrapes = np.union1d(scrapes, [seen.newest or scrapes[0]])
        self.seen = seen._replace(
            first=seen.first or int(scrapes[0]),
            newest=max(seen.newest, int(scrapes[-1])),
            fastest=max(seen.fastest, *map(_fastest, answer)),
        )
        increases = list(filter(None, map(self._increase, answer)))
        for at in np.flatnonzero(np.diff(self._scrapes) > _OUTAGE).tolist():
            increases = [_spread(x, *self._scrapes[at : at + 2].tolist()) for x in increases]
        oldest = self.seen.newest - _REMEMBERED
        self.known = {key: last for key, last in self.known.items() if last.time > oldest}
        return [x[x.times > seen.start] for x in increases]

    def _increase(self, counts: Counts) -> Counts | None:
        key = _key(counts)
        last = self.known.get(key) or self._under_another_name(counts)
        if last and not len((counts := counts[counts.times > last.time]).times):
            return None
        self.known[key] = _last_of(counts)
        running = last.then(counts) if last else counts
        below = running.below
        steps = np.vstack([below[:1], np.diff(below, axis=0)])
        for row in np.flatnonzero(_resets(below)).tolist():
            unseen = int(running.times[row] - running.times[row - 1])
            steps[row] = below[row] * self._is_credible(running[row : row + 1], unseen)
        if not last:
            steps[0] *= self._is_new(counts[:1])
        return replace(running, below=steps)[bool(last) :]

    def _under_another_name(self, counts: Counts) -> LastScrape | None:
        """The same process, from before its labels changed or its ``_created`` came or went."""
        for last in self.known.values():
            if last.created and counts.created:
                is_same = last.created == counts.created
            else:
                is_same = last.labels == counts.labels
            is_earlier = is_same and last.time < counts.times[0]
            if is_earlier and not _resets(last.then(counts[:1]).below).any():
                return last
        return None

    def _is_new(self, first: Counts) -> bool:
        """Whether a first scrape has only records that were not there when the reading began."""
        moment = int(first.times[0])
        if first.created:
            watched_from = max(self.seen.first or 0, moment - _REMEMBERED + _YOUNG)
            return first.created * SECOND >= watched_from - _YOUNG
        return self._is_credible(first, self._outage_before(moment))

    def _outage_before(self, moment: int) -> int:
        """The longest time without any scrape, among those that ended just before a moment."""
        ends = self._scrapes[1:]
        is_recent = (ends > moment - _YOUNG) & (ends <= moment)
        return int(np.diff(self._scrapes)[is_recent].max(initial=0))

    def _is_credible(self, scrape: Counts, unseen: int) -> bool:
        """Whether a process that began while it was unseen can have counted this much."""
        most = max(_FEW, self.seen.fastest * (unseen + _YOUNG))
        is_credible = bool(scrape.below[0, -1] <= most)
        if not is_credible and scrape.times[0] > max(
            self.seen.start, (self.seen.first or 0) + _YOUNG
        ):
            self.doubted.append(scrape.labels)
        return is_credible


def _spread(increase: Counts, start: int, end: int) -> Counts:
    """Divide what a process counted during an outage evenly among its minutes."""
    row = int(np.searchsorted(increase.times, end))
    if row == len(increase.times) or increase.times[row] > end + _OUTAGE / 2:
        return increase
    span = int(increase.times[row]) - start
    parts = np.linspace(0, 1, min(span, _REMEMBERED) // MINUTE + 1)
    below = increase.below[row]
    is_known = ~np.isnan(below)
    so_far = np.outer(parts, np.diff(below[is_known], prepend=0))
    so_far[:-1] = np.floor(so_far[:-1])
    pieces = np.full((len(parts) - 1, len(below)), np.nan)
    pieces[:, is_known] = np.diff(so_far, axis=0).cumsum(axis=1)
    times = start + (span * parts[1:]).astype(np.int64)
    return replace(
        increase,
        times=np.concatenate([increase.times[:row], times, increase.times[row + 1 :]]),
        below=np.vstack([increase.below[:row], pieces, increase.below[row + 1 :]]),
    )


def _key(counts: Counts) -> int:
    text = repr((counts.labels, counts.created))
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())


def _last_of(counts: Counts) -> LastScrape:
    below = counts.below[-1]
    has = ~np.isnan(below)
    moment = int(counts.times[-1])
    return LastScrape(counts.labels, below[has], counts.bounds[has], moment, counts.created)


def _resets(below: Floats) -> Bools:
    """The scrapes before which the counting began again. Any bucket may show that."""
    steps = np.diff(below, axis=0)
    has_fallen = (steps < 0).any(axis=1)
    has_fallen |= (np.diff(steps, axis=1) < -_SLIP * below[1:, -1:]).any(axis=1)
    return np.append(False, has_fallen)


def _fastest(counts: Counts) -> float:
    """The greatest rate that two spans in a row have kept up. One alone may be a glitch."""
    rates = np.diff(counts.below[:, -1]) / np.diff(counts.times)
    return float(np.minimum(rates[1:], rates[:-1]).max(initial=0))


def stored_scrapes(blocks: Iterable[tuple[int, Any]]) -> dict[int, LastScrape]:
    return {key: x if isinstance(x, LastScrape) else LastScrape.stored(x) for key, x in blocks}
