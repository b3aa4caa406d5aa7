"""What comes out of a stream: windows and alerts, and the JSON that they are shown as."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import isnan
from typing import Any, Literal, NamedTuple

import numpy as np

from mlquantify.typing import Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.clock import rfc3339
from monitor._data.batch import SegmentKey
from monitor._engine.correct.truth import Truth
from monitor._engine.estimate.estimates import NO_METHOD, Estimate
from monitor._engine.estimate.evidence import EVIDENCE
from monitor._engine.estimate.solving import Reading
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE, Cells
from monitor._model.methods import AUDITED
from monitor._model.model import SegmentReference

Document = dict[str, Any]


class Subject(NamedTuple):
    """What an alert is about. One subject has at most one alert at a time."""

    slot: int
    kind: str
    class_name: str = ""
    direction: str = ""


class Ending(StrEnum):
    """How an alert or an incident ended. Where several apply, the first counts."""

    ACCEPTED = "accepted"
    RESET = "reset"
    EXPIRED = "expired"
    RECOVERED = "recovered"
    LAPSED = "lapsed"

    @property
    def words(self) -> str:
        """They follow "it"."""
        return {
            Ending.ACCEPTED: "was accepted as the new normal",
            Ending.RESET: "was reset, by `accept --undo` or by a change of settings",
            Ending.EXPIRED: "expired without a recovery, because its segment stopped sending",
            Ending.RECOVERED: "recovered",
            Ending.LAPSED: "lapsed, as an early warning does after one window",
        }[self]


@dataclass(frozen=True)
class Alert:
    subject: Subject
    segment: SegmentKey
    method: str
    message: str
    details: Mapping[str, Any] = field(default_factory=dict)
    began: int = 0
    """The event time at which it fired."""
    ending: Ending | None = None
    """It is None while it fires, and for one that cleared before endings were stored."""

    def document(self) -> Document:
        _, kind, name, direction = self.subject
        about = {key: x for key, x in (("class", name), ("direction", direction)) if x}
        return {
            "kind": kind,
            "method": self.method,
            **about,
            "since": None,
            **self.details,
            **({"ending": self.ending} if self.ending else {}),
            "message": self.message,
        }


class Event(NamedTuple):
    state: Literal["firing", "cleared"]
    alert: Alert


class Pane(NamedTuple):
    """A window's newest pane."""

    number: int
    start: int
    cells: Cells


class VersionShare(NamedTuple):
    name: str
    traffic: float
    estimate: Estimate
    """Its own, without labels."""


def versions_in(readings: list[Reading]) -> Iterator[VersionShare]:
    """Where a stream has several models. If a version was refitted, its name tells them apart."""
    names = Counter(reading.plan.version for reading in readings if reading.estimates)
    records = max(sum(reading.records[WHOLE] for reading in readings), 1)
    for found in (reading for reading in readings if reading.estimates):
        own = [found.estimates[key] for key in found.plan.ranked_without_labels]
        best = next((estimate for estimate in own if estimate.solved[WHOLE]), own[0])
        name = found.plan.version
        if name and names[name] > 1:
            name = f"{name}@{found.plan.model.fingerprint}"
        if name or len(readings) > 1:
            yield VersionShare(name or found.key, float(found.records[WHOLE] / records), best)


_MANY_REJECTED = 0.05
"""Of the records, where there is no interval to go by."""


def rejections_matter(rejected: float, records: float, bounds: Floats | None) -> bool:
    """Whether the records that were rejected could carry a class beyond its interval."""
    if not rejected or bounds is None:
        return bool(rejected > _MANY_REJECTED * records)
    return bool(rejected / (rejected + records) > np.fmin.reduce(np.diff(bounds), axis=None))


@dataclass(frozen=True, eq=False)
class Solved:
    """A window before its alerts: the whole stream in row 0, then each segment that has records."""

    pane: Pane
    start: int
    end: int
    """Record offsets, or times if ``is_time``."""
    is_time: bool
    end_time: int
    complete: bool
    """False before a count window has filled. Such a window is not shown."""
    covers: float
    """The part of its span in which the stream was counting."""
    slots: Ints
    segments: list[SegmentKey]
    references: list[SegmentReference | None]
    """Each row's own reference. The list is empty where the model has none."""
    records: Floats
    weight: Floats
    """The sum of ``weight_by``, or else the records."""
    sizes: Floats
    """The number of equal records that would be as precise."""
    rejected: int
    unanswered: Floats
    readings: list[Reading]
    estimates: Mapping[str, Estimate]
    primary: Ints
    """Each row's primary method, as a position in ``estimates``."""
    evidence: Ints
    """What each row's primary estimate rests on, as a position in EVIDENCE."""
    uncertainty: Uncertainty
    """Of the primary method."""
    watched: Uncertainty
    """What `shift` tests: the same, but with small moves taken in full where the scores fit, and
    without unchecked verdicts. It is NaN for raw scores."""
    truth: Truth | None

    def primary_of(self, row: int) -> str | None:
        return None if self.primary[row] == NO_METHOD else list(self.estimates)[self.primary[row]]

    def method_records(self, key: str) -> Floats:
        found = self.estimates[key].records
        if key == AUDITED or not self.readings[0].plan.config.weight_by:
            return found
        return np.rint(found * self.records / (self.sizes + 1e-100))

    def rejections_matter(self) -> bool:
        own = self.primary_of(WHOLE)
        bounds = self.estimates[own].bounds if own else None
        # By amount, a few records weigh much, and those that were rejected may be among them.
        if bounds is None:
            return rejections_matter(self.rejected, self.records[WHOLE], None)
        return rejections_matter(self.rejected, self.sizes[WHOLE], bounds[WHOLE])

    def versions(self) -> Iterator[VersionShare]:
        return versions_in(self.readings)

    @property
    def peers(self) -> Floats:
        """How many rows share a confidence level with each: the segments do, with each other,
        and so do a stream's problems."""
        return np.where(self.slots > 0, len(self.slots) - 1.0, 1) * self.readings[0].plan.siblings

    def bound(self, position: int) -> int | str:
        """A start or an end, as it is shown."""
        return rfc3339(position) if self.is_time else position

    def place(self, row: int) -> str:
        """Words for a message about a row."""
        return f" in the segment {'/'.join(self.segments[row])!r}" if row else ""


@dataclass(frozen=True, eq=False)
class Window(Solved):
    baseline: Floats
    scores: Mapping[str, Floats]
    """By kind of alert. Like ``baseline``, they are NaN in rows that have none."""
    alerts: tuple[Alert, ...]
    """Those firing as it closes."""
    events: tuple[Event, ...] = ()
    partial: bool = False
    is_judged: bool = True

    @property
    def parts(self) -> Sequence["Window"]:
        """Those of the stream's problems."""
        return (self,)

    def evidence_by_class(self, row: int) -> dict[str, str]:
        """Where the classes rest on different things."""
        return {}


def window_documents(plan: Plan, window: Window) -> Iterator[Document]:
    """One for the whole stream, then one for each segment."""
    if not window.complete:
        return
    classes = plan.model.classes
    alerts = dict[int, list[Document]]()
    start = window.bound(window.start)
    end = window.bound(window.end)
    for alert in window.alerts:
        alerts.setdefault(alert.subject.slot, []).append(alert.document())
    methods = [
        (
            key,
            e.solved.tolist(),
            window.method_records(key).tolist(),
            e.shares.tolist(),
            _listed(e.bounds),
        )
        for key, e in window.estimates.items()
    ]
    keys = [*window.estimates, None]
    primary = window.primary.tolist()
    evidence = window.evidence.tolist()
    slots, records, baselines = (
        x.tolist() for x in (window.slots, window.records, window.baseline)
    )
    scores = {kind: values.tolist() for kind, values in window.scores.items()}
    weights = window.weight.tolist()
    for row in sorted(range(len(slots)), key=window.segments.__getitem__):
        estimates = {}
        intervals = {}
        counts = {}
        for key, solved, n, shares, bounds in methods:
            if solved[row]:
                estimates[key] = known(classes, shares[row])
                if bounds:
                    intervals[key] = {
                        c: x for c, x in zip(classes, bounds[row], strict=True) if x[0] == x[0]
                    }
            if n[row]:
                counts[key] = round(n[row])
        document = {
            "stream": plan.name,
            "segment": plan.named(window.segments[row]),
            "start": start,
            "end": end,
            "records": int(records[row]),
            "primary": keys[primary[row]],
            "evidence": EVIDENCE[evidence[row]],
            "estimates": estimates,
            "intervals": intervals,
            "counts": in_counts(
                estimates.get(own := keys[primary[row]] or ""), intervals.get(own), weights[row]
            ),
            "method_records": counts,
            "baseline": known(classes, baselines[row]) or None,
            **{kind: None if isnan(own[row]) else own[row] for kind, own in scores.items()},
            "alerts": alerts.get(slots[row], []),
        }
        if plan.config.weight_by:
            document["weight"] = float(window.weight[row])
        if window.unanswered[WHOLE] or plan.model.schema.unanswered:
            document["unanswered"] = float(window.unanswered[row] / max(records[row], 1))
        if own_evidence := window.evidence_by_class(row):
            document["evidence_by_class"] = own_evidence
        if window.covers < 1:
            document["covers"] = window.covers
        if not row:
            document |= _about_whole(classes, window)
        if window.truth is not None and window.truth.labels[row] > 0:
            document["truth"] = known(classes, window.truth.shares[row].tolist())
        if row and window.references:
            document["own_reference"] = window.references[row] is not None
        if window.partial:
            document["partial"] = True
        yield document


def in_counts(shares: Document | None, bounds: Document | None, weight: float) -> Document | None:
    """An estimate and its bounds, in records or in weight."""
    return shares and {
        name: [x and x * weight for x in (share, *(bounds or {}).get(name, (None, None)))]
        for name, share in shares.items()
    }


def _about_whole(classes: Sequence[str], window: Window) -> Document:
    found: Document = {}
    if window.rejected:
        found = {"rejected": window.rejected, "rejections_matter": window.rejections_matter()}
    if versions := about_versions(classes, window.versions()):
        found["versions"] = versions
    return found


def about_versions(classes: Sequence[str], versions: Iterable[VersionShare]) -> Document:
    found = {}
    for name, traffic, own in versions:
        solved = own.solved[WHOLE]
        bounds = own.bounds
        found[name] = {
            "traffic": traffic,
            "estimate": by_class(classes, own.shares[WHOLE]) if solved else None,
            "interval": by_class(classes, bounds[WHOLE]) if solved and bounds is not None else None,
        }
    return found


def known(classes: Sequence[str], shares: Sequence[float]) -> Document:
    """Without those that are NaN."""
    return {name: share for name, share in zip(classes, shares, strict=True) if share == share}


def by_class(classes: Sequence[str], values: Floats) -> Document:
    return dict(zip(classes, values.tolist(), strict=True))


def _listed(values: Floats | None) -> Any:
    return None if values is None else values.tolist()
