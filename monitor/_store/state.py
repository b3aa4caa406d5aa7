"""Saves a tree of states, and fills one again.

Each ``State`` is a row of ``parts``, under its path in the tree. Each entry of a ``Shelf`` is a row
of ``tallies``, so that a commit writes only the panes that have changed.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, get_origin, get_type_hints

import msgspec
import numpy as np
from msgspec import Raw

from monitor._base.state import Parts, State
from monitor._engine.tally.cells import Cells, Shelf
from monitor._store import codec


class _Node(NamedTuple):
    path: str
    state: State
    values: list[str]
    """The fields that are neither smaller parts nor tables."""
    stepwise: bool


def _nodes(path: str, state: State | Parts, stepwise: bool = False) -> Iterator[_Node]:
    members = state if isinstance(state, Parts) else msgspec.structs.asdict(state)
    if isinstance(state, State):
        values = [n for n, v in members.items() if not isinstance(v, State | Parts | Shelf)]
        yield _Node(path, state, values, stepwise := stepwise or state.stepwise)
    for name, member in members.items():
        if isinstance(member, State | Parts):
            yield from _nodes(f"{path}.{name}", member, stepwise)


def _tables(nodes: Iterable[_Node]) -> Iterator[tuple[str, Shelf[Any]]]:
    for path, state, *_ in nodes:
        members = msgspec.structs.asdict(state).items()
        yield from ((f"{path}.{name}", v) for name, v in members if isinstance(v, Shelf))


@cache
def _types(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind).items()
    return {name: dict[str, int] if get_origin(t) is Counter else t for name, t in hints}


def _encoded(item: Any) -> bytes:
    return codec.encode(tuple(vars(item).values()) if isinstance(item, Cells) else item)


def _decoded(blob: bytes, kind: Any) -> Any:
    return Cells(*codec.decode(blob)) if kind is Cells else codec.decode(blob, kind)


class Store:
    """Its caller begins and commits the transactions."""

    def __init__(self, db: sqlite3.Connection, name: str, root: State) -> None:
        self.db = db
        self._nodes = {id(node.state): node for node in _nodes(name, root)}
        self._tables = dict(_tables(self._nodes.values()))
        self._written: dict[str, bytes] = {}

    def stored(self, part: State) -> dict[str, Any]:
        """A part's own values as they were saved. It is empty if they never were."""
        path, _, names, _ = self._nodes[id(part)]
        row = self.db.execute("select value from parts where name = ?", [path]).fetchone()
        found = codec.decode(row[0], dict[str, Raw]) if row else {}
        types = _types(type(part))
        return {name: codec.typed(found[name], types[name]) for name in names if name in found}

    def fill(self, part: State, but: Sequence[State] = ()) -> None:
        """Restores a part in place. Arrays with a row for each slot may have grown since."""
        nodes = [node for node in _nodes(self._nodes[id(part)].path, part) if node.state not in but]
        for node in nodes:
            for name, value in self.stored(node.state).items():
                if isinstance(current := getattr(node.state, name), np.ndarray):
                    current[: len(value)] = value
                elif isinstance(current, Counter):
                    current.update(value)
                else:
                    setattr(node.state, name, value)
        query = "select position, value from tallies where name = ? order by position"
        for name, table in _tables(nodes):
            for position, value in self.db.execute(query, [name]):
                table[position] = _decoded(value, table.kind)
            table.changed = set()

    def save(self, stepped: bool = True) -> None:
        """Unless the stream has ``stepped``, the stepwise parts are known to be unchanged."""
        db = self.db
        changed = []
        if not self._written:
            db.execute("delete from parts")
            for (name,) in db.execute("select distinct name from tallies").fetchall():
                if name not in self._tables:
                    db.execute("delete from tallies where name = ?", [name])
        for path, state, names, stepwise in self._nodes.values():
            if names and (stepped or not stepwise):
                value = codec.encode({name: getattr(state, name) for name in names})
                if self._written.get(path) != value:
                    self._written[path] = value
                    changed.append((path, value))
        # An update leaves the pages that have not changed unwritten, which a replace does not.
        upsert = "on conflict do update set value = excluded.value"
        db.executemany(f"insert into parts values (?, ?) {upsert}", changed)
        for name, table in self._tables.items():
            if table.changed is None:
                db.execute("delete from tallies where name = ?", [name])
            for position in table if table.changed is None else table.changed:
                if position in table:
                    row = (name, position, _encoded(table[position]))
                    db.execute(f"insert into tallies values (?, ?, ?) {upsert}", row)
                else:
                    db.execute(
                        "delete from tallies where (name, position) = (?, ?)", (name, position)
                    )
            table.changed = set()
