"""How a stream's records become problems for the engines, and their results one result.

This is the seam between the two kinds of stream. Above it there is one stream with its classes.
Below it each engine sees records that have exactly one class.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from mlquantify.typing import Array, Floats, Ints
from monitor._config.stream import checked_mix
from monitor._data.batch import Batch
from monitor._engine.correct.panel import Panel
from monitor._engine.plan import Plan
from monitor._engine.windows import Alert, Document, Window


class Framing:
    """That of records which have one class each. They are one problem, as they stand."""

    def __init__(self, plan: Plan, plans: Sequence[Plan] | None = None) -> None:
        """``plans`` are the problems', where they do not simply follow from the stream's."""
        self.plans = list(plans or self._problems_of(plan))
        self.plan = self._whole(plan)

    def _problems_of(self, plan: Plan) -> Sequence[Plan]:
        return [plan]

    def _whole(self, plan: Plan) -> Plan:
        return self.plans[0]

    def projections(self, batch: Batch) -> Sequence[Batch]:
        """The records as each problem has them."""
        return [batch]

    def panel(self, problem: int) -> Panel:
        return Panel(self.plan.config.audit, len(self.plan.model.classes))

    def shares(self, given: Mapping[str, float]) -> Floats:
        """A share for each class, from those that a user has named. It may raise ValueError."""
        return self.plan.mix_of(checked_mix(given))

    def mixes(self, shares: Floats) -> Sequence[Floats]:
        """Each problem's, from a share for each of the stream's classes."""
        return [shares]

    def batch(self, given: Batch, parts: Sequence[Batch]) -> Batch:
        """The records that were ``given``, with what the engines have added to their parts."""
        return parts[0]

    def by_class(self, parts: Sequence[Array], axis: int = -1) -> Array:
        """From arrays with an axis for each problem's classes, one with the stream's."""
        return parts[0]

    def fewest(self, counts: Sequence[Ints]) -> Ints:
        """For each class, the count that limits what can be learnt of it."""
        return counts[0]

    def alert(self, problem: int, alert: Alert) -> Alert:
        return alert

    def class_of(self, problem: int, name: str) -> str | None:
        """The stream's class for what an alert names. None if the stream has no such alert."""
        return name

    def window(self, parts: Sequence[Window]) -> Window:
        return parts[0]

    def document(self, parts: Sequence[Document | None]) -> Any:
        """From each problem's document of one thing. A problem that lacks it has None."""
        return parts[0]

    def reviewers(self, parts: Sequence[dict[str, Document]]) -> dict[str, Document]:
        return parts[0]
