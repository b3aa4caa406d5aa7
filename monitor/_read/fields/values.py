"""Reads a record's classes, id, chance of review and segment."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache, reduce
from itertools import count
from typing import Any, cast

import numpy as np
from msgspec import UNSET

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._base.arrays import numbered
from monitor._base.errors import listed, quoted
from monitor._data.answers import NOBODY
from monitor._data.batch import MISSING, OTHER, Segments
from monitor._data.faults import Fault, Faults, Reason
from monitor._data.names import DECLINED, UNKNOWN, folded, identifier, is_blank, spelling
from monitor._data.schema import Schema
from monitor._read import questions
from monitor._read.fields.columns import Columns
from monitor._read.fields.notation import ReadNumbers
from monitor._read.fields.numbers import HAIR, TWO_READINGS, numbers
from monitor._read.fields.scores import MULTI_LABEL
from monitor._read.fields.verdicts import verdict_reader
from monitor._read.files.rows import Coded, Rows
from monitor._read.multilabel.names import is_a_set

MAX_ID_LENGTH = 256
_MAX_VALUE_LENGTH = 200
_MAX_COUNT = 1e12
_MAX_AMOUNT = 1e15
_LEAST_PROBABILITY = 1e-9


def read_classes(values: Sequence[Any], field: str, schema: Schema, faults: Faults) -> Ints:
    """Each value's class. One that spells none may be a model's reply, with a class inside."""
    indices = schema.index.find_all(values)
    for row in np.flatnonzero(indices == UNKNOWN).tolist():
        text = reply_text(values[row])
        if verdict := verdict_reader(schema).read(text, is_reply=False):
            indices[row] = verdict.position
        elif schema.answer and field == "pred":
            indices[row] = DECLINED
        else:
            problem = (
                f"the {field} {quoted(values[row])} is an unknown class; the classes are "
                f"{listed(schema.classes)}. {_advice(text, schema)}"
            )
            faults.setdefault(row, Fault(Reason.UNKNOWN_CLASS, problem))
    return indices


def reply_text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, dict) else str(value)


def _advice(text: str, schema: Schema) -> str:
    if is_a_set(text, lambda part: schema.index.find(part) >= 0):
        return f"It looks multi-label. {MULTI_LABEL}"
    if len(text.split()) > 1 and (question := verdict_reader(schema).question(text)):
        return "\n  ".join(["It may hold one.", *map(str, question.proposals)])
    if len(text.split()) > 4:
        return "If its verdict is inside, say where with --answer."
    return f"If it spells one of them, fit with --alias {quoted(f'{text}=CLASS')}"


def read_ids(values: Sequence[Any], faults: Faults) -> Array:
    """Checks the ids, and leaves them as they came, since few may ever be needed."""
    ids = np.fromiter(values, object, len(values))
    with suppress(TypeError, UnicodeError):  # all short text, which this finds a quarter faster
        ends = np.flatnonzero(np.frombuffer("\n".join([*values, ""]).encode(), np.uint8) == 10)
        if len(ends) == len(values) and np.diff(ends, prepend=-1).max(initial=0) <= MAX_ID_LENGTH:
            return ids
    if set(map(type, values)) == {int}:
        return ids
    for row, value in enumerate(values):
        if isinstance(value, list | dict) or len(spelling(value)) > MAX_ID_LENGTH:
            problem = f"an id must be a string or an integer, of at most {MAX_ID_LENGTH} characters"
            faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
        elif value is UNSET:
            ids[row] = None
    return ids


def read_amounts(rows: Rows, key: str, read_numbers: ReadNumbers, faults: Faults) -> Floats:
    values = rows.column(key) or [None] * len(rows)
    amounts = read_numbers(key, values)[0]
    for row in np.flatnonzero(~((amounts >= 0) & (amounts <= _MAX_AMOUNT))).tolist():
        shown = "missing" if is_blank(values[row]) else quoted(values[row])
        problem = (
            f"its weight, {quoted(key)}, is {shown}; it must be a number from 0 to 1e15, in the "
            "currency of the others"
        )
        if re.fullmatch(TWO_READINGS, text := str(values[row]).strip()) and "," in text:
            problem = str(questions.thousands(key, text))
        faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
    return amounts


def read_counts(rows: Rows, key: str, read_numbers: ReadNumbers, faults: Faults) -> Ints:
    """A row whose count cannot be read is rejected as one record."""
    if (values := rows.array_or_column(key)) is None:
        values = [None] * len(rows)
    counts = read_numbers(key, values)[0]
    is_bad = ~are_counts(counts)
    for row in np.flatnonzero(is_bad).tolist():
        shown = "missing" if is_blank(values[row]) else quoted(str(values[row]))
        problem = f"its count, {quoted(key)}, is {shown}; it must be a whole number from 0 to 1e12"
        faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
    return np.where(is_bad, 1, counts).astype(np.int64)


def are_counts(values: Floats) -> Bools:
    return (values >= 0) & (values <= _MAX_COUNT) & (values == np.floor(values))


def read_weights(values: Sequence[Any], faults: Faults) -> Floats:
    """1 over each probability, and NaN where there is none."""
    chances, other = numbers(values)
    bad = other | (chances < _LEAST_PROBABILITY) | (chances > 1 + HAIR)
    for row in np.flatnonzero(bad).tolist():
        problem = f"audit_probability must be above 0 and at most 1, not {quoted(values[row])}"
        faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
    return 1 / np.where(bad, 1, chances).clip(max=1)


def read_reviewers(values: Sequence[Any], known: Sequence[str], faults: Faults) -> list[str]:
    """Each row's reviewer. A name that differs from a ``known`` one in case or spacing is it."""
    names = {folded(name): name for name in known}

    @cache
    def name_of(text: str) -> str:
        team, slash, member = identifier(text).partition("/")
        return names.get(folded(text)) or names.get(folded(team), team) + slash + member

    reviewers = []
    for row, value in enumerate(values):
        if isinstance(value, list | dict) or len(str(value)) > _MAX_VALUE_LENGTH:
            problem = f"a reviewer must be one name, of at most {_MAX_VALUE_LENGTH} characters"
            faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
        reviewers.append(NOBODY if row in faults or is_blank(value) else name_of(spelling(value)))
    return reviewers


def reviewer_column(rows: Rows, columns: Columns) -> Sequence[Any] | None:
    """The reviewers as they came. JSON is not searched for aliases, so ``rater`` is tried here."""
    if not (key := columns.single.get("reviewer")):
        return None
    reviewers = rows.column(key)
    if key != "reviewer" or rows.is_table or not (raters := rows.column("rater")):
        return reviewers
    return [b if is_blank(a) else a for a, b in zip(reviewers or raters, raters, strict=True)]


def read_segments(rows: Rows, keys: Sequence[str], faults: Faults) -> Segments:
    if all(each := list(map(rows.coded, keys))):
        codes, distinct = reduce(_paired, cast(list[Coded], each), Coded(np.zeros(1, int), [()]))
        return Segments(codes, [tuple(map(_name, value)) for value in distinct])
    columns = [rows.column(key) or [None] * len(rows) for key in keys]
    if len(keys) == 1:
        with suppress(TypeError):  # one pass will do, unless there are lists or booleans
            codes, distinct = _coded(columns[0])
            if not any(value in (0, 1) for value in distinct):
                return Segments(codes, [(_name(value),) for value in distinct])
    safe = (_scalars(column, key, faults) for column, key in zip(columns, keys, strict=True))
    codes, distinct = _coded(list(zip(*safe, strict=True)))
    return Segments(codes, [tuple(map(_name, value)) for value in distinct])


def _paired(first: Coded, second: Coded) -> Coded:
    """The combinations that occur. Those of ``first`` are tuples, which each grow by a value."""
    pairs, codes = numbered(first.codes * len(second.values) + second.codes)
    places = (divmod(pair, len(second.values)) for pair in pairs.tolist())
    return Coded(codes, [(*first.values[a], second.values[b]) for a, b in places])


def _coded(values: Sequence[Any]) -> tuple[Ints, list[Any]]:
    codes: dict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(codes.__getitem__, values), np.int64, len(values)), list(codes)


def _scalars(values: Sequence[Any], key: str, faults: Faults) -> Sequence[Any]:
    """Values that are safe as dict keys, among which True would be the same as 1."""
    if not {list, dict, tuple, bool}.intersection(map(type, values)):
        return values
    safe = list(values)
    for row, value in enumerate(values):
        if isinstance(value, list | dict | tuple):
            problem = f"{quoted(key)} must be one value to segment by, not {quoted(value)}"
            faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
            safe[row] = None
        elif isinstance(value, bool):
            safe[row] = spelling(value)
    return safe


def _name(value: Any) -> str:
    return OTHER if len(str(value)) > _MAX_VALUE_LENGTH else _short_name(value)


@lru_cache(maxsize=1 << 14)
def _short_name(value: Any) -> str:
    return MISSING if is_blank(value) else identifier(value)
