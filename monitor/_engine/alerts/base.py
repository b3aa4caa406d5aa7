"""What every kind of alert is given and must offer, and the stage that runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.clock import DAY
from monitor._base.state import Parts, State
from monitor._config.values import Section, Span
from monitor._data.batch import SegmentKey
from monitor._engine.alerts.baselines import (
    Baselines,
    BaselinesState,
    Tolerances,
    clip,
)
from monitor._engine.alerts.season import Phase, Season
from monitor._engine.estimate.estimates import NO_METHOD
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import ONLY_WHOLE, WHOLE, Table
from monitor._engine.tally.layout import RECORDS
from monitor._engine.windows import Alert, Ending, Event, Solved, Subject, Window

DEFAULT_RECORDS = 10_000_000
DEFAULT_TIME = 30 * DAY
# The stream's rate is averaged over about this many panes.
_MEMORY = 1000


class BudgetState(State):
    records: float = 0.0
    elapsed: float = 0.0
    last_time: int | None = None


class Budget:
    """The false-alarm budget, as a chance for each record."""

    def __init__(self, every: Span | None, segmented: bool, problems: int = 1) -> None:
        self._every = every
        # Each record is in the whole stream and in one segment, so those two halve the budget.
        self._portion = (0.5 if segmented else 1.0) / problems
        self.state = BudgetState()

    def update(self, records: float, end_time: int) -> None:
        """Records without times have the time 0. Then only records can be counted."""
        state = self.state
        if state.last_time:
            state.records += records - state.records / _MEMORY
            state.elapsed += max(end_time - state.last_time, 0) - state.elapsed / _MEMORY
        state.last_time = end_time

    @property
    def per_record(self) -> float:
        if self._every and not self._every.is_time:
            return self._portion / self._every.amount
        if not self.state.records:
            return self._portion / DEFAULT_RECORDS
        gap = max(self.gap, 1)
        if self._every:
            return self._portion * gap / self._every.amount
        return self._portion * min(1 / DEFAULT_RECORDS, gap / DEFAULT_TIME)

    @property
    def gap(self) -> float:
        """The usual time between two records."""
        return self.state.elapsed / self.state.records if self.state.records else 0

    def per_look(self, window_records: Floats, panes: int) -> Floats:
        """What one look at a window may spend. Windows that mostly overlap are one look."""
        return clip(self.per_record * window_records / min(panes, 10), 1e-15, 0.01)


DIRECTIONS = ("up", "down")


class ActiveState(State):
    alerts: dict[Subject, Alert] = {}
    totals: dict[tuple[Subject, SegmentKey, str], int] = {}
    """How often each has fired, by its segment and method."""


class ActiveAlerts:
    def __init__(self) -> None:
        self.state = ActiveState()
        self._events = list[Event]()

    def fire(self, alert: Alert, window: Solved) -> None:
        details = {"since": window.bound(window.end), **alert.details}
        alert = replace(alert, details=details, began=window.end_time)
        key = (alert.subject, alert.segment, alert.method)
        state = self.state
        state.alerts[alert.subject] = alert
        state.totals[key] = state.totals.get(key, 0) + 1
        self._events.append(Event("firing", alert))

    def clear(self, subject: Subject, ending: Ending = Ending.RECOVERED) -> None:
        if alert := self.state.alerts.pop(subject, None):
            self._events.append(Event("cleared", replace(alert, ending=ending)))

    def firing(self) -> tuple[Alert, ...]:
        return tuple(self.state.alerts.values())

    def take_events(self) -> tuple[Event, ...]:
        events = tuple(self._events)
        self._events = []
        return events


@dataclass(frozen=True, eq=False)
class Context:
    """What the kinds share."""

    plan: Plan
    settings: Any
    """The stream's ``alerts`` section, with every kind's own keys."""
    slots: int
    tolerances: Tolerances
    baselines: Baselines
    budget: Budget
    active: ActiveAlerts

    def chance(self, window: Solved) -> Floats:
        """What each row may spend on one look at this window."""
        return self.budget.per_look(window.records, self.plan.config.window.panes)

    def season(self, table: Table, width: int) -> Season | None:
        return Season(self.plan, table, width) if self.plan.config.alerts.season else None

    def phase(self, season: Season, window: Solved) -> Phase:
        step = self.plan.config.window.stride
        return season.phase(window.end_time, step.amount * (1 if step.is_time else self.budget.gap))


class Kind(ABC):
    name: ClassVar[str]
    Settings: ClassVar[type[Section]] = Section
    """Its own keys under ``alerts``."""
    score_help: ClassVar[str | None] = None
    """If it scores each window, what the score means. It is in the JSON and the metrics."""
    uses_baseline: ClassVar[bool] = False
    """If so, a new baseline clears it."""
    pages: ClassVar[bool] = False
    """If so, all that fires of it in one stream is one incident."""
    hold = 0
    """The least wall time for which a scrape must see one of its alerts."""
    state: State

    def __init__(self, context: Context) -> None:
        self._context = context
        self._active = context.active

    @abstractmethod
    def update(self, window: Solved, score: Floats | None) -> None:
        """Fires and clears its alerts."""

    @abstractmethod
    def forget(self, slots: list[int]) -> None:
        """These slots start afresh."""

    def accept(self, window: Solved, rows: Ints) -> None:  # noqa: B027
        """These rows are the new normal."""

    def relearn(self, slots: list[int]) -> None:  # noqa: B027
        """Whatever these slots show next is the new normal."""

    def is_brewing(self, slots: Ints) -> Bools:
        """Where evidence for an alert is gathering, so that the window is not learnt as normal."""
        return np.zeros(len(slots), dtype=bool)

    def spoils(self, method: str) -> bool:
        """Whether that method's estimate is unfit for a baseline while it fires."""
        return False

    def score(self, window: Solved) -> Floats | None:
        return None

    def series(self, primary: str) -> list[tuple[str, str, str]]:
        """The method, class and direction of each alert that the whole stream can have."""
        classes = self._context.plan.model.classes
        return [(primary, name, direction) for name in classes for direction in DIRECTIONS]


KindChoice = Callable[[Kind], bool]


class AlertsState(State):
    stepwise = True
    budget: BudgetState
    baselines: BaselinesState
    active: ActiveState
    kinds: Parts


class Alerts:
    def __init__(self, plan: Plan, settings: Any, kinds: Iterable[type[Kind]], slots: int) -> None:
        self._slots = slots
        self.budget = Budget(
            settings.false_alarm_every, bool(plan.config.segment_by), plan.siblings
        )
        self.baselines = Baselines(plan, slots)
        self.active = ActiveAlerts()
        self._context = context = Context(
            plan,
            settings,
            slots,
            self.baselines.tolerances,
            self.baselines,
            self.budget,
            self.active,
        )
        self.kinds = {kind.name: kind(context) for kind in kinds}
        self.enabled = [kind for name, kind in self.kinds.items() if name in settings.kinds]
        states = Parts((name, kind.state) for name, kind in self.kinds.items())
        self.state = AlertsState(self.budget.state, self.baselines.state, self.active.state, states)

    def judge(self, window: Solved) -> Window:
        self.budget.update(float(window.pane.cells.rows[WHOLE, RECORDS]), window.end_time)
        self.baselines.claim(window.slots, window.segments)
        season = self.baselines.season
        if phase := self._context.phase(season, window) if season else None:
            self.baselines.turn(phase, window.slots)
        # A baseline that is in use must not take a window in before that has been judged.
        in_use = ~np.isnan(self.baselines.state.centre[:, 0][window.slots])
        if window.complete and not in_use.all():
            self.baselines.learn(window.slots, self._as_baseline(window), ~in_use, phase)
        baseline, scores = self._measure(window)
        for kind in self.enabled:
            kind.update(window, scores.get(kind.name))
        if window.complete and (phase or self.baselines.state.weights.any()):
            calm = in_use & ~np.isin(window.slots, list(self.paging_slots()))
            for kind in () if phase else self.enabled:  # one phase is too noisy to judge by
                calm &= ~kind.is_brewing(window.slots)
            self.baselines.learn(window.slots, self._as_baseline(window), calm, phase)
            baseline = self.baselines.shares(window.slots)
        alerts = self.active.firing()
        events = self.active.take_events()
        return Window(
            **vars(window), baseline=baseline, scores=scores, alerts=alerts, events=events
        )

    def _as_baseline(self, window: Solved) -> Uncertainty:
        """Evidence for `catch` adds up for ever, so its baseline must be of the same kind.
        A figure that is uncorrected is no baseline."""
        if self._context.plan.config.alerts.catches:
            return window.watched
        rows = window.evidence == Evidence.UNCORRECTED
        return window.watched[rows].placed(rows, window.uncertainty[np.arange(len(rows))])

    def describe(self, window: Solved) -> Window:
        """It neither fires nor clears an alert."""
        baseline, scores = self._measure(window)
        return Window(
            **vars(window),
            baseline=baseline,
            scores=scores,
            alerts=self.active.firing(),
            is_judged=False,
        )

    def _measure(self, window: Solved) -> tuple[Floats, dict[str, Floats]]:
        self.baselines.adopt(window.slots, window.segments, window.references)
        scores = ((name, kind.score(window)) for name, kind in self.kinds.items())
        return self.baselines.shares(window.slots), {k: s for k, s in scores if s is not None}

    def paging_slots(self) -> set[int]:
        return {own.slot for own in self.active.state.alerts if self.kinds[own.kind].pages}

    def accept(self, window: Solved, slots: Collection[int]) -> None:
        """Makes these slots' estimates their baselines. One that pages, but has no estimate in the
        window, learns its baseline from its next windows."""
        rows = np.flatnonzero(np.isin(window.slots, list(slots)) & can_be_baseline(window))
        known = window.slots[rows].tolist()
        unknown = sorted(self.paging_slots().intersection(slots).difference(known))
        shown = window.uncertainty.shares[rows]
        self.baselines.accept(window.slots[rows], self._as_baseline(window)[rows], shown)
        self.baselines.relearn(unknown)
        for kind in self.enabled:
            kind.accept(window, rows)
            kind.relearn(unknown)
        self._forget(known + unknown, lambda kind: kind.uses_baseline)
        self._clear(known + unknown, lambda kind: kind.pages, Ending.ACCEPTED)

    def reset(self, slots: list[int]) -> None:
        """Goes back to the baseline that the config gives."""
        self.baselines.forget(slots)
        self._start_afresh(slots, lambda kind: kind.uses_baseline, Ending.RESET)

    def resume(self) -> None:
        """The settings may have changed since the state was stored."""
        self.baselines.claim(ONLY_WHOLE, [()])
        slots = list(range(self._slots))
        self._start_afresh(slots, lambda kind: kind not in self.enabled, Ending.RESET)

    def forget(self, slots: list[int]) -> None:
        """Their segments have expired."""
        self.baselines.forget(slots)
        self._start_afresh(slots, lambda _: True, Ending.EXPIRED)
        totals = self.active.state.totals
        gone = set(slots)
        self.active.state.totals = {key: n for key, n in totals.items() if key[0].slot not in gone}

    def _start_afresh(self, slots: list[int], chosen: KindChoice, ending: Ending) -> None:
        self._forget(slots, chosen)
        self._clear(slots, chosen, ending)

    def _forget(self, slots: list[int], chosen: KindChoice) -> None:
        for kind in filter(chosen, self.kinds.values()):
            kind.forget(slots)

    def _clear(self, slots: list[int], chosen: KindChoice, ending: Ending) -> None:
        gone = set(slots)
        for subject in list(self.active.state.alerts):
            if subject.slot in gone and chosen(self.kinds[subject.kind]):
                self.active.clear(subject, ending)


def can_be_baseline(window: Solved) -> Bools:
    """The rows that have an estimate, other than one from raw scores."""
    return (window.primary != NO_METHOD) & ~np.isnan(window.watched.shares).all(axis=1)
