"""The alerts that are firing, and how often each has fired."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from monitor._records.batch import SegmentKey

DIRECTIONS = ("up", "down")


class Subject(NamedTuple):
    """What an alert is about. One subject has at most one alert at a time."""

    slot: int
    kind: str
    class_name: str = ""
    direction: str = ""


@dataclass(frozen=True)
class Alert:
    subject: Subject
    segment: SegmentKey
    method: str
    message: str
    details: Mapping[str, Any] = field(default_factory=dict)


class Event(NamedTuple):
    state: Literal["firing", "cleared"]
    alert: Alert


class Board:
    def __init__(self) -> None:
        self.alerts: dict[Subject, Alert] = {}
        self.totals: Counter[tuple[Subject, SegmentKey, str]] = Counter()
        self._events: list[Event] = []

    def fire(self, alert: Alert) -> None:
        self.alerts[alert.subject] = alert
        self.totals[alert.subject, alert.segment, alert.method] += 1
        self._events.append(Event("firing", alert))

    def clear(self, subject: Subject) -> None:
        if alert := self.alerts.pop(subject, None):
            self._events.append(Event("cleared", alert))

    def forget(self, slots: list[int]) -> None:
        gone = set(slots)
        for subject in [subject for subject in self.alerts if subject.slot in gone]:
            self.clear(subject)
        self.totals = Counter({key: n for key, n in self.totals.items() if key[0].slot not in gone})

    def firing(self) -> tuple[Alert, ...]:
        return tuple(self.alerts.values())

    def take_events(self) -> tuple[Event, ...]:
        events, self._events = tuple(self._events), []
        return events


def share_text(share: float) -> str:
    """
    >>> share_text(0.3), share_text(0.0021)
    ('30.0%', '0.21%')
    """
    return f"{share:.1%}" if share >= 0.01 or share == 0 else f"{100 * share:.2g}%"
