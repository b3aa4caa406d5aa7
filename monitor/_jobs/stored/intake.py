"""Turns deliveries into chunks for the reading loop, each once, and answers them."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice
from typing import Generic, TypeVar

import msgspec

from monitor._base.clock import Clock
from monitor._base.errors import Refusal
from monitor._data.faults import Fates
from monitor._jobs.stored.holding import Holder
from monitor._jobs.stored.rejections import RejectionLog
from monitor._read.files.rows import Chunk
from monitor._read.formats.deliveries import Delivery, Receipt, events_in, unpack
from monitor._store.held import HeldRows, Parcel
from monitor._store.retries import Requests
from monitor._stream import Stream

Answer = Receipt | Refusal
Answering = Generator[Chunk, None, list[Answer]]
"""It gives chunks of records, and ends with an answer for each delivery."""
_End = TypeVar("_End")


class Intake:
    """Labels and tallies go straight to the stream, in their turn."""

    def __init__(
        self, stream: Stream, requests: Requests, clock: Clock, tick: Callable[[bool], None]
    ) -> None:
        self._stream = stream
        self._requests = requests
        self._clock = clock
        self._tick = tick
        self.log = RejectionLog(stream.plan.name, stream.plan.config.dead_letter, clock)
        self._hold: Callable[[Parcel], Holder] | None = None

    def before(
        self, until: int, held: HeldRows, arrivals: Iterable[Sequence[Delivery]]
    ) -> Iterator[Chunk]:
        """The rows from before a time, among those that were held and those that arrive. The
        others are held."""
        self._hold = partial(Holder, held, until)
        try:
            for parcel in held.take(until):
                yield from self._records(parcel)
            for deliveries in arrivals:
                yield from self.chunks(deliveries)
        finally:
            self._hold = None

    def chunks(self, deliveries: Sequence[Delivery]) -> Answering:
        groups = [events_in(delivery, self._stream.plan.config.fields) for delivery in deliveries]
        if all(len(group) == 1 for group in groups):
            return (yield from self._once([delivery for (delivery,) in groups]))
        answers = iter((yield from self._once(list(chain.from_iterable(groups)))))
        found = list[Answer]()
        for group in groups:
            own = list(islice(answers, len(group)))
            receipts = [answer for answer in own if isinstance(answer, Receipt)]
            found.append(Receipt.of(receipts) if len(receipts) == len(own) else own[0])
        return found

    def _once(self, deliveries: Sequence[Delivery]) -> Answering:
        if not any(delivery.key for delivery in deliveries):
            return (yield from self._apply(deliveries))
        first: dict[str | None, int] = {}
        for i, delivery in enumerate(deliveries):
            first.setdefault(delivery.key, i)
        fresh = [
            i
            for i, d in enumerate(deliveries)
            if d.key is None or (first[d.key] == i and not self._known(d))
        ]
        applied = yield from self._apply([deliveries[i] for i in fresh])
        answers = dict(zip(fresh, applied, strict=True))
        now = self._clock.now()
        for i, answer in answers.items():
            if (key := deliveries[i].key) and isinstance(answer, Receipt) and answer.accepted:
                self._requests.add(key, deliveries[i].body, answer, now)
        return [
            answers.get(i) or self._repeat(delivery) or answers[first[delivery.key]]
            for i, delivery in enumerate(deliveries)
        ]

    def _known(self, delivery: Delivery) -> tuple[bool, Receipt] | None:
        found = self._requests.find(key := str(delivery.key), delivery.body)
        if not found and delivery.event:  # a state of version 1 has events under their ids alone
            found = self._requests.find(key.rsplit("\n", 2)[0], delivery.body)
            return found if found and found[0] else None
        return found

    def _repeat(self, delivery: Delivery) -> Answer | None:
        if not (found := self._known(delivery)):
            return None
        if not found[0]:
            return Refusal(422, "this Idempotency-Key was used for another body")
        self._stream.state.counters.duplicates += 1
        return msgspec.structs.replace(found[1], duplicate=True)

    def _apply(self, deliveries: Sequence[Delivery]) -> Answering:
        answers: list[Answer] = []
        for kind, run in groupby(deliveries, lambda delivery: delivery.kind):
            if kind == "records":
                answers += yield from self._records(Parcel(list(run)))
            else:
                answers += map(self._label if kind == "labels" else self._merge, run)
        return answers

    def _records(self, parcel: Parcel) -> Generator[Chunk, None, list[Receipt]]:
        holder = self._hold(parcel) if self._hold else None
        chunks = Ending(unpack(parcel.deliveries, self._stream.decoder))
        for chunk in chunks:
            select = holder.selection(len(chunk.rows)) if holder else None
            yield chunk._replace(tell=partial(self._tell, chunk), select=select)
        if holder:
            holder.keep_the_rest()
        return chunks.end

    def _tell(self, chunk: Chunk, fates: Fates) -> None:
        self.log.add("record", fates.faults, chunk.rows.text, self._stream.state.counters.rejected)
        chunk.tell(fates)

    def _label(self, delivery: Delivery) -> Answer:
        stream = self._stream
        if not stream.plan.config.audit:
            return Refusal(409, "this stream takes no labels; turn on its `audit`")
        outcomes = stream.state.counters.labels
        before = outcomes.copy()
        chunks = Ending(unpack([delivery], stream.decoder))
        for chunk in chunks:
            faults = stream.take_labels(chunk.rows)
            self.log.add("label", faults, chunk.rows.text, {})
            chunk.tell(Fates(faults))
        (receipt,) = chunks.end
        receipt.outcomes = {str(key): n for key, n in (outcomes - before).items()}
        receipt.unmatched, receipt.warnings = stream.label_remarks()
        return receipt

    def _merge(self, delivery: Delivery) -> Answer:
        try:
            receipt, faults, text = self._stream.take_tallies(delivery.body)
        except Refusal as refusal:
            return refusal
        self.log.add("record", faults, text, self._stream.state.counters.rejected)
        self._tick(False)
        return receipt


class Ending(Generic[_End]):
    """A generator of chunks, and once it has been read, what it ended with."""

    end: _End

    def __init__(self, chunks: Generator[Chunk, None, _End]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[Chunk]:
        self.end = yield from self._chunks
