"""Reads each record's segment."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from monitor._decode.rows import Rows
from monitor._errors import quoted
from monitor._records.batch import MISSING, OTHER, Fault, Faults, Reason, Segments
from monitor._records.classes import is_blank, spelling

MAX_VALUE_LENGTH = 200


def read_segments(rows: Rows, keys: Sequence[str], faults: Faults) -> Segments:
    columns = [_scalars(rows.column(key) or [None] * len(rows), key, faults) for key in keys]
    values = columns[0] if len(keys) == 1 else list(zip(*columns, strict=True))
    distinct = {value: code for code, value in enumerate(dict.fromkeys(values))}
    codes = np.fromiter(map(distinct.__getitem__, values), np.int64, len(values))
    if len(keys) == 1:
        return Segments(codes, [(_name(value),) for value in distinct])
    return Segments(codes, [tuple(map(_name, value)) for value in distinct])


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
    return MISSING if is_blank(value) else spelling(value)
