"""Reads the engines that a state of version 3 has for each problem, and joins their rows."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints
from monitor._store.migrations.plain import Plain, read_part, read_table, write_part, write_table

STREAM = "daemon.stream"
_NUMBER = re.compile(r"(?<=[0-9a-f]{16})\.\d+(?=-|$)")
"""What follows the fingerprint in the name of one label's model."""
_PROBLEM = "\0"
"""In a name, it stands for each problem's number."""


class OldEngines:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        first = read_part(db, f"{STREAM}.identity")
        self.is_multi_label = bool(first.get("siblings"))
        self.classes = tuple(first.get("siblings") or first["classes"])
        self.names = self.classes if self.is_multi_label else ("",)
        self.count = len(self.names)
        self.is_time: bool = first["window"][0]
        self._paths = [STREAM, *(f"{STREAM}.others.{name}" for name in self.names[1:])]
        self.identities = [read_part(db, f"{path}.identity") for path in self._paths]

    def row(self, slot: Any, problem: int) -> Any:
        return slot * self.count + problem

    @staticmethod
    def whole(name: str) -> str:
        """The name of the stream's model, from that of a problem's."""
        return _NUMBER.sub("", name)

    def template(self, key: str) -> str:
        """What names each problem's model, from the first problem's key."""
        return _NUMBER.sub(f".{_PROBLEM}", key, count=1) if self.is_multi_label else key

    def _names(self, name: str) -> list[str]:
        return [f"{x}.engine.{name.replace(_PROBLEM, str(i))}" for i, x in enumerate(self._paths)]

    def parts(self, name: str) -> list[Plain]:
        return [read_part(self.db, each) for each in self._names(name)]

    def tables(self, name: str) -> list[dict[int, Any]]:
        return [read_table(self.db, each) for each in self._names(name)]

    def rename_table(self, source: str, target: str) -> None:
        self.db.execute("update tallies set name = ? where name = ?", (target, source))

    def join_parts(self, source: str, target: str, **others: Any) -> None:
        """Join the arrays by slot. A problem that lacks the part gets zeros."""
        parts = self.parts(source)
        joined = next(filter(None, parts), {})
        for key, value in joined.items():
            if isinstance(value, np.ndarray):
                joined[key] = by_row([part.get(key, np.zeros_like(value)) for part in parts])
        write_part(self.db, target, joined and joined | others)

    def join_tables(
        self,
        source: str,
        target: str,
        columns: Callable[[int, Floats], Floats] = lambda _, sums: sums,
        slots: Callable[[int, Ints], Ints] = lambda _, slots: slots,
        bucket: Callable[[int], int] = int,
    ) -> None:
        """Join tables of sums. The functions give a problem's new columns, slots and buckets."""
        if not self.is_multi_label:
            self.rename_table(self._names(source)[0], target)
            return
        pieces = defaultdict[int, list[Piece]](list)
        for problem, table in enumerate(self.tables(source)):
            for position, (of_slots, sums, *kept) in table.items():
                new = columns(problem, _widened(sums, *kept))
                pieces[bucket(position)].append((problem, slots(problem, of_slots), new))
        write_table(self.db, target, {at: self.cells(each) for at, each in sorted(pieces.items())})

    def cells(self, pieces: Sequence["Piece"]) -> tuple[Ints, Floats]:
        """The rows and the sums of some problems' sums. Those in the slot -1 are left out."""
        every = np.unique(np.concatenate([slots for _, slots, _ in pieces]))
        every = every[every >= 0]
        joined = np.zeros((len(every), self.count, pieces[0][2].shape[1]))
        for problem, slots, sums in pieces:
            np.add.at(
                joined[:, problem], np.searchsorted(every, slots[slots >= 0]), sums[slots >= 0]
            )
        rows = self.row(every[:, None], 0) + np.arange(self.count)
        return rows.ravel(), joined.reshape(rows.size, -1)


Piece = tuple[int, Ints, Floats]
"""A problem, some slots, and their sums."""


def by_row(of_problems: Sequence[Array]) -> Array:
    return np.stack(of_problems, axis=1).reshape(-1, *of_problems[0].shape[1:])


def moved_blocks(sums: Floats, before: Mapping[str, int], after: Mapping[str, int]) -> Floats:
    """A count and some named blocks of columns, among other or wider blocks."""
    starts = dict(zip(after, accumulate(after.values(), initial=1), strict=False))
    moved = np.zeros((len(sums), 1 + sum(after.values())))
    moved[:, 0] = sums[:, 0]
    at = 1
    for name, width in before.items():
        moved[:, starts[name] : starts[name] + width] = sums[:, at : at + width]
        at += width
    return moved


def _widened(sums: Floats, kept: Bools | None = None) -> Floats:
    if kept is None:
        return sums
    wide = np.zeros((len(sums), len(kept)))
    wide[:, kept] = sums
    return wide
