"""What a stream's worker expects of a source."""

from abc import ABC, abstractmethod
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Delivery:
    """Some whole records."""

    body: bytes
    is_table: bool = False
    """If so, the body starts with the table's header."""
    is_lines: bool = False
    """Whether each line stands alone. Otherwise the body may also be one JSON document."""


class Source(ABC):
    """Its methods are all called from the worker's thread, and none of them waits."""

    connected = True

    @abstractmethod
    def poll(self) -> list[Delivery]:
        """What has come since the last call."""

    def close(self) -> None:  # noqa: B027 (most sources hold nothing)
        pass


class Pushed(Source):
    """The source of a stream whose records come by HTTP."""

    def poll(self) -> list[Delivery]:
        return []
