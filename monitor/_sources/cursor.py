"""Reads one growing file, and knows how far it has come."""

import gzip
import os
import time
import zlib
from pathlib import Path
from typing import IO, Any

from monitor._decode.deliveries import Delivery
from monitor._decode.json_rows import is_json
from monitor._records import FieldMap
from monitor._sources.framing import Framer

_BLOCK_BYTES = 1 << 19
# This much of a file's start tells it from another that has taken over its inode.
_HEAD_BYTES = 1024
_QUIET_SECONDS = 2


class Cursor:
    _offset: int
    _head: tuple[int, int]
    size: int
    """Of the file, when it was last read to its end."""

    def __init__(self, path: Path, inode: int, fields: FieldMap, position: Any = None) -> None:
        self.path, self._inode, self._fields = path, inode, fields
        self._raw: IO[bytes] | None = None
        self._file: Any = None
        self._start(position)
        self.last_read = time.monotonic()

    def _start(self, position: Any) -> None:
        self._offset, self._head, header, self.size = position or (0, (0, 0), None, -1)
        self._framer = Framer(self._fields, header)

    def position(self) -> Any:
        unread = self._framer.unread
        return self._offset - unread, self._head, self._framer.header, -1 if unread else self.size

    @property
    def is_open(self) -> bool:
        return self._raw is not None

    def skip_to_end(self) -> None:
        """Reads only as much as shows the header."""
        self.read()
        if self._raw is self._file and self._raw is not None:
            start = self._raw.seek(max(self._raw.seek(0, os.SEEK_END) - _BLOCK_BYTES, 0))
            self._offset = start + self._raw.read().rfind(b"\n") + 1
            self._framer = Framer(self._fields, self._framer.header)
        else:
            while self.read() is not None:
                pass
        self.close()

    def read(self) -> list[Delivery] | None:
        """The next records, or None at the end of the file."""
        if (raw := self._raw or self._open()) is None:
            return None
        size, head = os.fstat(raw.fileno()).st_size, os.pread(raw.fileno(), _HEAD_BYTES, 0)
        shrunk = raw is self._file and size < self._offset
        if shrunk or zlib.crc32(head[: self._head[0]]) != self._head[1]:
            self._start(None)
            self.close()
            return []
        self._head = (len(head), zlib.crc32(head))
        try:
            if self._file.tell() != self._offset:
                self._file.seek(self._offset)
            data = self._file.read1(_BLOCK_BYTES)
        except (EOFError, zlib.error, gzip.BadGzipFile):  # it is still being compressed
            self.size = size
            self.close()
            return None
        if data:
            self._offset, self.last_read, self.size = self._offset + len(data), time.monotonic(), -1
            return self._framer.feed(data)
        self.size = size
        held = self._framer.held
        if held and self.is_quiet and (held.endswith(b"\n") or (b"}" in held and is_json(held))):
            return self.finish()
        return None

    @property
    def is_quiet(self) -> bool:
        return time.monotonic() - self.last_read > _QUIET_SECONDS

    @property
    def is_unfinished(self) -> bool:
        return self._framer.unread > 0

    def finish(self) -> list[Delivery]:
        """The last line, which has no line end."""
        return self._framer.finish()

    def _open(self) -> IO[bytes] | None:
        """None if the name has passed to another file. The next scan finds ours."""
        self._raw = self._file = self.path.open("rb")
        if os.fstat(self._raw.fileno()).st_ino != self._inode:
            self.close()
        elif os.pread(self._raw.fileno(), 2, 0) == b"\x1f\x8b":
            self._file = gzip.GzipFile(fileobj=self._raw)
        return self._raw

    def close(self) -> None:
        if self._raw:
            self._raw.close()
        self._raw = None
