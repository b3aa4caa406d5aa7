"""Reads a record's classes, id, chance of review and segment."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
from msgspec import UNSET

from mlquantify.typing import Array, Floats, Ints
from monitor._decode.columns import Columns, choose
from monitor._decode.json_rows import JsonDecoder
from monitor._decode.numbers import is_in_doubt, numbers
from monitor._decode.rows import Rows
from monitor._decode.scores import MULTI_LABEL, is_multi_label
from monitor._errors import InputError, listed, quoted
from monitor._records import (
    ABSENT,
    FIELDS,
    MISSING,
    OTHER,
    UNKNOWN,
    Fault,
    Faults,
    FieldMap,
    Labels,
    Reason,
    Schema,
    Segments,
    identifier,
    is_blank,
    spelling,
    spelt,
)

MAX_ID_LENGTH = 256
MAX_AMOUNT = 1e15
_SHIELDED = re.compile(r"^'(?=[-=+@])")
"""Our CSV puts an apostrophe before an id that a spreadsheet would run."""
_LEAST_PROBABILITY = 1e-9
_LABEL_FIELDS = ("id", "label", "audit_probability")


def read_classes(values: Sequence[Any], field: str, schema: Schema, faults: Faults) -> Ints:
    indices = schema.index.find_all(values)
    for row in np.flatnonzero(indices == UNKNOWN).tolist():
        problem = (
            f"the {field} {quoted(values[row])} is an unknown class; the classes are "
            f"{listed(schema.classes)}. {_advice(values[row], schema)}"
        )
        faults.setdefault(row, Fault(Reason.UNKNOWN_CLASS, problem))
    return indices


def _advice(value: Any, schema: Schema) -> str:
    if is_multi_label(value, lambda part: schema.index.find(part) >= 0):
        return f"It looks multi-label. {MULTI_LABEL}"
    return f"If it spells one of them, fit with --alias {quoted(f'{value}=CLASS')}"


def read_ids(values: Sequence[Any], faults: Faults) -> Array:
    """They stay as they came, since few may ever be needed."""
    found = np.fromiter(values, object, len(values))
    kinds = set(map(type, values))
    if kinds == {int} or (kinds == {str} and max(map(len, values)) <= MAX_ID_LENGTH):
        return found
    for row, value in enumerate(values):
        if isinstance(value, list | dict) or len(spelling(value)) > MAX_ID_LENGTH:
            problem = f"an id must be a string or an integer, of at most {MAX_ID_LENGTH} characters"
            faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
        elif value is UNSET:
            found[row] = None
    return found


def read_amounts(rows: Rows, key: str, faults: Faults) -> Floats:
    values = rows.column(key) or [None] * len(rows)
    amounts = numbers(values)[0]
    for row in np.flatnonzero(~((amounts >= 0) & (amounts <= MAX_AMOUNT))).tolist():
        found = "missing" if is_blank(values[row]) else quoted(values[row])
        problem = f"its weight, {quoted(key)}, is {found}; it must be a number from 0 to 1e15"
        if is_in_doubt(values[row]):
            problem = (
                f"the comma in {found} may mark thousands or decimals; write {quoted(key)} "
                f"without it"
            )
        faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
    return amounts


def read_weights(values: Sequence[Any], faults: Faults) -> Floats:
    """1 over each probability, and NaN where there is none."""
    chances, other = numbers(values)
    bad = other | (chances < _LEAST_PROBABILITY) | (chances > 1)
    for row in np.flatnonzero(bad).tolist():
        problem = f"audit_probability must be above 0 and at most 1, not {quoted(values[row])}"
        faults.setdefault(row, Fault(Reason.BAD_FIELD, problem))
    return 1 / np.where(bad, 1, chances)


class LabelReader:
    """Reads labels that come apart from their records."""

    def __init__(
        self, schema: Schema, given: FieldMap, keys: Sequence[str], is_table: bool
    ) -> None:
        unread = [field for field in FIELDS if field not in _LABEL_FIELDS]
        self.columns: Columns = choose(keys, given, complete=is_table, unread=unread)
        for field in ("id", "label"):
            if field not in self.columns.single:
                raise InputError(f"there is no {field} column among {listed(keys)}")
        self._schema = schema
        self._json = JsonDecoder(self.columns.single.values())

    def read(self, rows: Rows) -> tuple[Labels, Faults]:
        def column(field: str) -> Sequence[Any]:
            return rows.column(self.columns.single.get(field, "")) or [None] * len(rows)

        rows.parse(self._json)
        faults = dict(rows.faults)
        ids = np.array(spelt(read_ids(column("id"), faults)), dtype=object)
        if rows.is_table:
            ids[:] = [id_ and _SHIELDED.sub("", id_) for id_ in ids]
        classes = read_classes(column("label"), "label", self._schema, faults)
        weights = read_weights(column("audit_probability"), faults)
        # The review list may come back with its last rows still blank.
        is_open = (classes == ABSENT) & (
            rows.is_table and "audit_probability" in self.columns.single
        )
        for row in np.flatnonzero(~ids.astype(bool) | ((classes < 0) & ~is_open)).tolist():
            faults.setdefault(row, Fault(Reason.BAD_FIELD, "it needs an id and a label"))
        found = zip(ids.tolist(), classes.tolist(), weights.tolist(), strict=True)
        return [
            (id_, label, weight if weight == weight else None)
            for row, (id_, label, weight) in enumerate(found)
            if row not in faults and label >= 0
        ], faults


MAX_VALUE_LENGTH = 200


def read_segments(rows: Rows, keys: Sequence[str], faults: Faults) -> Segments:
    columns = [rows.column(key) or [None] * len(rows) for key in keys]
    if len(keys) == 1:
        with suppress(TypeError):  # one pass will do, unless there are lists or booleans
            codes, distinct = _coded(columns[0])
            if not any(value in (0, 1) for value in distinct):
                return Segments(codes, [(_name(value),) for value in distinct])
    safe = (_scalars(column, key, faults) for column, key in zip(columns, keys, strict=True))
    codes, distinct = _coded(list(zip(*safe, strict=True)))
    return Segments(codes, [tuple(map(_name, value)) for value in distinct])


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
    return OTHER if len(str(value)) > MAX_VALUE_LENGTH else _short_name(value)


@lru_cache(maxsize=1 << 14)
def _short_name(value: Any) -> str:
    return MISSING if is_blank(value) else identifier(value)
