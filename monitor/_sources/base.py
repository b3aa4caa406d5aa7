"""What a stream's worker expects of a source."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(eq=False, slots=True)
class Delivery:
    """Some whole records."""

    body: bytes
    is_table: bool = False
    """If so, the body starts with the table's header."""
    is_lines: bool = False
    """Whether each line stands alone. Otherwise the body may also be one JSON document."""
    kind: Literal["records", "labels", "tallies"] = "records"
    event: Mapping[str, str] | None = None
    """The attributes of a CloudEvent in binary mode."""
    key: str | None = None
    """Deliveries with the same key count once."""
    partition: str | None = None


def event_key(event: Mapping[str, str] | None) -> str | None:
    """A request and its response share an id, so the type is part of an event's identity."""
    if not event or "id" not in event:
        return None
    return "\n".join(event.get(name, "") for name in ("source", "type", "id"))


class Source(ABC):
    """Its methods are all called from the worker's thread, and none of them waits for long."""

    connected = True
    lag: int | None = None
    """Messages that are waiting, where that is known."""

    @abstractmethod
    def poll(self) -> list[Delivery]:
        """What has come since the last call."""

    def position(self) -> Any:
        """Plain data from which to resume after all that has been polled."""
        return None

    def resume(self, position: Any) -> None:  # noqa: B027
        """Called before the first poll; None is the start."""

    def stored(self) -> None:  # noqa: B027
        """All that has been polled is safe."""

    def wait(self) -> list[Delivery]:
        """Called instead of ``poll`` while nothing can be stored. Gives what came regardless."""
        return []

    @property
    def is_caught_up(self) -> bool:
        """Whether an empty poll means that nothing has been sent."""
        return self.connected

    def counted(self, partitions: Collection[str]) -> None:  # noqa: B027
        """These partitions have just given records with a time, not only junk."""

    def active(self) -> Collection[str]:
        """The partitions that event time must wait for."""
        return ()

    def hold_back(self, partitions: Collection[str]) -> None:  # noqa: B027
        """These partitions are far ahead of the others."""

    def close(self) -> None:  # noqa: B027
        pass


class Pushed(Source):
    """The source of a stream whose records come by HTTP."""

    def poll(self) -> list[Delivery]:
        return []
