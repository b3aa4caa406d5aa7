"""The alerts of all a stream's problems, under the stream's own classes."""

from collections.abc import Collection, Sequence
from typing import Any

from mlquantify.typing import Floats, Ints
from monitor._data.batch import SegmentKey
from monitor._engine.alerts.base import Alerts
from monitor._engine.framing import Framing
from monitor._engine.windows import Alert, Event, Subject, Window


class JointAlerts:
    def __init__(self, framing: Framing, parts: Sequence[Alerts]) -> None:
        self._framing = framing
        self.parts = parts
        self.kinds = parts[0].kinds
        """For what holds of a kind in every problem."""

    def firing(self) -> tuple[Alert, ...]:
        return tuple(
            self._framing.alert(i, alert)
            for i, part in enumerate(self.parts)
            for alert in part.active.firing()
        )

    def take_events(self) -> list[Event]:
        return [
            Event(state, self._framing.alert(i, alert))
            for i, part in enumerate(self.parts)
            for state, alert in part.active.take_events()
        ]

    def totals(self) -> dict[tuple[Subject, SegmentKey, str], int]:
        found: dict[Any, int] = {}
        for i, part in enumerate(self.parts):
            for (subject, *rest), total in part.active.state.totals.items():
                name = self._framing.class_of(i, subject.class_name) or ""
                found[subject._replace(class_name=name), *rest] = total
        return found

    def series(self, primary: str) -> dict[str, list[tuple[str, str, str]]]:
        """For each kind that is on, the alerts that the whole stream can have."""
        found: dict[str, list[tuple[str, str, str]]] = {}
        for i, part in enumerate(self.parts):
            for kind in part.enabled:
                named = ((a, self._framing.class_of(i, b), c) for a, b, c in kind.series(primary))
                own = found.setdefault(kind.name, [])
                own += [(method, name, way) for method, name, way in named if name is not None]
        return found

    def baselines(self, slots: Ints) -> Floats:
        return self._framing.by_class([part.baselines.shares(slots) for part in self.parts])

    def paging_slots(self) -> set[int]:
        return {slot for part in self.parts for slot in part.paging_slots()}

    def accept(self, window: Window, slots: Collection[int]) -> None:
        for part, own in zip(self.parts, window.parts, strict=True):
            part.accept(own, slots)

    def reset(self, slots: list[int], segments: Sequence[SegmentKey]) -> None:
        """Goes back to the config's baseline, also for ``segments`` that have not come again."""
        for part in self.parts:
            part.reset(slots)
            for segment in segments:
                part.baselines.state.waiting.pop(segment, None)
