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
from monitor._records import Schema

_LOOKED_AT = 200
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
        values = (rows.column(key) or ())[:_LOOKED_AT]
        if values and (schema.index.find_all(values) >= 0).mean() > _MOST:
            return key
    return None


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
    named = (columns.single.get(x) for x in ("proba", "score"))
    if columns.proba or not rows.is_table or any(key in rows.keys for key in named):
        return None
    problem = "no scores are read, which makes the estimates far weaker."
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
