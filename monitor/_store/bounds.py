"""Keeps a table with the columns ``seq`` and ``time`` within a size and an age."""

import sqlite3

from monitor._config.stream import AuditConfig

# Rows are deleted in this many runs for each turnover, which is far cheaper than one by one.
_SWEEPS = 64


def excess(db: sqlite3.Connection, table: str, config: AuditConfig, now: int) -> int:
    """The last row to delete, or 0 while too little is past the bounds to be worth it."""
    first = db.execute(f"select seq, time from {table} order by seq limit 1").fetchone()
    if first is None:
        return 0
    last = int(db.execute(f"select max(seq) from {table}").fetchone()[0])
    most = config.max_labels
    retention = config.retention
    if first[1] < now - retention - retention // _SWEEPS:
        query = f"select seq from {table} where time >= ? order by seq limit 1"
        (young,) = db.execute(query, [now - retention]).fetchone() or [last + 1]
        return int(max(young - 1, last - most))
    return last - most if last - first[0] >= most + most // _SWEEPS else 0
