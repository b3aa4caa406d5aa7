"""What a stream's worker expects of a source."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

from monitor._decode.deliveries import Delivery


class Source(ABC):
    """Its methods are all called from the worker's thread, and none of them waits for long."""

    connected = True
    lag: int | None = None
    """Messages that are waiting, where that is known."""

    gaps = 0
    """Times that records may have been missed, and that the worker has not yet counted."""
    pause = 0.05
    """The seconds that an idle worker waits before it polls again."""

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
        """These partitions have just given records whose times moved on."""

    def active(self) -> Collection[str]:
        """The partitions that event time must wait for."""
        return ()

    def hold_back(self, partitions: Collection[str]) -> None:  # noqa: B027
        """These partitions are far ahead of the others."""

    def close(self) -> None:  # noqa: B027
        pass


class Pushed(Source):
    """The source of a stream whose records come by HTTP."""

    pause = 1.0

    def poll(self) -> list[Delivery]:
        return []
