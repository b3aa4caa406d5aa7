"""Parses deliveries, many small ones at a time, and tells each what became of its records."""

import io
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate, groupby
from typing import Any

import msgspec

from monitor._decode import tables
from monitor._decode.block import joined
from monitor._decode.columns import FieldMap
from monitor._decode.json_text import split_documents, split_lines, split_records
from monitor._decode.labels import LabelReader
from monitor._decode.rows import Rows
from monitor._decode.text import as_text, as_utf8
from monitor._errors import InputError
from monitor._formats import NATIVE, kserve
from monitor._formats.translate import Lines, Translator
from monitor._plan import Plan
from monitor._records.batch import Fault, Faults, Reason
from monitor._sources.base import Delivery

ERRORS_PER_REPLY = 10
_RECORDS_PER_BATCH = 65_536


class Receipt(msgspec.Struct, omit_defaults=True):
    accepted: int
    rejected: int
    errors: list[dict[str, Any]]
    skipped: bool = False
    """The message was fine, but held no predictions."""
    duplicate: bool = False
    outcomes: dict[str, int] | None = None

    def reject(self, place: int, fault: Fault, records: int = 1) -> None:
        self.accepted -= records
        self.rejected += records
        if len(self.errors) < ERRORS_PER_REPLY:
            message = fault.message.encode(errors="replace").decode()
            self.errors.append({"record": place, "reason": fault.reason, "message": message})


Consumer = Callable[[Rows, Any, str | None], Faults]
"""Takes rows, the assembler or label reader for them, and their partition."""


class Intake:
    def __init__(
        self,
        fields: FieldMap,
        reader: Callable[[Sequence[str], bool], Any],
        translator: Callable[[str], Translator | None] = lambda _: None,
        format: str = NATIVE,
    ) -> None:
        self._fields, self._translator, self._format = fields, cache(translator), format
        self._for_json = reader((), False)
        self._for_table = lru_cache(8)(lambda header: reader(header, True))

    @classmethod
    def of_records(cls, plan: Plan) -> "Intake":
        return cls(plan.config.fields, plan.assembler, plan.translator, plan.config.format)

    @classmethod
    def of_labels(cls, plan: Plan) -> "Intake":
        fields = plan.config.audit.fields if plan.config.audit else {}
        return cls(fields, partial(LabelReader, plan.model.schema, fields))

    def take(self, deliveries: Sequence[Delivery], consume: Consumer) -> list[Receipt]:
        receipts: list[Receipt] = []
        for (is_table, partition), run in groupby(deliveries, lambda d: (d.is_table, d.partition)):
            if is_table:
                receipts += [self._table(delivery, consume) for delivery in run]
            else:
                receipts += self._json(list(run), consume, partition)
        return receipts

    def _json(
        self, deliveries: list[Delivery], consume: Consumer, partition: str | None
    ) -> list[Receipt]:
        found, receipts = zip(*map(self._lines, deliveries), strict=True)
        starts = [0, *accumulate(receipt.accepted for receipt in receipts)]
        lines, bad = joined([part.lines for part in found]), dict[int, Faults]()
        for start, part in zip(starts, found, strict=False):
            for row, fault in part.faults.items():
                number, row = divmod(start + row, _RECORDS_PER_BATCH)
                bad.setdefault(number, {})[row] = fault
        for number, at in enumerate(range(0, len(lines), _RECORDS_PER_BATCH)):
            run = lines[at : at + _RECORDS_PER_BATCH]
            rows = self._for_json.json.rows(run, range(len(run)), bad.get(number))
            for row, fault in sorted(consume(rows, self._for_json, partition).items()):
                i = bisect_right(starts, at + row) - 1
                receipts[i].reject(found[i].places[at + row - starts[i]], fault)
        return list(receipts)

    def _lines(self, delivery: Delivery) -> tuple[Lines, Receipt]:
        body = delivery.body if delivery.is_lines else as_utf8(delivery.body)
        event = delivery.event
        from_kserve = event and event.get("type", "").startswith(kserve.EVENT_TYPES)
        if (translator := self._translator("kserve" if from_kserve else self._format)) is None:
            found = Lines(*(split_lines if delivery.is_lines else split_records)(body), {})
            return found, Receipt(len(found.lines), 0, [])
        messages, places = (split_lines if delivery.is_lines else split_documents)(body)
        found = translator.lines(messages, places, event)
        return found, Receipt(len(found.lines), 0, [], bool(messages or event) and not found.lines)

    def _table(self, delivery: Delivery, consume: Consumer) -> Receipt:
        receipt = Receipt(0, 0, [])
        for rows, reader in self._table_rows(delivery.body):
            receipt.accepted += len(rows)
            for row, fault in sorted(consume(rows, reader, None).items()):
                receipt.reject(rows.places[row], fault)
        return receipt

    def _table_rows(self, body: bytes) -> Iterator[tuple[Rows, Any]]:
        try:
            header, chunks = tables.from_lines(io.StringIO(as_text(body), newline=""), self._fields)
            reader, parsed = self._for_table(tuple(header)), list(chunks)
        except InputError as error:
            lines, places = split_lines(body)
            faults = dict.fromkeys(range(len(lines) - 1), Fault(Reason.MALFORMED, str(error)))
            yield self._for_json.json.rows(lines[1:], places[1:], faults), self._for_json
        else:
            yield from ((rows, reader) for rows in parsed)
