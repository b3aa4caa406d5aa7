"""A state file's parts and tables, as plain values."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlquantify.typing import Array, Floats, Ints
from monitor._store import codec

Plain = dict[str, Any]


def read_part(db: sqlite3.Connection, name: str) -> Plain:
    """It is empty if there is none of that name."""
    row = db.execute("select value from parts where name = ?", [name]).fetchone()
    return codec.decode(row[0]) if row else {}


def write_part(db: sqlite3.Connection, name: str, part: Plain) -> None:
    if part:
        db.execute("replace into parts values (?, ?)", (name, codec.encode(part)))


def read_table(db: sqlite3.Connection, name: str) -> dict[int, Any]:
    query = "select position, value from tallies where name = ? order by position"
    return {position: codec.decode(blob) for position, blob in db.execute(query, [name])}


def write_table(db: sqlite3.Connection, name: str, table: Mapping[int, Any]) -> None:
    rows = ((name, position, codec.encode(value)) for position, value in table.items())
    db.executemany("replace into tallies values (?, ?, ?)", rows)


def basis_of(identity: Plain) -> tuple[tuple[str, ...], bool, str | None]:
    """The classes in an identity of version 3, whether they are labels, and what they weigh by."""
    siblings = identity.get("siblings")
    return tuple(siblings or identity.get("classes", ())), bool(siblings), identity.get("weight_by")


def sums_of(cells: Sequence[Any] | None, slots: Ints, width: int) -> Floats:
    """Some slots' sums from a table's entry, with zeros for those that it lacks."""
    sums = np.zeros((len(slots), width))
    if cells:
        sums[np.isin(slots, cells[0])] = cells[1][np.isin(cells[0], slots)]
    return sums


_RECORD = "generation pane weight pred proba features segment ts amount version expected".split()  # noqa: SIM905
_DEFAULTS = {"ts": 0, "amount": 1.0, "version": "", "expected": []}


def record_of(values: Sequence[Any]) -> Plain:
    """A record as versions 2 and 3 stored it while it waited for a label."""
    return _DEFAULTS | dict(zip(_RECORD, values, strict=False))


def block_of(records: Sequence[Plain], identity: Plain) -> Plain:
    """Such records as the columns of a block of version 3."""

    def column(name: str) -> Array:
        return np.array([record[name] for record in records])

    def matrix(name: str, width: int) -> Array | None:
        vectors = [record[name] for record in records]
        if not (width and any(vectors)):
            return None
        return np.array([x if len(x) == width else [np.nan] * width for x in vectors], dtype=float)

    k = len(identity.get("siblings") or identity["classes"])
    segments = [tuple(record["segment"]) for record in records]
    keys = {key: code for code, key in enumerate(dict.fromkeys(segments))}
    return {
        "generation": records[0]["generation"],
        "fields": identity["segment_by"],
        "versions": [record["version"] for record in records],
        "keys": list(keys),
        "codes": np.array([keys[key] for key in segments]),
        **{name: column(name) for name in ("ts", "pane", "pred")},
        "weight": column("weight").astype(float),
        "amount": column("amount") if identity.get("weight_by") else None,
        "proba": matrix("proba", k),
        "features": matrix("features", len(identity["features"])),
        "expected": matrix("expected", k),
    }
