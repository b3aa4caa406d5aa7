"""One process's background thread: it tallies what was observed, and posts it."""

import logging
import os
import socket
import time
from collections import Counter
from threading import Event, Lock, RLock, Thread
from typing import Any, NamedTuple
from uuid import uuid4

from mlquantify.typing import Floats
from monitor._base import clock
from monitor._base.caller import Caller, is_hopeless
from monitor._base.errors import MODEL_UNKNOWN, Refusal
from monitor._client.observed import ObservedRows
from monitor._client.tallier import Cell, Tallier
from monitor._data.batch import SegmentKey
from monitor._data.faults import Reason
from monitor._plan.layout import RECORDS

_QUEUED_NUMBERS = 1_000_000
_HELD_NUMBERS = 2_000_000
# Python's own objects cost as much as this many numbers, for each call and for each cell.
_OVERHEAD = 30
_HEARTBEAT_SECONDS = 5
_GRACE_SECONDS = 2
_LOG_SECONDS = 60

# A fork waits for a tally to end. Imports and cached properties hold locks, which a child would
# inherit without the thread that releases them.
_tallying = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_tallying.acquire,
        after_in_parent=_tallying.release,
        after_in_child=_tallying.release,
    )


class _Message(NamedTuple):
    body: bytes
    cells: list[Cell]
    unreported: Counter[Reason]
    watermark: int
    """0 for a report, which has only what was left out."""

    @property
    def records(self) -> int:
        return sum(int(cell.row[RECORDS]) for cell in self.cells)


class Sender:
    def __init__(
        self, tallier: Tallier, caller: Caller, interval: float, counts: Counter[str]
    ) -> None:
        self._tallier = tallier
        self._caller = caller
        self._interval = interval
        self._name = f"{socket.gethostname()[:100]}/{os.getpid()}/{uuid4().hex[:12]}"
        self._lock = Lock()
        self._wake = Event()
        self._working = Lock()
        self._thread: Thread | None = None
        self._queue: list[tuple[int, dict[str, list[Any]]]] = []
        self._cells: dict[tuple[int, SegmentKey], Floats] = {}
        self._in_flight: _Message | None = None
        """It is sent unchanged until the monitor responds."""
        self._is_refused = False
        """Whether the monitor turned the last tallies down. Losses are then reported apart."""
        self._is_held = False
        """Whether that was for want of the model. One cell then asks for all."""
        self.is_failing = False
        self._unreported: Counter[Reason] = Counter()
        self._queued = 0
        self._seq = 0
        self._watermark = 0
        self._announced = 0
        self._has_times = False
        self.closed = False
        self._abandoned = False
        self._next_log = 0.0
        self._next_heartbeat = 0.0
        self._cautious_until = 0.0
        self.counts = counts

    def put(self, n: int, numbers: int, columns: dict[str, list[Any]]) -> None:
        with self._lock:
            if fits := not self.closed and self._queued < _QUEUED_NUMBERS:
                self._has_times |= "ts" in columns
                # Stamped under the lock, so that no record is behind a watermark that is sent.
                self._queue.append((n, {"ts": [clock.SYSTEM.now()] * n} | columns))
                self._queued += numbers + _OVERHEAD
                if self._thread is None:
                    self._thread = Thread(target=self._run, name="prevalence", daemon=True)
                    self._thread.start()
        if not fits:
            self.lose(Reason.DROPPED, n)
        elif self._queued > _QUEUED_NUMBERS // 4:
            self._wake.set()

    def lose(self, reason: Reason, n: int, why: object = None) -> None:
        with self._lock:
            self._unreported[reason] += n
            self.counts["dropped" if reason is Reason.DROPPED else "rejected"] += n
        if why:
            self._warn(f"left out {n:,}: {why}")

    def flush(self, timeout: float, final: bool = False) -> bool:
        deadline = time.monotonic() + timeout
        if self._thread is None or not self._working.acquire(timeout=timeout):
            return self._thread is None
        try:
            self._tally()
            return self._ship(deadline, final)
        finally:
            self._working.release()

    def close(self, timeout: float) -> None:
        with self._lock:
            was_closed = self.closed
            self.closed = True
        self._wake.set()
        if was_closed or self.flush(timeout, final=True):
            return
        is_ours = self._working.acquire(timeout=_GRACE_SECONDS if self._is_held else 0)
        try:
            held = sum(int(row[RECORDS]) for row in list(self._cells.values()))
            held += sum(n for n, _ in self._queue)
            held += in_flight.records if (in_flight := self._in_flight) else 0
            self._next_log = 0
            self.lose(Reason.DROPPED, held, "the monitor had not taken them when the client closed")
            if is_ours and self._is_held:
                with self._lock:
                    self._unreported.update(in_flight.unreported if in_flight else {})
                self._post(self._next_report(final=True), _GRACE_SECONDS)
        finally:
            if is_ours:
                self._working.release()

    def abandon(self) -> None:
        """Closes in the background, since a finaliser must not wait."""
        self._abandoned = True
        self._wake.set()

    def _run(self) -> None:
        while not self.closed:
            with self._working:
                self._tally()
                if self._cells or self._in_flight or self._unreported or self._is_heartbeat_due():
                    self._ship()
            self._wake.wait(self._interval)
            self._wake.clear()
            if self._abandoned:
                self.close(self._caller.timeout)

    def _is_heartbeat_due(self) -> bool:
        """Whether to tell the monitor that there is nothing, so that windows need not wait."""
        behind = self._announced < self._watermark
        return behind and (self._has_times or time.monotonic() > self._next_heartbeat)

    def _tally(self) -> None:
        with self._lock:
            parts = self._queue
            self._queue = []
            self._queued = 0
            now = clock.SYSTEM.now()
        newest = [0 if self._has_times else now, self._watermark]
        try:
            if parts:
                with _tallying:
                    tallied = self._tallier.tally(ObservedRows(parts), now)
                for cell in tallied.cells:
                    self._add(cell)
                for reason, n in tallied.rejected.items():
                    self.lose(reason, n, tallied.example)
                newest += tallied.newest
        except Exception as error:  # the thread must outlive whatever it was handed
            self.lose(Reason.MALFORMED, sum(n for n, _ in parts), repr(error))
        self._watermark = max(newest)
        most = _HELD_NUMBERS // (self._tallier.plan.layout.width + _OVERHEAD)
        if len(self._cells) > most:
            oldest = sorted(self._cells)[:-most]
            n = sum(int(self._cells.pop(key)[RECORDS]) for key in oldest)
            self.lose(Reason.DROPPED, n, "the monitor has taken nothing for too long")

    def _add(self, cell: Cell) -> None:
        key = (cell.start, cell.segment)
        self._cells[key] = self._cells.get(key, 0) + cell.row

    def _ship(self, deadline: float | None = None, final: bool = False) -> bool:
        """Posts the cells, and says whether all have gone. Without a deadline it does not retry."""
        stop = deadline or time.monotonic() + self._caller.timeout
        while (left := stop - time.monotonic()) > 0:
            is_retry = self._in_flight is not None
            has_gone = self._post(self._in_flight or self._next_message(final), deadline and left)
            if self._is_refused and not self._in_flight and +self._unreported:
                self._post(self._next_report(), deadline and _GRACE_SECONDS)
            if not has_gone or self._in_flight:
                return False
            if not (self._cells or is_retry):
                return True
        return False

    def _post(self, message: _Message, patience: float | None) -> bool:
        """Says whether the message is done with: taken, or refused for good."""
        self._in_flight = message
        try:
            receipt = self._caller.post_tallies(message.body, patience or 0)
            with self._lock:
                self.counts.update(sent=receipt["accepted"], rejected=receipt["rejected"])
            for fault in receipt["errors"][:1]:
                self._warn(f"left out {receipt['rejected']:,}: {fault['message']}")
        except (Refusal, OSError, LookupError, TypeError) as error:
            return self._failed(message, error)
        self._in_flight = None
        self._announced = message.watermark or self._announced
        self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
        if message.cells or message.watermark:
            self._is_refused = False
            self._is_held = False
        self.is_failing = self._is_held
        return True

    def _failed(self, message: _Message, error: Exception) -> bool:
        lacks_model = isinstance(error, Refusal) and error.status == MODEL_UNKNOWN
        self.is_failing = True
        if lacks_model or is_hopeless(error):
            self._in_flight = None
            self._is_refused = True
            self._is_held = lacks_model
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_SECONDS
            with self._lock:
                self._unreported += message.unreported
        if is_hopeless(error):
            self.lose(Reason.DROPPED, message.records, error)
            return True
        for cell in message.cells if lacks_model else ():
            self._add(cell)
        self._warn(f"{self._caller.url} took nothing, so it will be retried: {error}")
        self._cautious_until = time.monotonic() + 3 * self._interval + _GRACE_SECONDS
        return False

    def _next_message(self, final: bool) -> _Message:
        keys = sorted(self._cells)[: 1 if self._is_held else self._tallier.cells_per_message]
        cells = [Cell(*key, self._cells.pop(key)) for key in keys]
        watermark = self._announced
        # After an outage, other clients' backlogs must get their turn before windows close.
        if final or time.monotonic() > self._cautious_until:
            watermark = cells[-1].start if self._cells else self._watermark
        return self._message(cells, watermark, final and not self._cells)

    def _next_report(self, final: bool = False) -> _Message:
        return self._message([], 0, final)

    def _message(self, cells: list[Cell], watermark: int, final: bool) -> _Message:
        with self._lock:
            unreported = +self._unreported
            self._unreported = Counter()
        self._seq += 1
        body = self._tallier.message(
            self._name, self._seq, cells, watermark or None, unreported, final
        )
        return _Message(body, cells, unreported, watermark)

    def _warn(self, message: str) -> None:
        if time.monotonic() > self._next_log:
            self._next_log = time.monotonic() + _LOG_SECONDS
            logging.getLogger("monitor.client").warning("%s", message)
