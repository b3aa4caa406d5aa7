"""How far each class may move, and in which directions."""

from collections.abc import Iterable

import numpy as np

from mlquantify.typing import Floats
from monitor._config.alerts import AlertsConfig, ClassAlerts
from monitor._errors import SettingError, listed
from monitor._records.schema import Schema

SIGNS = np.array([1.0, -1.0])
"""Up, then down. The last axis of the arrays here follows it."""


def class_positions(schema: Schema, names: Iterable[str], setting: str) -> list[int]:
    for name in names:
        if schema.index[name] < 0:
            problem = f"the model has no class {name!r}, only {listed(schema.classes)}"
            raise SettingError(["alerts", setting, name], problem)
    return [schema.index[name] for name in names]


class Tolerances:
    def __init__(self, schema: Schema, config: AlertsConfig) -> None:
        positions = class_positions(schema, config.classes, "classes")
        given = dict(zip(positions, config.classes.values(), strict=True))
        own = [given.get(c, ClassAlerts()) for c in range(len(schema.classes))]
        self.of_class = [settings.tolerance or config.tolerance for settings in own]
        directions = [settings.direction or config.direction for settings in own]
        self.watched = np.array([[d in ("both", "up"), d in ("both", "down")] for d in directions])
        self._points = np.array([[0.0 if t.is_factor else t.amount] for t in self.of_class])
        factors = np.array([[t.amount if t.is_factor else 1.0] for t in self.of_class])
        self._of_baseline = np.hstack([factors - 1, 1 - 1 / factors])

    def around(self, baseline: Floats) -> Floats:
        """The distance up and down from a baseline that is tolerated."""
        return self._points + self._of_baseline * baseline[..., None]
