"""Looks at a table's first rows for columns that may not mean what their names say."""

import re
from collections.abc import Sequence

import numpy as np

from mlquantify.typing import Floats
from monitor._decode import questions
from monitor._decode.fields.columns import Columns
from monitor._decode.fields.numbers import numbers
from monitor._decode.files.rows import Rows
from monitor._decode.files.tables import UNNAMED
from monitor._errors import InputError, Question
from monitor._records import ABSENT, Schema

_LOOKED_AT = 200
_OF_A_TRUTH = re.compile(
    r"^(?!.*(pred|model))(.*(label|true|truth|actual|target|gold))", re.IGNORECASE
)
_MOST = 0.8
"""A column is of a kind if this part of its values is, so that a few odd rows decide nothing."""


def _given(rows: Rows, key: str) -> Floats:
    """The first values that are not blank, with NaN for those that are no numbers."""
    values, others = numbers((rows.column(key) or ())[:_LOOKED_AT])
    return values[others | ~np.isnan(values)]


def _are_fractions(values: Floats) -> bool:
    inside = values[np.abs(values - 0.5) <= 0.5]
    return len(inside) > _MOST * len(values) and bool((inside % 1).any())


def holds_text(rows: Rows, key: str) -> bool:
    return bool(np.isnan(values := _given(rows, key)).sum() > len(values) / 2)


def holds_scores(rows: Rows, key: str, schema: Schema) -> bool:
    named = schema.index.find_all((rows.column(key) or ())[:_LOOKED_AT]) >= 0
    return bool(_are_fractions(_given(rows, key)) and named.mean() < _MOST)


def _unused(rows: Rows, columns: Columns) -> list[str]:
    groups = (columns.single, columns.proba, columns.features)
    used = {*columns.shared, *columns.others, *(key for x in groups for key in x.values())}
    return [key for key in rows.keys if key not in used][:_LOOKED_AT]


def score_like(rows: Rows, columns: Columns) -> list[str]:
    """The unused columns that hold fractions from 0 to 1."""
    return [key for key in _unused(rows, columns) if _are_fractions(_given(rows, key))]


def class_like(rows: Rows, columns: Columns, schema: Schema, is_reference: bool) -> str | None:
    """A column that may hold the predicted class. Some classifiers call that their label."""
    for key in _unused(rows, columns) if is_reference else ("label", *_unused(rows, columns)):
        if _holds_classes(rows, key, schema):
            return key
    return None


def other_truths(rows: Rows, columns: Columns, schema: Schema) -> list[str]:
    """The unused columns that hold classes, under a name that a truth might have."""
    named = (key for key in _unused(rows, columns) if _OF_A_TRUTH.search(key))
    return [key for key in named if _holds_classes(rows, key, schema)]


def _holds_classes(rows: Rows, key: str, schema: Schema) -> bool:
    found = schema.index.find_all((rows.column(key) or ())[:_LOOKED_AT])
    return bool((found >= 0).sum() > _MOST * (found != ABSENT).sum())


def header_note(keys: Sequence[str]) -> str:
    is_headless = keys and keys[0] == f"{UNNAMED}1"
    return "It has no header row, so they have those names. " if is_headless else ""


def no_predictions(
    problem: str, rows: Rows, columns: Columns, classes: Sequence[str]
) -> InputError:
    problem = f"{problem} {header_note(rows.keys)}".strip()
    if found := score_like(rows, columns):
        return questions.which_scores(problem, found, classes)
    return InputError(
        f"{problem} Name them with --field pred=COLUMN, --field score=COLUMN or --field "
        "'proba=PREFIX*'."
    )


def unused_scores(rows: Rows, columns: Columns, classes: Sequence[str]) -> Question | None:
    """Where only hard predictions are read, although there seem to be scores."""
    if columns.proba or not rows.is_table or columns.single.get("proba") in rows.keys:
        return None
    problem = "no scores are read, which makes the estimates far weaker."
    if (key := columns.single.get("score")) in rows.keys:
        values = _given(rows, str(key))
        if len(values) < _LOOKED_AT / 10 or not np.isin(values, [0, 1]).all():
            return None
        problem = f"the column {key!r} is read as the score, but holds only 0 and 1."
    found = score_like(rows, columns)
    return questions.which_scores(problem, found, classes) if found else None


def may_be_durations(rows: Rows, key: str) -> Question | None:
    """Small numbers under a name such as "time" are as likely to be those."""
    values = numbers(rows.column(key) or ())[0]
    if not len(values) or not np.mean(values < 1e7) > _MOST:
        return None
    dated = [x for x in rows.keys if re.match(r"\d{4}-\d\d-\d\d", str((rows.column(x) or [""])[0]))]
    is_unordered = np.count_nonzero(np.diff(values) < 0) > len(values) / 4
    return questions.durations(key, dated) if dated or is_unordered else None
