"""The label rows, as an auditor gets them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from monitor._base.clock import rfc3339
from monitor._data.answers import SKIPS
from monitor._data.batch import Batch
from monitor._data.names import ABSENT
from monitor._engine.correct.panel import GONE_EARLY
from monitor._engine.engine import Engine
from monitor._engine.periods.calendar import date_of
from monitor._engine.plan import Plan
from monitor._engine.problems import Problems
from monitor._engine.windows import Document, by_class
from monitor._model.model import MultiLabelModel
from monitor._store.label_rows import Block, LabelStore

_SKIPPED = {code: name for name, code in SKIPS.items()} | {GONE_EARLY: "gone"}
_BY_LABEL = ("label", "pred")
"""In a multi-label stream these say whether the record has each label."""
_OF_SHEETS = ("skipped", "judged_probability", "answers")


@dataclass(frozen=True)
class LabelExport:
    plan: Plan
    rows: list[Document]
    folded: dict[str, int]
    """By day, the labels that still count in its figures but no longer have rows."""

    @classmethod
    def of(cls, problems: Problems, store: LabelStore, days: range) -> Self:
        framing = problems.framing
        plan = framing.plan
        rows: list[Document] = []
        for block in store.blocks():
            batches = framing.projections(block.rows(block.generation).batch)
            parts = (_rows(*x, block, days) for x in zip(problems.engines, batches, strict=True))
            rows += map(framing.document, zip(*parts, strict=True))
        counts = sorted(problems.first.periods.labels_without_rows().items())
        folded = {str(date_of(day)): count for day, count in counts if day in days}
        return cls(plan, rows, folded)

    def document(self) -> Document:
        return {"labels": self.rows, "folded": self.folded}

    def table(self) -> Iterator[list[Any]]:
        """With a header. A day that has folded labels gets a row that only counts them."""
        plain = ["id", "ts", "day", "label", "audit_probability", "amount", "pred"]
        plain += ["model_version", "labelled_at"]
        if isinstance(self.plan.model, MultiLabelModel):
            plain = [key for name in plain for key in _for_each(name, self.plan.model.classes)]
        fields = list(dict.fromkeys(field for row in self.rows for field in row["segment"]))
        classes = self.plan.model.classes
        named = (f"segment_{field}" for field in fields)
        extra = _OF_SHEETS if any("answers" in row for row in self.rows) else ()
        voted = classes if extra else ()
        header = [*plain, *named, *(f"score_{name}" for name in classes), *extra]
        header += [*(f"votes_{name}" for name in voted), "folded"]
        yield header
        for day, count in self.folded.items():
            yield [None, None, day, *[None] * (len(header) - 4), count]
        for row in self.rows:
            scores = map((row["scores"] or {}).get, classes)
            answers = json.dumps(row["answers"], ensure_ascii=False) if "answers" in row else None
            more = [
                *map((row | {"answers": answers}).get, extra),
                *map(row.get("votes", {}).get, voted),
            ]
            by_label = {
                f"{key}_{name}": int(has)
                for key in _BY_LABEL
                if isinstance(row[key], dict)
                for name, has in row[key].items()
            }
            yield [
                *map((row | by_label).get, plain),
                *map(row["segment"].get, fields),
                *scores,
                *more,
                None,
            ]


def _for_each(column: str, labels: tuple[str, ...]) -> list[str]:
    return [f"{column}_{name}" for name in labels] if column in _BY_LABEL else [column]


def _rows(engine: Engine, given: Batch, block: Block, days: range) -> Iterator[Document]:
    classes = engine.plan.model.classes
    batch = engine.panel.read(given)
    assert batch.label is not None
    weights = batch.weights
    own = engine.periods.calendar.days(block.ts)
    has_scores = batch.input("expected")[1]
    for at in np.flatnonzero((own >= days.start) & (own < days.stop)).tolist():
        weight = float(weights[at])
        scores = batch.expected[at] if batch.expected is not None and has_scores[at] else None
        label = int(batch.label[at])
        row = {
            "id": block.ids[at],
            "ts": rfc3339(int(block.ts[at])),
            "day": str(date_of(int(own[at]))),
            "label": classes[label] if label >= 0 else None,
            "audit_probability": 1 / weight if weight and label != ABSENT else None,
            "amount": 1.0 if block.amount is None else float(block.amount[at]),
            "pred": classes[batch.pred[at]] if batch.pred[at] >= 0 else None,
            "model_version": block.versions[at] or None,
            "labelled_at": rfc3339(int(block.times[at])),
            "segment": dict(zip(block.fields, block.keys[block.codes[at]], strict=True)),
            "scores": None if scores is None else by_class(classes, scores),
        }
        if block.sheets and (sheet := block.sheets[at]):
            assert batch.first_weight is not None
            assert batch.votes is not None
            first = float(batch.first_weight[at])
            row |= {
                "skipped": _SKIPPED.get(label),
                "judged_probability": 1 / first if first else None,
                "answers": {
                    name: _SKIPPED.get(x) or classes[x]
                    for name, x in engine.panel.classes_in(sheet.answers.items())
                },
                "votes": by_class(classes, batch.votes[at]),
            }
        yield row
