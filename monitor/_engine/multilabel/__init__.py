"""A multi-label stream: a two-class problem for ``__any__``, and one for each label."""

from collections.abc import Sequence

from monitor._engine.framing import Framing
from monitor._engine.multilabel.framing import EachLabel
from monitor._engine.plan import Plan
from monitor._model.model import MultiLabelModel


def framing_of(plan: Plan, plans: Sequence[Plan] | None = None) -> Framing:
    return (EachLabel if isinstance(plan.model, MultiLabelModel) else Framing)(plan, plans)
