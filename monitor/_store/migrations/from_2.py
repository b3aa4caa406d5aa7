"""From version 2 to version 3, in which labels are rows.

Version 2 kept sums of all labels, and the newest labelled records beside them. Where those records
are all that a sum has, they take its place. Otherwise the sum stays in place of them.
The periods need the stream's settings, so ``periods_of_2`` takes them up from here.
"""

import sqlite3
from itertools import groupby, islice
from typing import Any

import numpy as np

from monitor._store import codec
from monitor._store.migrations.plain import Plain, block_of, read_part, record_of
from monitor._store.migrations.sums_of_2 import sums_of_sample

_STREAM = "daemon.stream"
_LABELS = f"{_STREAM}.engine.labels"
_NO_PANE = -(1 << 63)


def migrate(db: sqlite3.Connection) -> None:
    _make_room_for_reviewers(db)
    db.execute(
        "create table held (seq integer primary key, earliest integer, rows integer, parcel blob)"
    )
    db.execute("create table outbox (seq integer primary key autoincrement, documents blob)")
    db.execute("create table label_rows (first integer primary key, block blob)")
    rows = [
        record_of(codec.decode(record))
        | {"id": id_, "time": time, "label": label}
        | ({} if weight is None else {"weight": weight})
        for id_, time, record, label, weight in db.execute(
            "select id, time, record, label, weight from labelled order by seq"
        )
    ]
    db.execute("drop table labelled")
    identity = read_part(db, f"{_STREAM}.identity")
    if not identity:
        return
    generation = read_part(db, f"{_STREAM}.counters").get("resets", 0)
    counted = [x for x in rows if x["generation"] == generation and x["weight"] * x["amount"] > 0]
    if not _convert_sums(db, counted):
        for row in rows:
            row["pane"] = _NO_PANE
    keys = read_part(db, f"{_STREAM}.engine.slots").get("keys", {})
    slots = {tuple(key): slot for slot, key in keys.items()}
    first = 0
    for _, together in groupby(rows, lambda row: row["generation"]):
        while part := list(islice(together, 1024)):
            block = codec.encode(_block(part, identity, slots))
            db.execute("insert into label_rows values (?, ?)", (first, block))
            first += len(part)
    db.execute(
        "update tallies set name = 'version-2' || substr(name, ?) where name like ?",
        (len(f"{_STREAM}.engine") + 1, f"{_STREAM}.engine.periods.%"),
    )


def _make_room_for_reviewers(db: sqlite3.Connection) -> None:
    early = db.execute("select seq, id, time, label, weight from waiting").fetchall()
    for statement in (
        "drop table waiting",
        "create table waiting (seq integer primary key, id text unique, time integer, sheet blob)",
        "create table annotations (seq integer primary key, key text unique, time integer, "
        "id text, reviewer text, answer integer, updated text)",
        "create index annotations_by_id on annotations (id)",
        "alter table review add column carried blob",
        "alter table review add column is_open integer default 1",
        "alter table review add column is_undrawn integer default 0",
        "alter table review add column owed text",
        "alter table review add column gold_chance real default 1",
        "create index review_undrawn on review (seq) where is_undrawn",
    ):
        db.execute(statement)
    rows = ((*row[:3], codec.encode([{"": row[3]}, row[4]])) for row in early)
    db.executemany("insert into waiting values (?, ?, ?, ?)", rows)


def _convert_sums(db: sqlite3.Connection, rows: list[dict[str, Any]]) -> bool:
    """Convert the windows' sums, and say whether the rows have taken their place."""
    query = "delete from tallies where name in (?, ?) returning name, position, value"
    tables = {f"{_LABELS}.panes": "folded.panes", f"{_LABELS}.periods": "folded.past"}
    old = [
        (name, at, *codec.decode(value))
        for name, at, value in db.execute(query, [*tables]).fetchall()
    ]
    labels = sum(sums[0, 0] for _, _, slots, sums in old if slots[0] == 0)
    is_whole = round(labels) == len(rows)
    amount = float(np.mean([row["amount"] for row in rows])) if rows else 1.0
    for name, position, slots, sums in old:
        new = sums_of_sample(sums, amount)
        converted = {} if is_whole else {tables[name]: new.rows}
        if name.endswith(
            "periods"
        ):  # the estimates' distance from the mean score, and its variance
            k = (sums.shape[1] - 5) // 6
            records, gaps, variances = np.split(sums[:, -1 - 2 * k :], [1, 1 + k], axis=1)
            scores = records * new.once.score / np.maximum(new.once.total, 1e-100)
            converted["noted"] = np.hstack([records, scores, scores + gaps, variances]) * (
                new.labels > 0.5
            )
        for table, values in converted.items():
            row = (f"{_LABELS}.{table}", position, codec.encode((slots, values)))
            db.execute("insert into tallies values (?, ?, ?)", row)
    return is_whole


def _block(rows: list[Plain], identity: Plain, slots: dict[tuple[str, ...], int]) -> Plain:
    return block_of(rows, identity) | {
        "ids": [row["id"] for row in rows],
        "times": np.array([row["time"] for row in rows]),
        "slot": np.array([slots.get(tuple(row["segment"]), 1) for row in rows]),
        "label": np.array([row["label"] for row in rows]),
    }
