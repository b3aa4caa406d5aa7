"""Where records and labels come from. A new source is one file, and one case here."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from monitor._clock import Clock
from monitor._config import sources
from monitor._config.sources import KafkaSource, SourceConfig
from monitor._decode.deliveries import Delivery
from monitor._decode.files import PARQUET
from monitor._engine.plan import Plan
from monitor._errors import InputError
from monitor._records import FieldMap
from monitor._sources.base import Pushed, Source
from monitor._sources.file import FollowedFiles, matching
from monitor._sources.stdin import StandardInput


def _open(
    stream: str, config: sources.SourceConfig, fields: FieldMap, is_timed: bool, clock: Clock
) -> Source:
    match config:
        case sources.FileSource():
            return FollowedFiles(stream, config, fields, clock, is_timed)
        case sources.StdinSource():
            return StandardInput(stream, fields)
        case sources.KafkaSource():
            from monitor._sources.kafka import Topic  # it needs an extra

            return Topic(stream, config, clock)
        case sources.HttpSource():
            return Pushed()


def check_sources(plan: Plan) -> None:
    for owner in filter(None, (plan.config, plan.config.audit)):
        if isinstance(source := owner.source, sources.FileSource):  # type: ignore[attr-defined]
            names = [str(source.path), *(name for name, _ in matching(source.path).values())]
            if found := next(filter(_is_parquet, names[:_LOOKED_AT]), None):
                raise InputError(
                    f"the stream {plan.name!r} would follow {found}, but Parquet cannot be "
                    f"followed. "
                    "Use `replay` or the Spark sink, or write JSON Lines or CSV."
                )


def _is_parquet(name: str) -> bool:
    with suppress(OSError), Path(name).open("rb") as file:
        return file.read(4) == PARQUET
    return name.endswith(".parquet") and not Path(name).is_dir()


_LOOKED_AT = 100
_Kind = Literal["records", "labels"]


@dataclass(frozen=True)
class _Opened:
    config: SourceConfig
    fields: FieldMap
    is_timed: bool
    source: Source

    @property
    def origin(self) -> str:
        """A stored position holds only for the same origin."""
        kafka = self.config if isinstance(self.config, KafkaSource) else None
        return f"kafka {sorted(kafka.brokers)} {kafka.group}" if kafka else self.config.type


class Sources:
    def __init__(self, plan: Plan, clock: Clock, before: "Sources | None" = None) -> None:
        """Sources whose settings are as ``before`` are shared with it."""
        wanted: dict[_Kind, Any] = {"records": plan.config, "labels": plan.config.audit}
        self._opened: dict[_Kind, _Opened] = {}
        self._new: list[_Kind] = []
        for kind, owner in ((kind, owner) for kind, owner in wanted.items() if owner):
            old = before._opened.get(kind) if before else None
            same = old and old.config == owner.source
            is_timed = kind == "records" and plan.config.window.size.is_time
            if (
                old
                and same
                and (
                    (old.fields, old.is_timed) == (owner.fields, is_timed)
                    or old.config.type != "file"
                )
            ):
                self._opened[kind] = old
                continue
            name = plan.name if kind == "records" else f"{plan.name}-labels"
            source = _open(name, owner.source, owner.fields, is_timed, clock)
            self._opened[kind] = _Opened(owner.source, owner.fields, is_timed, source)
            self._new.append(kind)
        self.records = self._opened["records"].source

    def resume(self, positions: dict[str, Any]) -> None:
        while self._new:
            opened = self._opened[kind := self._new.pop()]
            origin, position = positions.get(kind, (None, None))
            opened.source.resume(position if origin == opened.origin else None)

    def positions(self) -> dict[str, Any]:
        return {
            kind: (opened.origin, opened.source.position()) for kind, opened in self._opened.items()
        }

    def poll(self, waiting: bool = False) -> list[Delivery]:
        found = []
        for kind, opened in self._opened.items():
            for delivery in opened.source.wait() if waiting else opened.source.poll():
                delivery.kind = kind
                found.append(delivery)
        return found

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
