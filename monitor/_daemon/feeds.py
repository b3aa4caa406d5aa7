"""A stream's sources: one of records, and with ``audit``, one of labels."""

from dataclasses import dataclass
from typing import Any, Literal

from monitor._config.sources import KafkaSource, SourceConfig
from monitor._decode.columns import FieldMap
from monitor._plan import Plan
from monitor._sources import open_source
from monitor._sources.base import Delivery, Source

Kind = Literal["records", "labels"]


@dataclass(frozen=True)
class Feed:
    config: SourceConfig
    fields: FieldMap
    source: Source

    @property
    def origin(self) -> str:
        """A stored position holds only for the same origin."""
        kafka = self.config if isinstance(self.config, KafkaSource) else None
        return f"kafka {sorted(kafka.brokers)} {kafka.group}" if kafka else self.config.type


class Feeds:
    def __init__(self, plan: Plan, before: "Feeds | None" = None) -> None:
        """Sources whose settings are as ``before`` are shared with it."""
        wanted: dict[Kind, Any] = {"records": plan.config, "labels": plan.config.audit}
        self._feeds: dict[Kind, Feed] = {}
        self._new: list[Kind] = []
        for kind, owner in ((kind, owner) for kind, owner in wanted.items() if owner):
            old = before._feeds.get(kind) if before else None
            same = old and old.config == owner.source
            if old and same and (old.fields == owner.fields or old.config.type != "file"):
                self._feeds[kind] = old
                continue
            name = plan.name if kind == "records" else f"{plan.name}-labels"
            source = open_source(name, owner.source, owner.fields)
            self._feeds[kind] = Feed(owner.source, owner.fields, source)
            self._new.append(kind)
        self.records = self._feeds["records"].source

    def resume(self, positions: dict[str, Any]) -> None:
        while self._new:
            feed = self._feeds[kind := self._new.pop()]
            origin, position = positions.get(kind, (None, None))
            feed.source.resume(position if origin == feed.origin else None)

    def positions(self) -> dict[str, Any]:
        return {kind: (feed.origin, feed.source.position()) for kind, feed in self._feeds.items()}

    def poll(self, waiting: bool = False) -> list[Delivery]:
        found = []
        for kind, feed in self._feeds.items():
            for delivery in feed.source.wait() if waiting else feed.source.poll():
                delivery.kind = kind
                found.append(delivery)
        return found

    def stored(self) -> None:
        for feed in self._feeds.values():
            feed.source.stored()

    def close(self, but: "Feeds | None" = None) -> None:
        for kind, feed in self._feeds.items():
            if not but or but._feeds.get(kind) is not feed:
                feed.source.close()
