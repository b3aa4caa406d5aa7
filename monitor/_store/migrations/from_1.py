"""From version 1 to version 2."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from itertools import chain, groupby, islice
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from mlquantify.typing import Floats
from monitor._base.clock import rfc3339
from monitor._store import codec
from monitor._store.ids import hashes_of

_ENGINE = "daemon.stream.engine"
_ALERTS = f"{_ENGINE}.alerts"
# Version 1 had flat names. Each of these prefixes becomes the path of a part.
_V1_PREFIXES = {
    "timeline": f"{_ENGINE}.timeline",
    "budget": f"{_ALERTS}.budget",
    "baselines": f"{_ALERTS}.baselines",
    "ledger": f"{_ENGINE}.labels",
    "rule": "daemon.stream.decisions",
    **{
        f"{part}.{reads}": f"{_ALERTS}.kinds.change.detectors.{reads}.{part}"
        for part in ("level", "test")
        for reads in ("proba", "pred", "features")
    },
}
_V1_NAMES = {
    **{name: f"daemon.{name}" for name in ("commits", "positions")},
    **{
        name: f"daemon.stream.counters.{name}"
        for name in "accepted rejected rejections labels last_record duplicates resets lag".split()  # noqa: SIM905
    },
    **{
        f"river.{reads}": f"{_ALERTS}.kinds.change.detectors.{reads}.river.inputs"
        for reads in ("proba", "pred", "features")
    },
    "overflowed": f"{_ENGINE}.overflowed",
    "watermarks": "daemon.stream.watermarks.highs",
    "segments": f"{_ENGINE}.slots.keys",
    "segments.last_pane": f"{_ENGINE}.slots.last_pane",
    "last_closed": f"{_ENGINE}.panes.last",
    "next_pane": f"{_ENGINE}.panes.next",
    "audit_biased": f"{_ENGINE}.labels.randomness.biased",
    "alerts": f"{_ALERTS}.active.alerts",
    "alert_totals": f"{_ALERTS}.active.totals",
    "shift": f"{_ALERTS}.kinds.shift.firing",
    "misfit": f"{_ALERTS}.kinds.misfit.firing",
    "change": f"{_ALERTS}.kinds.change.remaining",
    "change.held": "daemon.stream.history.held",
    "happenings": "daemon.stream.history.events",
    "trend": "daemon.stream.history.trend",
}
_V1_TABLES = {"open": "engine.panes", "closed": "engine.panes", "labels": "engine"}
_V1_TABLES |= {"randomness": "engine.labels", "history": ""}


def _date_alerts(parts: dict[str, dict[str, Any]], is_time: bool) -> None:
    """Give each firing alert the start that the list of past events has for it."""
    events = codec.typed(parts["daemon.stream.history"]["events"], Any)
    starts = {tuple(e["alert"]["subject"]): e for e in events if e["state"] == "firing"}
    active = parts[f"{_ALERTS}.active"]
    active["alerts"] = codec.typed(active["alerts"], dict[tuple[int, str, str, str], Any])
    for subject, alert in active["alerts"].items():
        if event := starts.get(subject):
            alert["began"] = event["time"]
            alert["details"]["since"] = rfc3339(event["end"]) if is_time else event["end"]


_NEW_IN_2 = (
    "pending (first integer primary key, time integer, hashes blob, records blob)",
    "taken (number integer primary key)",
    "models (fingerprint text primary key, content blob)",
    "review (seq integer primary key, id text unique, time integer, record blob, ts integer, "
    "chance real, rank real)",
)


def _pending_in_blocks(db: sqlite3.Connection) -> None:
    db.execute("alter table pending rename to singly")
    for table in _NEW_IN_2:
        db.execute(f"create table {table}")

    def blocks() -> Iterator[tuple[int, Any, bytes | None]]:
        for (blob,) in db.execute("select hashes from expired order by seq"):
            yield 0, np.frombuffer(blob, "<u8"), None
        rows = db.execute("select time, id, record from singly order by seq")
        for time, together in groupby(rows, lambda row: row[0]):
            while block := list(islice(together, 1024)):
                records = [codec.decode(record, Raw) for *_, record in block]
                yield time, hashes_of(id_ for _, id_, _ in block), codec.encode(records)

    first = 0
    for time, hashes, records in blocks():
        if len(hashes):
            db.execute(
                "insert into pending values (?, ?, ?, ?)",
                (first, time, codec.encode(hashes), records),
            )
        first += len(hashes)
    db.execute("drop table singly")
    db.execute("drop table expired")


def migrate(db: sqlite3.Connection) -> None:
    old = {
        name: codec.decode(blob, dict[str, Raw]) for name, blob in db.execute("select * from parts")
    }
    identity = old.pop("identity", {})
    parts: dict[str, dict[str, Any]] = {"daemon.stream.identity": identity} if identity else {}
    for name, value in chain.from_iterable(part.items() for part in old.values()):
        if name == "trend":  # it held standard deviations
            value = [(mean, mean**2 + spread**2) for mean, spread in codec.typed(value, Any)]
        prefix, _, last = name.rpartition(".")
        path, _, key = (_V1_NAMES.get(name) or f"{_V1_PREFIXES[prefix]}.{last}").rpartition(".")
        parts.setdefault(path, {})[key] = value
    known = {key: codec.typed(value, Any) for key, value in identity.items()}
    has_scores = "proba" in known.get("layout", ())
    model = known.get("model")
    if known:
        blocks = [*known["layout"], *(["sureness"] if has_scores else [])]
        identity["stretches"] = {
            model: {"version": "", "start": 3, "blocks": dict.fromkeys(blocks, 0)}
        }
    parts = {path.replace(".detectors.", f".detectors.{model}."): x for path, x in parts.items()}
    if baselines := parts.get(f"{_ALERTS}.baselines"):  # each window that was learnt weighed 1
        panes = known["window"][1] // known["window"][2]
        baselines["weights"] = np.ceil(codec.typed(baselines["steps"], Any) / panes)
    if known:
        _date_alerts(parts, known["window"][0])
    db.execute("delete from parts")
    db.executemany(
        "insert into parts values (?, ?)",
        zip(parts, map(codec.encode, parts.values()), strict=True),
    )
    for (name,) in db.execute("select distinct name from tallies").fetchall():
        path = ".".join(filter(None, ["daemon.stream", _V1_TABLES[name.partition(".")[0]], name]))
        db.execute("update tallies set name = ? where name = ?", (path, name))

    k = len(known.get("classes", ()))

    def reshape(table: str, change: Callable[[Floats], Floats]) -> None:
        query = "select name, position, value from tallies where name = ?"
        for name, position, value in db.execute(query, [f"{_ENGINE}.{table}"]).fetchall():
            slots, rows = codec.decode(value)
            row = (name, position, codec.encode((slots, change(rows))))
            db.execute("replace into tallies values (?, ?, ?)", row)

    def padded(rows: Floats, added: int) -> Floats:
        return np.pad(rows, [(0, 0), (0, added)])

    for table in ("panes.open", "panes.closed"):
        reshape(
            table, lambda rows: np.hstack([padded(rows[:, :1], 2), padded(rows, 4 * has_scores)])
        )
    for table in ("labels.panes", "labels.periods"):
        # The scores' squares give way to the estimates' sums.
        reshape(table, lambda rows: padded(rows[:, :-k], 1 + 2 * k))

    def record(doubles: bytes, segment: str | None) -> bytes:
        generation, pane, weight, pred, *rest = np.frombuffer(doubles, "<f8").tolist()
        head = (int(generation), int(pane), weight, int(pred))
        return codec.encode((*head, rest[:k], rest[k:], json.loads(segment or "[]")))

    def sequences(blob: bytes) -> bytes:
        return codec.encode(dict.fromkeys(np.frombuffer(blob, "<i8").tolist()))

    db.create_function("record_2", 2, record)
    db.create_function("sequences_2", 1, sequences)
    db.create_function("value_2", 1, lambda blob: codec.encode(msgspec.msgpack.decode(blob)))
    for table in ("pending", "labelled"):
        db.execute(f"update {table} set record = record_2(record, segment)")
        db.execute(f"alter table {table} drop column segment")
    _pending_in_blocks(db)
    db.execute("update senders set sequences = sequences_2(sequences)")
    db.execute("update requests set receipt = value_2(receipt)")
