"""Rows that ``update`` has read, but whose day it has not come to. They are kept as they came, so
that they are decoded with the settings of the run that counts them."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mlquantify.typing import Ints
from monitor._read.formats.deliveries import Delivery
from monitor._store import codec

TABLE = (
    "create table held (seq integer primary key, earliest integer, rows integer, deliveries blob);"
)


class DeliveredRows(NamedTuple):
    """Some deliveries of records."""

    deliveries: Sequence[Delivery]
    rows: Ints | None = None
    """Those of their rows that are still to be counted. None is all."""


class HeldRows:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def __len__(self) -> int:
        return int(self._db.execute("select total(rows) from held").fetchone()[0])

    def add(self, deliveries: Sequence[Delivery], rows: Ints, earliest: int) -> None:
        if len(deliveries) == 1 and (table := deliveries[0].table) is not None:
            deliveries = [replace(deliveries[0], table=table.take(rows))]
            rows = np.arange(len(rows))
        stored = [
            (x.body, x.is_table, x.is_lines, x.event, x.problem, _as_bytes(x.table))
            for x in deliveries
        ]
        values = (earliest, len(rows), codec.encode([stored, rows]))
        self._db.execute("insert into held values (null, ?, ?, ?)", values)

    def take(self, before: int) -> Iterator[DeliveredRows]:
        """The deliveries that have a row from before this time."""
        query = "select seq from held where earliest < ? order by seq"
        for seq in self._db.execute(query, [before]).fetchall():
            ((blob,),) = self._db.execute(
                "delete from held where seq = ? returning deliveries", seq
            )
            stored, rows = codec.decode(blob)
            deliveries = [
                Delivery(body, is_table, is_lines, event=event, problem=problem, table=_table(data))
                for body, is_table, is_lines, event, problem, data in stored
            ]
            yield DeliveredRows(deliveries, rows)


def _as_bytes(table: Any) -> bytes | None:
    if table is None:
        return None
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _table(data: bytes | None) -> Any:
    if data is None:
        return None
    import pyarrow as pa

    return pa.ipc.open_stream(data).read_all()
