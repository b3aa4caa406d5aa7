"""Cuts JSON text into records, and parses one at a time."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET

from mlquantify.typing import Ints
from monitor._data.faults import Fault, Reason

_LEAST_BYTES = 4096
_NEWLINE = ord("\n")
_SPACE = ord(" ")
_OPEN = ord("{")
_CLOSE = ord("}")


class LineBlock(Sequence[bytes]):
    """Lines that are kept as one text. None is blank, and each has its line end."""

    def __init__(self, data: bytes, starts: Ints) -> None:
        """``starts`` has each line's offset, and then that of the end."""
        self._data = data
        self._starts = starts

    @classmethod
    def of(cls, data: bytes) -> "LineBlock | None":
        """The block of this text, or None where its lines are few, or may be blank or end oddly."""
        if len(data) < _LEAST_BYTES:
            return None
        data = data if data.endswith(b"\n") else data + b"\n"
        if b"\r" in data and b"\r" in (data := data.replace(b"\r\n", b"\n")):
            return None
        codes = np.frombuffer(data, np.uint8)
        starts = np.append(0, np.flatnonzero(codes == _NEWLINE) + 1)
        return cls(data, starts) if codes[starts[:-1]].min() > _SPACE else None

    @property
    def text(self) -> memoryview:
        return memoryview(self._data)[self._starts[0] : self._starts[-1]]

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            start, stop, _ = at.indices(len(self))
            return LineBlock(self._data, self._starts[start : stop + 1])
        return self._data[self._starts[at] : self._starts[at + 1] - 1]

    def __iter__(self) -> Iterator[bytes]:
        return iter(bytes(self.text).splitlines())

    def is_braced(self) -> bool:
        """Whether each line starts with { and ends with }. Then no object can span two."""
        codes = np.frombuffer(self._data, np.uint8)
        first = codes[self._starts[:-1]]
        last = codes[self._starts[1:] - 2]
        return bool((first == _OPEN).all() and (last == _CLOSE).all())

    def suspects(self, brackets: int, length: int) -> list[int]:
        """The lines that open more brackets than this, or are longer."""
        lengths = np.diff(self._starts) - 1
        if lengths.max(initial=0) <= brackets:
            return []
        opens = np.flatnonzero(np.frombuffer(self.text, np.uint8) | _SPACE == _OPEN)  # [ and {
        counts = np.diff(np.searchsorted(opens, self._starts - self._starts[0]))
        return np.flatnonzero((counts > brackets) | (lengths > length)).tolist()


def joined_lines(parts: Sequence[Sequence[bytes]]) -> Sequence[bytes]:
    blocks = [part for part in parts if type(part) is LineBlock]
    if len(parts) == 1:
        return parts[0]
    if len(blocks) < len(parts) or not parts:
        return list(chain.from_iterable(parts))
    lengths = np.concatenate([[0], *(np.diff(block._starts) for block in blocks)])
    return LineBlock(b"".join(block.text for block in blocks), np.cumsum(lengths))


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
        return json.loads(data.decode(errors="replace"))


def why_unreadable(error: Exception) -> Fault:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    problem = f"it is not valid JSON ({str(error)[:120]})"
    if "Extra data" in str(error):
        problem += "; put each record on its own line (with curl, use --data-binary)"
    return Fault(Reason.MALFORMED, problem)


def nesting_fault(line: bytes) -> Fault | None:
    if line.count(b"[") + line.count(b"{") <= MAX_NESTING:
        return None
    marks = np.frombuffer(_STRING.sub(b"", line), np.uint8) | 0x20  # which makes [ into {
    depth = np.cumsum((marks == ord("{")).astype(np.int32) - (marks == ord("}")))
    return _TOO_DEEP if depth.max(initial=0) > MAX_NESTING else None


def split_lines(block: bytes, first: int = 1) -> Piece:
    """The lines that are not blank, and their numbers."""
    if whole := LineBlock.of(block):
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
