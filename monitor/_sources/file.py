"""Files that a logger appends to, rotates, or keeps adding to a folder."""

import glob
import os
import re
import time
from collections import deque
from collections.abc import Collection, Container, Iterator, Mapping
from contextlib import suppress
from functools import cache
from logging import WARNING
from pathlib import Path
from stat import S_ISREG
from typing import Any

from monitor._base.clock import SECOND, Clock
from monitor._base.logs import log
from monitor._config.sources import FileSource
from monitor._data.schema import FieldMap
from monitor._read.formats.deliveries import Delivery
from monitor._sources.base import Source
from monitor._sources.cursor import BLOCK_BYTES, QUIET_SECONDS, Cursor, Rewritten

_SCAN_SECONDS = 0.2
_MOST_OPEN = 32
_MOST_ABSENT = 200
_ROTATION_SECONDS = 30
"""A logger goes on writing to a renamed file until it is told to open the new one."""
_DELIVERIES_PER_POLL = 1000
_FIRST_BYTES = 4096


Files = dict[int, tuple[str, os.stat_result]]


class FollowedFiles(Source):
    """Follows files by their inodes, so that one that is renamed is neither lost nor read twice.

    With time windows each is a partition. Every one gives a few records before any is read on,
    which shows where it stands in time.
    """

    pause = _SCAN_SECONDS

    def __init__(
        self,
        stream: str,
        config: FileSource,
        fields: FieldMap,
        clock: Clock,
        is_timed: bool = False,
    ) -> None:
        self._stream = stream
        self._clock = clock
        self._config = config
        self._fields = fields
        self._is_timed = is_timed
        self._cursors: dict[int, Cursor] = {}
        self.resume(None, {})

    def resume(self, position: Any, blocks: Mapping[int, Any]) -> None:
        self.close()
        known = (position or {}).items()
        self._cursors = {
            i: Cursor(Path(os.fsdecode(path)), i, self._fields, self._clock, at)
            for i, (path, at) in known
        }
        self._skips_to_end = position is None and self._config.start == "end"
        self._due: dict[int, None] = {}
        """The files to read, oldest first."""
        self._unsampled: deque[int] = deque()
        self._held_back: set[str] = set()
        self._awaited: dict[str, float] = {}
        """Until when event time waits for each file that has lately been written to."""
        self._gone: dict[int, float] = {}
        """When each file left the pattern."""
        self._absent: dict[int, Cursor] = {}
        """Files that are out of sight. They may come back, and must not be read again."""
        self._next_scan = 0.0

    def position(self) -> Any:
        if self._skips_to_end:
            return None
        known = (self._absent | self._cursors).items()
        return {inode: (os.fsencode(c.path), c.position()) for inode, c in known}

    @property
    def is_caught_up(self) -> bool:
        return self.connected and not self._due

    def active(self) -> Collection[str]:
        now = self._clock.now() / SECOND
        self._awaited = {name: until for name, until in self._awaited.items() if until > now}
        return {*map(str, self._due), *self._awaited} if self._is_timed else ()

    def counted(self, partitions: Collection[str]) -> None:
        for name in partitions:
            if (cursor := self._cursors.get(int(name))) and int(name) not in self._gone:
                written = min((cursor.modified or 0) / 1e9, self._clock.now() / SECOND)
                self._awaited[name] = written + self._config.partition_idle / SECOND

    def hold_back(self, partitions: Collection[str]) -> None:
        self._held_back = set(partitions)

    def poll(self) -> list[Delivery]:
        if self._clock.elapsed() >= self._next_scan and (self._is_timed or not self._due):
            self._scan()
        deliveries = list[Delivery]()
        size = 0
        # Each commit stores every file's position, so with very many files it must take more.
        blocks = max(len(self._cursors) // (10 * _DELIVERIES_PER_POLL), 1)
        for inode, most in self._turns():
            while inode in self._due and size < blocks * BLOCK_BYTES:
                more = self._read(inode, most)
                deliveries += more
                size += sum(len(delivery.body) for delivery in more)
                if more and most == _FIRST_BYTES:
                    break
            if size >= blocks * BLOCK_BYTES or len(deliveries) >= blocks * _DELIVERIES_PER_POLL:
                break
        return deliveries

    def drain(self) -> Iterator[list[Delivery]]:
        """Gives all that there is, with any unended last line once its file has been quiet."""
        yield from super().drain()
        if any(cursor.is_unfinished for cursor in self._cursors.values()):
            time.sleep(QUIET_SECONDS)
            self._next_scan = 0.0
            yield from super().drain()

    def _turns(self) -> Iterator[tuple[int, int]]:
        while self._unsampled:
            yield self._unsampled.popleft(), _FIRST_BYTES
        for inode in [inode for inode in self._due if str(inode) not in self._held_back]:
            if self._is_timed and inode in self._due:  # the others' turn comes first next time
                self._due[inode] = self._due.pop(inode)
            yield inode, BLOCK_BYTES

    def _read(self, inode: int, most: int) -> list[Delivery]:
        cursor = self._cursors[inode]
        deliveries = None
        try:
            deliveries = cursor.read(most)
        except Rewritten:
            self._find_rotated(cursor, cursor.path, is_lost=True)
            cursor.restart()
            return []
        except OSError as error:
            self._report(f"{cursor.path} cannot be read: {error.strerror}")
            cursor.close()
        if deliveries is None:
            del self._due[inode]
            left = self._gone.get(inode, self._clock.elapsed())
            is_long_gone = self._clock.elapsed() - left > _ROTATION_SECONDS
            if cursor.is_open and cursor.is_quiet and is_long_gone:
                cursor.close()
                self._absent[inode] = self._cursors.pop(inode)
                deliveries = cursor.finish()
        is_done_for_now = not deliveries or most == _FIRST_BYTES
        if is_done_for_now and inode not in self._gone and len(self._cursors) > _MOST_OPEN:
            cursor.close()
        for delivery in deliveries or ():
            delivery.partition = str(inode) if self._is_timed else None
        return deliveries or []

    def _scan(self) -> None:
        started = self._clock.elapsed()
        files = matching(self._config.path)
        if files:
            self.connected = True
        else:
            self._report(f"waiting for a file at {self._config.path}")
        self._track_departures(files, started)
        due = sorted((inode for inode in self._cursors if inode in self._gone), key=self._age)
        oldest_first = sorted(files.items(), key=lambda f: (f[1][1].st_mtime, f[1][0]))
        for inode, (name, status) in oldest_first:
            if inode not in self._cursors:
                self._cursors[inode] = Cursor(Path(name), inode, self._fields, self._clock)
                if self._skips_to_end:
                    with suppress(OSError):
                        self._cursors[inode].skip_to_end()
            cursor = self._cursors[inode]
            if str(cursor.path) != name:
                cursor.path = Path(name)
            is_same = (status.st_size, status.st_mtime_ns) == (cursor.size, cursor.modified)
            if len(files) <= _MOST_OPEN or not is_same or cursor.is_unfinished:
                due.append(inode)
        if self._is_timed and len(due) > 1:
            self._unsampled += [inode for inode in due if inode not in self._due]
        self._due = {inode: None for inode in (*self._due, *due) if inode in self._cursors}
        self._skips_to_end = False
        self._next_scan = started + max(_SCAN_SECONDS, 20 * (self._clock.elapsed() - started))

    def _age(self, inode: int) -> int:
        return self._cursors[inode].modified or 0

    def _track_departures(self, files: Files, now: float) -> None:
        self._cursors |= {i: self._absent.pop(i) for i in self._absent.keys() & files}
        left = self._cursors.keys() - files - self._gone.keys()
        self._gone = {i: self._gone.get(i, now) for i in self._cursors.keys() - files}
        folders = cache(lambda folder: _by_inode(list(map(str, folder.glob("*")))))
        names = {name for name, _ in files.values()}
        to_trace = [i for i in self._gone if i in left or not self._cursors[i].is_open]
        for inode in to_trace:
            cursor = self._cursors[inode]
            before = cursor.path
            if renamed := folders(before.parent).get(inode):
                cursor.path = Path(renamed[0])
            is_lost = not (renamed or cursor.is_open)
            if inode in left and str(before) in names:
                self._find_rotated(cursor, before, is_lost, files)
            elif is_lost and files and cursor.size < 0:
                self._report_gap(before)
            if is_lost:
                del self._gone[inode]
                self._absent[inode] = self._cursors.pop(inode)
        if files:  # with none at all, their volume may only be missing for now
            self._absent = dict(list(self._absent.items())[-_MOST_ABSENT:])

    def _find_rotated(
        self, cursor: Cursor, path: Path, is_lost: bool, matched: Container[int] = ()
    ) -> None:
        """Takes up the files that have had this name since the cursor last looked. If what it was
        reading ``is_lost``, one of them may be a copy of that."""
        stem = re.escape(path.stem)
        suffix = re.escape(path.suffix)
        number = r"[._-]\d[\w.:-]*"
        rotated = re.compile(rf"{stem}({suffix}({number}|\.old|\.gz)|{number}{suffix}(\.gz)?)")
        names = [str(other) for other in path.parent.glob("*") if rotated.fullmatch(other.name)]
        siblings = _by_inode(names)
        gone = [
            c
            for i, c in (self._absent | self._cursors).items()
            if i not in siblings and (i in self._absent or i in self._gone) and c is not cursor
        ]
        for inode, (name, status) in sorted(siblings.items(), key=lambda f: f[1][1].st_mtime_ns):
            if inode in self._cursors or inode in self._absent or cursor.modified is None:
                continue
            if is_lost and cursor.is_copied_in(name):
                position = cursor.position()
                is_lost = False
            elif (
                inode in matched
                or status.st_mtime_ns < cursor.modified
                or any(c.is_copied_in(name) for c in gone)
            ):
                continue
            else:
                position = None
            self._cursors[inode] = Cursor(Path(name), inode, self._fields, self._clock, position)
            self._cursors[inode].modified = status.st_mtime_ns
            self._gone[inode] = self._clock.elapsed()
            self._due = {inode: None} | self._due
        if is_lost:
            self._report_gap(path)

    def _report_gap(self, path: Path) -> None:
        self.gaps += 1
        message = (
            f"{path} was rewritten or removed; whatever was added to it after the last look is lost"
        )
        log(WARNING, "source_gap", message, stream=self._stream)

    def _report(self, problem: str) -> None:
        if self.connected and problem != self.problem:
            log(WARNING, "source_down", problem, stream=self._stream)
        self.connected = False
        self.problem = problem

    def close(self) -> None:
        for cursor in self._cursors.values():
            cursor.close()


def matching(path: Path) -> Files:
    pattern = f"{glob.escape(str(path))}/*" if path.is_dir() else str(path)
    return _by_inode([pattern]) or _by_inode(glob.glob(pattern, recursive=True))  # noqa: PTH207


def _by_inode(names: list[str]) -> Files:
    files = {}
    for name in names:
        with suppress(OSError):
            if S_ISREG((status := os.stat(name)).st_mode):  # noqa: PTH116
                files[status.st_ino] = (name, status)
    return files
