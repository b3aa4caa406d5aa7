"""Saves a stream's states, and loads them again.

Each ``State`` is a row of ``parts``, under its key. Each entry of a ``TrackedDict`` is a row of
``tallies``, so that a commit writes only the panes that have changed.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, starmap
from typing import Any, TypeVar, get_origin, get_type_hints

import msgspec
import numpy as np
from msgspec import Raw

from monitor._base.running import FadingMean, FadingMoments
from monitor._base.state import State, States, TrackedDict
from monitor._data.cells import Cells
from monitor._store import codec

# An update leaves the pages that have not changed unwritten, which a replace does not.
_UPSERT = "on conflict do update set value = excluded.value"
_Loaded = TypeVar("_Loaded", bound=State)


@cache
def _stored_types(kind: type) -> dict[str, Any]:
    """The type in which each field is stored, for all but the tables."""
    types: dict[str, Any] = {}
    hints = get_type_hints(kind)
    for name in kind.__struct_fields__:  # type: ignore[attr-defined]
        origin = get_origin(hints[name]) or hints[name]
        if origin in (FadingMean, FadingMoments):
            types[name] = Any
        elif origin is Counter:
            types[name] = dict[str, int]
        elif not (isinstance(origin, type) and issubclass(origin, TrackedDict)):
            types[name] = hints[name]
    return types


def stored_fields(db: sqlite3.Connection, key: str, kind: type[State]) -> dict[str, Any]:
    """A state's fields as they were saved, but for its tables. It is empty if they never were."""
    row = db.execute("select value from parts where name = ?", [key]).fetchone()
    values = codec.decode(row[0], dict[str, Raw]) if row else {}
    types = _stored_types(kind)
    return {name: codec.typed(values[name], types[name]) for name in types if name in values}


def stored_state(db: sqlite3.Connection, key: str, kind: type[_Loaded]) -> _Loaded | None:
    """The same as a state of its own, whose tables are empty."""
    values = stored_fields(db, key, kind)
    return kind(**values) if values else None


def stored_table(db: sqlite3.Connection, name: str, kind: Any) -> Iterator[tuple[int, Any]]:
    query = "select position, value from tallies where name = ? order by position"
    for position, blob in db.execute(query, [name]):
        yield position, Cells(*codec.decode(blob)) if kind is Cells else codec.decode(blob, kind)


def _tables(key: str, state: State) -> Iterator[tuple[str, TrackedDict[Any]]]:
    members = msgspec.structs.asdict(state).items()
    return ((f"{key}.{name}", x) for name, x in members if isinstance(x, TrackedDict))


class StateStore:
    """Its caller begins and commits the transactions."""

    def __init__(self, db: sqlite3.Connection, states: States) -> None:
        self.db = db
        self._states = states
        self._tables = dict(chain.from_iterable(starmap(_tables, states.items())))
        self._written: dict[str, bytes] = {}

    def load(self, keys: Iterable[str]) -> None:
        """Fill these states in place. Arrays with a row for each slot may have grown since."""
        for key in keys:
            state = self._states[key]
            for name, value in stored_fields(self.db, key, type(state)).items():
                current = getattr(state, name)
                if isinstance(current, np.ndarray):
                    current[: len(value)] = value
                elif isinstance(current, Counter):
                    current.update(value)
                elif isinstance(current, FadingMean | FadingMoments):
                    current.resume(value)
                else:
                    setattr(state, name, value)
            for name, table in _tables(key, state):
                table.update(stored_table(self.db, name, table.kind))
                table.changed = set()

    def save(self, stepped: bool = True) -> None:
        """Write what has changed. Unless the stream has ``stepped``, no stepwise state has."""
        if not self._written:
            self._delete_others()
        changed = []
        for key, state in self._states.items():
            names = _stored_types(type(state))
            if names and (stepped or not state.stepwise):
                value = codec.encode({name: getattr(state, name) for name in names})
                if self._written.get(key) != value:
                    self._written[key] = value
                    changed.append((key, value))
        self.db.executemany(f"insert into parts values (?, ?) {_UPSERT}", changed)
        for name, table in self._tables.items():
            self._save_table(name, table)

    def _delete_others(self) -> None:
        self.db.execute("delete from parts")
        for (name,) in self.db.execute("select distinct name from tallies").fetchall():
            if name not in self._tables:
                self.db.execute("delete from tallies where name = ?", [name])

    def _save_table(self, name: str, table: TrackedDict[Any]) -> None:
        db = self.db
        if table.changed is None:
            db.execute("delete from tallies where name = ?", [name])
        for position in table if table.changed is None else table.changed:
            if position not in table:
                db.execute("delete from tallies where (name, position) = (?, ?)", (name, position))
                continue
            item = table[position]
            value = codec.encode(tuple(vars(item).values()) if isinstance(item, Cells) else item)
            db.execute(f"insert into tallies values (?, ?, ?) {_UPSERT}", (name, position, value))
        table.changed = set()
