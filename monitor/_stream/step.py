"""What one call on a stream did."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from monitor._data.alerts import Event, Incident
from monitor._data.faults import Faults
from monitor._data.figures import Figures


@dataclass(frozen=True, eq=False)
class Step:
    closed: Sequence[Figures] = ()
    """The windows that closed."""
    events: Sequence[Event] = ()
    """The alerts that fired or cleared."""
    incidents: Sequence[Incident] = ()
    """Those that opened or ended, where the stream keeps a history."""
    faults: Faults = field(default_factory=dict)
    """Of the records that were left out once they had been sorted, by their numbers among the good
    ones. The caller is told of all others as it hands them in."""
    has_more: bool = False
    """A step closes only so many windows, to bound its memory. ``Engine.go_on`` gives the next."""


Output = Callable[[Step], None]
"""Takes each of a stream's steps."""
