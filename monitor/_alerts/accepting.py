"""Takes a stream's present mix for the new normal, or goes back to the config's baseline."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mlquantify.typing import Floats
from monitor._alerts.alerts import Alerts
from monitor._alerts.anomaly import Anomaly
from monitor._base.errors import Refusal, listed
from monitor._data.alerts import Incident
from monitor._data.batch import SegmentKey
from monitor._data.evidence import Evidence
from monitor._data.figures import Figures
from monitor._data.names import assigned, in_segment
from monitor._estimate.window import SolvedWindow
from monitor._model.methods import AUDITED, BLEND
from monitor._plan.plan import Plan


@dataclass(frozen=True)
class SegmentChoice:
    """Which segments are meant. With no values, it is all of them and the whole stream."""

    values: dict[str, list[str]] = field(default_factory=dict)
    """For each field that is named, a segment must have one of these."""
    only_incident: bool = False
    only_anomaly: bool = False
    """Those in which ``anomaly`` fires, and of those only the scores."""

    @classmethod
    def of(
        cls,
        pairs: Iterable[tuple[str, str]],
        only_incident: bool = False,
        only_anomaly: bool = False,
    ) -> Self:
        values: dict[str, list[str]] = {}
        for name, value in pairs:
            values.setdefault(name, []).append(value)
        return cls(values, only_incident, only_anomaly)


@dataclass(frozen=True)
class BaselineChange:
    """What an ``accept`` has done, or its undoing."""

    baselines: list[tuple[SegmentKey, Floats]] = field(default_factory=list)
    learning: list[SegmentKey] = field(default_factory=list)
    """The segments that will learn theirs from their next windows."""
    reset: int | None = None
    """How many have gone back to the config's. It is None for an ``accept``."""
    ended: Sequence[Incident] = ()
    remaining: Sequence[Incident] = ()


@dataclass(frozen=True)
class ReplicaOutcome:
    """What a replica made of a change of baselines."""

    url: str
    problem: str | None = None
    """Why it does not have the change."""
    incidents: Sequence[str] = ()
    """The kinds that are still open there."""


class Accepting:
    def __init__(
        self, plan: Plan, alerts: Alerts, keys: Mapping[int, SegmentKey], now: int
    ) -> None:
        """``keys`` are the slots' segments."""
        self._plan = plan
        self._index = plan.index
        self._alerts = alerts
        self._keys = keys
        self._now = now
        self._paging = set((alerts.paging_rows() // plan.index.problems).tolist())

    def accept(
        self, window: SolvedWindow | None, shown: Figures | None, choice: SegmentChoice, force: bool
    ) -> BaselineChange:
        chosen = self._slots(choice)
        if window is None or shown is None:
            raise Refusal(409, "this stream has no current window, so there is no mix to accept")
        if choice.only_anomaly:
            return self._accept_scores(window, chosen)
        slots = self._index.slots_of(window.rows)
        is_chosen = np.isin(slots, list(chosen))
        is_usable = self._index.by_slot(window.can_be_baseline()).any(axis=1)
        places = np.flatnonzero(is_chosen & is_usable)
        absent = (chosen & self._paging) - set(slots[places].tolist())
        if not (len(places) or absent):
            raise Refusal(409, self._why_nothing(shown, choice, np.flatnonzero(is_chosen).tolist()))
        if not force:
            self._check_fit(shown, dict(zip(slots[places].tolist(), places, strict=True)), absent)
        self._alerts.accept(window, self._index.rows_of(sorted(chosen)))
        changed = (self._keys[slot] for slot in [*slots[places].tolist(), *sorted(absent)])
        self._alerts.shared.stamp(changed, self._now, int(window.end_time))
        mixes = self._alerts.baselines.shares(self._index.rows_of(slots[places]))
        segments = (window.segments[place] for place in places)
        return BaselineChange(
            baselines=list(zip(segments, self._index.by_class(mixes), strict=True)),
            learning=sorted(self._keys[slot] for slot in absent),
        )

    def _accept_scores(self, window: SolvedWindow, chosen: set[int]) -> BaselineChange:
        firing = self._alerts.paging_rows([Anomaly.name]) // self._index.problems
        if not (slots := sorted(chosen.intersection(firing.tolist()))):
            raise Refusal(409, "no anomaly is firing there")
        self._alerts.accept_scores(window, self._index.rows_of(slots))
        changed = (self._keys[slot] for slot in slots)
        self._alerts.shared.stamp(changed, self._now, int(window.end_time), is_of_scores=True)
        return BaselineChange()

    def reset(self, choice: SegmentChoice) -> BaselineChange:
        if choice.only_anomaly:
            raise Refusal(400, "only baselines can be undone, and not an anomaly")
        slots = sorted(self._slots(choice))
        self._alerts.reset(self._index.rows_of(slots))
        changed = {self._keys[slot] for slot in slots}
        if not choice.only_incident:
            changed |= {x for x in self._alerts.shared.state.waiting if self._matches(x, choice)}
            self._alerts.baselines.drop_waiting(lambda _, key: self._matches(key, choice))
        self._alerts.shared.stamp(sorted(changed), self._now, None)
        return BaselineChange(reset=len(changed))

    def _slots(self, choice: SegmentChoice) -> set[int]:
        if unknown := choice.values.keys() - set(self._plan.config.segment_by):
            raise Refusal(400, f"this stream is not segmented by {listed(sorted(unknown))}")
        slots = {slot for slot, key in self._keys.items() if self._matches(key, choice)}
        return slots & self._paging if choice.only_incident else slots

    def _matches(self, segment: SegmentKey, choice: SegmentChoice) -> bool:
        named = self._plan.named(segment)
        return all(named.get(name) in values for name, values in choice.values.items())

    def _why_nothing(self, window: Figures, choice: SegmentChoice, rows: list[int]) -> str:
        if choice.only_incident and not rows:
            return f"no incident is open{' in those segments' if choice.values else ''}"
        if any(map(window.primary_of, rows)):
            return "raw scores are no baseline; wait until labels correct them"
        if rows:
            records = int(window.records[rows].sum())
            return f"the latest window has too few records there for an estimate ({records:,})"
        names = listed(assigned(self._plan.named(key)) for key in window.segments[1:])
        return f"the latest window has no such segment; its segments are {names}"

    def _check_fit(self, window: Figures, rows: Mapping[int, int], absent: set[int]) -> None:
        """Refuse estimates that a firing alert casts doubt on. ``rows`` are by slot. One that rests
        on labels is fit whatever the scores do."""
        doubtful = dict.fromkeys(absent, BLEND)
        for slot, row in rows.items():
            if window.evidence[row] != Evidence.LABELS and window.primary_of(row) != AUDITED:
                doubtful[slot] = str(window.primary_of(row))
        alerts = [alert for alert in window.alerts if alert.subject.slot in doubtful]
        kinds = self._alerts.kinds
        if any(kinds[x.subject.kind].makes_unfit(doubtful[x.subject.slot]) for x in alerts):
            places: dict[str, str] = {}
            for alert in sorted(alerts, key=lambda alert: (alert.subject.kind, alert.segment)):
                if not alert.subject.direction:
                    places.setdefault(alert.subject.kind, in_segment(alert.segment))
            firing = ", ".join(f"{kind} is firing{where}" for kind, where in places.items())
            raise Refusal(409, f"the estimate may be wrong ({firing}); `force` accepts it")
