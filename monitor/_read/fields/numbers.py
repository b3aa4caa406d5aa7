"""Reads numbers as JSON, CSV writers and spreadsheets give them."""

import re
from collections.abc import Sequence
from decimal import Decimal
from math import nan
from typing import Any

import numpy as np

from mlquantify.typing import Array, Bools, Floats
from monitor._data.schema import MAX_FEATURES
from monitor._read.files.json_text import UNREADABLE, parse

HAIR = 1e-4
"""A probability that is this far outside its range is read as the bound."""
TWO_READINGS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
"""Only its column, or an option, can say whether the mark in such a number is for thousands."""
_NO_VALUE = {"", "na", "n/a", "#n/a", "null", "none", "\\n"}
_PADDING = re.compile(r"[\s'\u2019]")
_WHOLE_PRICE = (",-", ".-", ",\u2013", ".\u2013")
_NUMPY_SCALAR = re.compile(r"np\.float\d+\(([^()]*)\)")
_CALL = re.compile(
    r"(?:array|tensor|tf\.Tensor|DenseVector|c|)\((?:(\[.*\])[^\]]*|([^()=]*?)(?:, *\w+=.*)?)\)",
    re.S,
)
_SQL_ARRAY = re.compile(r"\{([-+\deE., ]+)\}")
_OPENINGS = ("[", "{", "(", "array(", "tensor(", "tf.Tensor(", "DenseVector(", "c(", "np.float")
_GROUPED = {
    re.compile(r"[+-]?[1-9]\d{0,2}((,\d{2,3})*,\d{3}\.\d+|(,\d{2,3})+,\d{3})"): {ord(","): None},
    re.compile(r"[+-]?[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,})"): {ord("."): None},
}


def number(value: Any, thousands: str = "") -> float | None:
    """A value's number: NaN where it has none, and None where it is something else. A lone mark
    is for decimals, unless it could be the one for ``thousands``.

    >>> [number(v) for v in ("0,25", " 25 %", "1,234.5", "", "high", "tensor(0.5)")]
    [0.25, 0.25, 1234.5, nan, None, 0.5]
    >>> number("1.234"), number("1.234", "."), number("0.234", ".")
    (1.234, 1234.0, 0.234)
    """
    if isinstance(value, str) and not thousands:
        try:  # the usual case, in a tenth of the time
            return float(value.replace(",", "."))
        except ValueError:
            pass
    if isinstance(value := unpacked(value), list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        return _written(value, thousands)
    if isinstance(value, int | float | Decimal):
        try:
            return float(value)
        except OverflowError:
            return None
    return None if value else nan


def _written(text: str, thousands: str) -> float | None:
    if text.endswith(_WHOLE_PRICE):  # so any other mark is for thousands
        text = re.sub("[.,]", "", text[:-2])
    if thousands and re.fullmatch(TWO_READINGS, text.strip()):
        text = text.replace(thousands, "")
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


def numbers(values: Sequence[Any] | Array, thousands: str = "") -> tuple[Floats, Bools]:
    """A column's numbers, with NaN where there is none, and which values are something else."""
    if isinstance(values, np.ndarray):
        return values.astype(float), np.zeros(len(values), bool)
    if thousands != ".":
        try:
            return np.fromiter(map(float, values), float, len(values)), np.zeros(len(values), bool)
        except (TypeError, ValueError, OverflowError):
            pass
    parsed = [value if type(value) is float else number(value, thousands) for value in values]
    return np.array(parsed, dtype=float), np.array([value is None for value in parsed], bool)


def unpacked(value: Any) -> Any:
    """A list or an object that a table holds as text, or else the value as it is.

    >>> unpacked("[0.2 0.8]"), unpacked("{'ham': 1}"), unpacked("{0.2,0.8}"), unpacked("c(1, 0)")
    (['0.2', '0.8'], {'ham': 1}, [0.2, 0.8], [1, 0])
    """
    match value := parsed_if_packed(value):
        case [list(inner)]:
            return inner
        case {"type": 1, "values": list(values)} | {"vectorType": "dense", "values": list(values)}:
            return values  # Spark's vectors
        case [{"label": _}, *_] if all(isinstance(x, dict) and len(x) == 2 for x in value):
            scores = ([x for key, x in entry.items() if key != "label"] for entry in value)
            return {str(x.get("label")): score[0] for x, score in zip(value, scores, strict=True)}
        case {"indices": list(at), "values": list(values), **rest}:
            size = rest.get("size", rest.get("length"))
            if isinstance(size, int) and size <= MAX_FEATURES:
                given = dict(zip(at, values, strict=False))
                return [given.get(i, 0.0) for i in range(size)]
    return value


def parsed_if_packed(value: Any) -> Any:
    """Parses a list or an object that a table holds as text, and keeps all its levels."""
    if not (isinstance(value, str) and (text := value.strip()).startswith(_OPENINGS)):
        return value
    if scalar := _NUMPY_SCALAR.fullmatch(text):
        return [scalar[1]]
    text = _NUMPY_SCALAR.sub(r"\1", text)
    if call := _CALL.fullmatch(text):
        if text[0] == "(" and ", " not in text:  # an accountant's negative number
            return value
        text = call[1] or f"[{call[2]}]"
    return _parsed(_SQL_ARRAY.sub(r"[\1]", text))


def _parsed(text: str) -> Any:
    for attempt in (text, text.replace("'", '"')):
        try:
            return parse(attempt.encode(errors="replace"))
        except UNREADABLE:
            continue
    if not text.endswith("]"):
        return text
    return re.findall(r"'([^']*)'", text) or text.strip("[] ").replace(", ", " ").split()
