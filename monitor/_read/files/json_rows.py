"""Parses JSON records straight into columns.

A sample shows which of the wanted keys the records have, and a decoder for just that shape reads
them. A record of another shape is *odd*: it is parsed on its own, with the same result.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from math import nan
from operator import attrgetter
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET

from mlquantify.typing import Array, Floats
from monitor._data.faults import Fault, Faults, Reason
from monitor._read.files.json_text import (
    MAX_NESTING,
    UNREADABLE,
    LineBlock,
    dig,
    nesting_fault,
    parse,
    why_unreadable,
)
from monitor._read.files.rows import MAX_LINE_BYTES, TOO_LONG, Rows, Vectors

_PLAIN_KEY = re.compile(r"[\w -]+", re.ASCII)
_NOT_AN_OBJECT = Fault(Reason.MALFORMED, 'a record must be an object, as {"pred": "a"}')
_NOTHING: Any = Literal["\0 a value that no record has"]
NUMBER = -1
_EXACT = 2**53
"""Larger whole numbers lose digits as floats."""
_SAMPLED = 32
_WORTH_SAMPLING = 500
_VALUES_AT_ONCE = 8192
"""Their objects then fit in the processor's cache, and the next ones reuse the memory."""


class JsonDecoder:
    def __init__(self, keys: Iterable[str] = (), lengths: Mapping[str, int] | None = None):
        """``lengths`` names the keys that should hold lists of that many numbers, or one NUMBER."""
        lengths = lengths or {}
        self._wanted = {key: lengths.get(key, 0) for key in keys if _PLAIN_KEY.fullmatch(key)}

    def decode(self, lines: Sequence[bytes], faults: Faults) -> "_Decoded":
        """Decodes the lines, and adds the bad ones to ``faults``, whose rows it passes over."""
        for i in _suspects(lines):
            if fault := TOO_LONG if len(lines[i]) > MAX_LINE_BYTES else nesting_fault(lines[i]):
                faults.setdefault(i, fault)
        readable = lines
        if faults:
            readable = [b"{}" if i in faults else line for i, line in enumerate(lines)]
        shape = self._shape(readable)
        is_braced = isinstance(readable, LineBlock) and readable.is_braced()
        odd = list[int]()
        values = {key: list[Any]() for key, width in shape.present.items() if not width}
        matrices = {k: np.empty((abs(n), len(lines))) for k, n in shape.present.items() if n}
        for at in range(0, len(lines), shape.at_once):
            records = shape.decode(readable[at : at + shape.at_once], at, odd, is_braced)
            for key, column in values.items():
                column += map(shape.getters[key], records)
            for key, columns in shape.numbers(records):
                matrices[key][:, at : at + len(records)] = columns
        others = {row: _object(lines[row], row, faults) for row in odd}
        singles = {k: matrices.pop(k)[0] for k, n in shape.present.items() if n == NUMBER}
        return _Decoded(self._wanted, values, matrices, singles, others)

    def _shape(self, lines: Sequence[bytes]) -> "_Shape":
        if len(lines) < _WORTH_SAMPLING:
            return _shape(tuple((key, max(width, 0)) for key, width in self._wanted.items()))
        sample = [_object(lines[i], 0, {}) for i in range(0, len(lines), len(lines) // _SAMPLED)]
        widths: list[tuple[str, int | None]] = []
        for key, width in self._wanted.items():
            seen = [record[key] for record in sample if key in record]
            suits = 2 * sum(isinstance(value, list) for value in seen) >= len(seen)
            if width == NUMBER:
                suits = all(type(x) in (int, float) and abs(x) < _EXACT for x in seen)
            usual_width = width if suits else 0
            widths.append((key, usual_width if seen else None))
        return _shape(tuple(widths))


class _Shape:
    def __init__(self, widths: tuple[tuple[str, int | None], ...]) -> None:
        """A key's width is 0 for any value, and None if it must be absent."""
        widths = tuple(sorted(widths, key=lambda pair: not pair[1]))
        names = {key: f"field{i}" for i, (key, _) in enumerate(widths)}
        fields = [(names[key], *_type_and_default(width)) for key, width in widths]
        rename = {name: key for key, name in names.items()}
        record = msgspec.defstruct("Record", fields, rename=rename, gc=False)
        self._decoder = msgspec.json.Decoder(record)
        self._empty = record()
        self.present = {key: width for key, width in widths if width is not None}
        self.getters = {key: attrgetter(name) for key, name in names.items()}
        self.at_once = max(_VALUES_AT_ONCE // (1 + sum(map(abs, self.present.values()))), 16)
        self._is_numeric = all(self.present.values()) and len(self.present) > 1
        self._places = {key: self._place_of(key) for key, width in self.present.items() if width}

    def numbers(self, records: list[Any]) -> Iterator[tuple[str, Floats]]:
        """For each key that has only numbers, a column for each record.

        MessagePack gives each number a tag and 8 bytes, so records of numbers alone have one
        length. Reading those in place is three times as fast as asking Python for each.
        """
        whole = _pack(records) if self._is_numeric else b""
        for key, (size, start) in self._places.items():
            packed = whole or _pack(self._values(key, records))
            shape = (abs(self.present[key]), len(records))
            at = len(packed) - size * len(records) + start
            yield key, np.ndarray(shape, ">f8", packed, at, (9, size))

    def _values(self, key: str, records: list[Any]) -> list[Any]:
        if key == next(iter(self.getters)):  # naming it is three times as fast as a getter
            return [record.field0 for record in records]
        return list(map(self.getters[key], records))

    def _place_of(self, key: str) -> tuple[int, int]:
        """The bytes of one packed record, or of its value, and where the first number begins."""
        value = _pack(self.getters[key](self._empty))
        start = len(value) - 9 * abs(self.present[key]) + 1
        if not self._is_numeric:
            return len(value), start
        record = _pack(self._empty)
        return len(record), record.index(_pack(key) + value) + len(_pack(key)) + start

    def decode(
        self, lines: Sequence[bytes], first: int, odd: list[int], is_braced: bool
    ) -> list[Any]:
        """Decodes the lines. An odd record comes out empty, and its row is added to ``odd``."""
        if isinstance(lines, LineBlock) and (is_braced or lines.is_braced()):
            try:
                if len(records := self._decoder.decode_lines(lines.text)) == len(lines):
                    return records
            except UNREADABLE:
                pass
        records = []
        rest = iter(lines)
        while len(records) < len(lines):
            try:
                records.extend(map(self._decoder.decode, rest))
            except UNREADABLE:
                odd.append(first + len(records))
                records.append(self._empty)
        return records


_shape = lru_cache(256)(_Shape)
_pack = msgspec.msgpack.encode


def _type_and_default(width: int | None) -> tuple[Any, Any]:
    if width == NUMBER:
        return float, nan
    if not width:
        return (_NOTHING if width is None else Any), UNSET
    options: Any = {"array_like": True, "forbid_unknown_fields": True, "frozen": True, "gc": False}
    vector = msgspec.defstruct("Vector", [(f"n{i}", float) for i in range(width)], **options)
    return vector, vector(*[nan] * width)  # JSON itself has no NaN


def _whole_if_all(numbers: Floats) -> Array:
    is_whole = (
        np.abs(numbers).max() < _EXACT and ((whole := numbers.astype(np.int64)) == numbers).all()
    )
    return whole if is_whole else numbers


def _suspects(lines: Sequence[bytes]) -> Iterable[int]:
    if isinstance(lines, LineBlock):
        return lines.suspects(MAX_NESTING, MAX_LINE_BYTES)
    return range(len(lines)) if max(map(len, lines), default=0) > MAX_NESTING else ()


def _object(line: bytes, row: int, faults: Faults) -> dict[str, Any]:
    try:
        if isinstance(record := parse(line), dict):
            return record
        faults[row] = _NOT_AN_OBJECT
    except UNREADABLE as error:
        faults[row] = why_unreadable(error)
    return {}


class _Decoded(msgspec.Struct):
    wanted: Mapping[str, int]
    values: dict[str, list[Any]]
    matrices: Mapping[str, Floats]
    """With a column for each record, and NaN where one has no list."""
    singles: Mapping[str, Floats]
    odd: dict[int, dict[str, Any]]


class JsonRows(Rows):
    is_table = False
    _decoder: JsonDecoder | None = None

    def __init__(
        self, lines: Sequence[bytes], places: Sequence[int], faults: Faults | None = None
    ) -> None:
        self.lines = lines
        self.places = places
        self.faults = faults or {}

    def parts(self, most: int) -> Iterator[Rows]:
        if len(self) <= most:
            yield self
            return
        for at in range(0, len(self), most):
            faults = {row - at: fault for row, fault in self.faults.items() if 0 <= row - at < most}
            yield JsonRows(self.lines[at : at + most], self.places[at : at + most], faults)

    def head(self, most: int) -> Rows:
        first = next(self.parts(most))
        first.keys = self.keys
        first.parse(self._decoder)
        return first

    def parse(self, decoder: JsonDecoder) -> None:
        if decoder is not self._decoder:
            self._decoder = decoder
            self._decoded = decoder.decode(self.lines, self.faults)

    def column(self, key: str) -> Sequence[Any] | None:
        decoded = self._decoded
        if key in decoded.wanted and key not in decoded.matrices:
            values = decoded.values.get(key, [])
            if key in decoded.singles:
                numbers = _whole_if_all(decoded.singles[key]).tolist()
                values = [UNSET if x != x else x for x in numbers]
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

    def array_or_column(self, key: str) -> Any:
        array = self._decoded.singles.get(key)
        return self.column(key) if array is None or np.isnan(array).any() else _whole_if_all(array)

    def has(self, key: str) -> bool:
        if (columns := self._decoded.matrices.get(key)) is None:
            return super().has(key)
        return not np.isnan(columns[0]).all() or bool(self._odd_values(key))

    def sparse(self, key: str) -> dict[int, Any] | None:
        decoded = self._decoded
        usual = key in decoded.values or key in decoded.matrices or key in decoded.singles
        return self._odd_values(key) if key in decoded.wanted and not usual else None

    def vectors(self, key: str, width: int) -> Vectors | None:
        if (columns := self._decoded.matrices.get(key)) is None:
            return super().vectors(key, width)
        ready = ~np.isnan(columns[0])
        others = self._odd_values(key)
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
        return bytes(self.lines.text) if isinstance(self.lines, LineBlock) else b"".join(self.lines)
