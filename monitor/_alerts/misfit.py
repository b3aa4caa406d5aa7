"""``misfit``: no class mix explains the scores."""

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._alerts.kind import Context, Kind
from monitor._base.state import State
from monitor._estimate.solving import misfits, worst_misfit
from monitor._estimate.window import SolvedWindow
from monitor._model.methods import BLEND

_SHARE_OF_BUDGET = 0.05
_CLEARS_BELOW = 0.5


class MisfitState(State):
    stepwise = True

    firing: Bools


class Misfit(Kind):
    name = "misfit"
    score_help = "How badly the best mix fits the scores; above 1 is a misfit."

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._floor = self._plan.config.alerts.misfit_floor
        self.state = context.states.keep("misfit", MisfitState(np.zeros(self._plan.rows, bool)))

    def series(self, primary: str) -> list[tuple[str, str, str]]:
        return self._series_of_scores()

    def makes_unfit(self, method: str) -> bool:
        return method != BLEND

    def score(self, window: SolvedWindow) -> Floats:
        return worst_misfit(window.parts, self._floor, window.peers)

    def update(self, window: SolvedWindow, score: Floats | None) -> None:
        was = self.state.firing[window.rows]
        if score is None or not window.is_complete or not (was.any() or (score > 1).any()):
            return
        high = np.zeros_like(was)
        chance = _SHARE_OF_BUDGET * self._context.chance(window)
        for residual, of_model in misfits(window.parts, self._floor, window.peers):
            high |= (of_model > 1) & residual.exceeds(chance)
        now = self.state.firing[window.rows] = np.where(was, ~(score < _CLEARS_BELOW), high)
        for at in np.flatnonzero(now != was).tolist():
            subject = self._active.subject(window.rows[at], self.name)
            if now[at]:
                self._active.fire(window, at, subject, "wmm", None)
            else:
                self._active.clear(subject)

    def forget(self, rows: Ints) -> None:
        self.state.firing[rows] = False
