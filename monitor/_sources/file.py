"""Files that a logger appends to, rotates, or keeps adding to a folder."""

import glob
import os
import time
from contextlib import suppress
from logging import WARNING
from pathlib import Path
from stat import S_ISREG
from typing import Any

from monitor._config.sources import FileSource
from monitor._decode.columns import FieldMap
from monitor._logs import log
from monitor._sources.base import Delivery, Source
from monitor._sources.cursor import Cursor

_SCAN_SECONDS = 0.2
_MOST_OPEN = 32


class FollowedFiles(Source):
    """A file is known by its inode, so one that is renamed is neither lost nor read twice."""

    def __init__(self, stream: str, config: FileSource, fields: FieldMap) -> None:
        self._stream, self._config, self._fields = stream, config, fields
        self._cursors: dict[int, Cursor] = {}
        self._problem = ""
        self.resume(None)

    def resume(self, position: Any) -> None:
        self.close()
        known = (position or {}).items()
        self._cursors = {
            i: Cursor(Path(os.fsdecode(path)), self._fields, at) for i, (path, at) in known
        }
        self._skips = position is None and self._config.start == "end"
        self._due: list[int] = []
        self._gone: set[int] = set()
        self._next_scan = 0.0

    def position(self) -> Any:
        if self._skips:
            return None
        return {inode: (os.fsencode(c.path), c.position()) for inode, c in self._cursors.items()}

    def poll(self) -> list[Delivery]:
        if not self._due and time.monotonic() >= self._next_scan:
            self._scan()
        while self._due:
            cursor = self._cursors[inode := self._due[0]]
            try:
                if (found := cursor.read()) is not None:
                    if found:
                        return found
                    continue
            except OSError as error:
                self._report(f"{cursor.path} cannot be read: {error.strerror}")
                cursor.close()
            self._due.pop(0)
            if inode in self._gone and cursor.is_quiet:
                self._cursors.pop(inode).close()
                if last := cursor.finish():
                    return last
            elif inode not in self._gone and len(self._cursors) > _MOST_OPEN:
                cursor.close()
        return []

    def _scan(self) -> None:
        started, path = time.monotonic(), self._config.path
        names = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        files = _by_inode(names)
        if files:
            self.connected = True
        else:
            self._report(f"waiting for a file at {path}")
        self._gone = self._cursors.keys() - files.keys()
        for inode in list(self._gone):
            if not (cursor := self._cursors[inode]).is_open:  # it was rotated while we were down
                beside = _by_inode(glob.glob(glob.escape(str(cursor.path.parent)) + "/*"))  # noqa: PTH207
                if inode in beside:
                    cursor.path = Path(beside[inode][0])
                else:
                    del self._cursors[inode]
                    self._gone.remove(inode)
        self._due = [inode for inode in self._cursors if inode in self._gone]
        for inode, (name, status) in sorted(
            files.items(), key=lambda f: (f[1][1].st_mtime, f[1][0])
        ):
            if inode not in self._cursors:
                self._cursors[inode] = Cursor(Path(name), self._fields)
                if self._skips:
                    with suppress(OSError):
                        self._cursors[inode].skip_to_end()
            cursor = self._cursors[inode]
            cursor.path = Path(name)
            few = len(files) <= _MOST_OPEN  # a file can be rewritten at the same size
            if few or status.st_size != cursor.size or cursor.is_unfinished:
                self._due.append(inode)
        self._skips = False
        self._next_scan = started + max(_SCAN_SECONDS, 20 * (time.monotonic() - started))

    def _report(self, problem: str) -> None:
        if self.connected and problem != self._problem:
            log(WARNING, "source_down", problem, stream=self._stream)
        self.connected, self._problem = False, problem

    def close(self) -> None:
        for cursor in self._cursors.values():
            cursor.close()


def _by_inode(names: list[str]) -> dict[int, tuple[str, os.stat_result]]:
    found = {}
    for name in names:
        with suppress(OSError):
            if S_ISREG((status := os.stat(name)).st_mode):  # noqa: PTH116
                found[status.st_ino] = (name, status)
    return found
