"""Alerts and incidents, as facts. ``_outputs/wording.py`` puts them into words.

They are stored, so the names and types of their fields are part of the state's format.
"""

from dataclasses import dataclass
from enum import StrEnum
from math import isnan
from typing import Literal, NamedTuple

import msgspec

from monitor._data.batch import SegmentKey


class Subject(NamedTuple):
    """What an alert is about. One subject has at most one alert at a time."""

    slot: int
    kind: str
    class_name: str = ""
    """For an alert on the scores as a whole, it is empty, or else it is one of several labels."""
    direction: str = ""


class Ending(StrEnum):
    """How an alert or an incident ended. Where several apply, the first counts."""

    ACCEPTED = "accepted"
    RESET = "reset"
    EXPIRED = "expired"
    RECOVERED = "recovered"
    LAPSED = "lapsed"


class ShareFacts(NamedTuple):
    """One class's share. What is not known is NaN. The names are those of the JSON."""

    estimate: float
    lower: float
    upper: float
    baseline: float

    def known(self) -> dict[str, float]:
        return {name: value for name, value in self._asdict().items() if not isnan(value)}


class ShiftFacts(msgspec.Struct, frozen=True, tag="shift"):
    share: ShareFacts
    tolerance: str
    """It is empty where the config gives none."""
    is_catch: bool
    causes: list[dict[str, str]]
    """The segments that have most of the move."""


class ChangeFacts(msgspec.Struct, frozen=True, tag="change"):
    onset: int
    """A record offset, or a time."""
    size: float
    before: float | None = None
    """The share from which it moved, where that is known."""
    moves: dict[str, float] = {}
    traffic: dict[str, float] = {}
    """By model version, where there are several: its move, and its part of the records."""


NO_MODEL = "there is no model for their version"
"""The sign of an anomaly that such records are taken to have caused."""


class AnomalyFacts(msgspec.Struct, frozen=True, tag="anomaly"):
    sign: str
    """How the scores are unusual."""
    version: str = ""


Facts = ShiftFacts | ChangeFacts | AnomalyFacts | None


class Moment(NamedTuple):
    end: int
    """The end of the latest window: a record offset, or a time."""
    time: int
    """It is 0 for records without times, unless they came to a daemon."""


class Alert(msgspec.Struct, frozen=True):
    subject: Subject
    segment: SegmentKey
    method: str
    facts: Facts
    fired: Moment
    is_time: bool
    """Whether its stream's windows are in time."""
    ending: Ending | None = None


class Event(msgspec.Struct, frozen=True):
    """An alert fired or cleared."""

    state: Literal["firing", "cleared"]
    at: Moment
    alert: Alert


class Move(NamedTuple):
    segment: SegmentKey
    class_name: str
    direction: str


class TrafficMove(NamedTuple):
    """A segment's part of the traffic."""

    segment: SegmentKey
    usual: float
    now: float


@dataclass(frozen=True)
class Incident:
    """All that fires of one paging kind in one stream."""

    kind: str
    class_name: str
    direction: str
    """It is empty for an anomaly."""
    segment: SegmentKey
    """The one that the figures describe. It is empty for the whole stream."""
    segments: tuple[SegmentKey, ...]
    """The first of those in which the same is happening, by how much of it they account for."""
    segment_count: int
    is_local: bool
    """Whether it lies in a few segments, and not all over the stream."""
    others: tuple[Move, ...]
    """The first of its alerts that are about another class or direction."""
    version: str
    sign: str
    """How the scores of an anomaly are unusual."""
    start: Moment
    then: ShareFacts | None
    """As the alert that it is named for fired."""
    now: ShareFacts | None
    """In the latest window, or as it ended."""
    size: float
    """What the move adds to the whole stream's share."""
    segment_by: tuple[str, ...] = ()
    """What its segments are by. It outlives a change of that."""
    ending: Ending | None = None
    end: Moment | None = None
    fired: Moment | None = None
    """When the alert that it is named for fired, if that was after its start."""
    traffic: tuple[TrafficMove, ...] = ()
    """Whose traffic changed, if that made much of the move."""

    def named(self, segment: SegmentKey) -> dict[str, str]:
        return dict(zip(self.segment_by, segment, strict=False))
