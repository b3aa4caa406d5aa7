"""``misfit``: no class mix explains the scores."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from pydantic import Field

from mlquantify.solvers import Residual
from mlquantify.typing import Bools, Floats
from monitor._base.state import State
from monitor._config.values import Section
from monitor._engine.alerts.base import Context, Kind
from monitor._engine.estimate.solving import Reading
from monitor._engine.windows import Alert, Solved, Subject
from monitor._model.methods import BLEND

# The score's own level of significance. It is low enough to hold for nearly any reference.
_SCORE_CHANCE = 2e-6
_SHARE_OF_BUDGET = 0.05
_CLEARS_BELOW = 0.5


def bar(residual: Residual, floor: float, peers: Floats) -> Floats:
    """The statistic at which a misfit is both significant and material."""
    return np.maximum(residual.critical(_SCORE_CHANCE / peers), floor**2 / residual.scale)


def misfit_scores(
    readings: list[Reading], floor: float, peers: Floats
) -> Iterator[tuple[Residual, Floats]]:
    for residual in filter(None, (reading.diagnosis.residual for reading in readings)):
        yield residual, residual.statistic / bar(residual, floor, peers)


class MisfitSettings(Section):
    misfit_floor: float = Field(0.2, gt=0)


class MisfitState(State):
    firing: Bools


class Misfit(Kind):
    name = "misfit"
    Settings = MisfitSettings
    score_help = "How badly the best mix fits the scores; above 1 is a misfit."
    state: MisfitState

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._floor = context.settings.misfit_floor
        self.state = MisfitState(np.zeros(context.slots, dtype=bool))

    def series(self, primary: str) -> list[tuple[str, str, str]]:
        return [("wmm", "", "")] if self._context.plan.methods.keys() & {"wmm", BLEND} else []

    def spoils(self, method: str) -> bool:
        return method != BLEND

    def score(self, window: Solved) -> Floats:
        """The statistic over its bar; NaN where it cannot be tested."""
        scores = (score for _, score in self._scores(window))
        return reduce(np.fmax, [*scores] or [np.full(len(window.slots), np.nan)])

    def _scores(self, window: Solved) -> Iterator[tuple[Residual, Floats]]:
        return misfit_scores(window.readings, self._floor, window.peers)

    def update(self, window: Solved, score: Floats | None) -> None:
        was = self.state.firing[window.slots]
        if score is None or not window.complete or not (was.any() or (score > 1).any()):
            return
        high = np.zeros_like(was)
        chance = _SHARE_OF_BUDGET * self._context.chance(window)
        for residual, own in self._scores(window):
            high |= (own > 1) & (residual.statistic > residual.critical(chance))
        now = self.state.firing[window.slots] = np.where(was, ~(score < _CLEARS_BELOW), high)
        for row in np.flatnonzero(now != was).tolist():
            subject = Subject(int(window.slots[row]), "misfit")
            if now[row]:
                self._active.fire(
                    Alert(subject, window.segments[row], "wmm", _message(window, row)), window
                )
            else:
                self._active.clear(subject)

    def forget(self, slots: list[int]) -> None:
        self.state.firing[slots] = False


def _message(window: Solved, row: int) -> str:
    return (
        f"No class mix explains the scores{window.place(row)}: they have drifted from the "
        "reference, so gacc, gpacc and wmm are off. The blend allows for that. True labels, or a "
        "refit on newer ones, would narrow its interval."
    )
