"""Parses deliveries, many small ones at a time, and tells each what became of its records."""

import io
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any

from monitor._decode import tables
from monitor._decode.assemble import Assembler
from monitor._decode.json_rows import split_lines, split_records
from monitor._decode.rows import Rows
from monitor._decode.text import as_text, as_utf8
from monitor._errors import InputError
from monitor._plan import Plan
from monitor._records.batch import Fault, Faults, Reason
from monitor._sources.base import Delivery

ERRORS_PER_REPLY = 10
_RECORDS_PER_BATCH = 16_384


@dataclass
class Receipt:
    accepted: int = 0
    rejected: int = 0
    errors: list[dict[str, Any]] = field(default_factory=list)

    def reject(self, place: int, fault: Fault) -> None:
        self.accepted -= 1
        self.rejected += 1
        if len(self.errors) < ERRORS_PER_REPLY:
            self.errors.append({"record": place, "reason": fault.reason, "message": fault.message})


Consumer = Callable[[Rows, Assembler], Faults]


class Intake:
    def __init__(self, plan: Plan) -> None:
        self._fields = plan.config.fields
        self._for_json = plan.assembler()
        self._for_table = lru_cache(8)(lambda header: plan.assembler(header, is_table=True))

    def take(self, deliveries: Sequence[Delivery], consume: Consumer) -> list[Receipt]:
        receipts: list[Receipt] = []
        for is_table, run in groupby(deliveries, lambda delivery: delivery.is_table):
            if is_table:
                receipts += [self._table(delivery, consume) for delivery in run]
            else:
                receipts += self._json(list(run), consume)
        return receipts

    def _json(self, deliveries: list[Delivery], consume: Consumer) -> list[Receipt]:
        lines: list[bytes] = []
        places: list[int] = []
        starts, receipts = [], []
        for delivery in deliveries:
            split = split_lines if delivery.is_lines else split_records
            items, numbers = split(as_utf8(delivery.body))
            starts.append(len(lines))
            receipts.append(Receipt(len(items)))
            lines += items
            places += numbers
        for at in range(0, len(lines), _RECORDS_PER_BATCH):
            part = slice(at, at + _RECORDS_PER_BATCH)
            rows = self._for_json.json.rows(lines[part], places[part])
            for row, fault in sorted(consume(rows, self._for_json).items()):
                receipts[bisect_right(starts, at + row) - 1].reject(places[at + row], fault)
        return receipts

    def _table(self, delivery: Delivery, consume: Consumer) -> Receipt:
        receipt = Receipt()
        for rows, assembler in self._table_rows(delivery.body):
            receipt.accepted += len(rows)
            for row, fault in sorted(consume(rows, assembler).items()):
                receipt.reject(rows.places[row], fault)
        return receipt

    def _table_rows(self, body: bytes) -> Iterator[tuple[Rows, Assembler]]:
        try:
            header, chunks = tables.from_lines(io.StringIO(as_text(body), newline=""), self._fields)
            assembler, parsed = self._for_table(tuple(header)), list(chunks)
        except InputError as error:
            lines, places = split_lines(body)
            faults = dict.fromkeys(range(len(lines) - 1), Fault(Reason.MALFORMED, str(error)))
            yield self._for_json.json.rows(lines[1:], places[1:], faults), self._for_json
        else:
            yield from ((rows, assembler) for rows in parsed)
