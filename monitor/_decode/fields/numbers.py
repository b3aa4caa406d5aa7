"""Reads numbers as JSON, CSV writers and spreadsheets give them."""

import re
from collections.abc import Sequence
from decimal import Decimal
from math import nan
from typing import Any

import numpy as np

from mlquantify.typing import Array, Bools, Floats
from monitor._decode.files.json_text import UNREADABLE, parse
from monitor._records import MAX_FEATURES

_NO_VALUE = {"", "na", "n/a", "#n/a", "null", "none"}
_PADDING = re.compile(r"[\s'\u2019]")
_PRINTED = re.compile(r"np\.float\d+\(([^()]*)\)|^(?:array|tensor)\((\[.*\])[^\]]*\)$", re.DOTALL)
_OPENINGS = ("[", "{", "array(", "tensor(")
_GROUPED = {
    re.compile(r"[+-]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})"): {ord(","): None},
    re.compile(r"[+-]?[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,})"): {ord("."): None},
}


def number(value: Any) -> float | None:
    """A value's number: NaN where it has none, and None where it is something else.

    >>> [number(v) for v in ("0,25", " 25 %", "1,234.5", "", "high")]
    [0.25, 0.25, 1234.5, nan, None]
    """
    if isinstance(value := unpacked(value), list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        return _written(value)
    if isinstance(value, int | float | Decimal):
        try:
            return float(value)
        except OverflowError:
            return None
    return None if value else nan


def _written(text: str) -> float | None:
    text = _PADDING.sub("", text).replace("\u2212", "-")
    if text.lower() in _NO_VALUE:
        return nan
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%")
    for pattern, separator in _GROUPED.items():
        if pattern.fullmatch(text):
            text = text.translate(separator)
    try:
        return float(text.replace(",", ".")) / scale
    except ValueError:
        return None


def numbers(values: Sequence[Any] | Array) -> tuple[Floats, Bools]:
    """A column's numbers, with NaN where there is none, and which values are something else."""
    if isinstance(values, np.ndarray):
        return values.astype(float), np.zeros(len(values), bool)
    try:
        return np.fromiter(map(float, values), float, len(values)), np.zeros(len(values), bool)
    except (TypeError, ValueError, OverflowError):
        found = [value if type(value) is float else number(value) for value in values]
        if doubtful := [i for i, value in enumerate(values) if is_in_doubt(value)]:
            marks = {_decimal_mark(value) for value in values if isinstance(value, str)} - {None}
            for i in doubtful if marks != {","} else ():
                found[i] = number(values[i].replace(",", "")) if marks == {"."} else None
        return np.array(found, dtype=float), np.array([value is None for value in found])


def is_in_doubt(value: Any) -> bool:
    """1,234 is read as the rest of its column shows, and where that does not, is no number."""
    return isinstance(value, str) and bool(re.fullmatch(r" *[+-]?[1-9]\d{0,2},\d{3} *", value))


def _decimal_mark(text: str) -> str | None:
    if is_in_doubt(text) or not (marks := re.findall(r"[.,]", text)):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else ".,".replace(marks[-1], "")


def unpacked(value: Any) -> Any:
    """A list or an object that a table holds as text, or else the value as it is.

    >>> unpacked("[0.2 0.8]"), unpacked("{'ham': 1}")
    (['0.2', '0.8'], {'ham': 1})
    """
    match value := parsed_if_packed(value):
        case [list(inner)]:
            return inner
        case {"type": 1, "values": list(values)}:  # Spark's vectors
            return values
        case {"type": 0, "size": int(size), "indices": list(at), "values": list(values)} if (
            size <= MAX_FEATURES
        ):
            given = dict(zip(at, values, strict=False))
            return [given.get(i, 0.0) for i in range(size)]
    return value


def parsed_if_packed(value: Any) -> Any:
    """The same, but with every level of its lists kept."""
    if isinstance(value, str) and (text := value.strip()).startswith(_OPENINGS):
        return _parsed(_PRINTED.sub(r"\1\2", text))
    return value


def _parsed(text: str) -> Any:
    for attempt in (text, text.replace("'", '"')):
        try:
            return parse(attempt.encode(errors="replace"))
        except UNREADABLE:
            continue
    return text.strip("[] ").replace(", ", " ").split() if text.endswith("]") else text
