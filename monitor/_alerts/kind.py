"""What every kind of alert is given, and what it must offer."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import ClassVar

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._alerts.baselines import Baselines
from monitor._alerts.budget import Rate, chance_per_look
from monitor._alerts.season import Phase, Season
from monitor._alerts.shared import ByRow
from monitor._alerts.unknown_versions import UnknownVersions
from monitor._base.state import State, States
from monitor._data.alerts import Alert, Ending, Event, Facts, Moment, Subject
from monitor._data.batch import SegmentKey
from monitor._data.cells import Table
from monitor._data.rows import RowIndex
from monitor._estimate.window import SolvedWindow
from monitor._model.methods import BLEND
from monitor._plan.plan import Plan

DIRECTIONS = ("up", "down")


class ActiveState(State):
    stepwise = True

    alerts: dict[Subject, Alert] = {}
    totals: dict[tuple[Subject, SegmentKey, str], int] = {}
    """How often each has fired, by its segment and method."""


class ActiveAlerts:
    """Those that are firing."""

    def __init__(self, index: RowIndex, states: States) -> None:
        self._index = index
        self.state = states.keep("alerts", ActiveState())
        self._changed = list[Alert]()
        self._events = list[Event]()

    def subject(self, row: int, kind: str, c: int | None = None, direction: str = "") -> Subject:
        """That of an alert on a row, and perhaps on one of its classes."""
        slot, problem = divmod(int(row), self._index.problems)
        name = self._index.names[problem] if c is None else self._index.classes_of(problem)[c]
        return Subject(slot, kind, name, direction)

    def row_of(self, subject: Subject) -> int:
        return subject.slot * self._index.problems + self._index.problem_of(subject.class_name)

    def rows(self, kinds: Collection[str]) -> Ints:
        """Those on which one of these kinds fires."""
        subjects = (x for x in self.state.alerts if x.kind in kinds)
        return np.array(sorted(set(map(self.row_of, subjects))), dtype=np.int64)

    def fire(
        self, window: SolvedWindow, at: int, subject: Subject, method: str, facts: Facts
    ) -> None:
        """Fire for the row at this position in the window."""
        alert = Alert(subject, window.segment_of(at), method, facts, window.moment, window.is_time)
        key = (subject, alert.segment, method)
        self.state.alerts[subject] = alert
        self.state.totals[key] = self.state.totals.get(key, 0) + 1
        self._changed.append(alert)

    def clear(self, subject: Subject, ending: Ending = Ending.RECOVERED) -> None:
        if alert := self.state.alerts.pop(subject, None):
            self._changed.append(msgspec.structs.replace(alert, ending=ending))

    def firing(self) -> tuple[Alert, ...]:
        return tuple(self._by_problem(self.state.alerts.values()))

    def date_events(self, at: Moment) -> None:
        """Give this time to the changes that have none yet."""
        changed = self._by_problem(self._changed)
        self._changed = []
        self._events += (Event("cleared" if x.ending else "firing", at, x) for x in changed)

    def take_events(self, at: Moment) -> tuple[Event, ...]:
        self.date_events(at)
        events = tuple(self._events)
        self._events = []
        return events

    def _by_problem(self, alerts: Iterable[Alert]) -> list[Alert]:
        return sorted(alerts, key=lambda alert: self._index.problem_of(alert.subject.class_name))


@dataclass(frozen=True, eq=False)
class Context:
    """What the kinds share."""

    plan: Plan
    states: States
    baselines: Baselines
    rate: Rate
    active: ActiveAlerts
    unknown_versions: UnknownVersions

    def chance(self, window: SolvedWindow) -> Floats:
        """What each row may spend on one look at this window."""
        return chance_per_look(self.plan, self.rate.gap_for_budget(self.plan), window.records)

    def season(self, table: Table, width: int) -> Season | None:
        return Season(self.plan, table, width) if self.plan.config.alerts.season else None

    def phase(self, season: Season, window: SolvedWindow) -> Phase:
        step = self.plan.config.window.stride
        length = step.amount * (1 if step.is_time else self.rate.gap or 0)
        return season.phase(window.end_time, length)


class Kind(ABC):
    name: ClassVar[str]
    score_help: ClassVar[str | None] = None
    """If it scores each window, what the score means. It is in the JSON and the metrics."""
    uses_baseline: ClassVar[bool] = False
    """If so, a new baseline clears it."""
    pages: ClassVar[bool] = False
    """If so, all that fires of it in one stream is one incident."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._plan = context.plan
        self._index = context.plan.index
        self._active = context.active

    @staticmethod
    def hold(plan: Plan) -> int:
        """The least wall time for which a scrape must see one of its alerts."""
        return 0

    @abstractmethod
    def update(self, window: SolvedWindow, score: Floats | None) -> None:
        """Fire and clear its alerts."""

    @abstractmethod
    def forget(self, rows: Ints) -> None:
        """Start these rows afresh."""

    def accept(self, window: SolvedWindow, at: Ints) -> None:  # noqa: B027
        """Take these positions in the window for the new normal."""

    def relearn(self, rows: Ints) -> None:  # noqa: B027
        """Take whatever these rows show next for the new normal."""

    def normal(self) -> ByRow:
        """What it takes for normal, and so shares with replicas."""
        return {}

    def is_brewing(self, rows: Ints) -> Bools:
        """Where evidence for an alert is gathering, so that the window is not learnt as normal."""
        return np.zeros(len(rows), dtype=bool)

    def makes_unfit(self, method: str) -> bool:
        """Whether that method's estimate is unfit for a baseline while it fires."""
        return False

    def score(self, window: SolvedWindow) -> Floats | None:
        return None

    def series(self, primary: str) -> list[tuple[str, str, str]]:
        """The method, class and direction of each alert that the whole stream can have."""
        return [(primary, name, way) for name in self._index.classes for way in DIRECTIONS]

    def _series_of_scores(self) -> list[tuple[str, str, str]]:
        """The same for a kind that tests each problem's scores as a whole."""
        pairs = zip(self._index.names, self._plan.main.methods, strict=True)
        return [("wmm", name, "") for name, methods in pairs if methods.keys() & {"wmm", BLEND}]
