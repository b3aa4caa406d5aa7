"""Merges a tally message into a live stream."""

import numpy as np

from monitor._daemon.intake import Receipt
from monitor._daemon.live import LiveStream
from monitor._engine.layout import RECORDS
from monitor._records import clock
from monitor._records.batch import Fault, Reason
from monitor._state.repeats import Sequences
from monitor._stream import RECENT_REJECTIONS, Rejection
from monitor._tallies.receive import receive
from monitor._tallies.wire import MILLISECOND

_LATE = Fault(
    Reason.LATE, "its window had already closed; raise `lateness`, `senders` or `sender_timeout`"
)
_FUTURE = Fault(Reason.FUTURE_TIMESTAMP, "it is more than max_future ahead of this machine's clock")


def merge(live: LiveStream, body: bytes, sequences: Sequences) -> Receipt:
    found, now, stream = receive(body, live.plan), clock.now(), live.stream
    message, starts, records = found.message, found.starts, found.rows[:, RECORDS].astype(int)
    live.watermarks.hear(message.sender)
    receipt = Receipt(int(records.sum()), 0, [])
    if sequences.is_new(message.sender, message.seq, now):
        horizon = now + live.plan.config.window.max_future
        sane, kept = starts <= horizon, np.zeros(len(starts), dtype=bool)
        segments = found.segments[sane] if found.segments else None
        kept[sane] = stream.engine.merge(starts[sane], segments, found.rows[sane])
        faults = {i: _LATE if sane[i] else _FUTURE for i in np.flatnonzero(~kept).tolist()}

        def text(i: int) -> str:
            return (
                f"{records[i]:,} records at {clock.rfc3339(int(starts[i]))} from {message.sender}"
            )

        for i, fault in faults.items():
            receipt.reject(i + 1, fault, int(records[i]))
            stream.rejected[fault.reason.value] += int(records[i])
        stream.recent += (
            Rejection.of(now, faults[i], text(i)) for i in [*faults][:RECENT_REJECTIONS]
        )
        stream.rejected.update({reason.value: n for reason, n in message.rejected.items()})
        stream.accepted += receipt.accepted
        live.rejections.add("record", faults, text, stream.rejected)
        if kept.any():
            live.last_record = now
            stream.engine.lag.update(now, int(starts[kept].max()) + message.step * MILLISECOND)
        high = None if message.watermark is None else message.watermark * MILLISECOND
        if high is None or high > horizon:
            high = int(starts[sane].max()) if sane.any() else None
        if high is not None:
            live.watermarks.reach(message.sender, min(high, now))
            stream.engine.timeline.reach(min(high, now))
    else:
        live.duplicates += 1
        receipt.duplicate = True
    if message.final:
        live.watermarks.leave(message.sender)
    live.tick(silent=False)
    return receipt
