"""Cuts JSON into records, and parses them straight into columns.

A sample shows which of the wanted keys the records have, and a decoder for just that shape reads
them. A record of another shape is *odd*: it is parsed on its own, with the same result.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from math import nan
from operator import attrgetter
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET

from mlquantify.typing import Floats, Ints
from monitor._decode.rows import MAX_LINE_BYTES, TOO_LONG, Rows, Vectors
from monitor._records import Fault, Faults, Reason
from monitor._text import as_text

_LEAST_BYTES = 4096
_NEWLINE, _SPACE, _OPEN, _CLOSE = b"\n {}"


class Block(Sequence[bytes]):
    """Its lines are not blank, and each has its line end."""

    def __init__(self, data: bytes, starts: Ints) -> None:
        """``starts`` has each line's offset, and then that of the end."""
        self._data, self._starts = data, starts

    @classmethod
    def of(cls, data: bytes) -> "Block | None":
        """None where the lines are few, or may be blank or end oddly."""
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
            return Block(self._data, self._starts[start : stop + 1])
        return self._data[self._starts[at] : self._starts[at + 1] - 1]

    def __iter__(self) -> Iterator[bytes]:
        return iter(bytes(self.text).splitlines())

    def is_braced(self) -> bool:
        """Whether each line starts with { and ends with }. Then no object can span two."""
        codes = np.frombuffer(self._data, np.uint8)
        first, last = codes[self._starts[:-1]], codes[self._starts[1:] - 2]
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
    blocks = [part for part in parts if type(part) is Block]
    if len(parts) == 1:
        return parts[0]
    if len(blocks) < len(parts) or not parts:
        return list(chain.from_iterable(parts))
    lengths = np.concatenate([[0], *(np.diff(block._starts) for block in blocks)])
    return Block(b"".join(block.text for block in blocks), np.cumsum(lengths))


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
        return json.loads(data.decode() if data.isascii() else as_text(data))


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


_PLAIN_KEY = re.compile(r"[\w -]+", re.ASCII)
_NOT_AN_OBJECT = Fault(Reason.MALFORMED, 'a record must be an object, as {"pred": "a"}')
_NOTHING: Any = Literal["\0 a value that no record has"]
_SAMPLED, _WORTH_SAMPLING = 32, 500
_VALUES_AT_ONCE = 8192
"""Their objects then fit in the processor's cache, and the next ones reuse the memory."""


class JsonDecoder:
    def __init__(self, keys: Iterable[str] = (), lengths: Mapping[str, int] | None = None):
        """``lengths`` names the keys that should hold lists of that many numbers."""
        lengths = lengths or {}
        self._wanted = {key: lengths.get(key, 0) for key in keys if _PLAIN_KEY.fullmatch(key)}

    def decode(self, lines: Sequence[bytes], faults: Faults) -> "_Decoded":
        """``faults`` has the lines that are known to be bad, and gets the others."""
        for i in _suspects(lines):
            if fault := TOO_LONG if len(lines[i]) > MAX_LINE_BYTES else nesting_fault(lines[i]):
                faults.setdefault(i, fault)
        readable = lines
        if faults:
            readable = [b"{}" if i in faults else line for i, line in enumerate(lines)]
        shape, odd = self._shape(readable), list[int]()
        values = {key: list[Any]() for key, width in shape.present.items() if not width}
        matrices = {k: np.empty((width, len(lines))) for k, width in shape.present.items() if width}
        for at in range(0, len(lines), shape.at_once):
            records = shape.decode(readable[at : at + shape.at_once], at, odd)
            for key, column in values.items():
                column += map(shape.getters[key], records)
            for key, matrix in matrices.items():
                is_first = key == shape.first  # naming it is three times as fast as a getter
                vectors = (
                    [r.field0 for r in records] if is_first else [*map(shape.getters[key], records)]
                )
                matrix[:, at : at + len(records)] = _columns(vectors, len(matrix))
        others = {row: _object(lines[row], row, faults) for row in odd}
        return _Decoded(self._wanted, values, matrices, others)

    def _shape(self, lines: Sequence[bytes]) -> "_Shape":
        if len(lines) < _WORTH_SAMPLING:
            return _shape(tuple(self._wanted.items()))
        sample = [_object(lines[i], 0, {}) for i in range(0, len(lines), len(lines) // _SAMPLED)]
        found: list[tuple[str, int | None]] = []
        for key, width in self._wanted.items():
            seen = [record[key] for record in sample if key in record]
            listed = 2 * sum(isinstance(value, list) for value in seen) >= len(seen)
            found.append((key, width * listed if seen else None))
        return _shape(tuple(found))


class _Shape:
    def __init__(self, widths: tuple[tuple[str, int | None], ...]) -> None:
        """A key's width is 0 for any value, and None if it must be absent."""
        widths = tuple(sorted(widths, key=lambda pair: not pair[1]))
        names = {key: f"field{i}" for i, (key, _) in enumerate(widths)}
        self.first = next(iter(names), None)
        fields = [(names[key], *_type_and_default(width)) for key, width in widths]
        rename = {name: key for key, name in names.items()}
        record = msgspec.defstruct("Record", fields, rename=rename, gc=False)
        self._decoder, self._empty = msgspec.json.Decoder(record), record()
        self.present = {key: width for key, width in widths if width is not None}
        self.getters = {key: attrgetter(name) for key, name in names.items()}
        self.at_once = max(_VALUES_AT_ONCE // (1 + sum(self.present.values())), 16)

    def decode(self, lines: Sequence[bytes], first: int, odd: list[int]) -> list[Any]:
        """An odd record comes out empty, and its row is added to ``odd``."""
        if isinstance(lines, Block) and lines.is_braced():
            try:
                if len(records := self._decoder.decode_lines(lines.text)) == len(lines):
                    return records
            except UNREADABLE:
                pass
        records, rest = [], iter(lines)
        while len(records) < len(lines):
            try:
                records.extend(map(self._decoder.decode, rest))
            except UNREADABLE:
                odd.append(first + len(records))
                records.append(self._empty)
        return records


_shape = lru_cache(256)(_Shape)


def _type_and_default(width: int | None) -> tuple[Any, Any]:
    if not width:
        return (_NOTHING if width is None else Any), UNSET
    options: Any = {"array_like": True, "forbid_unknown_fields": True, "frozen": True, "gc": False}
    vector = msgspec.defstruct("Vector", [(f"n{i}", float) for i in range(width)], **options)
    return vector, vector(*[nan] * width)  # JSON itself has no NaN


def _columns(vectors: list[Any], width: int) -> Floats:
    """MessagePack gives each vector a header, and each number a tag and 8 bytes. Reading those
    in place is three times as fast as asking Python for every number."""
    packed, header = msgspec.msgpack.encode(vectors), 1 if width < 16 else 3
    size = header + 9 * width
    start = len(packed) - size * len(vectors) + header + 1
    return np.ndarray((width, len(vectors)), ">f8", packed, start, (9, size))


def _suspects(lines: Sequence[bytes]) -> Iterable[int]:
    if isinstance(lines, Block):
        return lines.suspects(MAX_NESTING, MAX_LINE_BYTES)
    return range(len(lines)) if max(map(len, lines), default=0) > MAX_NESTING else ()


def _object(line: bytes, row: int, faults: Faults) -> dict[str, Any]:
    try:
        if isinstance(found := parse(line), dict):
            return found
        faults[row] = _NOT_AN_OBJECT
    except UNREADABLE as error:
        faults[row] = why_unreadable(error)
    return {}


class _Decoded(msgspec.Struct):
    wanted: Mapping[str, int]
    values: dict[str, list[Any]]
    matrices: Mapping[str, Floats]
    """With a column for each record, and NaN where one has no list."""
    odd: dict[int, dict[str, Any]]


class JsonRows(Rows):
    is_table = False
    _decoder: JsonDecoder | None = None

    def __init__(
        self, lines: Sequence[bytes], places: Sequence[int], faults: Faults | None = None
    ) -> None:
        self.lines, self.places, self.faults = lines, places, faults or {}

    def parts(self, most: int) -> Iterator[Rows]:
        if len(self) <= most:
            yield self
            return
        for at in range(0, len(self), most):
            faults = {row - at: fault for row, fault in self.faults.items() if 0 <= row - at < most}
            yield JsonRows(self.lines[at : at + most], self.places[at : at + most], faults)

    def parse(self, decoder: JsonDecoder) -> None:
        if decoder is not self._decoder:
            self._decoder, self._decoded = decoder, decoder.decode(self.lines, self.faults)

    def column(self, key: str) -> Sequence[Any] | None:
        decoded = self._decoded
        if key in decoded.wanted and key not in decoded.matrices:
            values = decoded.values.get(key, [])
            if others := self._odd_values(key):
                values = values or [UNSET] * len(self)
                for row, value in others.items():
                    values[row] = value
        else:
            # Parsing everything again is slow, so first see whether the key can be there at all.
            start = _PLAIN_KEY.match(key)
            if not key or (start and b'"' + start[0].encode() not in self._joined):
                return None
            values = [dig(record, key) for record in self.objects]
        if not values or (values[0] is UNSET and values.count(UNSET) == len(values)):
            return None
        return values

    def sparse(self, key: str) -> dict[int, Any] | None:
        decoded = self._decoded
        usual = key in decoded.values or key in decoded.matrices
        return self._odd_values(key) if key in decoded.wanted and not usual else None

    def vectors(self, key: str, width: int) -> Vectors | None:
        if (columns := self._decoded.matrices.get(key)) is None:
            return super().vectors(key, width)
        ready, others = ~np.isnan(columns[0]), self._odd_values(key)
        return Vectors(columns.copy().T, ready, others) if others or ready.any() else None

    def text(self, row: int) -> str:
        return self.lines[row].decode(errors="replace")

    def _odd_values(self, key: str) -> dict[int, Any]:
        return {row: record[key] for row, record in self._decoded.odd.items() if key in record}

    @cached_property
    def objects(self) -> list[dict[str, Any]]:
        """Every record in full."""
        return [{} if i in self.faults else _object(x, i, {}) for i, x in enumerate(self.lines)]

    @cached_property
    def _joined(self) -> bytes:
        return bytes(self.lines.text) if isinstance(self.lines, Block) else b"".join(self.lines)
