"""Parses JSON records."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET

from monitor._decode.rows import MAX_LINE_BYTES, TOO_LONG, Rows
from monitor._decode.text import LENIENT
from monitor._records.batch import Fault, Faults, Reason

UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
"""What the two JSON parsers raise."""

MAX_NESTING = 100
_TOO_DEEP = Fault(Reason.MALFORMED, f"it is nested deeper than the limit of {MAX_NESTING} levels")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|$)', re.DOTALL)
_PLAIN_KEY = re.compile(r"[\w -]+", re.ASCII)
_array_of_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_one_item = msgspec.json.Decoder(msgspec.Raw).decode


def parse(data: bytes) -> Any:
    """Any JSON, and also what Python and model servers write for it: bare NaN and Infinity."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, ValueError):
        return json.loads(data.decode("utf-8-sig", LENIENT))


def why_unreadable(error: Exception) -> Fault:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    return Fault(Reason.MALFORMED, f"it is not valid JSON ({str(error)[:120]})")


def nesting_fault(line: bytes) -> Fault | None:
    if line.count(b"[") + line.count(b"{") <= MAX_NESTING:
        return None
    marks = np.frombuffer(_STRING.sub(b"", line), np.uint8) | 0x20  # which makes [ into {
    depth = np.cumsum((marks == ord("{")).astype(np.int32) - (marks == ord("}")))
    return _TOO_DEEP if depth.max(initial=0) > MAX_NESTING else None


def split_lines(block: bytes, first: int = 1) -> tuple[list[bytes], Sequence[int]]:
    """The lines that are not blank, and their numbers."""
    lines = block.splitlines()
    if all(lines) and not any(map(bytes.isspace, lines)):
        return lines, range(first, first + len(lines))
    places = [first + i for i, line in enumerate(lines) if line.strip()]
    return [lines[place - first] for place in places], places


def split_documents(body: bytes) -> tuple[list[bytes], Sequence[int]]:
    """A body's JSON documents: its lines, unless it is one document over several."""
    lines, places = split_lines(body)
    if len(lines) > 1 and not is_json(lines[0]) and is_json(body):
        return [body], [1]
    return lines, places


def split_records(body: bytes) -> tuple[list[bytes], Sequence[int]]:
    """The records in JSON Lines, a JSON array or one object."""
    documents, places = split_documents(body)
    if len(documents) != 1 or not documents[0].lstrip().startswith(b"["):
        return documents, places
    try:
        items = list(map(bytes, _array_of_items(documents[0])))
    except UNREADABLE:
        try:
            items = [json.dumps(item).encode() for item in parse(documents[0])]
        except UNREADABLE:
            return documents, places
    return items, range(1, len(items) + 1)


def is_json(data: bytes) -> bool:
    try:
        _one_item(data)
    except UNREADABLE:
        try:
            parse(data)
        except UNREADABLE:
            return False
    return True


def dig(record: Any, path: str) -> Any:
    """The value at a dotted path, or UNSET. A key that holds dots is tried first.

    >>> dig({"out": [{"p": 0.2}]}, "out.0.p")
    0.2
    """
    if isinstance(record, dict) and path in record:
        return record[path]
    key, _, rest = path.partition(".")
    if isinstance(record, list) and key.isdecimal() and int(key) < len(record):
        return dig(record[int(key)], rest) if rest else record[int(key)]
    if isinstance(record, dict) and rest and key in record:
        return dig(record[key], rest)
    return UNSET


class JsonDecoder:
    """Parses records straight into the few fields that are wanted."""

    def __init__(self, keys: Iterable[str] = (), lengths: Mapping[str, int] | None = None):
        """``lengths`` names the keys that should hold lists of that many numbers."""
        lengths = lengths or {}
        plain = dict.fromkeys(key for key in keys if _PLAIN_KEY.fullmatch(key))
        self.attributes = {key: f"field{i}" for i, key in enumerate(plain)}
        fields = [
            (name, _vector(lengths[key]) if lengths.get(key) else Any, UNSET)
            for key, name in self.attributes.items()
        ]
        rename = {name: key for key, name in self.attributes.items()}
        self._record = msgspec.defstruct("Record", fields, rename=rename, gc=False)
        self._decode = msgspec.json.Decoder(self._record).decode

    def rows(
        self, lines: list[bytes], places: Sequence[int], faults: Faults | None = None
    ) -> "JsonRows":
        """``faults`` are those of lines that are already known to be bad."""
        faults = dict(faults or {})
        readable = lines
        if lines and max(map(len, lines)) > 2 * MAX_NESTING:
            for i, line in enumerate(lines):
                if fault := TOO_LONG if len(line) > MAX_LINE_BYTES else nesting_fault(line):
                    faults.setdefault(i, fault)
        if faults:
            readable = [b"{}" if i in faults else line for i, line in enumerate(lines)]
        records: list[Any] = []
        rest: Iterator[bytes] = iter(readable)
        while len(records) < len(lines):
            try:
                records.extend(map(self._decode, rest))
            except UNREADABLE:
                records.append(self._leniently(lines[len(records)], len(records), faults))
        return JsonRows(lines, places, faults, records, self.attributes)

    def _leniently(self, line: bytes, row: int, faults: Faults) -> Any:
        try:
            found = parse(line)
        except UNREADABLE as error:
            faults[row] = why_unreadable(error)
            return self._record()
        if not isinstance(found, dict):
            faults[row] = Fault(Reason.MALFORMED, 'a record must be an object, as {"pred": "a"}')
            return self._record()
        return self._record(*(found.get(key, UNSET) for key in self.attributes))


def _vector(length: int) -> Any:
    numbers: Any = tuple.__class_getitem__((float,) * length)
    return numbers | dict[str, Any] | None


class JsonRows(Rows):
    def __init__(
        self,
        lines: list[bytes],
        places: Sequence[int],
        faults: Faults,
        records: list[Any],
        attributes: Mapping[str, str],
    ) -> None:
        self._lines, self.places, self.faults = lines, places, faults
        self._records, self._attributes = records, attributes

    def column(self, key: str) -> Sequence[Any] | None:
        if key in self._attributes:
            values = list(map(attrgetter(self._attributes[key]), self._records))
        else:
            # Parsing everything again is slow, so first see whether the key can be there at all.
            start = _PLAIN_KEY.match(key)
            if start and b'"' + start[0].encode() not in self._joined:
                return None
            values = [dig(record, key) for record in self.objects]
        if not values or (values[0] is UNSET and values.count(UNSET) == len(values)):
            return None
        return values

    def text(self, row: int) -> str:
        return self._lines[row].decode(errors=LENIENT)

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        """Every record in full."""
        return [self._object(i, line) for i, line in enumerate(self._lines)]

    def _object(self, row: int, line: bytes) -> dict[str, Any]:
        try:
            return {} if row in self.faults else parse(line)
        except UNREADABLE:  # the damage is in a part that the first pass skipped
            return {}

    @cached_property
    def _joined(self) -> bytes:
        return b"".join(self._lines)
