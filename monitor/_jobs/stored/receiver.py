"""Hands each delivery to a stream once, and replies to it."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice

import msgspec

from monitor._base.clock import Clock
from monitor._base.errors import Refusal
from monitor._data.faults import Fates
from monitor._jobs.stored.holding import Holder
from monitor._jobs.stored.rejections import RejectionLog
from monitor._read.formats.deliveries import ERRORS_PER_REPLY, Delivery, Receipt, events_in, unpack
from monitor._store.held import DeliveredRows, HeldRows
from monitor._store.retries import Requests
from monitor._stream.pipeline import Pipeline

Reply = Receipt | Refusal


class Receiver:
    def __init__(self, pipeline: Pipeline, db: sqlite3.Connection, clock: Clock) -> None:
        plan = pipeline.plan
        self._pipeline = pipeline
        self._intake = pipeline.intake
        self._counters = pipeline.counters
        self._requests = Requests(db)
        self._clock = clock
        self.held = HeldRows(db)
        self.log = RejectionLog(plan.name, plan.config.dead_letter, clock)

    def take(self, deliveries: Sequence[Delivery], until: int | None = None) -> list[Reply]:
        """Take deliveries in their order. Records from ``until`` on are held."""
        groups = [events_in(delivery, self._pipeline.plan.config.fields) for delivery in deliveries]
        replies = self._once(list(chain.from_iterable(groups)), until)
        if all(len(group) == 1 for group in groups):
            return replies
        each = iter(replies)
        joined = list[Reply]()
        for group in groups:
            of_events = list(islice(each, len(group)))
            receipts = [reply for reply in of_events if isinstance(reply, Receipt)]
            joined.append(Receipt.of(receipts) if len(receipts) == len(group) else of_events[0])
        return joined

    def take_before(self, until: int, arrivals: Iterable[Sequence[Delivery]]) -> None:
        """Count the records from before a time as a replay would, among those that were held and
        those that arrive. The others are held."""
        with self._intake.sorting():
            for delivered in self.held.take(until):
                self._records(delivered, until)
            for deliveries in arrivals:
                self.take(deliveries, until)

    def look_at_held(self, before: int) -> None:
        """Let the stream's clock see the times of the held records from before a time."""
        for delivered in self.held.take(before):
            self._records(delivered, until=0)

    def _once(self, deliveries: Sequence[Delivery], until: int | None) -> list[Reply]:
        if not any(delivery.key for delivery in deliveries):
            return self._apply(deliveries, until)
        first: dict[str | None, int] = {}
        for i, delivery in enumerate(deliveries):
            first.setdefault(delivery.key, i)
        fresh = [
            i
            for i, d in enumerate(deliveries)
            if d.key is None or (first[d.key] == i and not self._known(d))
        ]
        applied = self._apply([deliveries[i] for i in fresh], until)
        replies = dict(zip(fresh, applied, strict=True))
        now = self._clock.now()
        for i, reply in replies.items():
            if (key := deliveries[i].key) and isinstance(reply, Receipt) and reply.accepted:
                self._requests.add(key, deliveries[i].body, reply, now)
        return [
            replies.get(i) or self._repeat(delivery) or replies[first[delivery.key]]
            for i, delivery in enumerate(deliveries)
        ]

    def _known(self, delivery: Delivery) -> tuple[bool, Receipt] | None:
        return self._requests.find(str(delivery.key), delivery.body, bool(delivery.event))

    def _repeat(self, delivery: Delivery) -> Reply | None:
        if not (known := self._known(delivery)):
            return None
        has_same_body, receipt = known
        if not has_same_body:
            return Refusal(422, "this Idempotency-Key was used for another body")
        self._counters.duplicates += 1
        return msgspec.structs.replace(receipt, duplicate=True)

    def _apply(self, deliveries: Sequence[Delivery], until: int | None) -> list[Reply]:
        replies: list[Reply] = []
        for kind, run in groupby(deliveries, lambda delivery: delivery.kind):
            if kind == "records":
                replies += self._records(DeliveredRows(list(run)), until)
            else:
                take = {
                    "labels": self._labels,
                    "tallies": self._tallies,
                    "labelled": self._labelled,
                }
                replies += map(take[kind], run)
        return replies

    def _records(self, delivered: DeliveredRows, until: int | None) -> list[Receipt]:
        holder = None if until is None else Holder(self.held, until, delivered)
        chunks, receipts = unpack(delivered.deliveries, self._intake.decoder)
        while chunks:
            chunk = chunks.popleft()
            decoded = self._intake.decode(chunk.rows)
            if holder:
                decoded = holder.due(decoded, len(chunk.rows))
            fates = self._intake.take(decoded, chunk.partition)
            self.log.add("record", fates.faults, decoded.text, self._counters.rejected)
            chunk.note(fates)
        if holder:
            holder.keep_the_rest()
        return receipts

    def _labels(self, delivery: Delivery) -> Reply:
        if not self._pipeline.plan.config.audit:
            return Refusal(409, "this stream takes no labels; turn on its `audit`")
        before = self._counters.labels.copy()
        chunks, (receipt,) = unpack([delivery], self._intake.decoder)
        receipt.unmatched = []
        while chunks:
            chunk = chunks.popleft()
            faults, remarks = self._intake.label(chunk.rows, not delivery.is_polled)
            self.log.add("label", faults, chunk.rows.text, {})
            chunk.note(Fates(faults))
            receipt.unmatched += [{"id": id_, "why": why} for id_, why in remarks.unmatched]
            receipt.warnings += [x for x in remarks.warnings if x not in receipt.warnings]
        del receipt.unmatched[ERRORS_PER_REPLY:]
        receipt.outcomes = {str(key): n for key, n in (self._counters.labels - before).items()}
        return receipt

    def _labelled(self, delivery: Delivery) -> Reply:
        chunks, (receipt,) = unpack([delivery], self._intake.decoder)
        for chunk in chunks:
            self._intake.label_records(chunk.rows)
        return receipt

    def _tallies(self, delivery: Delivery) -> Reply:
        try:
            receipt, faults, text = self._pipeline.tallies.take(delivery.body)
        except Refusal as refusal:
            return refusal
        self.log.add("record", faults, text, self._counters.rejected)
        return receipt
