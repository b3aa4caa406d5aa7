"""Every label as a fact, with what was known of its record. No row is ever deleted."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import replace

from monitor._config.stream import AuditConfig
from monitor._data.counters import Counters
from monitor._data.label_rows import LabelRows
from monitor._store.blocks import RowBlocks, decoded, encoded, table_of_blocks
from monitor._store.ids import IdIndex, hashes_of

TABLES = f"""
{table_of_blocks("label_rows")}
create index label_rows_by_turn on label_rows (turn);
create table final_labels (start integer, end integer, blocks blob, primary key (start, end));
"""


class LabelStore(RowBlocks):
    """The rows that have answers."""

    def __init__(self, db: sqlite3.Connection, config: AuditConfig, counters: Counters) -> None:
        super().__init__(db, "label_rows", counters)
        self._most = max(config.max_labels, config.max_records)
        self._index: IdIndex | None = None

    def append(self, rows: LabelRows) -> int:
        first = super().append(rows)
        if self._index:
            self._index.add(first, hashes_of(rows.spelt_ids()))
            self._index.forget_before(first - self._most)
        return first

    @property
    def findable(self) -> range:
        """The numbers of the newest rows, which can be found by their ids."""
        query = "select max(first) from label_rows where first <= ?"
        (first,) = self._db.execute(query, [self.end - self._most]).fetchone()
        return range(first or 0, self.end)

    def find(self, ids: Sequence[str | None]) -> list[list[int]]:
        """The numbers of the rows with each id, oldest first."""
        if self._index is None:
            self._index = IdIndex(self._most)
            for first, rows in self.each(self.findable):
                self._index.add(first, hashes_of(rows.spelt_ids()))
        return self._index.find(ids)

    @property
    def turn(self) -> int:
        """It rises with each change to a block."""
        return self._db.execute("select max(turn) from label_rows").fetchone()[0] or 0

    def _next_turn(self) -> int:
        return self.turn + 1

    def changed_since(self, turn: int, most_blocks: int) -> tuple[list[LabelRows], int]:
        """The first blocks that have changed after a turn, and the last one's turn."""
        query = (
            "select max(turn) from (select turn from label_rows where turn > ? order by 1 limit ?)"
        )
        last = self._db.execute(query, (turn, most_blocks)).fetchone()[0] or turn
        blocks = self._where("turn > ? and turn <= ? order by first", turn, last)
        return [replace(rows, features=None) for _, rows in blocks], last

    def copy_final(self, start: int, end: int, parts: Iterable[LabelRows] | None = None) -> None:
        """Keep a final period's rows as they are, before they change for a longer period."""
        query = "select 1 from final_labels where (start, end) = (?, ?)"
        if not self._db.execute(query, (start, end)).fetchone():
            blob = encoded(self.of_period(start, end) if parts is None else parts)
            self._db.execute("insert into final_labels values (?, ?, ?)", (start, end, blob))

    def drop_final(self, start: int, end: int) -> None:
        self._db.execute("delete from final_labels where (start, end) = (?, ?)", (start, end))

    def of_period(self, start: int, end: int) -> list[LabelRows]:
        """The rows that a period's figure rests on."""
        query = "select blocks from final_labels where (start, end) = (?, ?)"
        if row := self._db.execute(query, (start, end)).fetchone():
            return decoded(row[0])
        return [replace(rows, features=None) for _, rows in self.between(start, end)]
