"""The stage that runs the kinds of alert, and keeps the baselines."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._alerts import KINDS, PAGING
from monitor._alerts.anomaly import Anomaly
from monitor._alerts.baselines import Baselines
from monitor._alerts.budget import Rate
from monitor._alerts.kind import ActiveAlerts, Context, Kind
from monitor._alerts.shared import SharedBaselines
from monitor._alerts.unknown_versions import UnknownVersions
from monitor._alerts.usual import UsualTraffic
from monitor._base.state import States
from monitor._data.alerts import Alert, Ending, Event
from monitor._data.evidence import Evidence
from monitor._data.rows import WHOLE
from monitor._estimate.window import SolvedWindow
from monitor._plan.layout import RECORDS
from monitor._plan.plan import Plan


class Judgement(NamedTuple):
    """What the alerts make of a window. Arrays are by row, and NaN where there is nothing."""

    baseline: Floats
    scores: dict[str, Floats]
    firing: tuple[Alert, ...]
    events: tuple[Event, ...] | None = None
    """It is None for a window that was not judged."""


class Alerts:
    def __init__(self, plan: Plan, states: States) -> None:
        self._plan = plan
        self._index = plan.index
        self.baselines = Baselines(plan, states)
        self.usual = UsualTraffic(plan, states, self.baselines)
        self.active = ActiveAlerts(plan.index, states)
        self.rate = Rate(states)
        self.unknown_versions = UnknownVersions(plan, states)
        self._context = Context(
            plan, states, self.baselines, self.rate, self.active, self.unknown_versions
        )
        self.kinds = {kind.name: kind(self._context) for kind in KINDS}
        self._enabled = [x for name, x in self.kinds.items() if name in plan.config.alerts.kinds]
        normal = {name: x for kind in self.kinds.values() for name, x in kind.normal().items()}
        self.shared = SharedBaselines(plan, states, self.baselines, normal)

    def judge(self, window: SolvedWindow) -> Judgement:
        """Fire and clear alerts as a window closes."""
        baselines = self.baselines
        rows = window.rows
        self.rate.update(float(window.pane.cells.sums[WHOLE, RECORDS]), window.end_time)
        if window.records[WHOLE]:
            models = sorted(part.version.model.fingerprint for part in window.parts)
            baselines.measure_by(" ".join(models), window.pane.number)
        self.unknown_versions.drop_before(window)
        self.shared.claim(window)
        baselines.claim(rows, window.segments)
        if self.shared.was_judged_elsewhere(window):
            return self.describe(window)
        if phase := self._context.phase(baselines.season, window) if baselines.season else None:
            baselines.turn(phase, rows)
        # A baseline that is in use must not take a window in before that has been judged.
        in_use = ~np.isnan(baselines.state.centre[:, 0][rows])
        if window.is_complete and not in_use.all():
            baselines.learn(rows, self._as_baseline(window), ~in_use, phase)
        baseline, scores, *_ = self.describe(window)
        for kind in self._enabled:
            kind.update(window, scores.get(kind.name))
        if window.is_complete and (phase or baselines.state.weights.any()):
            # One phase is too noisy to say that an alert is brewing.
            calm = in_use & self._are_calm(rows, minds_brewing=not phase)
            baselines.learn(rows, self._as_baseline(window), calm, phase)
            baseline = baselines.shares(rows)
        if window.is_complete and not phase and len(window.parts) == 1:
            self._learn_past(window)
        if self.usual.wants(window):
            self._learn_usual(window)
        if self.unknown_versions.state.records and self._are_calm(self._index.whole, True).all():
            self.unknown_versions.note_calm(window)
        events = self.active.take_events(window.moment)
        return Judgement(baseline, scores, self.active.firing(), events)

    def _are_calm(self, rows: Ints, minds_brewing: bool) -> Bools:
        calm = ~np.isin(rows, self.paging_rows())
        for kind in self._enabled if minds_brewing else ():
            calm &= ~kind.is_brewing(rows)
        return calm

    def _learn_usual(self, window: SolvedWindow) -> None:
        """The first window counts even if it pages, since some streams are never calm."""
        is_calm = self._are_calm(self._index.whole, minds_brewing=False).all()
        if is_calm or not self.usual.state.windows:
            self.usual.learn(window)

    def _learn_past(self, window: SolvedWindow) -> None:
        baselines = self.baselines
        if (window.pane.number + 1) % self._plan.config.window.panes:
            return
        is_wanted = ~baselines.past.state.is_known[window.rows]
        is_wanted &= ~np.isnan(window.by_mix.centre[:, 0])
        if is_wanted.any():
            is_wanted &= self._are_calm(window.rows, minds_brewing=True)
            rows = window.rows[is_wanted]
            limits = baselines.tolerances.of_rows(rows).around(baselines.shares(rows))
            baselines.past.learn(rows, window.by_mix[is_wanted], limits)

    def describe(self, window: SolvedWindow) -> Judgement:
        """Give a window's baselines and scores, and neither fire nor clear an alert."""
        self.baselines.adopt(window)
        each = ((name, kind.score(window)) for name, kind in self.kinds.items())
        scores = {name: score for name, score in each if score is not None}
        return Judgement(self.baselines.shares(window.rows), scores, self.active.firing())

    def _as_baseline(self, window: SolvedWindow) -> Uncertainty:
        """The estimates that a baseline is made of. Evidence for `catch` adds up for ever, so its
        baseline must be of the kind that it tests. An uncorrected figure is no baseline."""
        every = np.arange(len(window.rows))
        catches = self._index.by_row(self._plan.catches, len(every))
        rows = catches | (window.evidence == Evidence.UNCORRECTED)
        return window.watched[rows].placed(rows, window.uncertainty[every])

    def paging_rows(self, kinds: Collection[str] = PAGING) -> Ints:
        return self.active.rows(kinds)

    def series(self, primary: str) -> dict[str, list[tuple[str, str, str]]]:
        """For each kind that is on, the alerts that the whole stream can have."""
        return {kind.name: kind.series(primary) for kind in self._enabled}

    def accept(self, window: SolvedWindow, rows: Ints) -> None:
        """Make these rows' estimates their baselines. One that pages, but has no estimate in the
        window, learns its baseline from its next windows."""
        at = np.flatnonzero(np.isin(window.rows, rows) & window.can_be_baseline())
        known = window.rows[at]
        unknown = np.setdiff1d(np.intersect1d(self.paging_rows(), rows), known)
        self.usual.note_accepted(np.union1d(known, unknown))
        if WHOLE in known and self._plan.config.segment_by:
            self.usual.learn(window)
        self.baselines.accept(known, self._as_baseline(window)[at], window.uncertainty.shares[at])
        self.baselines.relearn(unknown)
        for kind in self._enabled:
            kind.accept(window, at)
            kind.relearn(unknown)
        if WHOLE in rows:
            self.unknown_versions.accept()
        both = np.concatenate([known, unknown])
        for kind in self.kinds.values():
            if kind.uses_baseline:
                kind.forget(both)
        self._clear(both, PAGING, Ending.ACCEPTED)

    def accept_scores(self, window: SolvedWindow, rows: Ints) -> None:
        """Take these rows' scores for normal. That ends their anomalies, and nothing else."""
        anomaly = self.kinds[Anomaly.name]
        at = np.flatnonzero(np.isin(window.rows, rows) & window.can_be_baseline())
        anomaly.accept(window, at)
        anomaly.relearn(np.setdiff1d(rows, window.rows[at]))
        self._end_anomalies(rows)

    def scores_accepted_elsewhere(self, rows: Ints) -> None:
        """End the anomalies of rows that are about to get a replica's usual range of scores."""
        self.kinds[Anomaly.name].forget(rows)
        self._end_anomalies(rows)

    def _end_anomalies(self, rows: Ints) -> None:
        if WHOLE in rows or self.unknown_versions.state.blamed.intersection(rows.tolist()):
            self.unknown_versions.accept()
        self._clear(rows, [Anomaly.name], Ending.ACCEPTED)

    def accepted_elsewhere(self, rows: Ints) -> None:
        """End what pages in rows that are about to get a replica's baselines."""
        self.usual.note_accepted(rows)
        if WHOLE in rows:
            self.unknown_versions.accept()
        self._start_afresh(rows, [x for x in self.kinds.values() if x.pages], Ending.ACCEPTED)

    def reset(self, rows: Ints) -> None:
        """Go back to the baseline that the config gives."""
        if WHOLE in rows:
            self.baselines.follow_the_model()
        self.usual.forget(rows)
        self.baselines.forget(rows)
        self._start_afresh(rows, [x for x in self.kinds.values() if x.uses_baseline], Ending.RESET)

    def resume(self) -> None:
        """End the alerts of kinds that have been turned off since the state was stored."""
        self.baselines.resume()
        self.shared.resume()
        self.baselines.claim(self._index.whole, [()])
        off = [kind for kind in self.kinds.values() if kind not in self._enabled]
        self._start_afresh(np.arange(self._plan.rows), off, Ending.RESET)

    def forget(self, slots: list[int]) -> None:
        """Forget the slots of segments that have expired."""
        rows = self._index.rows_of(slots)
        self.usual.forget(rows)
        self.baselines.forget(rows)
        self._start_afresh(rows, list(self.kinds.values()), Ending.EXPIRED)
        state = self.active.state
        gone = set(slots)
        state.totals = {key: n for key, n in state.totals.items() if key[0].slot not in gone}

    def _start_afresh(self, rows: Ints, kinds: list[Kind], ending: Ending) -> None:
        for kind in kinds:
            kind.forget(rows)
        self._clear(rows, [kind.name for kind in kinds], ending)

    def _clear(self, rows: Ints, kinds: Collection[str], ending: Ending) -> None:
        gone = set(rows.tolist())
        for subject in list(self.active.state.alerts):
            if subject.kind in kinds and self.active.row_of(subject) in gone:
                self.active.clear(subject, ending)
