"""Looks at a table's first rows for columns that may not mean what their names say."""

import re
import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from mlquantify.typing import Floats
from monitor._base.errors import InputError, Question
from monitor._data.names import ABSENT, folded
from monitor._data.schema import Schema
from monitor._read import questions
from monitor._read.fields.columns import ALIASES, NO_KEY, Columns
from monitor._read.fields.numbers import numbers, unpacked
from monitor._read.files.rows import Rows
from monitor._read.files.tables import UNNAMED

LOOKED_AT = 200
_OF_A_TRUTH = re.compile(
    r"^(?!.*(pred|model|scored))(.*(label|true|truth|actual|target|gold))", re.IGNORECASE
)
_OF_A_CURRENCY = re.compile(r"currency|^ccy$", re.IGNORECASE)
_YEAR_2000 = 946_684_800
_MOST = 0.8
"""A column is of a kind if this part of its values is, so that a few odd rows decide nothing."""


def _first_numbers(rows: Rows, key: str) -> Floats:
    """The first values that are not blank, with NaN for those that are no numbers."""
    column = rows.array_or_column(key)
    if getattr(column, "dtype", np.dtype(float)).kind == "M":
        return np.empty(0)
    values, others = numbers(() if column is None else column[:LOOKED_AT])
    return values[others | ~np.isnan(values)]


def _are_fractions(values: Floats) -> bool:
    inside = values[np.abs(values - 0.5) <= 0.5]
    return len(inside) > _MOST * len(values) and bool((inside % 1).any())


def holds_text(rows: Rows, key: str) -> bool:
    return bool(np.isnan(values := _first_numbers(rows, key)).sum() > len(values) / 2)


def holds_scores(rows: Rows, key: str, schema: Schema) -> bool:
    named = schema.index.find_all((rows.column(key) or ())[:LOOKED_AT]) >= 0
    return bool(_are_fractions(_first_numbers(rows, key)) and named.mean() < _MOST)


def scored_names(value: object) -> list[str]:
    """The keys of a value that gives a chance for each of several names."""
    if not isinstance(value, dict) or len(value) < 2:
        return []
    are_chances = all(type(x) in (int, float) for x in value.values())
    return list(value) if are_chances and abs(sum(value.values()) - 1) < 0.05 else []


def holds_no_classes(rows: Rows, key: str, schema: Schema) -> bool:
    """Whether it has many different words, such as ids, and so no spellings of the classes."""
    values = (rows.column(key) or ())[:LOOKED_AT]
    others = [x for x in map(str, values) if " " not in x and schema.index.find(x) < 0]
    are_many = len(set(others)) > max(LOOKED_AT / 10, len(schema.classes))
    return are_many and len(others) > _MOST * len(values)


def _unused(rows: Rows, columns: Columns) -> list[str]:
    groups = (columns.single, columns.proba, columns.features)
    used = {*columns.shared, *columns.others, *(key for x in groups for key in x.values())}
    unused = []
    for key in [key for key in rows.keys if key not in used][:LOOKED_AT]:
        first = None if rows.is_table else (rows.column(key) or [None])[0]
        unused += [f"{key}.{inner}" for inner in first] if isinstance(first, dict) else [key]
    return [key for key in unused if key not in used][:LOOKED_AT]


def score_like(rows: Rows, columns: Columns) -> list[str]:
    """The unused columns that hold fractions from 0 to 1."""
    return [key for key in _unused(rows, columns) if _are_fractions(_first_numbers(rows, key))]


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


def repeated_records(rows: Rows, columns: Columns) -> str | None:
    """An unused column of ids, some of which have the same score with different labels."""
    named = (columns.single.get(x, NO_KEY) for x in ("score", "proba"))
    scores = next(filter(None, map(rows.column, (*named, *columns.proba.values()))), None)
    labels = rows.column(columns.single["label"])
    if not (scores and labels):
        return None
    for key in _unused(rows, columns):
        if folded(key).endswith("id") and (ids := rows.column(key)):
            distinct = set(zip(*(map(str, x) for x in (ids, scores, labels)), strict=True))
            if (
                len(distinct)
                > len({row[:2] for row in distinct})
                == len({row[0] for row in distinct})
            ):
                return key
    return None


def _holds_classes(rows: Rows, key: str, schema: Schema) -> bool:
    classes = schema.index.find_all((rows.column(key) or ())[:LOOKED_AT])
    return bool((classes >= 0).sum() > _MOST * (classes != ABSENT).sum())


def header_note(keys: Sequence[str]) -> str:
    is_headless = keys and keys[0] == f"{UNNAMED}1"
    return "It has no header row, so they have those names. " if is_headless else ""


def no_predictions(
    problem: str, rows: Rows, columns: Columns, classes: Sequence[str]
) -> InputError:
    problem = f"{problem} {header_note(rows.keys)}".strip()
    if keys := score_like(rows, columns):
        return questions.which_scores(problem, keys, classes)
    return InputError(
        f"{problem} Name them with --field pred=COLUMN, --field score=COLUMN or --field "
        "'proba=PREFIX*'."
    )


def unused_scores(rows: Rows, columns: Columns, schema: Schema) -> Question | None:
    """Asks about columns that seem to hold scores, where no good ones are read."""
    if any(map(rows.has, [columns.single.get("proba", NO_KEY), *columns.proba.values()])):
        return None
    problem = "no scores are read, which makes the estimates far weaker."
    key = columns.single.get("pred", NO_KEY)
    if scored_names(next(iter(rows.column(key) or ()), None)):
        return questions.pred_holds_a_map(problem, key)
    unused = score_like(rows, columns)
    if rows.has(key := columns.single.get("score", NO_KEY)):
        values = _first_numbers(rows, key)
        problem = f"the column {key!r} is read as the score, but holds only whole numbers."
        if len(values) < LOOKED_AT / 10 or schema.scores != "probability" or (values % 1).any():
            problem = f"the column {key!r} is read as the score, but another is named for a class."
            words = {folded(name) for name in schema.classes if name.isalpha()}
            is_usual = key in ("score", *ALIASES["score"])
            unused = [x for x in unused if is_usual and words & {*re.split(r"\W", folded(x))}]
    return questions.which_scores(problem, unused, schema.classes) if unused else None


def may_be_durations(rows: Rows, key: str) -> Question | None:
    """Asks about small numbers under a name such as "time", which may be durations."""
    values = numbers(rows.column(key) or ())[0]
    if not len(values) or not np.mean(values < 1e7) > _MOST:
        return None
    dated = [x for x in rows.keys if re.match(r"\d{4}-\d\d-\d\d", str((rows.column(x) or [""])[0]))]
    is_unordered = np.count_nonzero(np.diff(values) < 0) > len(values) / 4
    return questions.durations(key, dated) if dated or is_unordered else None


def check_class_order(rows: Rows, columns: Columns, schema: Schema) -> None:
    """Refuses records that list the classes beside their scores, in another order."""
    listed_too = (rows.column(key) for key in ("classes", "class_names") if key in rows.keys)
    names = next((unpacked(values[0]) for values in listed_too if values), None)
    if not (isinstance(names, list) and rows.has(columns.single.get("proba", NO_KEY))):
        return
    order = schema.index.find_all(names).tolist()
    if order != sorted(order) == list(range(len(schema.classes))):
        names = shlex.quote(",".join(map(str, names)))
        raise InputError(
            f"its records list the classes in another order; fit the model with --classes {names}"
        )


def remarks(rows: Rows, columns: Columns, schema: Schema) -> Iterator[str]:
    """Warns of readings that no option could better, but that may not be meant."""
    for key in (x for x in rows.keys if columns.weight and _OF_A_CURRENCY.search(x)):
        if key not in columns.segments and len(set(map(str, rows.column(key) or ()))) > 1:
            yield f"the amounts are added up, but {key!r} has several currencies. Convert them."
    scores = _first_numbers(rows, columns.single.get("score", NO_KEY))
    is_judged = len(scores) >= LOOKED_AT / 10 and schema.scores != "raw"
    if is_judged and -0.1 < np.max(scores) <= 0 > np.median(scores):
        yield "the scores look like log probabilities, which are no logits. Send their exp."


def early_times(rows: Rows, columns: Columns) -> Iterator[str]:
    """Warns of epoch numbers before the year 2000, unless they count up from 0."""
    times = _first_numbers(rows, columns.single.get("ts", NO_KEY))
    if not len(times := times[times >= 0]) or times.min() <= 10 * np.ptp(times):
        return
    seconds = np.median(times) / 1000 ** max(np.log10(np.median(times) / 1e8) // 3, 0)
    is_a_date = re.fullmatch(r"(19|20)\d{6}(\d{6})?", f"{np.median(times):.0f}")
    if seconds < _YEAR_2000 and not is_a_date:
        yield (
            "as epoch numbers, its times are before the year 2000. If they are something else, "
            "give their pattern as --time-format, or convert them."
        )
