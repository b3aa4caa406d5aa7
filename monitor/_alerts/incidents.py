"""Opens and ends a stream's incidents as its alerts come and go, and keeps the past ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from monitor._alerts import PAGING
from monitor._alerts.describing import KEPT, Describer, by_kind
from monitor._base.state import State, States
from monitor._data.alerts import Alert, Ending, Event, Incident, Moment, Move
from monitor._data.figures import Figures
from monitor._plan.plan import Plan


class IncidentsState(State):
    stepwise = True
    open: dict[str, Incident] = {}
    """By kind, each as it stood at its largest. That is how the history tells of a recovery."""
    latest: dict[str, Incident] = {}
    """And as it stood last, which is what someone accepts."""
    accepted: dict[str, list[Move]] = {}
    """The segments' alerts that have been accepted since it opened."""
    past: list[Incident] = []


class IncidentBook:
    def __init__(self, plan: Plan, kept: int, states: States) -> None:
        self._plan = plan
        self._kept = kept
        self.state = states.keep("incidents", IncidentsState())

    def follow(
        self, window: Figures | None, firing: Sequence[Alert], events: Sequence[Event], at: Moment
    ) -> list[Incident]:
        """Follow the alerts, and give the incidents that have just ended or opened."""
        alerts = by_kind(firing)
        if not (alerts or self.state.open):
            return []
        describer = Describer(self._plan, window)
        changed = []
        for kind in PAGING:
            of_kind = [event for event in events if event.alert.subject.kind == kind]
            self._note_accepted(kind, of_kind)
            if kind in self.state.open and _has_ended(alerts.get(kind, []), of_kind):
                changed.append(self._end(kind, describer, of_kind, at))
            if kind not in alerts:
                continue
            if (largest := self.state.open.get(kind)) is None:
                self.state.open[kind] = describer.incident(alerts[kind])
                self.state.latest[kind] = self.state.open[kind]
                changed.append(self.state.open[kind])
            elif window and window.window and window.window.is_judged:
                latest = describer.incident(alerts[kind], largest.start)
                self.state.latest[kind] = latest
                self.state.open[kind] = max(largest, latest, key=_extent)
        return changed

    def _note_accepted(self, kind: str, events: list[Event]) -> None:
        alerts = (event.alert for event in events if event.alert.ending == Ending.ACCEPTED)
        moves = [Move(x.segment, *x.subject[2:]) for x in alerts if x.segment]
        if moves and kind in self.state.open:
            earlier = self.state.accepted.get(kind, [])
            self.state.accepted[kind] = list(dict.fromkeys([*earlier, *moves]))

    def _end(self, kind: str, describer: Describer, events: list[Event], at: Moment) -> Incident:
        largest = self.state.open.pop(kind)
        latest = self.state.latest.pop(kind, largest)
        endings = {event.alert.ending for event in events}
        ending = next((x for x in Ending if x in endings), Ending.RESET)
        told = latest if ending == Ending.ACCEPTED else largest
        told = _with_accepted(told, self.state.accepted.pop(kind, []))
        # An expiry comes between two windows, and this may be either of them.
        now = None if ending == Ending.EXPIRED else describer.share(told.segment, told.class_name)
        end = max((event.at for event in events if event.alert.ending), default=at)
        ended = replace(told, now=now, ending=ending, end=end)
        self.state.past = [*self.state.past[1 - self._kept :], ended]
        return ended

    def current(self, window: Figures | None, firing: Sequence[Alert]) -> Iterator[Incident]:
        """Those that are open, as they stand in this window."""
        describer = Describer(self._plan, window)
        for kind, alerts in sorted(by_kind(firing).items()):
            largest = self.state.open.get(kind)
            yield describer.incident(alerts, largest.start if largest else None)


def _with_accepted(incident: Incident, accepted: list[Move]) -> Incident:
    """Add the segments that were accepted for the same move, whether first or last."""
    same = (incident.class_name, incident.direction)
    alike = (x.segment for x in accepted if not incident.direction or x[1:] == same)
    segments = list(dict.fromkeys([*incident.segments, *alike]))
    count = max(incident.segment_count, len(segments))
    return replace(incident, segments=tuple(segments[:KEPT]), segment_count=count)


def _extent(incident: Incident) -> tuple[bool, float]:
    return not incident.segment, incident.size


def _has_ended(firing: list[Alert], events: list[Event]) -> bool:
    """Whether an incident is over. One alert may take over from another that recovers in the
    same window. Any other ending comes between windows, and so leaves a gap."""
    fired = {event.alert.subject for event in events if event.state == "firing"}
    is_handed_over = any(event.alert.ending == Ending.RECOVERED for event in events)
    return not firing or not (is_handed_over or any(x.subject not in fired for x in firing))
