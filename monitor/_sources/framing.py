"""Turns a flow of JSON Lines or delimited text into deliveries."""

from monitor._decode import tables
from monitor._decode.columns import FieldMap
from monitor._decode.lines import LineCutter, looks_like_json
from monitor._decode.text import as_text
from monitor._sources.base import Delivery

_QUOTED_BYTES = 1 << 16


class Framer:
    def __init__(self, fields: FieldMap, header: bytes | None = None) -> None:
        self._fields = fields
        self._cutter = LineCutter()
        self.header = header
        """Empty for JSON, and None until a line has shown which it is."""

    @property
    def unread(self) -> int:
        return self._cutter.unread

    @property
    def held(self) -> bytes:
        return self._cutter.held

    def feed(self, data: bytes) -> list[Delivery]:
        lines = self._cutter.feed(data)
        if self.header != b"" and not lines.startswith(b"{") and (cut := _open_quote(lines)):
            self._cutter.put_back(lines[-cut:])
            lines = lines[:-cut]
        return self._deliveries(lines)

    def finish(self) -> list[Delivery]:
        return self._deliveries(self._cutter.rest())

    def _deliveries(self, lines: bytes) -> list[Delivery]:
        if self.header is None:
            lines = self._take_header(lines.removeprefix(b"\xef\xbb\xbf"))
        if not lines:
            return []
        return [Delivery((self.header or b"") + lines, bool(self.header), is_lines=True)]

    def _take_header(self, lines: bytes) -> bytes:
        if looks_like_json(as_text(lines[:4096])):
            self.header = b""
            return lines
        first = lines.splitlines(keepends=True)[: tables.HEADER_WITHIN]
        text = [as_text(line) for line in first]
        separator = tables.find_separator(text, self._fields)
        rows = [tables.cells_of(line, separator) for line in text]
        (known, _), at = tables.find_header(rows, self._fields)
        if not known:
            return lines  # they will be rejected, and the header may be yet to come
        self.header = first[at]
        return lines[sum(map(len, first[: at + 1])) :]


def _open_quote(lines: bytes) -> int:
    """The length of a last row that has stopped inside a quoted cell, or 0."""
    length, is_open = 0, lines.count(b'"') % 2
    for line in reversed(lines[-_QUOTED_BYTES:].splitlines(keepends=True)) if is_open else ():
        length += len(line)
        if line.count(b'"') % 2:
            return length % _QUOTED_BYTES
    return 0
