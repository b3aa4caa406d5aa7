"""Every label as a fact, with what was known of its record."""

import sqlite3
from collections.abc import Iterable
from math import inf

from monitor._data.counters import Counters
from monitor._data.label_rows import LabelRows
from monitor._store.blocks import RowBlocks, table_of_blocks

TABLE = table_of_blocks("label_rows")


class LabelStore(RowBlocks):
    """The rows that have answers. The index of their ids is in memory, once it is needed."""

    def __init__(self, db: sqlite3.Connection, counters: Counters) -> None:
        super().__init__(db, "label_rows", counters)
        self._index: dict[str, int] | None = None

    def append(self, rows: LabelRows) -> int:
        first = super().append(rows)
        self._note(first, rows)
        return first

    def find(self, ids: Iterable[str]) -> dict[str, int]:
        """The number of each id that has a row, in order. Of two rows with one id, the first."""
        if self._index is None:
            self._index = {}
            for first, rows in self.each():
                self._note(first, rows)
        known = sorted((self._index[id_], id_) for id_ in {*ids} & self._index.keys())
        return {id_: number for number, id_ in known}

    def trim(self, most: int) -> list[LabelRows]:
        """Take out the oldest blocks, as long as ``most`` rows are left."""
        before = self.end - most
        oldest = list(self.each(before=before))
        if oldest:
            self.drop_before(before)
        for first, rows in oldest if self._index else ():
            for number, id_ in enumerate(rows.spelt_ids(), first):
                if id_ and self._index and self._index.get(id_) == number:
                    del self._index[id_]
        return [rows for _, rows in oldest]

    def clear(self) -> None:
        self.drop_before(inf)
        self._index = None

    def _note(self, first: int, rows: LabelRows) -> None:
        if self._index is not None:
            for number, id_ in enumerate(rows.spelt_ids(), first):
                if id_:
                    self._index.setdefault(id_, number)
