"""Files that a logger appends to, rotates, or keeps adding to a folder."""

import glob
import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from logging import WARNING
from pathlib import Path
from stat import S_ISREG
from typing import Any

from monitor._config.sources import FileSource
from monitor._decode.deliveries import Delivery
from monitor._logs import log
from monitor._records import FieldMap
from monitor._sources.base import Source
from monitor._sources.cursor import Cursor

_SCAN_SECONDS = 0.2
_MOST_OPEN, _MOST_ABSENT = 32, 200
_ROTATION_SECONDS = 30
"""A logger goes on writing to a renamed file until it is told to open the new one."""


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
            i: Cursor(Path(os.fsdecode(path)), i, self._fields, at) for i, (path, at) in known
        }
        self._skips = position is None and self._config.start == "end"
        self._due: list[int] = []
        self._gone: dict[int, float] = {}
        """When each file left the pattern."""
        self._absent: dict[int, Cursor] = {}
        """Files that are out of sight. They may come back, and must not be read again."""
        self._next_scan = 0.0

    def position(self) -> Any:
        if self._skips:
            return None
        known = (self._absent | self._cursors).items()
        return {inode: (os.fsencode(c.path), c.position()) for inode, c in known}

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
            left = self._gone.get(inode, time.monotonic())
            if cursor.is_open and cursor.is_quiet and time.monotonic() - left > _ROTATION_SECONDS:
                cursor.close()
                self._absent[inode] = self._cursors.pop(inode)
                if last := cursor.finish():
                    return last
            elif inode not in self._gone and len(self._cursors) > _MOST_OPEN:
                cursor.close()
        return []

    def _scan(self) -> None:
        started, path = time.monotonic(), self._config.path
        pattern = f"{glob.escape(str(path))}/*" if path.is_dir() else str(path)
        files = _by_inode([pattern]) or _by_inode(glob.glob(pattern, recursive=True))  # noqa: PTH207
        if files:
            self.connected = True
        else:
            self._report(f"waiting for a file at {path}")
        self._track_departures(files, started)
        self._due = [inode for inode in self._cursors if inode in self._gone]
        for inode, (name, status) in sorted(
            files.items(), key=lambda f: (f[1][1].st_mtime, f[1][0])
        ):
            if inode not in self._cursors:
                self._cursors[inode] = Cursor(Path(name), inode, self._fields)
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

    def _track_departures(self, files: Collection[int], now: float) -> None:
        self._cursors |= {i: self._absent.pop(i) for i in self._absent.keys() & files}
        self._gone = {i: self._gone.get(i, now) for i in self._cursors.keys() - files}
        folders = cache(lambda folder: _by_inode(list(map(str, folder.glob("*")))))
        for inode in [inode for inode in self._gone if not self._cursors[inode].is_open]:
            cursor = self._cursors[inode]
            if found := folders(cursor.path.parent).get(inode):  # rotated while we were down
                cursor.path = Path(found[0])
            else:
                del self._gone[inode]
                self._absent[inode] = self._cursors.pop(inode)
        if files:  # with none at all, their volume may only be missing for now
            self._absent = dict(list(self._absent.items())[-_MOST_ABSENT:])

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
