"""Judges each window. A new kind of alert is one file, and one entry in ``Alerts``."""

from monitor._alerts.board import Board, Event
from monitor._alerts.shift import Shift
from monitor._config.stream import StreamConfig
from monitor._engine.step import Step
from monitor._model.model import Model


class Alerts:
    def __init__(self, model: Model, config: StreamConfig, slots: int) -> None:
        self.board = Board()
        self.shift = Shift(model, config.alerts, slots, self.board)

    def update(self, step: Step) -> tuple[Event, ...]:
        self.shift.update(step)
        return self.board.take_events()

    def forget(self, slots: list[int]) -> None:
        if slots:
            self.shift.forget(slots)
            self.board.forget(slots)
