"""Takes in the tallies that clients have made of their own records."""

import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from monitor._base.clock import rfc3339
from monitor._base.errors import MODEL_UNKNOWN, Refusal
from monitor._data.counters import Counters
from monitor._data.faults import Fault, Faults, Reason
from monitor._plan.layout import REJECTED
from monitor._plan.plan import Plan
from monitor._read.files.rows import Text
from monitor._read.formats.deliveries import Receipt
from monitor._read.formats.tallies import MILLISECOND, Received, TallyMessage, parse, receive
from monitor._store.retries import Sequences
from monitor._stream.clock import StreamClock
from monitor._stream.engine import Engine
from monitor._stream.intake import Intake

_LATE = Fault(
    Reason.LATE, "its window had already closed; raise `lateness`, `senders` or `sender_timeout`"
)
_FUTURE = Fault(Reason.FUTURE_TIMESTAMP, "it is more than max_future ahead of this machine's clock")
_OF_NO_TALLIES = 1.0
"""The signature of a message without panes."""


class TallyIntake:
    def __init__(
        self,
        plan: Plan,
        intake: Intake,
        engine: Engine,
        sequences: Sequences,
        counters: Counters,
        clock: StreamClock,
    ) -> None:
        self._plan = plan
        self._intake = intake
        self._watermarks = intake.watermarks
        self._engine = engine
        self._sequences = sequences
        self._counters = counters
        self._clock = clock

    def take(self, body: bytes) -> tuple[Receipt, Faults, Text]:
        """Add a message's tallies, and close what they end. One that does not suit is a Refusal."""
        plan = self._plan
        now = self._clock.now()
        models = list(zip(*(version.model.problems for version in plan.versions), strict=True))
        message = parse(body)
        try:
            received = receive(
                message, models, plan.config, plan.index.problems * plan.layout.width
            )
        except Refusal as refusal:
            if message.is_report:
                return self._take_report(message, now), Faults(), str
            if refusal.status == MODEL_UNKNOWN:
                self._wait_for(message, now)
            raise
        starts = received.starts
        records = received.records.tolist()
        receipt = Receipt(sum(records), 0, [])
        faults = Faults()

        def text(i: int) -> str:
            return f"{records[i]:,} records at {rfc3339(int(starts[i]))} from {message.sender}"

        self._intake.follow_clock(now)
        horizon = now + plan.config.window.max_future
        is_sane = starts <= horizon
        high = None if message.watermark is None else message.watermark * MILLISECOND
        if high is None or high > horizon:
            high = int(starts[is_sane].max()) if is_sane.any() else None
        step = plan.config.window.stride.amount
        is_current = high is not None and high // step >= self._engine.timeline.frontier
        self._watermarks.hear(message.sender, high if is_current else None)
        if self._sequences.is_new(message.sender, message.seq, received.signature, now):
            is_timely, is_late = self._merge(received, is_sane, now)
            receipt.late = int(received.records[is_late].sum())
            is_too_late = is_sane & ~(is_timely | is_late)
            self._intake.leave_out(Reason.LATE, starts[is_too_late], received.records[is_too_late])
            for i in np.flatnonzero(~(is_timely | is_late)).tolist():
                faults[i] = _LATE if is_sane[i] else _FUTURE
                receipt.reject(i + 1, faults[i], records[i])
                self._counters.rejected[faults[i].reason.value] += records[i]
            self._counters.note_faults(faults, text, now)
            if high is not None:
                self._watermarks.reach(message.sender, min(high, now))
                self._engine.timeline.reach(min(high, now))
        else:
            self._counters.duplicates += 1
            receipt.duplicate = True
        if message.final:
            self._watermarks.leave(message.sender)
        self._intake.tick(is_silent=False)
        return receipt, faults, text

    def _take_report(self, message: TallyMessage, now: int) -> Receipt:
        """Count what a sender has lost, although its tallies do not suit."""
        receipt = Receipt(0, 0, [])
        if self._sequences.is_new(message.sender, message.seq, _OF_NO_TALLIES, now):
            rejected = sum(message.rejected.values())
            self._counters.note_batch(0, rejected)
            self._counters.rejected_since += rejected
            self._count_rejected(message, np.zeros(0, dtype=np.int64))
        else:
            self._counters.duplicates += 1
            receipt.duplicate = True
        if message.final:
            self._watermarks.leave(message.sender)
        return receipt

    def _wait_for(self, message: TallyMessage, now: int) -> None:
        """Keep the panes open that a sender holds until the stream has its model. As for any
        sender whose times stand still, that lasts for ``sender_timeout``."""
        if not (message.panes and self._plan.config.window.size.is_time):
            return
        oldest = min(pane.start for pane in message.panes) * MILLISECOND
        first_open = self._engine.timeline.frontier * self._plan.config.window.stride.amount
        self._watermarks.hold(message.sender, max(min(oldest, now), first_open))

    def _count_rejected(self, message: TallyMessage, starts: Ints) -> None:
        for reason, count in message.rejected.items():
            self._intake.leave_out(reason, self._newest(starts), np.array([count]))
        self._counters.rejected.update({reason.value: n for reason, n in message.rejected.items()})

    def _merge(self, received: Received, is_sane: Bools, now: int) -> tuple[Bools, Bools]:
        """Count a new message. It says which of its panes were in time, and which of the others
        count in their periods."""
        message = received.message
        rejected = sum(message.rejected.values())
        sums = self._plan.layout.placed(received.records, received.parts)[is_sane]
        sums[..., REJECTED] = self._spread(rejected, received.records[is_sane])[:, None]
        segments = received.segments[is_sane] if received.segments else None
        is_kept = np.zeros(len(is_sane), dtype=bool)
        is_late = is_kept.copy()
        is_kept[is_sane], is_late[is_sane] = self._engine.merge(
            received.starts[is_sane], segments, sums
        )
        good = int(received.records[is_kept].sum())
        late = int(received.records[is_late].sum())
        self._counters.note_batch(good + late, int(received.records.sum()) - good - late + rejected)
        self._counters.note_late(late)
        self._count_rejected(message, received.starts[is_sane])
        if is_kept.any():
            newest = int(received.starts[is_kept].max()) + message.step * MILLISECOND
            self._intake.note_arrival(good, newest, now)
            self._clock.note_records(newest)
        return is_kept, is_late

    def _newest(self, starts: Ints) -> Ints:
        """The time that a sender's rejections are put down to, if there is any."""
        highest = self._engine.timeline.state.highest
        return starts[-1:] if len(starts) or highest is None else np.array([highest])

    def _spread(self, rejected: int, records: Ints) -> Floats:
        """Share a sender's rejections, which have no time, among its panes by their records. Those
        of a message without panes wait for the next."""
        rejected += self._counters.rejected_since
        self._counters.rejected_since = 0 if len(records) else rejected
        so_far = np.cumsum(records, dtype=float)
        return np.diff(np.ceil(rejected * (so_far / so_far[-1:])), prepend=0)
