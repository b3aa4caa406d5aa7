"""What time alone does to a stream: records and labels are given up, and periods become final."""

import sqlite3

from monitor._data.counters import Counters
from monitor._plan.plan import Plan
from monitor._store.waiting import put_back
from monitor._stream.clock import StreamClock
from monitor._stream.engine import Engine

_EVER = 1 << 62


class Expiry:
    def __init__(
        self,
        plan: Plan,
        engine: Engine,
        db: sqlite3.Connection,
        counters: Counters,
        clock: StreamClock,
    ) -> None:
        self._engine = engine
        self._labels = engine.labels
        self._ledger = engine.periods.ledger
        self._db = db
        self._counters = counters
        self._clock = clock
        self._carries = bool(plan.config.audit and plan.config.audit.carry)

    def is_due(self) -> bool:
        now = self._clock.believed
        ledger = self._ledger
        return ledger.is_outdated or bool(ledger.due(now)) or self._labels.has_expired(now)

    def run(self, read_until: int = _EVER, is_behind: bool = False) -> None:
        """The labels must have been read to their end. So must the records, though those from
        ``read_until`` on may be held. If their source ``is_behind``, time goes by them."""
        engine = self._engine
        clock = self._clock
        if engine.has_stepped:  # since a period may be final as it closes
            engine.settle_periods()
        now = min(clock.believed, clock.state.newest) if is_behind else clock.confirm()
        if clock.was_put_back():
            put_back(self._db, clock.now())
            self._ledger.put_back(clock.now())
        self._labels.expire(now, read_until)
        if self._ledger.due(now):
            engine.settle_periods(at_once=True)
            self._ledger.finalise(now)
            engine.note_finals()

    def has_old_text(self) -> bool:
        before = self._clock.for_text() - self._labels.retention
        has_old_example = self._carries and self._counters.quotes_any_before(before)
        return has_old_example or self._labels.queue.has_any_before(before, with_text=True)

    def erase_old_text(self) -> None:
        """Carried text goes even while a source is down. A rejected record may quote some too."""
        before = self._clock.for_text() - self._labels.retention
        self._labels.queue.erase_text_before(before)
        if self._carries and self._counters.quotes_any_before(before):
            self._counters.forget_examples_before(before)
            self._labels.queue.has_erased = True
