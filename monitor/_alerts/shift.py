"""``shift``: a class's share is further from its baseline than the tolerance."""

import numpy as np

from monitor._alerts.board import DIRECTIONS, Alert, Board, Subject
from monitor._config.alerts import AlertsConfig
from monitor._engine.step import Step
from monitor._model.model import Model

_CLEARS_WITHIN = 0.7


class Shift:
    def __init__(self, model: Model, config: AlertsConfig, slots: int, board: Board) -> None:
        self._model, self._tolerance, self._board = model, config.tolerance, board
        self._firing = np.zeros((slots, len(model.classes), 2), dtype=bool)

    def update(self, step: Step) -> None:
        shares, was = step.estimates.shares, self._firing[step.slots]
        distance = (shares - self._model.mix)[..., None] * [1, -1] / self._tolerance
        now = np.where(was, ~(distance < _CLEARS_WITHIN), distance > 1)
        self._firing[step.slots] = now
        for row, c, side in np.argwhere(now != was).tolist():
            name = self._model.classes[c]
            subject = Subject(int(step.slots[row]), "shift", name, DIRECTIONS[side])
            if not now[row, c, side]:
                self._board.clear(subject)
                continue
            message = (
                f"The share of {name!r} is {shares[row, c]:.1%}, {DIRECTIONS[side]} from a "
                f"baseline of {self._model.mix[c]:.1%}."
            )
            method = step.estimates.primary_of(row) or ""
            self._board.fire(Alert(subject, step.segments[row], method, message))

    def forget(self, slots: list[int]) -> None:
        self._firing[slots] = False
