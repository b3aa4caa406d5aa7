"""A metric whose new scrapes are read again and again."""

from collections.abc import Generator, Mapping
from typing import Any, NamedTuple

from monitor._base.clock import HOUR, SECOND, Clock, utc
from monitor._plan.decoding import schemas_of
from monitor._plan.plan import Plan
from monitor._read.formats.deliveries import Delivery
from monitor._read.prometheus.increases import Seen, stored_scrapes
from monitor._read.prometheus.scrapes import NoSeries, Place, Scrapes
from monitor._sources.ahead import Mark, ReadingAhead

_USUAL_PAUSE = 15 * SECOND


class _Position(NamedTuple):
    """It is stored, so the order of its fields is the file format."""

    url: str
    selector: str
    until: int
    seen: Seen
    has_counted: bool
    """Whether the stream has had records, so that all before ``seen.start`` is taken."""


def scrapes_of(plan: Plan) -> Scrapes:
    return Scrapes(plan.name, plan.config, schemas_of(plan))


class FollowedMetric(ReadingAhead):
    def __init__(self, plan: Plan, clock: Clock) -> None:
        self._scrapes = scrapes_of(plan)
        self._source = self._scrapes.source
        every = self._source.every or min(plan.config.window.stride.amount, _USUAL_PAUSE)
        super().__init__(plan.name, every)
        self._clock = clock
        self._place = Place.at(clock.now() - self._source.history)
        self._has_counted = False

    def follow_on_from(self, moment: int) -> None:
        if moment:
            self._has_counted = True
            self._place = Place.at(max(moment, self._place.until))

    def resume(self, position: Any, blocks: Mapping[int, Any]) -> None:
        if position is None:
            return
        url, selector, until, stored_seen, has_counted = position
        seen = Seen(*stored_seen)
        if not (has_counted or seen.newest):
            return
        self._has_counted = True
        if (url, selector) == (self._source.name, self._source.selector):
            self._place = Place(until, seen, stored_scrapes(blocks.items()))
        else:  # other series take over from the last scrape that was counted
            self._place = Place.at(max(seen.newest, seen.start))

    @property
    def complete_until(self) -> int | None:
        return self.taken.position.seen.newest or None

    @property
    def is_in_history(self) -> bool:
        return bool(self.taken.position.until < self._clock.now() - HOUR)

    def _mark(self) -> Mark:
        place = self._place
        source = self._source
        position = _Position(
            source.name, source.selector, place.until, place.seen, self._has_counted
        )
        return Mark(position, place.known, self._scrapes.gaps)

    def _read(self, is_last: bool) -> Generator[list[Delivery], None, None]:
        now = self._clock.now()
        for table, place in self._scrapes.pages(self._place, now):
            self._place = place
            if table is not None:
                yield [Delivery(b"", table=table)]
        if not self._place.seen.newest:
            raise NoSeries(self._source, f"since {utc(self._place.seen.start)}")
