"""Turns a format's messages into lines of our own JSON, so that one decoder checks them all."""

import csv
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import UNSET

from monitor._config.stream import MAX_CARRIED_BYTES
from monitor._data.faults import Fault, Faults, Reason
from monitor._data.schema import FieldMap, Schema
from monitor._read.doubts import Doubts
from monitor._read.fields.columns import INPUT_FIELDS, Columns
from monitor._read.fields.values import MAX_ID_LENGTH
from monitor._read.files.json_rows import JsonRows
from monitor._read.files.json_text import UNREADABLE, dig, nesting_fault, parse, why_unreadable
from monitor._read.files.rows import MAX_LINE_BYTES, TOO_LONG
from monitor._read.formats import FORMATS, kserve
from monitor._read.formats.outputs import LoneOutputs, Message, Unreadable, interpret


class Translator:
    def __init__(
        self, name: str, schema: Schema, given: FieldMap, columns: Columns, doubts: Doubts
    ) -> None:
        self._doubts = doubts
        self._name = name
        self._schema = schema
        self._lone = LoneOutputs(schema)
        self._chosen = any(given.get(field) for field in ("proba", "score", "pred"))
        own = (
            INPUT_FIELDS if name == "openai" else (*INPUT_FIELDS, "label")
        )  # for the others, it is a prediction
        shared = (key for field, key in columns.single.items() if field not in own)
        self._shared = dict.fromkeys([*shared, *columns.shared], MAX_ID_LENGTH)
        self._shared |= dict.fromkeys(columns.carried, MAX_CARRIED_BYTES)
        self._id = columns.single.get("id")

    def rows(
        self,
        messages: Sequence[bytes],
        places: Sequence[int],
        about: Mapping[str, Any] | None = None,
    ) -> JsonRows:
        """A message that cannot be read counts as one bad record."""
        lines = list[bytes]()
        numbers = list[int]()
        faults = Faults()
        if about and about.get("type") == kserve.REQUEST:
            return JsonRows(lines, numbers, faults)
        for text, place in zip(messages, places, strict=True):
            found = nesting_fault(text) or self._translate(text, about or {})
            if isinstance(found, Fault):
                faults[len(lines)] = found
                found = [text]
            lines += found
            numbers += [place] * len(found)
        return JsonRows(lines, numbers, faults)

    def _translate(self, text: bytes, about: Mapping[str, Any]) -> list[bytes] | Fault:
        try:
            body = parse(text)
        except UNREADABLE as error:
            return TOO_LONG if len(text) > MAX_LINE_BYTES else why_unreadable(error)
        bodies = body if self._is_list_of_messages(body) else [body]
        try:
            records = [
                r
                for body in bodies
                for r in self._records(Message(body, dict(about), self._lone.scored))
            ]
            return list(map(msgspec.json.encode, records))
        except (Unreadable, ValueError, OverflowError, csv.Error) as error:
            return Fault(Reason.MALFORMED, f"as {self._name} it cannot be read: {error}")

    def _is_list_of_messages(self, body: Any) -> bool:
        envelopes = {"predictions", "outputs", "specversion", "captureData"}
        first = body[0] if isinstance(body, list) and body else None
        return isinstance(first, dict) and (
            self._name == "openai" or bool(first.keys() & envelopes)
        )

    def _records(self, message: Message) -> list[dict[str, Any]]:
        found = FORMATS[self._name](message, self._schema)
        for event, warning in message.warnings.items():
            self._doubts.warn(event, warning)
        shared = {
            key: _short(message.about.get(key, dig(message.body, key)), most)
            for key, most in self._shared.items()
        }
        records = []
        are_scores = self._lone.are_scores(found)
        for i, outputs in enumerate(found):
            record = {key: value for key, value in shared.items() if value is not UNSET}
            if len(found) > 1 and record.get(self._id or "") is not None:
                record[str(self._id)] = f"{record[str(self._id)]}/{i}"
            record |= {key: outputs[key] for key in self._shared if key in outputs}
            if self._chosen or self._name == "openai":
                own = {key: value for key, value in outputs.items() if key != "label"}
                record |= own | {"output_label": outputs["label"]} if "label" in outputs else own
            else:
                record |= interpret(outputs, self._schema, are_scores)
            records.append(record)
        return records


def _short(value: Any, most: int) -> Any:
    """It is copied into each record, so one that is too large is cut to what still shows that."""
    if isinstance(value, list | dict):
        return []
    return value[: most + 1] if isinstance(value, str) else value
