"""One stream, put together: its intake, its engine, and what can be read of it."""

import sqlite3
import weakref
from collections.abc import Iterable
from dataclasses import replace
from math import inf, isnan
from typing import NamedTuple

from monitor._alerts.accepting import Accepting, BaselineChange, SegmentChoice
from monitor._alerts.replicating import Replicating
from monitor._alerts.shared import BaselinesCopy
from monitor._base.clock import SYSTEM, Clock
from monitor._base.errors import InputError
from monitor._base.state import States
from monitor._config.stream import Period
from monitor._data.answers import ReviewEntry
from monitor._data.counters import Counters
from monitor._data.figures import Figures
from monitor._data.label_rows import LabelRows
from monitor._data.periods import SolvedPeriod
from monitor._data.rows import RowIndex
from monitor._labels.export import LabelExport
from monitor._labels.simulation import Simulation
from monitor._periods.calendar import date_of, days_between
from monitor._periods.figures import period_figures
from monitor._periods.reading import PeriodReader
from monitor._plan.plan import Plan
from monitor._read.decoder import Decoder
from monitor._store import database
from monitor._store.retries import Sequences
from monitor._stream.clock import StreamClock
from monitor._stream.desk import Desk
from monitor._stream.engine import Engine
from monitor._stream.expiry import Expiry
from monitor._stream.history import History
from monitor._stream.intake import Intake
from monitor._stream.snapshot import Results, Snapshot
from monitor._stream.step import Output
from monitor._stream.tallies import TallyIntake


class Publication(NamedTuple):
    """A final period, and the label rows that its figure rests on."""

    period: SolvedPeriod
    figures: Figures
    labels: LabelExport


class Pipeline:
    """Input goes to ``intake``, ``tallies`` and ``desk``, and time to ``expiry``. But for
    ``accept``, ``reset``, ``take_baselines`` and ``publish``, no method here changes anything."""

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
        self.clock = clock = StreamClock(clock, self.states)
        history = History(plan, self.states) if db else None
        if db is None:
            db = database.temporary()
            weakref.finalize(self, db.close)
        self.engine = Engine(plan, db, self.states, self.counters, clock, simulation, history)
        self.intake = Intake(plan, decoder, self.engine, self.states, self.counters, clock, output)
        self.expiry = Expiry(plan, self.engine, db, self.counters, clock)
        self.tallies = TallyIntake(
            plan, self.intake, self.engine, Sequences(db), self.counters, clock
        )
        self.desk = Desk(plan, self.engine, self.states, clock)
        self._results: tuple[object, Results] | None = None

    def accept(self, choice: SegmentChoice, force: bool) -> BaselineChange:
        """Make the latest mix the baseline of the chosen segments."""
        shown = self.snapshot().window(self.clock.now())
        return self._settled(self._accepting().accept(self.engine.solved, shown, choice, force))

    def reset(self, choice: SegmentChoice) -> BaselineChange:
        """Go back to the config's baseline."""
        return self._settled(self._accepting().reset(choice))

    def _accepting(self) -> Accepting:
        keys = self.engine.slots.state.keys
        return Accepting(self.plan, self.engine.alerts, keys, self.clock.now())

    def baselines(self) -> BaselinesCopy:
        """A copy for a replica."""
        latest = self.engine.latest
        return self._replicating().copy(int(latest.end_time) if latest else None)

    def lacks_any_of(self, copy: BaselinesCopy) -> bool:
        return bool(self._replicating().wanted(copy))

    def take_baselines(self, copy: BaselinesCopy) -> BaselineChange:
        self._replicating().take(copy, self.clock.now())
        return self._settled(BaselineChange())

    def _replicating(self) -> Replicating:
        keys = self.engine.slots.state.keys
        return Replicating(self.plan, self.engine.alerts, keys, self.counters.accepted)

    def _settled(self, change: BaselineChange) -> BaselineChange:
        """Add the incidents that a change of baselines ends, and those that remain."""
        self.engine.edited()
        ended = [incident for incident in self.intake.settle().incidents if incident.ending]
        ended.sort(key=lambda incident: incident.kind)
        return replace(change, ended=ended, remaining=self.snapshot().results.incidents)

    def publish(self, kind: Period, day: int) -> Publication:
        """Make the closed period that starts on this day final, and give what it rests on."""
        periods = self.engine.periods
        span = self.periods().starting(kind, day)
        if day not in periods.ledger.closed[kind]:
            raise InputError(
                f"the {kind} from {date_of(day)} is still open, so it cannot be published. It "
                "closes once a later record has come, or `update` has passed its end."
            )
        self.engine.settle_periods(at_once=True)
        periods.ledger.publish(periods.ledger.closed[kind][day])
        self.engine.note_finals()
        period = periods.ledger.closed[kind][day]
        bases = [part.terms.basis for part in period.parts]
        stored = self.engine.labels.kept.store.of_period(*periods.times_of(span))
        rows = (x.where(x.in_periods()) for x in stored if x.basis in bases)
        export = self._export(rows, span, bases[0].index)
        return Publication(period, self.periods().figures_of(period), export)

    def periods(self, with_old_models: bool = False) -> PeriodReader:
        """The periods as they stand. A comparison of old days needs their models too."""
        if not self.plan.config.periods:
            raise InputError("this stream keeps no calendar; set its `periods`, as in [day, week]")
        if with_old_models:
            self.engine.periods.load_models(-inf)
        return self.engine.periods.reader()

    def revisions(
        self, kinds: Iterable[Period], last: int | None, days: range, number: int
    ) -> list[Figures]:
        """The chosen periods as they stood at a revision, if they have had it."""
        ledger = self.engine.periods.ledger
        reader = self.periods()
        found = []
        for kind, span in reader.chosen(kinds, last, days):
            latest = ledger.closed[kind].get(span.start)
            if latest and latest.revision == number:
                found.append(reader.figures_of(latest))
            elif earlier := ledger.revisions.get(kind, span.start, number):
                found.append(period_figures(self.plan.name, earlier, earlier.left_out))
        return found

    def review(self, reviewer: str | None = None, limit: int | None = None) -> list[ReviewEntry]:
        """The records to label next: those that nobody has answered, or one reviewer's."""
        audit = self.plan.config.audit
        if not (audit and audit.has_lists):
            raise InputError("this stream chooses no records to label; set its `audit.review`")
        return self.engine.labels.lists.entries(reviewer, limit, self.clock.now())

    def label_export(self, days: range) -> LabelExport:
        """The label rows of the records from these days."""
        periods = self.engine.periods
        is_bounded = (days.start > days_between().start, days.stop < days_between().stop)
        start = periods.calendar.start(days.start) if is_bounded[0] else -inf
        end = periods.calendar.start(days.stop) if is_bounded[1] else inf
        parts = (rows for _, rows in self.engine.labels.kept.store.between(start, end))
        return self._export(parts, days, self.plan.index)

    def _export(self, parts: Iterable[LabelRows], days: range, index: RowIndex) -> LabelExport:
        periods = self.engine.periods
        folded = {day: n for day, n in sorted(periods.state.dropped_labels.items()) if day in days}
        return LabelExport.of(index, parts, periods.calendar.days, folded)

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
            baselines_edition=engine.alerts.shared.state.edition,
        )
