"""Tells of a stream's windows and alerts: in its history, in the log, and as its results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from logging import INFO, WARNING

import numpy as np

from monitor._base.clock import MINUTE, Clock
from monitor._base.logs import log
from monitor._data.reference import ENOUGH_PER_CLASS
from monitor._engine.history import History, PastEvent
from monitor._engine.incidents.book import IncidentBook
from monitor._engine.incidents.incident import Moment, how_it_ended
from monitor._engine.periods.calendars import Calendars
from monitor._engine.plan import Plan
from monitor._engine.problems import Problems
from monitor._engine.tally.cells import ONLY_WHOLE, WHOLE
from monitor._engine.windows import Document, Event, Window
from monitor._snapshot import Counters, Results

_PAST_INCIDENTS = 100
_BIASED = (
    "the labelled records' scores do not look like the stream's, so they are not a random sample "
    "and the blend leaves them out. Review a random sample, or send each audit_probability."
)


class Publisher:
    def __init__(
        self, plan: Plan, problems: Problems, history: History, counters: Counters, clock: Clock
    ) -> None:
        self._clock = clock
        self._plan = plan
        self._problems = problems
        self._history = history
        self.incidents = IncidentBook(plan, _PAST_INCIDENTS)
        self._counters = counters
        self._window: Window | None = None
        self._results: Results | None = None
        self._outdated = False
        self._edits = 0
        self._summarised = tuple[int, ...]()
        self._primary = plan.ranked[0]
        self._awaits_labels = plan.is_live and not plan.model.has_reference

    @property
    def revision(self) -> tuple[int, ...]:
        """It differs whenever the stepwise parts of the state may, or a period may have closed."""
        timeline = self._problems.timeline
        quarter = timeline.settled // (15 * MINUTE) if self._plan.config.periods else 0
        return timeline.frontier, self._edits, quarter

    def results(self) -> Results:
        is_outdated = self._outdated or self._problems.are_periods_outdated
        if self._results is None or is_outdated or self._summarised != self.revision:
            self._results = self._summarise()
        return self._results

    def settle(self) -> Calendars:
        """Brings the periods up to the stream's time and to the clock."""
        self._outdated |= self._problems.are_periods_outdated
        found, left_out = self._problems.settle(self._problems.timeline.settled, self._clock.now())
        if left_out:
            message = (
                f"{left_out:,} records came for days that are already final. They count "
                "in windows, but in no period."
            )
            log(WARNING, "period_final", message, stream=self._plan.name)
        return found

    def edited(self) -> None:
        self._edits = self._edits + 1
        self._outdated = True

    def publish(self, windows: Iterator[Window]) -> Iterator[Window]:
        was_biased = self._problems.is_biased
        for window in windows:
            if self._plan.is_live and window.is_judged:
                self._history.add(window)
                self._announce(window, window.events, Moment(window.end, window.end_time))
            self._window = window
            self._counters.waiting_since = None
            yield window
        self._warn_if_biased(was_biased)
        self._tell_of_refit()

    def labels_changed(self) -> None:
        was_biased = self._problems.is_biased
        self._problems.judge_labels()
        self._warn_if_biased(was_biased)
        self._tell_of_refit()
        self._outdated = True

    def _warn_if_biased(self, was_biased: bool) -> None:
        if self._problems.is_biased and not was_biased:
            log(WARNING, "audit_biased", _BIASED, stream=self._plan.name)

    def _tell_of_refit(self) -> None:
        if self._awaits_labels and self._problems.gold_labels.min() >= ENOUGH_PER_CLASS:
            self._awaits_labels = False
            message = "every class now has enough labels for a model. Make one with `refit`."
            log(INFO, "refit_ready", message, stream=self._plan.name)

    def _announce(self, window: Window | None, events: Sequence[Event], at: Moment) -> None:
        for event in events:
            self._history.note(PastEvent(event.state, at.end, at.time, event.alert))
            self._announce_alert(event)
        if not self._plan.is_live:
            return
        firing = window.alerts if window else self._problems.alerts.firing()
        for incident in self.incidents.follow(window, firing, events, at):
            fields = incident.document(self._plan) | {"stream": self._plan.name}
            level = INFO if incident.ending else WARNING
            name = "incident_ended" if incident.ending else "incident_opened"
            log(level, name, fields.pop("summary"), **fields)

    def _announce_alert(self, event: Event) -> None:
        alert = event.alert
        fields: Document = alert.document() | {"segment": self._plan.named(alert.segment)}
        message = fields.pop("message")
        fields["stream"] = self._plan.name
        if event.state == "cleared":
            log(INFO, "alert_cleared", how_it_ended(alert), **fields)
            return
        log(WARNING, "alert_firing", message, **fields)
        if hold := self._problems.alerts.kinds[alert.subject.kind].hold:
            self._history.state.held[alert.subject] = (alert, self._clock.now() + hold)

    def _summarise(self) -> Results:
        alerts = self._problems.alerts
        history = self._history.state
        now = self._clock.now()
        periods = self.settle()
        if self._outdated:
            self._window = self._problems.latest()
            self._outdated = False
        window = self._window and replace(self._window, alerts=alerts.firing())
        self._announce(window, alerts.take_events(), Moment(window.end if window else 0, now))
        shown = window if window and window.complete else None
        self._primary = (window and window.primary_of(WHOLE)) or self._primary
        self._summarised = self.revision
        baseline = alerts.baselines(ONLY_WHOLE)[0]
        history.held = {subject: held for subject, held in history.held.items() if held[1] > now}
        return Results(
            window=shown,
            firing=alerts.firing(),
            incidents=tuple(self.incidents.current(shown, alerts.firing())),
            past_incidents=tuple(self.incidents.state.past),
            held=tuple(history.held.values()),
            alert_totals=alerts.totals(),
            alert_series=alerts.series(self._primary),
            primary=self._primary,
            trend=self._history.trend(),
            baseline=None if np.isnan(baseline).all() else baseline.tolist(),
            audit_biased=self._problems.is_biased,
            history=self._history.points(),
            events=tuple(history.events),
            calendar=periods if self._plan.config.periods else None,
            newest=self._problems.first.newest(),
            stopped=self._history.stopped(
                self._problems.first.last_panes(), self._plan.config.window, window.pane.number
            )
            if window
            else {},
        )
