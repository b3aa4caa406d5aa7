"""How far each class may move, and in which directions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._config.stream import Tolerance
from monitor._plan.plan import Plan

SIGNS = np.array([1.0, -1.0])
"""Up, then down. The last axis of the alerts' arrays follows it."""


@dataclass(frozen=True, eq=False)
class Tolerances:
    """Its arrays end in an axis for the classes and one for the directions."""

    watched: Bools
    catches: Bools
    points: Floats
    of_baseline: Floats
    """A tolerated move is ``points``, plus this part of the baseline."""

    @classmethod
    def by_class(cls, plan: Plan) -> Self:
        """For the stream's classes."""
        ways = [
            settings.direction or plan.config.alerts.direction for settings in plan.class_alerts
        ]
        watched = np.array([[way in ("both", "up"), way in ("both", "down")] for way in ways])
        sizes = [tolerance_of(plan, name) for name in plan.model.classes]
        is_catch = np.array([[size.is_catch] for size in sizes])
        points = np.array([[0.0 if size.is_factor else size.amount] for size in sizes])
        factors = np.array([[size.amount if size.is_factor else 1.0] for size in sizes])
        part = np.where(is_catch, 0.5, 1)  # half of a move to catch is tolerated
        of_baseline = np.hstack([factors - 1, 1 - 1 / factors])
        return cls(watched, is_catch & watched, part * points, part * of_baseline)

    @classmethod
    def by_problem(cls, plan: Plan) -> Self:
        """With an axis for the problems first. The absence of a label is never watched."""
        columns = vars(cls.by_class(plan)).values()
        if not plan.index.is_multi_label:
            return cls(*(column[None] for column in columns))
        tolerances = cls(*(np.stack([column, column], axis=1) for column in columns))
        tolerances.watched[:, 0] = False
        tolerances.catches[:, 0] = False
        return tolerances

    def __getitem__(self, problems: Any) -> Self:
        return type(self)(*(column[problems] for column in vars(self).values()))

    def of_rows(self, rows: Ints) -> Self:
        """From those by problem, those that broadcast against these rows."""
        problems = len(self.watched)
        return self if problems == 1 else self[rows % problems]

    def around(self, baseline: Floats) -> Floats:
        """The distance up and down from a baseline that is tolerated."""
        return self.points + self.of_baseline * baseline[..., None]


def tolerance_of(plan: Plan, class_name: str) -> Tolerance:
    alerts = plan.config.alerts
    settings = plan.class_alerts[plan.model.classes.index(class_name)]
    return settings.catch or settings.tolerance or alerts.catch or alerts.tolerance
