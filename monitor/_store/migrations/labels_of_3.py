"""The tables of version 3 beside the parts. Its three forms of stored record become one."""

import sqlite3
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from monitor._store import codec
from monitor._store.migrations.plain import Plain, basis_of, block_of, record_of

_BLOCKS = (
    "(first integer primary key, rows integer, earliest integer, latest integer, turn integer, "
    "block blob)"
)
_NEW = (
    "create index label_rows_by_turn on label_rows (turn)",
    "create index waiting_by_time on waiting (time)",
    "create table final_labels (start integer, end integer, blocks blob, primary key (start, end))",
    "create table revisions (kind text, first integer, revision integer, period blob, "
    "primary key (kind, first, revision))",
)
_NEW_ANSWERS: list[Any] = [{}, None, None, 0, 1.0]
_ARRAYS = (
    "ts",
    "pane",
    "slot",
    "pred",
    "label",
    "weight",
    "amount",
    "proba",
    "features",
    "expected",
)


def migrate(db: sqlite3.Connection, identity: Plain, roles: Mapping[str, bool]) -> None:
    """``roles`` says which of today's reviewers are gold. Version 3 stored only the gold ones."""
    if gold := identity.get("gold_reviewers"):
        roles = dict.fromkeys(roles, False) | dict.fromkeys(gold, True)
    db.execute("alter table held rename column parcel to deliveries")
    db.execute("alter table label_rows rename to old_rows")
    for table in ("label_rows", "pending_rows", "review_rows"):
        db.execute(f"create table {table} {_BLOCKS}")
    for statement in _NEW:
        db.execute(statement)
    numbers: dict[str, int] = {}
    for first, blob in db.execute("select first, block from old_rows order by first"):
        block = codec.decode(blob)
        if block.get("sheets"):
            block["sheets"] = [x and _answers(x, roles) for x in block["sheets"]]
        _write(db, "label_rows", first, block, identity)
        numbers |= {id_: number for number, id_ in enumerate(block.get("ids") or (), first)}
    db.execute("drop table old_rows")
    _waiting(db, identity, roles)
    _pending(db, identity)
    _review(db, identity, numbers)
    _outbox(db)


def _answers(sheet: list[Any], roles: Mapping[str, bool]) -> list[Any]:
    """A record's answers, with the names of those who gave them as fallible reviewers."""

    def is_gold(name: str) -> bool:
        return not (name and roles) or roles.get(name, roles.get(name.partition("/")[0], False))

    sheet = [*sheet, *_NEW_ANSWERS[len(sheet) :]]
    return [*sheet, [name for name in sheet[0] if not is_gold(name)]]


def _waiting(db: sqlite3.Connection, identity: Plain, roles: Mapping[str, bool]) -> None:
    basis = basis_of(identity)
    db.execute("alter table waiting rename column sheet to answers")
    for seq, blob in db.execute("select seq, answers from waiting").fetchall():
        answers = codec.encode((basis, _answers(codec.decode(blob), roles)))
        db.execute("update waiting set answers = ? where seq = ?", (answers, seq))
    db.execute("alter table annotations add column basis blob")
    db.execute("update annotations set basis = ?", [codec.encode(basis)])


def _write(db: sqlite3.Connection, table: str, first: int, old: Plain, identity: Plain) -> None:
    count = len(old["ts"])
    old = {"label": np.full(count, -1)} | old
    arrays = {name: old[name] for name in _ARRAYS if old.get(name) is not None}
    block = {"generation": old["generation"], "basis": basis_of(identity), "arrays": arrays}
    block |= {"ids": old.get("ids"), "answers": old.get("sheets")}
    if "times" in old:
        arrays["labelled_at"] = old["times"]
    if any(old["versions"]):
        block["version"] = old["versions"]
    if old["fields"]:
        block |= {"segment_by": old["fields"], "keys": old["keys"], "codes": old["codes"]}
    else:
        arrays.pop("slot", None)
    times = (int(old["ts"].min()), int(old["ts"].max()))
    row = (first, count, *times, first + 1, codec.encode(block))
    db.execute(f"insert into {table} values (?, ?, ?, ?, ?, ?)", row)


def _write_records(
    db: sqlite3.Connection, table: str, first: int, values: list[Any], identity: Plain
) -> None:
    for _, alike in groupby(map(record_of, values), lambda record: record["generation"]):
        records = list(alike)
        _write(db, table, first, block_of(records, identity), identity)
        first += len(records)


def _pending(db: sqlite3.Connection, identity: Plain) -> None:
    db.execute("alter table pending add column rows integer default 0")
    query = "select first from pending where records is not null"
    for (first,) in db.execute(query).fetchall():
        (blob,) = db.execute("select records from pending where first = ?", [first]).fetchone()
        _write_records(db, "pending_rows", first, values := codec.decode(blob), identity)
        db.execute("update pending set rows = ? where first = ?", (len(values), first))
    db.execute("alter table pending drop column records")


def _review(db: sqlite3.Connection, identity: Plain, label_rows: Mapping[str, int]) -> None:
    db.execute("alter table review rename to old_review")
    db.execute(
        "create table review (seq integer primary key, id text unique, time integer, "
        "record integer, ts integer, chance real, rank real, carried blob, "
        "is_open integer default 1, owed text, gold_chance real default 1, label_row integer)"
    )
    db.execute("create index review_by_time on review (time)")
    db.execute("create index review_by_record on review (record) where record is not null")
    kept = "seq, id, time, ts, chance, rank, carried, is_open, owed, gold_chance"
    db.execute(f"insert into review ({kept}) select {kept} from old_review")
    records = db.execute("select seq, record from old_review where record is not null order by seq")
    first = 0
    while part := records.fetchmany(1024):
        _write_records(db, "review_rows", first, [codec.decode(x) for _, x in part], identity)
        numbers = enumerate((seq for seq, _ in part), first)
        db.executemany("update review set record = ? where seq = ?", numbers)
        first += len(part)
    for (id_,) in db.execute("select id from old_review where record is null").fetchall():
        db.execute("update review set label_row = ? where id = ?", (label_rows.get(id_), id_))
    db.execute("drop table old_review")


def _outbox(db: sqlite3.Connection) -> None:
    """Turn the windows that wait for the sink from JSON documents into its rows."""
    db.execute("alter table outbox rename column documents to rows")
    for (seq,) in db.execute("select seq from outbox").fetchall():
        (blob,) = db.execute("select rows from outbox where seq = ?", [seq]).fetchone()
        windows = codec.decode(blob)
        fields = list(windows[-1]["segment"])
        rows = [row for window in windows for row in _tidy_rows(window, fields)]
        if rows:
            db.execute(
                "update outbox set rows = ? where seq = ?", (codec.encode((fields, rows)), seq)
            )
        else:
            db.execute("delete from outbox where seq = ?", [seq])


def _tidy_rows(window: Plain, fields: list[str]) -> Iterator[list[Any]]:
    segment = map(window["segment"].get, fields)
    start = [window["stream"], window["start"], window["end"], *segment, window["records"]]
    weight = window.get("weight", window["records"])
    for method, shares in window["estimates"].items():
        for name, share in shares.items():
            triple = [share, *window["intervals"].get(method, {}).get(name, (None, None))]
            yield [
                *start,
                method,
                method == window["primary"],
                name,
                *triple,
                (window["baseline"] or {}).get(name),
                " ".join(x["kind"] for x in window["alerts"] if x.get("class", name) == name),
                "partial" in window,
                window.get("evidence_by_class", {}).get(name, window["evidence"]),
                *(x if x is None else x * weight for x in triple),
            ]
