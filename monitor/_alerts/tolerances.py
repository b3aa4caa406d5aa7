"""How far each class may move, and in which directions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.arrays import clip
from monitor._config.stream import Tolerance
from monitor._plan.plan import Plan

SIGNS = np.array([1.0, -1.0])
"""Up, then down. The last axis of the alerts' arrays follows it."""
DEFAULT_POINTS = 0.05
DEFAULT_FACTOR = 2.0
"""With no setting, the limit is the nearer of these."""
_NO_BOUND = 1e12
# The part of its limit that a move may be, and still not page. A tolerance is itself the limit.
_IGNORED_OF_CATCH = 0.1


@dataclass(frozen=True, eq=False)
class Tolerances:
    """Each class's *limit*: a move of twice that is to page. A tolerance is the limit, and a move
    to catch is twice it. The arrays end in an axis for the classes and one for the directions."""

    watched: Bools
    ignored: Floats
    """The part of the limit that is not to page."""
    points: Floats
    of_share: Floats
    of_rest: Floats
    """The limit is the least of these points, this part of the baseline, and this part of what
    the baseline leaves."""

    @classmethod
    def by_class(cls, plan: Plan) -> Self:
        """For the stream's classes. One of two that has no size of its own follows the other."""
        sizes = [tolerance_of(plan, name) for name in plan.model.classes]
        ways = [x.direction or plan.config.alerts.direction for x in plan.class_alerts]
        rows = list(map(cls._of_class, sizes, ways))
        if plan.index.k == 2 and not plan.index.is_multi_label:
            rows = [cls._one_of_two(plan, sizes, rows, c) for c in range(2)]
        return cls(*map(np.array, zip(*(vars(row).values() for row in rows), strict=True)))

    @classmethod
    def _of_class(cls, size: Tolerance | None, way: str) -> Self:
        watched = np.array([way in ("both", "up"), way in ("both", "down")])
        no_bound = np.full(2, _NO_BOUND)
        ignored = np.full(2, 1.0 if size and not size.is_catch else _IGNORED_OF_CATCH)
        if size is None:
            return cls(watched, ignored, np.full(2, DEFAULT_POINTS), _by(DEFAULT_FACTOR), no_bound)
        part = 0.5 if size.is_catch else 1
        if size.is_factor:
            return cls(watched, ignored, no_bound, part * _by(size.amount), no_bound)
        return cls(watched, ignored, np.full(2, part * size.amount), no_bound, no_bound)

    @classmethod
    def _one_of_two(
        cls, plan: Plan, sizes: list[Tolerance | None], rows: list[Self], c: int
    ) -> Self:
        own = rows[c]
        other = rows[1 - c][::-1]
        if sizes[c]:
            return own
        is_led = plan.class_alerts[1 - c].direction in ("up", "down")
        follows = is_led and not plan.class_alerts[c].direction
        watched = own.watched & other.watched if follows else own.watched
        of_share = other.of_rest if sizes[1 - c] else own.of_share
        return cls(watched, other.ignored, other.points, of_share, other.of_share)

    @classmethod
    def by_problem(cls, plan: Plan) -> Self:
        """With an axis for the problems first. The absence of a label is never watched."""
        columns = vars(cls.by_class(plan)).values()
        if not plan.index.is_multi_label:
            return cls(*(column[None] for column in columns))
        tolerances = cls(*(np.stack([column, column], axis=1) for column in columns))
        tolerances.watched[:, 0] = False
        return tolerances

    def __getitem__(self, problems: Any) -> Self:
        return type(self)(*(column[problems] for column in vars(self).values()))

    def of_rows(self, rows: Ints) -> Self:
        """From those by problem, those that broadcast against these rows."""
        problems = len(self.watched)
        return self if problems == 1 else self[rows % problems]

    def around(self, baseline: Floats) -> Floats:
        """The limits up and down from a baseline."""
        share = clip(baseline[..., None], 1 / _NO_BOUND, 1 - 1 / _NO_BOUND)
        return np.minimum(
            self.points, np.minimum(self.of_share * share, self.of_rest * (1 - share))
        )


def _by(factor: float) -> Floats:
    """The parts of a share by which it moves when multiplied and divided by a factor."""
    return np.array([factor - 1, 1 - 1 / factor])


def tolerance_of(plan: Plan, class_name: str) -> Tolerance | None:
    """The size that the config gives a class's moves, if any."""
    alerts = plan.config.alerts
    settings = plan.class_alerts[plan.model.classes.index(class_name)]
    return settings.catch or settings.tolerance or alerts.catch or alerts.tolerance
