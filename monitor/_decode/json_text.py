"""Parses JSON text, and cuts it into records."""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET

from monitor._decode.block import Block
from monitor._decode.text import LENIENT
from monitor._records.batch import Fault, Reason

UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
"""What the two JSON parsers raise."""

Piece = tuple[Sequence[bytes], Sequence[int]]
"""Some records, and their line numbers."""

_SHORT_BYTES = 4096
MAX_NESTING = 100
_TOO_DEEP = Fault(Reason.MALFORMED, f"it is nested deeper than the limit of {MAX_NESTING} levels")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|$)', re.DOTALL)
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
    hint = "; put each record on its own line (with curl, use --data-binary)"
    problem = f"it is not valid JSON ({str(error)[:120]})" + hint * ("Extra data" in str(error))
    return Fault(Reason.MALFORMED, problem)


def nesting_fault(line: bytes) -> Fault | None:
    if line.count(b"[") + line.count(b"{") <= MAX_NESTING:
        return None
    marks = np.frombuffer(_STRING.sub(b"", line), np.uint8) | 0x20  # which makes [ into {
    depth = np.cumsum((marks == ord("{")).astype(np.int32) - (marks == ord("}")))
    return _TOO_DEEP if depth.max(initial=0) > MAX_NESTING else None


def split_lines(block: bytes, first: int = 1) -> Piece:
    """The lines that are not blank, and their numbers."""
    if whole := Block.of(block):
        return whole, range(first, first + len(whole))
    lines = block.splitlines()
    if all(lines) and not any(map(bytes.isspace, lines)):
        return lines, range(first, first + len(lines))
    places = [first + i for i, line in enumerate(lines) if line.strip()]
    return [lines[place - first] for place in places], places


def split_documents(body: bytes) -> Piece:
    """A body's JSON documents: its lines, unless it is one document over several."""
    lines, places = split_lines(body)
    if len(lines) > 1 and not is_json(lines[0]) and is_json(body):
        return [body], [1]
    return lines, places


def split_records(body: bytes) -> Piece:
    """The records in JSON Lines, a JSON array or one object."""
    if body[:1] == b"{" and len(body) < _SHORT_BYTES and len(lines := body.splitlines()) == 1:
        return lines, (1,)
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
