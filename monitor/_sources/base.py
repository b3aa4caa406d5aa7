"""What a stream's worker expects of a source."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from monitor._base.errors import Unreachable
from monitor._read.formats.deliveries import Delivery

_PATIENCE_SECONDS = 15


class Source(ABC):
    """Gives a stream its input. Only the worker's thread calls it, and no call waits for long."""

    connected = True
    problem = ""
    """Why it is not connected, where that is known."""
    gives_loads = False
    """Whether the records of one poll may be in any order, and should be sorted."""
    lag: int | None = None
    """Messages that are waiting, where that is known."""

    gaps = 0
    """Times that records may have been missed, and that the worker has not yet counted."""
    missed = 0
    """Rows that are known to have been passed over."""
    pause = 0.05
    """The seconds that an idle worker waits before it polls again."""

    @abstractmethod
    def poll(self) -> list[Delivery]:
        """What has come since the last call."""

    def position(self) -> Any:
        """Plain data from which to resume after all that has been polled."""
        return None

    def blocks(self) -> Mapping[int, Any]:
        """The bulky part of the position, in pieces. Only those that are replaced are stored."""
        return {}

    def follow_on_from(self, moment: int) -> None:  # noqa: B027
        """Tells it, before ``resume``, that the stream has counted records up to this time."""

    def resume(self, position: Any, blocks: Mapping[int, Any]) -> None:  # noqa: B027
        """Goes on from a stored position, or from the start if it is None, before any poll."""

    def drain(self) -> Iterator[list[Delivery]]:
        """Gives all that there is now, in place of ``poll``. This does wait."""
        last_heard = time.monotonic()
        while (deliveries := self.poll()) or not self.is_caught_up:
            if deliveries:
                yield deliveries
                last_heard = time.monotonic()
            elif time.monotonic() - last_heard > _PATIENCE_SECONDS:
                raise Unreachable(self.problem or "the source does not answer")
            else:
                time.sleep(self.pause)

    def stored(self) -> None:  # noqa: B027
        """Tells it that all that has been polled is safe."""

    def wait(self) -> list[Delivery]:
        """Replaces ``poll`` while nothing can be stored. Gives what came regardless."""
        return []

    @property
    def is_caught_up(self) -> bool:
        """Whether an empty poll means that nothing has been sent."""
        return self.connected

    @property
    def complete_until(self) -> int | None:
        """A time before which it will give no more records, if it knows of one."""
        return None

    @property
    def is_in_history(self) -> bool:
        """Whether it is still giving records from long ago, whose alerts must page nobody."""
        return False

    def counted(self, partitions: Collection[str]) -> None:  # noqa: B027
        """Tells it that these partitions have just given records whose times moved on."""

    def active(self) -> Collection[str]:
        """The partitions that event time must wait for."""
        return ()

    def hold_back(self, partitions: Collection[str]) -> None:  # noqa: B027
        """Stops reading these partitions, which are far ahead of the others."""

    def close(self) -> None:  # noqa: B027
        pass


class Pushed(Source):
    """The source of a stream whose records come by HTTP."""

    pause = 1.0

    def poll(self) -> list[Delivery]:
        return []
