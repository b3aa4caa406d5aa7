"""One stream, put together: its intake, its engine, and what can be read of it."""

import sqlite3
import weakref
from dataclasses import replace
from functools import cache, partial
from math import isnan

from monitor._alerts.accepting import Accepting, BaselineChange, SegmentChoice
from monitor._base.clock import SYSTEM, Clock
from monitor._base.errors import InputError
from monitor._base.state import States
from monitor._data.answers import ReviewEntry
from monitor._data.counters import Counters
from monitor._labels.kept import LabelExport
from monitor._labels.simulation import Simulation
from monitor._periods.reading import PeriodReader
from monitor._plan.plan import Plan
from monitor._read.decoder import Decoder
from monitor._store import database
from monitor._store.models import stored_model
from monitor._store.retries import Sequences
from monitor._stream.engine import Engine
from monitor._stream.history import History
from monitor._stream.intake import Intake
from monitor._stream.snapshot import Results, Snapshot
from monitor._stream.step import Output
from monitor._stream.tallies import TallyIntake


class Pipeline:
    """Input goes to ``intake`` and ``tallies``. But for ``accept`` and ``reset``, no method here
    changes anything."""

    def __init__(
        self,
        plan: Plan,
        decoder: Decoder,
        output: Output,
        db: sqlite3.Connection | None = None,
        clock: Clock = SYSTEM,
        simulation: Simulation | None = None,
    ) -> None:
        """With a ``db`` it is to run for long, so it keeps a history and lets old days go."""
        self.plan = plan
        self.states = States()
        self.counters = self.states.keep("counters", Counters())
        self._clock = clock
        history = History(plan, self.states) if db else None
        if db is None:
            db = database.temporary()
            weakref.finalize(self, db.close)
        self._db = db
        self.engine = Engine(plan, db, self.states, self.counters, clock, simulation, history)
        self.intake = Intake(plan, decoder, self.engine, self.states, self.counters, clock, output)
        self.tallies = TallyIntake(
            plan, self.intake, self.engine, Sequences(db), self.counters, clock
        )
        self._results: tuple[object, Results] | None = None
        self._old_model = cache(partial(stored_model, db))

    def accept(self, choice: SegmentChoice, force: bool) -> BaselineChange:
        """Make the latest mix the baseline of the chosen segments."""
        shown = self.snapshot().window(self._clock.now())
        return self._settled(self._accepting().accept(self.engine.solved, shown, choice, force))

    def reset(self, choice: SegmentChoice) -> BaselineChange:
        """Go back to the config's baseline."""
        return self._settled(self._accepting().reset(choice))

    def _accepting(self) -> Accepting:
        return Accepting(self.plan, self.engine.alerts, self.engine.slots.state.keys)

    def _settled(self, change: BaselineChange) -> BaselineChange:
        """Add the incidents that a change of baselines ends, and those that remain."""
        self.engine.edited()
        ended = [incident for incident in self.intake.settle().incidents if incident.ending]
        ended.sort(key=lambda incident: incident.kind)
        return replace(change, ended=ended, remaining=self.snapshot().results.incidents)

    def periods(self, with_old_models: bool = False) -> PeriodReader:
        """The periods as they stand. A comparison of old days needs their models too."""
        if not self.plan.config.periods:
            raise InputError("this stream keeps no calendar; set its `periods`, as in [day, week]")
        reader = self.engine.periods.reader()
        if not with_old_models:
            return reader
        names = self.engine.periods.state.models.keys() - reader.models.keys()
        old = {name: model for name in names if (model := self._old_model(name))}
        return replace(reader, models={**old, **reader.models})

    def review(self, reviewer: str | None = None, limit: int | None = None) -> list[ReviewEntry]:
        """The records to label next: those that nobody has answered, or one reviewer's."""
        audit = self.plan.config.audit
        if not (self.engine.labels.lists and audit and (audit.review or audit.gold_budget)):
            raise InputError("this stream chooses no records to label; set its `audit.review`")
        return self.engine.labels.lists.entries(reviewer, limit)

    def label_export(self, days: range) -> LabelExport:
        """The label rows of the records from these days."""
        labels = self.engine.labels
        periods = self.engine.periods
        parts = []
        for _, rows in labels.kept.store.each():
            of_rows = periods.calendar.days(rows.ts)
            if (is_wanted := (of_rows >= days.start) & (of_rows < days.stop)).any():
                wanted = replace(rows, features=None).where(is_wanted)
                parts.append((labels.panel.resolve(wanted), of_rows[is_wanted]))
        folded = sorted(periods.days.labels_without_rows().items())
        return LabelExport(labels.panel, parts, {day: n for day, n in folded if day in days})

    def snapshot(self) -> Snapshot:
        engine = self.engine
        version = (engine.settlings, engine.revision)
        if self._results is None or self._results[0] != version:
            self._results = (version, Results.of(self.plan, engine))
        intake = self.intake
        lag = intake.state.lag.get()
        return Snapshot(
            plan=self.plan,
            results=self._results[1],
            counters=self.counters.copy(),
            lag=None if isnan(lag) else lag,
            senders=intake.watermarks.senders,
            rule_differs=intake.decisions.rule_differs,
            question=str(intake.decoder.question or "") or None,
            reviewers=engine.labels.reviewer_figures(),
            gold_labels=engine.labels.reviewers.gold_labels.tolist(),
            sealed=intake.state.sealed,
        )
