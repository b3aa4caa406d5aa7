"""SageMaker's data capture."""

import csv
from base64 import b64decode
from typing import Any

from monitor._data.schema import Schema
from monitor._read.fields.numbers import unpacked
from monitor._read.files.json_text import UNREADABLE, parse, split_documents
from monitor._read.formats import huggingface, predictions
from monitor._read.formats.outputs import Message, Outputs, Unreadable


def read(message: Message, schema: Schema) -> list[Outputs]:
    match message.body:
        case {"captureData": {"endpointOutput": {"data": str(text)} as output}}:
            data = b64decode(text) if output.get("encoding") == "BASE64" else text.encode()
        case _:
            raise Unreadable("it has no captureData.endpointOutput.data; capture the responses")
    if isinstance(event := message.body.get("eventMetadata"), dict):
        message.about["id"] = event.get("inferenceId") or event.get("eventId")
        message.about["ts"] = event.get("inferenceTime")
    if not data.lstrip().startswith((b"{", b"[")):
        return _from_csv(data.decode(), schema)
    return [row for part in split_documents(data)[0] for row in _from_json(parse(part), schema)]


def _from_json(body: Any, schema: Schema) -> list[Outputs]:
    match body:
        case {"predictions": _} | {"outputs": _}:
            return predictions.read(Message(body), schema)
        case [{"label": _, "score": _}, *_] | [[{"label": _, "score": _}, *_], *_]:
            return huggingface.read(Message(body), schema)
        case [[*_], *_] | [{}, *_]:
            return predictions.read(Message(body), schema)
        case [*cells]:
            return _from_cells(cells, schema)
    return [body]


def _from_csv(text: str, schema: Schema) -> list[Outputs]:
    rows = [list(map(_value, row)) for row in csv.reader(text.splitlines()) if row]
    if len(rows) == 1:
        return _from_cells(rows[0], schema)
    return [_one_record(row, schema) for row in rows]


def _from_cells(cells: list[Any], schema: Schema) -> list[Outputs]:
    """Reads one line, which may be one record, or a batch's scores as XGBoost writes them."""
    floats = all(isinstance(cell, float) for cell in cells)
    posteriors = floats and len(cells) == len(schema.classes) and abs(sum(cells) - 1) < 1e-3
    if posteriors or (floats and len(schema.classes) > 2 and any(cell % 1 for cell in cells)):
        return [{"data": cells}]
    if len(set(map(type, cells))) > 1:
        return [_one_record(cells, schema)]
    return [{"data": cell} for cell in cells]


def _one_record(cells: list[Any], schema: Schema) -> Outputs:
    if len(cells) == 1 or all(isinstance(cell, float) for cell in cells):
        return {"data": cells}
    numeric = all(isinstance(cell, int | float) for cell in cells)
    if numeric and len(cells) == len(schema.classes) and abs(sum(cells) - 1) < 1e-3:
        return {"data": cells}
    # A lone number after a class may be that class's probability, or the positive one's.
    named = {f"column{i}": cell for i, cell in enumerate(cells[1:], 1)}
    return {"predicted_label": cells[0], **named}


def _value(cell: str) -> Any:
    try:
        return parse(cell.encode())
    except UNREADABLE:
        return unpacked(cell)
