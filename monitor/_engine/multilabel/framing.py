"""The framing of records that may have several labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlquantify.typing import Array, Floats, Ints
from monitor._config.stream import ClassAlerts, StreamConfig, checked_shares
from monitor._data.answers import class_in
from monitor._data.batch import Batch
from monitor._data.names import without
from monitor._engine.correct.panel import Panel
from monitor._engine.framing import Framing
from monitor._engine.multilabel.documents import joint_document, joint_reviewers
from monitor._engine.multilabel.windows import joint_window
from monitor._engine.plan import Plan, class_positions, methods_of, with_models
from monitor._engine.windows import Alert, Document, Window


class EachLabel(Framing):
    def _problems_of(self, plan: Plan) -> Sequence[Plan]:
        found = []
        for i, model in enumerate(plan.model.problems):
            config = _config_of(plan, i)
            own = replace(
                plan,
                config=config,
                model=model,
                methods=methods_of(model, config, without=()),
                others=(),
                siblings=len(plan.model.classes),
            )
            found.append(with_models(own, [(x.name, x.model.problems[i]) for x in plan.others]))
        return found

    def _whole(self, plan: Plan) -> Plan:
        return plan

    def projections(self, batch: Batch) -> Sequence[Batch]:
        return [batch.of_label(i) for i in range(len(self.plans))]

    def panel(self, problem: int) -> Panel:
        return Panel(self.plan.config.audit, 2, partial(class_in, problem))

    def shares(self, given: Mapping[str, float]) -> Floats:
        found = self.plan.model.mix
        found[class_positions(self.plan.model.schema, given, "baseline")] = list(
            checked_shares(given).values()
        )
        return found

    def mixes(self, shares: Floats) -> Sequence[Floats]:
        return list(np.column_stack([1 - shares, shares]))

    def batch(self, given: Batch, parts: Sequence[Batch]) -> Batch:
        chances = [part.expected for part in parts if part.expected is not None]
        expected = self.by_class(chances) if chances else None
        return replace(parts[0], pred=given.pred, proba=given.proba, expected=expected)

    def by_class(self, parts: Sequence[Array], axis: int = -1) -> Array:
        return np.stack([np.take(part, 1, axis) for part in parts], axis)

    def fewest(self, counts: Sequence[Ints]) -> Ints:
        return np.min(counts, axis=1)

    def alert(self, problem: int, alert: Alert) -> Alert:
        if alert.subject.class_name:
            return alert
        name = self.plan.model.classes[problem]
        subject = alert.subject._replace(class_name=name)
        message = f"For {name!r}: {alert.message[0].lower()}{alert.message[1:]}"
        return replace(alert, subject=subject, message=message)

    def class_of(self, problem: int, name: str) -> str | None:
        own = self.plan.model.classes[problem]
        return None if name == without(own) else own

    def window(self, parts: Sequence[Window]) -> Window:
        return joint_window(self, parts)

    def document(self, parts: Sequence[Document | None]) -> Any:
        pairs = zip(self.plan.model.classes, parts, strict=True)
        return joint_document({name: part for name, part in pairs if part is not None})

    def reviewers(self, parts: Sequence[dict[str, Document]]) -> dict[str, Document]:
        return joint_reviewers(parts)


def _config_of(plan: Plan, problem: int) -> StreamConfig:
    """With this label's alerts, which never name its absence."""
    alerts = plan.config.alerts
    schema = plan.model.schema
    name = schema.classes[problem]
    positions = class_positions(schema, alerts.classes, "classes")
    own = dict(zip(positions, alerts.classes.values(), strict=True)).get(problem, ClassAlerts())
    changes: dict[str, Any] = {"classes": {without(name): ClassAlerts(direction="none"), name: own}}
    if isinstance(given := alerts.baseline, dict):
        positions = class_positions(schema, given, "baseline")
        share = dict(zip(positions, given.values(), strict=True)).get(problem)
        changes["baseline"] = (
            "reference" if share is None else {without(name): 1 - share, name: share}
        )
    return plan.config.model_copy(update={"alerts": alerts.model_copy(update=changes)})
