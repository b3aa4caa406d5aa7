"""Where records and labels come from. A new source is one file, and one case here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from monitor._base.clock import Clock
from monitor._base.errors import InputError
from monitor._base.state import State, TrackedDict
from monitor._config import sources
from monitor._config.prometheus import PrometheusSource
from monitor._config.sources import KafkaSource, SourceConfig
from monitor._data.schema import FieldMap
from monitor._plan.plan import Plan
from monitor._read.files.opening import PARQUET
from monitor._read.formats.deliveries import Delivery
from monitor._sources.base import Pushed, Source
from monitor._sources.columns import Identity, identity_of_labels, identity_of_records
from monitor._sources.file import FollowedFiles, matching
from monitor._sources.stdin import StandardInput

SourceKind = Literal["records", "labels"]


def identity_of(
    plan: Plan, kind: SourceKind, is_backlog: bool = False
) -> Callable[[Any], Identity]:
    """What checks a query's columns, and gives those that tell one row from another."""
    if kind == "labels":
        return partial(identity_of_labels, plan)
    return partial(identity_of_records, plan, is_backlog=is_backlog)


def _open(
    plan: Plan, kind: SourceKind, owner: Any, is_timed: bool, is_backlog: bool, clock: Clock
) -> Source:
    stream = plan.name if kind == "records" else f"{plan.name}-labels"
    config: SourceConfig = owner.source
    if kind == "labels" and isinstance(config, PrometheusSource):
        raise InputError(f"the labels of the stream {plan.name!r} cannot come from Prometheus")
    match config:
        case sources.FileSource():
            return FollowedFiles(stream, config, owner.fields, clock, is_timed)
        case sources.StdinSource():
            return StandardInput(stream, owner.fields)
        case sources.KafkaSource():
            from monitor._sources.kafka import Topic  # it needs an extra

            return Topic(stream, config, clock)
        case sources.SqlSource():
            from monitor._sources.sql import FollowedQuery  # likewise

            return FollowedQuery(
                stream, config, identity_of(plan, kind, is_backlog), kind == "labels"
            )
        case PrometheusSource():
            from monitor._sources.prometheus import FollowedMetric  # it is slow to import

            return FollowedMetric(plan, clock)
        case sources.HttpSource():
            return Pushed()


def check_sources(plan: Plan) -> None:
    for owner in filter(None, (plan.config, plan.config.audit)):
        if isinstance(source := owner.source, sources.FileSource):  # type: ignore[attr-defined]
            names = [str(source.path), *(name for name, _ in matching(source.path).values())]
            if parquet := next(filter(_is_parquet, names[:_LOOKED_AT]), None):
                raise InputError(
                    f"the stream {plan.name!r} would follow {parquet}, but Parquet cannot be "
                    f"followed. "
                    "Use `replay` or the Spark sink, or write JSON Lines or CSV."
                )


def _is_parquet(name: str) -> bool:
    with suppress(OSError), Path(name).open("rb") as file:
        return file.read(4) == PARQUET
    return name.endswith(".parquet") and not Path(name).is_dir()


_LOOKED_AT = 100


class BlocksState(State):
    """The bulky parts of the sources' positions."""

    records: TrackedDict[Any] = msgspec.field(default_factory=lambda: TrackedDict(Any))
    labels: TrackedDict[Any] = msgspec.field(default_factory=lambda: TrackedDict(Any))


class Positions(NamedTuple):
    places: dict[str, Any]
    blocks: Mapping[str, Mapping[int, Any]]
    counted_until: int = 0
    """The time that the stream has reached, from whatever source."""


@dataclass(frozen=True)
class _Opened:
    config: SourceConfig
    fields: FieldMap
    is_timed: bool
    source: Source

    def serves(self, config: SourceConfig, fields: FieldMap, is_timed: bool) -> bool:
        """A server is asked with all of a plan's settings, so it is always opened anew."""
        reads_alike = config.type != "file" or (self.fields, self.is_timed) == (fields, is_timed)
        return self.config == config and reads_alike and not self.is_asked

    @property
    def is_asked(self) -> bool:
        return self.config.type in ("sql", "prometheus")

    @property
    def origin(self) -> str:
        """A stored position holds only for the same origin."""
        kafka = self.config if isinstance(self.config, KafkaSource) else None
        return f"kafka {sorted(kafka.brokers)} {kafka.group}" if kafka else self.config.type


class Sources:
    def __init__(
        self,
        plan: Plan,
        clock: Clock,
        before: "Sources | None" = None,
        is_backlog: bool = False,
        only: SourceKind | None = None,
    ) -> None:
        """Sources whose settings are as ``before`` are shared with it. A backlog is sorted by
        the job that reads it, so its files need not be read in the order of their times."""
        wanted: dict[SourceKind, Any] = {"records": plan.config, "labels": plan.config.audit}
        if only:
            wanted = {only: wanted[only]}
        self._opened: dict[SourceKind, _Opened] = {}
        self._new: list[SourceKind] = []
        for kind, owner in ((kind, owner) for kind, owner in wanted.items() if owner):
            old = before._opened.get(kind) if before else None
            is_timed = kind == "records" and plan.config.window.size.is_time and not is_backlog
            if old and old.serves(owner.source, owner.fields, is_timed):
                self._opened[kind] = old
                continue
            source = _open(plan, kind, owner, is_timed, is_backlog, clock)
            self._opened[kind] = _Opened(owner.source, owner.fields, is_timed, source)
            self._new.append(kind)
        if "records" in self._opened:
            self.records = self._opened["records"].source

    def resume(self, positions: Positions) -> None:
        while self._new:
            opened = self._opened[kind := self._new.pop()]
            origin, place = positions.places.get(kind, (None, None))
            opened.source.follow_on_from(positions.counted_until)
            if origin == opened.origin:
                opened.source.resume(place, positions.blocks[kind])
            else:
                opened.source.resume(None, {})

    def positions(self) -> Positions:
        opened = self._opened.items()
        return Positions(
            {kind: (x.origin, x.source.position()) for kind, x in opened},
            {kind: x.source.blocks() for kind, x in opened},
        )

    def drain(self, kind: SourceKind) -> Iterator[list[Delivery]]:
        for deliveries in self._opened[kind].source.drain() if kind in self._opened else ():
            yield _marked(deliveries, kind)

    @property
    def problem(self) -> str | None:
        """Of a server that is asked, whose message says what to mend."""
        problems = (x.source.problem for x in self._opened.values() if x.is_asked)
        return next(filter(None, problems), None)

    def poll(self, waiting: bool = False) -> list[Delivery]:
        """A backlog of labels comes first, since a record waits for its label only so long."""
        deliveries = list[Delivery]()
        for kind, opened in reversed(self._opened.items()):
            if waiting or not deliveries or self.has_all_labels:
                given = opened.source.wait() if waiting else opened.source.poll()
                deliveries[:0] = _marked(given, kind)
        return deliveries

    @property
    def missed(self) -> int:
        return sum(opened.source.missed for opened in self._opened.values())

    @property
    def has_all_labels(self) -> bool:
        return "labels" not in self._opened or self._opened["labels"].source.is_caught_up

    def close_records(self) -> None:
        """Others that are made from these will open that source anew."""
        self._opened.pop("records").source.close()

    @property
    def pause(self) -> float:
        return min(opened.source.pause for opened in self._opened.values())

    def stored(self) -> None:
        for opened in self._opened.values():
            opened.source.stored()

    def close(self, but: "Sources | None" = None) -> None:
        for kind, opened in self._opened.items():
            if not but or but._opened.get(kind) is not opened:
                opened.source.close()


def _marked(deliveries: list[Delivery], kind: SourceKind) -> list[Delivery]:
    for delivery in deliveries:
        if kind == "labels":
            delivery.kind = kind
        delivery.is_polled = True
    return deliveries
