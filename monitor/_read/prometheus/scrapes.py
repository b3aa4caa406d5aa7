"""Reads a metric's scrapes in pages, each as a table of counted records."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from logging import WARNING
from typing import Any, NamedTuple

from monitor._base.clock import DAY, HOUR, MINUTE, format_duration
from monitor._base.errors import InputError, Unreachable, listed
from monitor._base.logs import log
from monitor._config.prometheus import PrometheusSource
from monitor._config.stream import StreamConfig
from monitor._data.schema import Schema
from monitor._read.files.columnar import from_pages
from monitor._read.files.opening import Contents, Input, Translation
from monitor._read.prometheus.columns import OWN_COLUMNS
from monitor._read.prometheus.counts import Counts, counts_in
from monitor._read.prometheus.increases import Differ, LastScrape, Seen
from monitor._read.prometheus.meaning import bounds_of, check_series
from monitor._read.prometheus.server import Server, TooMuch
from monitor._read.prometheus.table import Tabulator

_OVERLAP = 5 * MINUTE
"""Each page starts this early, for samples that were stored late. No scrape interval is longer."""
_LONGEST_WAIT = HOUR
"""When the samples stop, they may only be held up. They are looked for this far back."""
_PAGE_BYTES = 16 << 20
_SHORTEST_PAGE = MINUTE
_LONGEST_PAGE = DAY
_MOST_DIVIDED = 0.02
"""The share of the records whose bucket may have to be guessed without a warning."""
_LOOKS = (_OVERLAP, HOUR, DAY, 7 * DAY)


class Place(NamedTuple):
    """How far a metric has been read."""

    until: int
    seen: Seen
    known: Mapping[int, LastScrape]

    @classmethod
    def at(cls, moment: int) -> "Place":
        return cls(moment, Seen(moment), {})


class NoRecords(InputError):
    """The metric is there, but it has not moved."""


class NoSeries(InputError):
    def __init__(self, source: PrometheusSource, span: str) -> None:
        super().__init__(
            f"{source.name} has no histogram or counter that matches {source.metric} {span}. Try "
            f"its name and labels there, with the query {source.selector}"
        )


def recent_counts(source: PrometheusSource, now: int) -> list[Counts]:
    """The latest scrapes that there are, to see what the metric holds."""
    server = Server(source)
    for span in _LOOKS:
        if answer := counts_in(server.samples(now - span, now)[0]):
            return answer
    raise NoSeries(source, f"in the last {format_duration(_LOOKS[-1])}")


def check_settings(config: StreamConfig) -> None:
    if not (config.window.size.is_time or config.window.is_all):
        raise InputError("a Prometheus source needs a window in time, such as 1h")
    if config.weight_by:
        raise InputError("a Prometheus source has no amounts, so leave `weight_by` out")
    if others := [field for field in config.fields if field != "model_version"]:
        raise InputError(
            f"with a Prometheus source, `fields` only names the label for model_version. Leave "
            f"out {listed(others)}."
        )
    if taken := [name for name in config.segment_by if name in OWN_COLUMNS[:-1]]:
        raise InputError(f"a label named {listed(taken)} cannot be a segment")


class Scrapes:
    def __init__(self, stream: str, config: StreamConfig, schemas: Mapping[str, Schema]) -> None:
        """``schemas`` are those of the stream's models, by version."""
        assert isinstance(config.source, PrometheusSource)
        check_settings(config)
        self.source = config.source
        self._stream = stream
        self._segments = config.segment_by
        self._schema = next(iter(schemas.values()))
        self._server = Server(self.source)
        self._tabulator = Tabulator(config, self.source, schemas)
        self._page = HOUR
        self._warned: set[str] = set()
        self.gaps = 0
        """How often a process's counts could not be taken."""

    def pages(self, place: Place, end: int) -> Iterator[tuple[Any, Place]]:
        """Gives a table or None for each page up to a time, with the place after it."""
        end -= end % 1000
        if place.until > end + _OVERLAP:  # the clock has been put back
            until = min(end, place.seen.newest or end)
            place = Place(
                until, place.seen._replace(start=min(place.seen.start, until)), place.known
            )
        while place.until < end:
            answer, until = self._fetch(place, end)
            table, place = self.take(answer, place._replace(until=until))
            yield table, place

    def _fetch(self, place: Place, end: int) -> tuple[list[Counts], int]:
        is_waiting = place.until - _LONGEST_WAIT < place.seen.newest < place.until
        start = (place.seen.newest if is_waiting else place.until) - _OVERLAP
        while True:
            until = min(place.until + self._page, end) // 1000 * 1000
            try:
                series, size = self._server.samples(start, until)
            except Unreachable:  # which a query that took too long gives too
                self._page = max(self._page // 2, _SHORTEST_PAGE)
                raise
            except TooMuch as error:
                if until - place.until <= _SHORTEST_PAGE:
                    raise InputError(f"{error}. Choose fewer series with `metric`.") from None
                self._page = max((until - place.until) // 4, _SHORTEST_PAGE)
                continue
            fitting = (until - start) * _PAGE_BYTES // size
            self._page = max(min(fitting, 4 * self._page, _LONGEST_PAGE), _OVERLAP)
            return counts_in(series), until

    def take(self, answer: list[Counts], place: Place) -> tuple[Any, Place]:
        """The records that are new in some scrapes, and the place after them."""
        if not answer:
            return None, place
        differ = Differ(place.seen, place.known)
        try:
            check_series(answer, self.source.class_label, self._schema)
            table = self._tabulator.table(differ.increases(answer), place.seen.newest)
        except InputError as error:
            raise InputError(f"{self.source.metric}: {error}") from None
        self._remark(answer, differ)
        return table, Place(place.until, differ.seen, differ.known)

    def _remark(self, answer: list[Counts], differ: Differ) -> None:
        if differ.doubted:
            self.gaps += 1
            message = (
                f"{dict(differ.doubted[0])} came with more records than a new process can have "
                "counted. They may have been counted before, so only those that follow count."
            )
            log(WARNING, "source_gap", message, stream=self._stream)
        names = {name for counts in answer for name, _ in counts.labels}
        if absent := [name for name in self._segments if name not in names]:
            self._warn_once("columns", f"the series have no {listed(absent)}, only {listed(names)}")
        divided = self._tabulator.divided
        if sum(divided.values()) > _MOST_DIVIDED * self._tabulator.records:
            shared = ",".join(f"{x:.12g}" for x in bounds_of(answer, least_shared=0))
            refit = f", or fit with those that all share: --buckets {shared}" if shared else ""
            message = (
                f"{dict(max(divided, key=divided.__getitem__))} lacks bounds that the model has, "
                f"which hides a part of any move. Give every process the same bounds{refit}"
            )
            self._warn_once("buckets", message)

    def _warn_once(self, event: str, message: str) -> None:
        if event not in self._warned:
            self._warned.add(event)
            log(WARNING, event, f"{self.source.metric}: {message}", stream=self._stream)


class History(Input):
    """The scrapes between two times."""

    is_pipe = True

    def __init__(self, scrapes: Scrapes, start: int, end: int) -> None:
        self.name = f"{scrapes.source.metric} at {scrapes.source.name}"
        self._scrapes = scrapes
        self._end = end
        self.place = Place.at(start)

    @property
    def complete_until(self) -> int:
        """Once it has been read: its end, unless the scrapes stopped before that."""
        newest = self.place.seen.newest
        return self._end if newest >= self._end - _OVERLAP else newest

    @contextmanager
    def open(self, translation: Translation | None = None) -> Iterator[Contents]:
        tables = self._tables()
        if (first := next(tables, None)) is None:
            if self.place.seen.first is None:
                raise NoSeries(self._scrapes.source, "in that time")
            raise NoRecords(f"{self.name} counted no record in that time")
        keys, chunks = from_pages(first.schema, chain([first], tables))
        yield Contents(keys, True, chunks)

    def _tables(self) -> Iterator[Any]:
        for table, place in self._scrapes.pages(self.place, self._end):
            self.place = place
            if table is not None:
                yield table
