"""Parses deliveries, many small ones at a time, and tells each what became of its records."""

from base64 import b64decode
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Any, Literal
from zlib import crc32

import msgspec

from monitor._base.errors import InputError
from monitor._base.text import Recoder
from monitor._data.faults import Fates, Fault, Faults, Reason
from monitor._data.schema import FieldMap
from monitor._read.decoder import Decoder
from monitor._read.files import tables
from monitor._read.files.columnar import from_frame
from monitor._read.files.json_files import records_inside
from monitor._read.files.json_rows import JsonRows
from monitor._read.files.json_text import (
    UNREADABLE,
    joined_lines,
    parse,
    split_documents,
    split_lines,
    split_records,
)
from monitor._read.files.rows import Rows
from monitor._read.formats import kserve

ERRORS_PER_REPLY = 10
_PLAINLY_JSON = (b'{"', b"{ ", b"{\n", b"[{", b"[[")


@dataclass(eq=False, slots=True)
class Delivery:
    """Some whole records."""

    body: bytes
    is_table: bool | None = None
    """If so, the body starts with the table's header. None leaves it to the content."""
    is_lines: bool = False
    """Whether each line stands alone. Otherwise the body may also be one JSON document."""
    kind: Literal["records", "labels", "tallies", "labelled"] = "records"
    """The last is for records that came before, and whose labels are new."""
    event: Mapping[str, str] | None = None
    """The attributes of a CloudEvent in binary mode."""
    key: str | None = None
    """Deliveries with the same key count once."""
    partition: str | None = None
    problem: str | None = None
    """Why its source could not read it."""
    table: Any = None
    """An Arrow table, which stands for the body."""
    is_polled: bool = False
    """If so, nobody hears what becomes of it."""

    @property
    def rows(self) -> int:
        """Roughly, without parsing it."""
        if self.table is not None:
            return len(self.table)
        return max(self.body.count(b"\n") - bool(self.is_table), 1)


def event_key(event: Mapping[str, Any] | None, body: bytes) -> str | None:
    """A request and its response share an id, and KServe's logger reuses a caller's for other
    events. So only the same event with the same content is a retry."""
    if not event or "id" not in event:
        return None
    known = (str(event.get(name, "")) for name in ("source", "type", "id", "time"))
    return "\n".join([*known, f"{crc32(body):x}"])


def events_in(delivery: Delivery, fields: FieldMap) -> list[Delivery]:
    """A delivery for each CloudEvent in structured mode, or else the delivery as it is."""
    body = delivery.body
    if (
        delivery.is_lines
        or delivery.event
        or delivery.table is not None
        or delivery.kind == "tallies"
        or b'"specversion"' not in body
    ):
        return [delivery]
    parts = []
    for text in split_records(body)[0]:
        try:
            event = parse(text)
            about = {k: str(v) for k, v in event.items() if not k.startswith("data")}
            packed = event.get("data_base64")
            data = b64decode(packed) if packed else msgspec.json.encode(event["data"])
        except (*UNREADABLE, AttributeError, KeyError, TypeError):
            return [delivery]
        if not about.keys() >= {"specversion", "id", "type"}:
            return [delivery]
        is_dug = any(str(choice).startswith("data.") for choice in fields.values())
        key = f"{delivery.kind} {event_key(about, data)}"
        parts.append(
            replace(delivery, body=text if is_dug else data, is_table=False, event=about, key=key)
        )
    return parts


class Receipt(msgspec.Struct, omit_defaults=True):
    accepted: int
    rejected: int
    errors: list[dict[str, Any]]
    skipped: bool = False
    """The message was fine, but held no predictions."""
    duplicate: bool = False
    repeated: int = 0
    """Records whose ids had been seen."""
    outcomes: dict[str, int] | None = None
    unmatched: list[dict[str, Any]] | None = None
    """Why some labels found no record. Only labels have these two."""
    warnings: list[str] = []
    late: int = 0
    """Accepted records that count in their periods, but came too late for their windows."""

    @classmethod
    def of(cls, parts: Sequence["Receipt"]) -> "Receipt":
        if len(parts) == 1:
            return parts[0]
        errors = [error | {"record": i} for i, part in enumerate(parts, 1) for error in part.errors]
        return cls(
            sum(part.accepted for part in parts),
            sum(part.rejected for part in parts),
            errors[:ERRORS_PER_REPLY],
            all(part.skipped for part in parts),
            all(part.duplicate for part in parts),
            sum(part.repeated for part in parts),
            dict(sum((Counter(part.outcomes) for part in parts), Counter[str]())) or None,
            [entry for part in parts for entry in part.unmatched or ()][:ERRORS_PER_REPLY] or None,
            sorted({message for part in parts for message in part.warnings}),
            sum(part.late for part in parts),
        )

    def reject(self, place: int, fault: Fault, records: int = 1) -> None:
        self.accepted -= records
        self.rejected += records
        if len(self.errors) < ERRORS_PER_REPLY:
            message = fault.message.encode(errors="replace").decode()
            self.errors.append({"record": place, "reason": fault.reason, "message": message})

    def repeat(self, records: int) -> None:
        self.accepted -= records
        self.repeated += records


@dataclass(frozen=True, eq=False)
class Chunk:
    """Rows of one or more deliveries, which are decoded together."""

    rows: Rows
    partition: str | None
    receipts: Sequence[Receipt]
    places: Sequence[Sequence[int]]
    starts: Sequence[int] = (0,)
    """For each delivery: its receipt, its records' numbers, and the row at which they start."""
    first: int = 0
    """Where the chunk starts among those rows."""

    def note(self, fates: Fates) -> None:
        """Write what became of the rows into their deliveries' receipts."""
        for row, fault in sorted(fates.faults.items()):
            i = bisect_right(self.starts, self.first + row) - 1
            self.receipts[i].reject(self.places[i][self.first + row - self.starts[i]], fault)
        for row in fates.repeated:
            self.receipts[bisect_right(self.starts, self.first + row) - 1].repeat(1)
        for row in fates.late:
            self.receipts[bisect_right(self.starts, self.first + row) - 1].late += 1


def unpack(deliveries: Sequence[Delivery], decoder: Decoder) -> tuple[deque[Chunk], list[Receipt]]:
    """The deliveries' records or labels, in order, and a receipt for each delivery. Take the chunks
    out as they are read, so that few are parsed at once."""
    chunks = deque[Chunk]()
    receipts: list[Receipt] = []
    sniffed = (
        (d, None) if d.body.startswith(_PLAINLY_JSON) else _sniffed(d, decoder)
        for d in map(_in_utf_8, deliveries)
    )
    for (is_json, partition), run in groupby(sniffed, lambda x: (x[1] is None, x[0].partition)):
        if is_json:
            parts = [_json(delivery, decoder) for delivery, _ in run]
            receipts += [receipt for _, receipt in parts]
            chunks += _json_chunks(parts, partition, decoder.rows_at_once)
            continue
        for _, pieces in run:
            receipts.append(receipt := Receipt(sum(map(len, pieces or ())), 0, []))
            chunks += (Chunk(rows, partition, [receipt], [rows.places]) for rows in pieces or ())
    return chunks, receipts


def _in_utf_8(delivery: Delivery) -> Delivery:
    """Lines are part of a longer input, which its source has recoded."""
    is_ready = delivery.is_lines or delivery.problem or delivery.body.isascii()
    return delivery if is_ready else replace(delivery, body=Recoder()(delivery.body))


def _sniffed(delivery: Delivery, decoder: Decoder) -> tuple[Delivery, list[Rows] | None]:
    """Find a body's form. Plain JSON is spared this, which would triple a small request's cost."""
    if delivery.table is not None:
        return delivery, _arrow(delivery, decoder)
    return delivery, _table(delivery, decoder)


def _table(delivery: Delivery, decoder: Decoder) -> list[Rows] | None:
    """A table's rows, or None for JSON."""
    if delivery.is_table is False or delivery.body.startswith(_PLAINLY_JSON):
        return None
    audit = decoder.config.audit if delivery.kind == "labels" else None
    fields = (audit or decoder.config).fields
    body = delivery.body
    if not (header := tables.detect(body, fields)) or not (delivery.is_table or header.is_known):
        return None
    try:
        names, chunks = tables.from_text([body], header, fields)
        (decoder.label_reader if audit else decoder.reader)(tuple(names), True)
        return list(chunks)
    except InputError as error:
        lines, places = split_lines(body)
        faults = dict.fromkeys(range(len(lines) - 1), Fault(Reason.MALFORMED, str(error)))
        return [JsonRows(lines[1:], places[1:], faults)]


def _arrow(delivery: Delivery, decoder: Decoder) -> list[Rows]:
    names, parts = from_frame(delivery.table)
    pieces = list(parts)
    try:
        if delivery.kind == "labels":
            decoder.label_reader(tuple(names), True)
        else:
            decoder.reader(tuple(names), True)
    except InputError as error:
        fault = Fault(Reason.MALFORMED, str(error))
        return [
            JsonRows([b""] * len(x), x.places, dict.fromkeys(range(len(x)), fault)) for x in pieces
        ]
    for rows in pieces:
        rows.keys = tuple(names)
    return pieces


def _json(delivery: Delivery, decoder: Decoder) -> tuple[JsonRows, Receipt]:
    body = delivery.body
    event = delivery.event
    is_lines = delivery.is_lines
    if delivery.problem:
        fault = Fault(Reason.MALFORMED, delivery.problem)
        return JsonRows([ascii(body[:100]).encode()], [1], {0: fault}), Receipt(1, 0, [])
    if decoder.config.records_at and delivery.kind == "records":
        try:
            body = b"\n".join(records_inside([body], decoder.config.records_at))
        except InputError as error:
            return _json(replace(delivery, problem=str(error)), decoder)
        is_lines = True
    name = "kserve" if event and event.get("type", "").startswith(kserve.EVENT_TYPES) else None
    translator = decoder.translator(name or decoder.config.format)
    if translator is None or delivery.kind == "labels":
        rows = JsonRows(*(split_lines if is_lines else split_records)(body))
        return rows, Receipt(len(rows.lines), 0, [], bool(event) and not rows.lines)
    if event and body.startswith(b"# "):  # KServe also logs the answers to a scrape
        body = b""
    messages, places = (split_lines if is_lines else split_documents)(body)
    rows = translator.rows(messages, places, event)
    return rows, Receipt(len(rows.lines), 0, [], bool(messages or event) and not rows.lines)


def _json_chunks(
    parts: list[tuple[JsonRows, Receipt]], partition: str | None, at_once: int
) -> Iterator[Chunk]:
    pieces, receipts = zip(*parts, strict=True)
    starts = [0, *accumulate(receipt.accepted for receipt in receipts)]
    lines = joined_lines([part.lines for part in pieces])
    bad = dict[int, Faults]()
    for start, part in zip(starts, pieces, strict=False):
        for row, fault in part.faults.items():
            number, row = divmod(start + row, at_once)
            bad.setdefault(number, {})[row] = fault

    places = [part.places for part in pieces]
    for number, at in enumerate(range(0, len(lines), at_once)):
        run = lines[at : at + at_once]
        rows = JsonRows(run, range(len(run)), bad.get(number))
        yield Chunk(rows, partition, receipts, places, starts, at)
