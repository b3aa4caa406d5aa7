"""The label rows, as an auditor gets them."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from monitor._base.clock import rfc3339
from monitor._data.answers import GONE_EARLY, MISSING_NAME, SKIPS, RecordAnswers
from monitor._data.names import ABSENT
from monitor._data.rows import RowIndex
from monitor._labels.export import LabelExport
from monitor._labels.resolved import Resolved, classes_in
from monitor._outputs.documents import Document
from monitor._periods.calendar import date_of

_SKIPPED = {code: name for name, code in SKIPS.items()} | {GONE_EARLY: "gone"}
_OF_ANSWERS = ("skipped", "judged_probability", "answers")


class _Row(NamedTuple):
    """One record. The names are those of the JSON and of the table's columns."""

    id: str | None
    ts: str
    day: str
    label: Any
    """A class. In a multi-label stream, it says whether the record has each label, as does
    ``pred``."""
    audit_probability: float | None
    amount: float
    pred: Any
    model_version: str | None
    labelled_at: str
    segment: dict[str, str]
    scores: dict[str, float] | None
    skipped: str | None = None
    judged_probability: float | None = None
    answers: dict[str, Any] | None = None
    votes: dict[str, float] | None = None


def export_document(export: LabelExport) -> Document:
    plain = _Row._fields.index("skipped")
    rows = [
        row._asdict()
        if row.answers is not None
        else dict(zip(row._fields[:plain], row, strict=False))
        for row in _rows(export)
    ]
    return {"labels": rows, "folded": {str(date_of(day)): n for day, n in export.folded.items()}}


def export_table(export: LabelExport) -> Iterator[list[Any]]:
    """With a header. A day that has folded labels gets a row that only counts them."""
    index = export.index
    classes = list(dict.fromkeys(chain(index.classes, *(x.index.classes for x, _ in export.parts))))
    rows = list(_rows(export))
    plain = _Row._fields[: _Row._fields.index("segment")]
    has_sets = index.is_multi_label or any(
        labels.index.is_multi_label for labels, _ in export.parts
    )
    by_label = ("label", "pred") if has_sets else ()
    fields = list(dict.fromkeys(field for row in rows for field in row.segment))
    has_answers = any(row.answers is not None for row in rows)
    voted = list(dict.fromkeys(chain(classes, *(row.votes or () for row in rows))))
    header = []
    for column in plain:
        header += [f"{column}_{name}" for name in classes] if column in by_label else [column]
    header += [f"segment_{field}" for field in fields]
    header += [f"score_{name}" for name in classes]
    if has_answers:
        header += [*_OF_ANSWERS, *(f"votes_{name}" for name in voted)]
    yield [*header, "folded"]
    for day, count in export.folded.items():
        yield [None, None, str(date_of(day)), *[None] * (len(header) - 3), count]
    for row in rows:
        cells: list[Any] = []
        value: Any
        for column, value in zip(plain, row, strict=False):
            value = {value: True} if column in by_label and isinstance(value, str) else value
            flags = map((value or {}).get, classes) if column in by_label else None
            cells += [value] if flags is None else [x if x is None else int(x) for x in flags]
        cells += [*map(row.segment.get, fields), *map((row.scores or {}).get, classes)]
        if has_answers:
            answers = None if row.answers is None else json.dumps(row.answers, ensure_ascii=False)
            cells += [row.skipped, row.judged_probability, answers]
            cells += map((row.votes or {}).get, voted)
        yield [*cells, None]


def _rows(export: LabelExport) -> Iterator[_Row]:
    for labels, days in export.parts:
        index = labels.index
        rows = labels.rows
        assert rows.labelled_at is not None
        amounts = rows.amounts.tolist()
        predictions = rows.predictions(index).tolist()
        in_periods = rows.in_periods()
        for at, id_ in enumerate(rows.spelt_ids()):
            gold = labels.label[at].tolist()
            pairs = zip(gold, labels.weight[at].tolist(), strict=True)
            chances = (1 / weight for label, weight in pairs if weight and label != ABSENT)
            key = rows.segments.keys[rows.segments.codes[at]] if rows.segments else ()
            scores = None
            if rows.expected is not None and in_periods[at]:
                scores = dict(zip(index.classes, rows.expected[at].tolist(), strict=True))
            row = _Row(
                id=id_,
                ts=rfc3339(int(rows.ts[at])),
                day=str(date_of(int(days[at]))),
                label=_named(index, gold),
                audit_probability=next(chances, None),
                amount=amounts[at],
                pred=_named(index, predictions[at]),
                model_version=None if rows.version is None else rows.version[at] or None,
                labelled_at=rfc3339(int(rows.labelled_at[at])),
                segment=dict(zip(rows.segment_by, key, strict=True)),
                scores=scores,
            )
            answers = None if rows.answers is None else rows.answers[at]
            yield (
                _with_answers(row, labels, at, answers) if answers and answers.lone is None else row
            )


def _named(index: RowIndex, classes: list[int]) -> Any:
    """Each problem's class, as a row shows it."""
    if not index.is_multi_label:
        return index.classes[classes[0]] if classes[0] >= 0 else None
    return {name: bool(c) for name, c in zip(index.classes, classes, strict=True) if c >= 0} or None


def _with_answers(row: _Row, labels: Resolved, at: int, answers: RecordAnswers) -> _Row:
    assert labels.judged_weight is not None
    assert labels.votes is not None
    index = labels.index
    said: dict[str, Any] = {}
    for problem, name in enumerate(index.names):
        for reviewer, c in classes_in(answers, problem).items():
            if index.is_multi_label:
                said.setdefault(reviewer, {})[name] = _SKIPPED.get(c) or bool(c)
            else:
                said[reviewer] = _SKIPPED.get(c) or index.classes[c]
    judged_weight = float(labels.judged_weight[at, 0])
    names = chain.from_iterable(map(index.classes_of, range(index.problems)))
    skips = map(_SKIPPED.get, labels.label[at].tolist())
    return row._replace(
        skipped=MISSING_NAME if answers.lacks_gold else next(filter(None, skips), None),
        judged_probability=1 / judged_weight if judged_weight else None,
        answers=said,
        votes=dict(zip(names, labels.votes[at].ravel().tolist(), strict=True)),
    )
