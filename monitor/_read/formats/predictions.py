"""The V1 protocol, which TF Serving, MLflow and KServe share."""

from typing import Any

from monitor._base.errors import quoted
from monitor._data.schema import Schema
from monitor._read.formats.outputs import Message, Outputs, Unreadable

_KEYS = ("predictions", "outputs", "results", "result")


def read(message: Message, _: Schema) -> list[Outputs]:
    body = message.body
    if isinstance(body, list):  # MLflow 1
        body = {"predictions": body}
    key = next((key for key in _KEYS if key in body), None) if isinstance(body, dict) else None
    if key is None:
        raise Unreadable(f'it has no "predictions" or "outputs": {quoted(body)}')
    if isinstance(predicted := body[key], dict):
        return by_record(predicted)
    if predicted is None:
        raise Unreadable(f"it has no predictions: {quoted(body)}")
    rows = predicted if isinstance(predicted, list) else [predicted]
    outputs = [row if isinstance(row, dict) else _unpaired(row, key) for row in rows]
    if isinstance(extra := body.get("probabilities"), list) and len(extra) == len(rows):
        outputs = [row | {"probabilities": p} for row, p in zip(outputs, extra, strict=True)]
    return outputs


def by_record(columns: dict[str, Any]) -> list[Outputs]:
    """Turns a list for each output into the outputs of each record."""
    if not any(isinstance(column, list) for column in columns.values()):
        return [columns]
    sizes = {len(column) if isinstance(column, list) else -1 for column in columns.values()}
    if len(sizes) > 1:
        raise Unreadable("its outputs do not all have one entry for each record")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _unpaired(row: Any, key: str) -> Outputs:
    """Reads a row that may be TF Serving's pairs of a class, which may be empty, and its score."""
    match row:
        case [[str(), _], *_] if all(isinstance(pair, list) and len(pair) == 2 for pair in row):
            return {key: dict(row) if row[0][0] else [score for _, score in row]}
    return {key: row}
