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
        # In the other formats, a label is a prediction.
        outputs = INPUT_FIELDS if name == "openai" else (*INPUT_FIELDS, "label")
        shared = (key for field, key in columns.single.items() if field not in outputs)
        self._shared = dict.fromkeys([*shared, *columns.shared], MAX_ID_LENGTH)
        self._shared |= dict.fromkeys(columns.carried, MAX_CARRIED_BYTES)
        self._id = columns.single.get("id")

    def rows(
        self,
        messages: Sequence[bytes],
        places: Sequence[int],
        about: Mapping[str, Any] | None = None,
    ) -> JsonRows:
        """The messages' records. A message that cannot be read counts as one bad record."""
        lines = list[bytes]()
        numbers = list[int]()
        faults = Faults()
        if about and about.get("type") == kserve.REQUEST:
            return JsonRows(lines, numbers, faults)
        for text, place in zip(messages, places, strict=True):
            translated = nesting_fault(text) or self._translate(text, about or {})
            if isinstance(translated, Fault):
                faults[len(lines)] = translated
                translated = [text]
            lines += translated
            numbers += [place] * len(translated)
        return JsonRows(lines, numbers, faults)

    def _translate(self, text: bytes, about: Mapping[str, Any]) -> list[bytes] | Fault:
        try:
            body = parse(text)
        except UNREADABLE as error:
            return TOO_LONG if len(text) > MAX_LINE_BYTES else why_unreadable(error)
        bodies = body if self._is_list_of_messages(body) else [body]
        try:
            messages = (Message(body, dict(about), self._lone.scored) for body in bodies)
            records = [record for message in messages for record in self._records(message)]
            return list(map(msgspec.json.encode, records))
        except (Unreadable, ValueError, OverflowError, csv.Error) as error:
            return Fault(Reason.MALFORMED, f"as {self._name} it cannot be read: {error}")

    def _is_list_of_messages(self, body: Any) -> bool:
        envelopes = {"predictions", "outputs", "specversion", "captureData"}
        if not (isinstance(body, list) and body and isinstance(body[0], dict)):
            return False
        return self._name == "openai" or bool(body[0].keys() & envelopes)

    def _records(self, message: Message) -> list[dict[str, Any]]:
        all_outputs = FORMATS[self._name](message, self._schema)
        for event, warning in message.warnings.items():
            self._doubts.warn(event, warning)
        shared = {
            key: _short(message.about.get(key, dig(message.body, key)), most)
            for key, most in self._shared.items()
        }
        records = []
        are_scores = self._lone.are_scores(all_outputs)
        for i, outputs in enumerate(all_outputs):
            record = {key: value for key, value in shared.items() if value is not UNSET}
            if len(all_outputs) > 1 and record.get(self._id or "") is not None:
                record[str(self._id)] = f"{record[str(self._id)]}/{i}"
            record |= {key: outputs[key] for key in self._shared if key in outputs}
            if self._chosen or self._name == "openai":
                record |= {key: value for key, value in outputs.items() if key != "label"}
                if "label" in outputs:
                    record["output_label"] = outputs["label"]
            else:
                record |= interpret(outputs, self._schema, are_scores)
            records.append(record)
        return records


def _short(value: Any, most: int) -> Any:
    """Cuts a value that each record gets a copy of, but leaves it too large if it was."""
    if isinstance(value, list | dict):
        return []
    return value[: most + 1] if isinstance(value, str) else value
