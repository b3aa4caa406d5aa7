"""Many lines in one piece of bytes, which spares each line an object of its own."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mlquantify.typing import Ints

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


def joined(parts: Sequence[Sequence[bytes]]) -> Sequence[bytes]:
    blocks = [part for part in parts if type(part) is Block]
    if len(parts) == 1:
        return parts[0]
    if len(blocks) < len(parts) or not parts:
        return list(chain.from_iterable(parts))
    lengths = np.concatenate([[0], *(np.diff(block._starts) for block in blocks)])
    return Block(b"".join(block.text for block in blocks), np.cumsum(lengths))
