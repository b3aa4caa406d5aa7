"""What an incident is, and the one way in which it is put into words and JSON."""

from dataclasses import dataclass
from math import isnan
from typing import NamedTuple, Self

from monitor._base.clock import rfc3339, utc
from monitor._base.shares import share_text, span_text
from monitor._data.batch import SegmentKey
from monitor._engine.plan import Plan
from monitor._engine.windows import Alert, Document, Ending

_NAMED_SEGMENTS = 3
_NAMED_MOVES = 2


class Moment(NamedTuple):
    end: int
    """The end of the latest window: a record offset, or a time."""
    time: int
    """It is 0 in a replay of records without times."""

    @classmethod
    def of(cls, plan: Plan, alert: Alert) -> Self:
        """When it fired."""
        if plan.config.window.size.is_time:
            return cls(alert.began, alert.began)
        return cls(alert.details.get("since") or 0, alert.began)

    def text(self, plan: Plan) -> str:
        if self.time and (plan.is_live or plan.config.window.size.is_time):
            return utc(self.time)
        return f"record {self.end:,}" if self.end else "an unknown time"


class Figure(NamedTuple):
    """What is not known is NaN. The names are those of the JSON and of a metric's label."""

    estimate: float
    lower: float
    upper: float
    baseline: float

    def known(self) -> dict[str, float]:
        return {name: value for name, value in self._asdict().items() if not isnan(value)}


class Move(NamedTuple):
    segment: SegmentKey
    class_name: str
    direction: str


@dataclass(frozen=True)
class Incident:
    """It is stored, so the names and types of its fields are part of the state's format."""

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
    then: Figure | None
    """As the alert that it is named for fired."""
    now: Figure | None
    """In the latest window, or as it ended."""
    size: float
    """What the move adds to the whole stream's share."""
    ending: Ending | None = None
    end: Moment | None = None
    fired: Moment | None = None
    """When the alert that it is named for fired, if that was after its start."""

    def headline(self) -> str:
        if not self.direction:
            return f"An anomaly{place(self.segment)}"
        return f"“{self.class_name}” {self._verb} {self.direction}{place(self.segment)}"

    @property
    def _verb(self) -> str:
        return "was" if self.ending else "is"

    def story(self, plan: Plan) -> str:
        """The sentences that follow the headline."""
        sentences = [f"It began at {self.start.text(plan)}."]
        sentences += self._of_figures(plan) if self.direction else self._of_scores()
        if elsewhere := [key for key in self.segments if key != self.segment]:
            count = self.segment_count - bool(self.segment)
            names = _some([" / ".join(key) for key in elsewhere], count)
            if not self.direction:
                sentences.append(f"They are also unusual in {names}.")
            elif self.is_local and not self.segment:
                sentences.append(f"Most of it is in {names}.")
            else:
                sentences.append(f"So too in {names}.")
        if self.version:
            sentences.append(f"It comes from model version “{self.version}”.")
        if self.others:
            sentences.append(f"Also, {', and '.join(self._other_moves())}.")
        if self.ending and self.end:
            share = f", at {share_text(self.now.estimate)}" if self.now and self.direction else ""
            sentences.append(f"At {self.end.text(plan)} it {self.ending.words}{share}.")
        return " ".join(sentences)

    def summary(self, plan: Plan) -> str:
        return f"{self.headline()}. {self.story(plan)}"

    def _of_figures(self, plan: Plan) -> list[str]:
        then = self.then
        now = None if self.ending else self.now
        when = "when the alert fired"
        if self.fired:
            when = f"at {self.fired.text(plan)}, when this alert joined the incident"
        sentences = []
        if now:
            interval = "" if isnan(now.lower) else f" ({span_text(now.lower, now.upper)})"
            share = share_text(now.estimate)
            sentences = [f"The latest estimate of its share is {share}{interval}{_against(now)}."]
        elif not self.ending:
            sentences = ["There is no current estimate of its share."]
        if then and not now:
            sentences += [f"Its share was {share_text(then.estimate)} {when}{_against(then)}."]
        elif then and now and share_text(then.estimate) != share_text(now.estimate):
            sentences += [f"That was {share_text(then.estimate)} {when}."]
        return sentences

    def _other_moves(self) -> list[str]:
        places: dict[tuple[str, str], list[str]] = {}
        for key, name, direction in self.others:
            places.setdefault((name, direction), []).append(" / ".join(key) or "the whole stream")
        return [
            f"“{name}” {self._verb} {direction} in {', '.join(own[:_NAMED_SEGMENTS])}"
            + " and more" * (len(own) > _NAMED_SEGMENTS)
            for (name, direction), own in list(places.items())[:_NAMED_MOVES]
        ]

    def _of_scores(self) -> list[str]:
        return [f"The scores left their usual range{f': {self.sign}' if self.sign else ''}."]

    def where(self, plan: Plan) -> str:
        """Its first segments, for a metric's label."""
        return _some([assigned(plan, key) for key in self.segments], self.segment_count)

    def document(self, plan: Plan) -> Document:
        return {
            "kind": self.kind,
            "class": self.class_name,
            "direction": self.direction or None,
            "segment": plan.named(self.segment),
            "segments": [plan.named(key) for key in self.segments],
            "version": self.version or None,
            "start": rfc3339(self.start.time),
            "then": self.then and self.then.known(),
            "now": self.now and self.now.known(),
            "end": self.end and rfc3339(self.end.time),
            "ending": self.ending,
            "summary": self.summary(plan),
        }


def how_it_ended(alert: Alert) -> str:
    _, kind, name, direction = alert.subject
    about = f" for “{name}”" if name else ""
    about += f" going {direction}" if direction else ""
    words = alert.ending.words if alert.ending else "ended"
    return f"The {kind} alert{about}{place(alert.segment)} is over: it {words}."


def place(segment: SegmentKey) -> str:
    return f" in {' / '.join(segment)}" if segment else ""


def assigned(plan: Plan, segment: SegmentKey) -> str:
    """As in ``region=eu device=phone``."""
    return " ".join(f"{field}={value}" for field, value in plan.named(segment).items())


def _against(figure: Figure) -> str:
    return (
        "" if isnan(figure.baseline) else f", against a baseline of {share_text(figure.baseline)}"
    )


def _some(names: list[str], count: int) -> str:
    shown = ", ".join(names[:_NAMED_SEGMENTS])
    return f"{shown} and {count - _NAMED_SEGMENTS:,} more" if count > _NAMED_SEGMENTS else shown
