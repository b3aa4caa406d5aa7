"""Judges each window. A new kind of alert is one file, and one entry in ``Alerts``."""

from dataclasses import dataclass

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._alerts.baseline import Baselines, rate_variance
from monitor._alerts.board import Board
from monitor._alerts.budget import Budget
from monitor._alerts.change import Change
from monitor._alerts.misfit import Misfit
from monitor._alerts.shift import Shift
from monitor._alerts.tolerances import Tolerances
from monitor._config.stream import StreamConfig
from monitor._engine.step import Step
from monitor._engine.table import ONLY_WHOLE
from monitor._model.methods import UNCORRECTED
from monitor._model.model import Model


@dataclass(frozen=True, eq=False)
class Verdict:
    """A value for each of a step's rows, or NaN where there is none."""

    baseline: Floats
    misfit: Floats


class Alerts:
    def __init__(
        self, model: Model, config: StreamConfig, slots: int, primary: str, label_free: str
    ):
        settings, self._panes, self._label_free = config.alerts, config.window.panes, label_free
        self._kinds, tolerances = settings.kinds, Tolerances(model.schema, settings)
        if primary in UNCORRECTED and settings.baseline == "reference":
            settings = settings.model_copy(update={"baseline": "learn"})
        self.board = Board()
        self.budget = Budget(settings.false_alarm_every, slots > 1)
        self.baselines = Baselines(model, settings, slots, self._panes)
        self.shift = Shift(model.classes, tolerances, self.baselines, self.board)
        self.change = Change(model, tolerances, slots, self._panes, settings.detector, self.board)
        self.misfit = Misfit(settings.misfit_floor, slots, self.board)

    def update(self, step: Step, complete: bool) -> Verdict:
        """Until the first window is ``complete``, only ``change`` can speak."""
        self.budget.update(float(step.pane_records[0]), step.end_time)
        if "change" in self._kinds:
            self.change.update(step, self.budget.per_record, self._label_free)
        self.baselines.claim(step.slots, step.segments)
        if complete:
            self.baselines.learn(step.slots, step.estimates.uncertainty)
        verdict = self.describe(step)
        chance = self.budget.per_look(step.estimates.records, self._panes)
        if complete and "shift" in self._kinds:
            # A plain count is biased, so it can only be compared with its own earlier value.
            corrected = np.array([key not in UNCORRECTED for key in step.estimates.methods])
            self.shift.update(step, chance, corrected[step.estimates.primary])
        if complete and "misfit" in self._kinds:
            self.misfit.update(step, verdict.misfit, chance)
        return verdict

    def describe(self, step: Step) -> Verdict:
        self.baselines.adopt(step.slots, step.references)
        return Verdict(self.baselines.shares(step.slots), self.misfit.score(step))

    def accept(self, step: Step, rows: Ints) -> None:
        """Makes these rows' estimates their baselines."""
        found = step.estimates.uncertainty[rows]
        self.baselines.set(step.slots[rows], found.centre, rate_variance(found))
        self._clear("shift", step.slots[rows].tolist())

    def reset(self, slots: list[int]) -> None:
        """Goes back to the baseline that the config gives."""
        self.baselines.forget(slots)
        self._clear("shift", slots)

    def resume(self) -> None:
        """The settings may have changed since the state was stored."""
        self.baselines.claim(ONLY_WHOLE, [()])
        for kind in {"shift", "misfit", "change"} - set(self._kinds):
            self._clear(kind, list(range(len(self.misfit.firing))))

    def _clear(self, kind: str, slots: list[int]) -> None:
        getattr(self, kind).forget(slots)
        chosen = set(slots)
        for subject in [s for s in self.board.alerts if s.kind == kind and s.slot in chosen]:
            self.board.clear(subject)

    def forget(self, slots: list[int]) -> None:
        if slots:
            for part in (self.baselines, self.shift, self.change, self.misfit, self.board):
                part.forget(slots)
