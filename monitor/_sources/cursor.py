"""Reads one growing file, and knows how far it has come."""

import gzip
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from monitor._base.clock import Clock
from monitor._data.schema import FieldMap
from monitor._read.files.json_text import is_json
from monitor._read.files.opening import GZIP, PARQUET
from monitor._read.formats.deliveries import Delivery
from monitor._sources.framing import Framer

BLOCK_BYTES = 1 << 19
# This much of a file's start tells it from another that has taken over its inode.
_HEAD_BYTES = 1024
_TAIL_BYTES = 256
QUIET_SECONDS = 2


class Rewritten(Exception):
    """The file no longer holds what was read from it."""


class Cursor:
    _offset: int
    _head: tuple[int, int]
    _tail: tuple[int, int, int]
    """Where the last bytes that were read end, how many they are, and their checksum."""
    modified: int | None
    size: int
    """The file's size when it was last read to its end, or -1 if there is more to read."""

    def __init__(
        self, path: Path, inode: int, fields: FieldMap, clock: Clock, position: Any = None
    ) -> None:
        self._clock = clock
        self.path = path
        self._inode = inode
        self._fields = fields
        self._raw: IO[bytes] | None = None
        self._file: Any = None
        self._start(position)
        self.last_read = self._clock.elapsed()

    def _start(self, position: Any) -> None:
        offset, head, header, size, *newer_fields = position or (0, (0, 0), None, -1)
        self._offset = offset
        self._head = head
        self.size = size
        self.modified, self._tail = newer_fields or (None, (0, 0, 0))  # older states lack them
        self._framer = Framer(self._fields, header)

    def position(self) -> Any:
        unread = self._framer.unread
        start = (self._offset - unread, self._head, self._framer.header)
        return *start, -1 if unread else self.size, self.modified, self._tail

    def restart(self) -> None:
        self._start(None)
        self.close()

    def is_copied_in(self, path: str) -> bool:
        """Whether that file, which may be compressed, starts as this one did."""
        with suppress(OSError, EOFError, zlib.error), Path(path).open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP) else raw
            return self._head[0] > 0 and zlib.crc32(file.read(self._head[0])) == self._head[1]
        return False

    @property
    def is_open(self) -> bool:
        return self._raw is not None

    def skip_to_end(self) -> None:
        """Moves to the end, reading only as much as shows the header."""
        self.read()
        if self._raw is self._file and self._raw is not None:
            start = self._raw.seek(max(self._raw.seek(0, os.SEEK_END) - BLOCK_BYTES, 0))
            self._offset = start + self._raw.read().rfind(b"\n") + 1
            self._framer = Framer(self._fields, self._framer.header)
        else:
            while self.read() is not None:
                pass
        self.close()

    def read(self, most: int = BLOCK_BYTES) -> list[Delivery] | None:
        """The next records, or None at the end of the file."""
        if (raw := self._raw or self._open()) is None:
            return None
        status = os.fstat(raw.fileno())
        handle = raw.fileno()
        size = status.st_size
        head = _read_at(handle, _HEAD_BYTES, 0)
        is_plain = raw is self._file
        end, length, checksum = self._tail
        if is_plain and (
            size < self._offset or zlib.crc32(_read_at(handle, length, end - length)) != checksum
        ):
            raise Rewritten
        if zlib.crc32(head[: self._head[0]]) != self._head[1] and (
            is_plain or not self.is_copied_in(str(self.path))
        ):
            raise Rewritten
        if head.startswith(PARQUET):
            raise OSError(0, "it is Parquet, which only `replay` reads")
        if is_plain or not self._head[0]:
            self._head = (len(head), zlib.crc32(head))
        self.modified = status.st_mtime_ns
        try:
            if self._file.tell() != self._offset:
                self._file.seek(self._offset)
            data = self._file.read1(most)
        except (EOFError, zlib.error, gzip.BadGzipFile):  # it is still being compressed
            self.size = size
            self.close()
            return None
        if data:
            self._offset += len(data)
            self.last_read = self._clock.elapsed()
            self.size = -1
            tail = data[-_TAIL_BYTES:]
            self._tail = (self._offset, len(tail), zlib.crc32(tail))
            return self._framer.feed(data)
        self.size = size
        held = self._framer.held
        if held and self.is_quiet and (held.endswith(b"\n") or (b"}" in held and is_json(held))):
            return self.finish()
        return None

    @property
    def is_quiet(self) -> bool:
        return self._clock.elapsed() - self.last_read > QUIET_SECONDS

    @property
    def is_unfinished(self) -> bool:
        return self._framer.unread > 0

    def finish(self) -> list[Delivery]:
        """Gives the last line, which has no line end."""
        return self._framer.finish()

    def _open(self) -> IO[bytes] | None:
        """Opens the file, or gives None if its name has passed to another. A scan will find it."""
        self._raw = self.path.open("rb")
        self._file = self._raw
        if os.fstat(self._raw.fileno()).st_ino != self._inode:
            self.close()
        elif _read_at(self._raw.fileno(), 2, 0) == GZIP:
            self._file = gzip.GzipFile(fileobj=self._raw)
        return self._raw

    def close(self) -> None:
        if self._raw:
            self._raw.close()
        self._raw = None


def _read_at(handle: int, length: int, offset: int) -> bytes:
    """Past any buffer, and without moving the file's position. Windows has no ``pread``."""
    position = os.lseek(handle, 0, os.SEEK_CUR)
    os.lseek(handle, offset, os.SEEK_SET)
    data = os.read(handle, length)
    os.lseek(handle, position, os.SEEK_SET)
    return data
