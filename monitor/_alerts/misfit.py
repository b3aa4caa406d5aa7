"""``misfit``: no class mix explains the scores."""

import numpy as np

from mlquantify.matching._residual import Residual
from mlquantify.typing import Floats
from monitor._alerts.board import Alert, Board, Subject
from monitor._engine.step import Step

# The score's own level of significance. It is low enough to hold for nearly any reference.
_SCORE_CHANCE = 2e-6
_SHARE_OF_BUDGET = 0.05
_CLEARS_BELOW = 0.5


def bar(residual: Residual, floor: float, peers: Floats) -> Floats:
    """The statistic at which a misfit is both significant and material."""
    return np.maximum(residual.critical(_SCORE_CHANCE / peers), floor**2 / residual.scale)


class Misfit:
    def __init__(self, floor: float, slots: int, board: Board) -> None:
        self._floor, self._board = floor, board
        self.firing = np.zeros(slots, dtype=bool)

    def score(self, step: Step) -> Floats:
        """The statistic over its bar; NaN where it cannot be tested."""
        if (residual := step.estimates.residual) is None:
            return np.full(len(step.slots), np.nan)
        return residual.statistic / bar(residual, self._floor, step.peers)

    def update(self, step: Step, score: Floats, chance: Floats) -> None:
        was, residual, high = self.firing[step.slots], step.estimates.residual, score > 1
        if residual is None or not (was.any() or high.any()):
            return
        high &= residual.statistic > residual.critical(_SHARE_OF_BUDGET * chance)
        now = self.firing[step.slots] = np.where(was, ~(score < _CLEARS_BELOW), high)
        for row in np.flatnonzero(now != was).tolist():
            subject = Subject(int(step.slots[row]), "misfit")
            if now[row]:
                self._board.fire(Alert(subject, step.segments[row], "wmm", _message(step, row)))
            else:
                self._board.clear(subject)

    def forget(self, slots: list[int]) -> None:
        self.firing[slots] = False


def _message(step: Step, row: int) -> str:
    return (
        f"No class mix explains the scores{step.place(row)}: the model or its input has changed, "
        "so do not believe the corrected estimates. Check recent deployments and the feature "
        "pipeline, then refit on newly labelled records."
    )
