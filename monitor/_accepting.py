"""Takes a stream's present mix for the new normal, or goes back to the config's baseline."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from monitor._base.errors import Refusal, listed
from monitor._data.batch import SegmentKey
from monitor._engine.alerts.base import can_be_baseline
from monitor._engine.estimate.evidence import EVIDENCE
from monitor._engine.incidents.incident import assigned, place
from monitor._engine.plan import Plan
from monitor._engine.problems import Problems
from monitor._engine.windows import Document, Window, known
from monitor._model.methods import AUDITED, BLEND
from monitor._publisher import Publisher


@dataclass(frozen=True)
class Choice:
    """Which segments are meant. With no values, it is all of them and the whole stream."""

    values: dict[str, list[str]] = field(default_factory=dict)
    """For each field that is named, a segment must have one of these."""
    only_incident: bool = False

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]], only_incident: bool = False) -> Self:
        values: dict[str, list[str]] = {}
        for name, value in pairs:
            values.setdefault(name, []).append(value)
        return cls(values, only_incident)


class Accepting:
    def __init__(self, plan: Plan, problems: Problems, publisher: Publisher) -> None:
        self._plan = plan
        self._alerts = problems.alerts
        self._first = problems.first
        self._keys = problems.first.slots.state.keys
        self._publisher = publisher

    def accept(self, window: Window | None, choice: Choice, force: bool) -> Document:
        chosen = self._slots(choice)
        if window is None:
            raise Refusal(409, "this stream has no current window, so there is no mix to accept")
        is_chosen = np.isin(window.slots, list(chosen))
        rows = np.flatnonzero(is_chosen & can_be_baseline(window))
        slots = window.slots[rows]
        absent = (chosen & self._alerts.paging_slots()) - set(slots.tolist())
        if not (len(rows) or absent):
            raise Refusal(
                409, self._why_nothing(window, choice, np.flatnonzero(is_chosen).tolist())
            )
        if not force:
            self._check_fit(window, rows.tolist(), absent)
        was_open = self._open_kinds()
        self._alerts.accept(window, chosen)
        mixes = self._alerts.baselines(slots).tolist()
        baselines = [
            {
                "segment": self._plan.named(window.segments[row]),
                "baseline": known(self._plan.model.classes, mix),
            }
            for row, mix in zip(rows.tolist(), mixes, strict=True)
        ]
        learning = [self._plan.named(key) for key in sorted(self._keys[slot] for slot in absent)]
        return {"baselines": baselines, "learning": learning} | self._outcome(was_open)

    def reset(self, choice: Choice) -> Document:
        slots = sorted(self._slots(choice))
        waiting = [] if choice.only_incident else self._first.alerts.baselines.state.waiting
        was_open = self._open_kinds()
        self._alerts.reset(slots, [key for key in waiting if self._matches(key, choice)])
        return {"reset": len(slots)} | self._outcome(was_open)

    def _slots(self, choice: Choice) -> set[int]:
        if unknown := choice.values.keys() - set(self._plan.config.segment_by):
            raise Refusal(400, f"this stream is not segmented by {listed(sorted(unknown))}")
        slots = {slot for slot, key in self._keys.items() if self._matches(key, choice)}
        return slots & self._alerts.paging_slots() if choice.only_incident else slots

    def _matches(self, segment: SegmentKey, choice: Choice) -> bool:
        own = self._plan.named(segment)
        return all(own.get(name) in values for name, values in choice.values.items())

    def _why_nothing(self, window: Window, choice: Choice, rows: list[int]) -> str:
        if choice.only_incident and not rows:
            return f"no incident is open{' in those segments' if choice.values else ''}"
        if any(map(window.primary_of, rows)):
            return "raw scores are no baseline; wait until labels correct them"
        if rows:
            records = int(window.records[rows].sum())
            return f"the latest window has too few records there for an estimate ({records:,})"
        names = listed(assigned(self._plan, key) for key in window.segments[1:])
        return f"the latest window has no such segment; its segments are {names}"

    def _check_fit(self, window: Window, rows: list[int], absent: set[int]) -> None:
        """An estimate that rests on labels is fit whatever the scores do."""
        doubtful = dict.fromkeys(absent, BLEND)
        for row in rows:
            if EVIDENCE[window.evidence[row]] != "labels" and window.primary_of(row) != AUDITED:
                doubtful[int(window.slots[row])] = str(window.primary_of(row))
        found = [alert for alert in window.alerts if alert.subject.slot in doubtful]
        kinds = self._alerts.kinds
        if any(kinds[x.subject.kind].spoils(doubtful[x.subject.slot]) for x in found):
            places: dict[str, str] = {}
            for alert in sorted(found, key=lambda alert: (alert.subject.kind, alert.segment)):
                if not alert.subject.direction:
                    places.setdefault(alert.subject.kind, place(alert.segment))
            firing = ", ".join(f"{kind} is firing{where}" for kind, where in places.items())
            raise Refusal(409, f"the estimate may be wrong ({firing}); `force` accepts it")

    def _open_kinds(self) -> set[str]:
        return {incident.kind for incident in self._publisher.results().incidents}

    def _outcome(self, was_open: set[str]) -> Document:
        """The incidents that this has ended, and those that remain."""
        self._publisher.edited()
        results = self._publisher.results()
        last = {incident.kind: incident for incident in results.past_incidents}
        ended = [last[kind] for kind in sorted(was_open - self._open_kinds()) if kind in last]
        return {
            "ended": [incident.document(self._plan) for incident in ended],
            "remaining": [incident.document(self._plan) for incident in results.incidents],
        }
