"""Turns a flow of JSON Lines or delimited text into deliveries."""

from monitor._base.text import Recoder
from monitor._data.schema import FieldMap
from monitor._read.files.tables import LineCutter, detect, last_header
from monitor._read.formats.deliveries import Delivery

_QUOTED_BYTES = 1 << 16


class Framer:
    def __init__(self, fields: FieldMap, header: bytes | None = None) -> None:
        self._fields = fields
        self._cutter = LineCutter()
        self._recode = Recoder()
        self.header = header and Recoder()(header)
        """The header line. It is empty for JSON, and None until a line has shown the format."""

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
        lines = self._recode(lines)
        if self.header is None:
            lines = self._take_header(lines)
        if not lines:
            return []
        delivery = Delivery((self.header or b"") + lines, bool(self.header), is_lines=True)
        if self.header:  # exports that were joined end to end have later headers
            self.header = last_header(self.header, lines, self._fields)
        return [delivery]

    def _take_header(self, lines: bytes) -> bytes:
        if (header := detect(lines, self._fields)) is None:
            self.header = b""
        elif header.is_known:  # else they are rejected, and the header may be yet to come
            first = lines.splitlines(keepends=True)[: header.line + 1]
            self.header = first[-1]
            return lines[sum(map(len, first)) :]
        return lines


def _open_quote(lines: bytes) -> int:
    """The length of a last row that has stopped inside a quoted cell, or 0."""
    if lines.count(b'"') % 2 == 0:
        return 0
    length = 0
    for line in reversed(lines[-_QUOTED_BYTES:].splitlines(keepends=True)):
        length += len(line)
        if line.count(b'"') % 2:
            return length % _QUOTED_BYTES
    return 0
