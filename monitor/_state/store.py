"""Saves a live stream in its database, and brings it back."""

import sqlite3
from typing import Any

import numpy as np
from msgspec import Raw

from monitor._alerts.baseline import Baselines
from monitor._engine.table import Cells
from monitor._records.batch import SegmentKey
from monitor._state import codec, parts
from monitor._state.identity import Identity

_PARTS = {
    "counters": parts.COUNTERS,
    "head": parts.HEAD,
    "step": parts.STEP,
    "baselines": parts.BASELINES,
}
_JOIN_TABLES = ("pending", "labelled", "waiting", "expired")


def read_identity(db: sqlite3.Connection) -> Identity | None:
    row = db.execute("select value from parts where name = 'identity'").fetchone()
    return row and codec.decode(row[0], Identity)


class Store:
    """Its caller begins and commits the transactions."""

    def __init__(self, db: sqlite3.Connection, live: Any) -> None:
        self._db, self._live, self._identity = db, live, Identity.of(live.plan)
        self._parts = {name: parts.Bound(part, live) for name, part in _PARTS.items()}
        self._tables = dict(parts.tables(live))
        self._revision: Any = None

    def load(self) -> list[str]:
        """Fills a new stream. Returns what has changed, if it must start afresh."""
        old, new = read_identity(self._db), self._identity
        if old is None:
            return []
        rows = self._db.execute("select name, value from parts where name in (?,?,?,?)", [*_PARTS])
        stored = {name: codec.decode(value, dict[str, Raw]) for name, value in rows}
        self._parts["counters"].load(stored["counters"])
        baselines: Baselines = self._live.stream.engine.alerts.baselines
        if changes := new.changes(old):
            self._carry(old, stored, baselines)
            for table in ("tallies", *_JOIN_TABLES * (not new.reads_records_of(old))):
                self._db.execute(f"delete from {table}")
            return changes
        for name in ("head", "step", *["baselines"] * (new.baseline == old.baseline)):
            self._parts[name].load(stored[name])
        baselines.carried |= baselines.measured & (new.primary != old.primary)
        for name, position, value in self._db.execute("select * from tallies order by position"):
            self._tables[name][position] = Cells(*codec.decode(value))
        return []

    def _carry(self, old: Identity, stored: dict[str, dict[str, Raw]], into: Baselines) -> None:
        """Baselines that were set or learnt describe the traffic, so they outlive the model."""
        new = self._identity
        if set(old.classes) != set(new.classes) or old.baseline != new.baseline:
            return
        keys = codec.typed(stored["head"]["segments"], dict[int, SegmentKey])
        centre, variance, measured, found = (
            codec.typed(stored["baselines"][name], parts.BASELINES[name][1])
            for name in (f"baselines.{x}" for x in ("centre", "variance", "measured", "waiting"))
        )
        found |= {keys[s]: (centre[s], variance[s]) for s in np.flatnonzero(measured).tolist()}
        order = [old.classes.index(name) for name in new.classes]
        for key in sorted(found, key=len)[: old.slots + 2]:
            if not key or old.segment_by == new.segment_by:
                into.waiting[key] = (found[key][0][order], found[key][1][order])

    def save_all(self) -> None:
        """From here on, ``save`` writes only what has changed."""
        self._db.execute("delete from tallies")
        for table in self._tables.values():
            table.changed = set(table)
        self._revision = None
        self.save()

    def track(self) -> None:
        """The database already has the tallies."""
        for table in self._tables.values():
            table.changed = set()

    def save(self) -> None:
        values: dict[str, Any] = {name: self._parts[name].dump() for name in ("counters", "head")}
        if self._revision is None:
            values["identity"] = self._identity
        if self._revision != self._live.revision:
            values |= {name: self._parts[name].dump() for name in ("step", "baselines")}
            self._revision = self._live.revision
        # An update leaves the pages that have not changed unwritten, which a replace does not.
        self._db.executemany(
            "insert into parts values (?, ?) on conflict do update set value = excluded.value",
            [(name, codec.encode(value)) for name, value in values.items()],
        )
        for name, table in self._tables.items():
            for position in table.changed or ():
                if cells := table.get(position):
                    self._db.execute(
                        "insert into tallies values (?, ?, ?) "
                        "on conflict do update set value = excluded.value",
                        (name, position, codec.encode((cells.slots, cells.rows))),
                    )
                else:
                    query = "delete from tallies where name = ? and position = ?"
                    self._db.execute(query, (name, position))
        self.track()
