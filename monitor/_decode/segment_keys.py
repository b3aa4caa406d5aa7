"""Reads each record's segment."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from mlquantify.typing import Ints
from monitor._decode.rows import Rows
from monitor._errors import quoted
from monitor._records.batch import MISSING, OTHER, Fault, Faults, Reason, Segments
from monitor._records.classes import is_blank, spelling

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
    return MISSING if is_blank(value) else spelling(value)
