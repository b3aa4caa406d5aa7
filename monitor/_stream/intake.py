"""The one intake. Every job hands its rows, labels and ticks in here, and gets steps out."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from logging import WARNING
from typing import NamedTuple

import numpy as np

from monitor._base.clock import SECOND, Clock
from monitor._base.logs import log
from monitor._base.running import FadingMean
from monitor._base.state import State, States
from monitor._data.answers import LabelOutcome, LabelRemarks
from monitor._data.batch import Batch
from monitor._data.counters import Counters
from monitor._data.faults import Fates, Fault, Faults, Reason
from monitor._model.model import DecisionCheck
from monitor._plan.plan import Plan
from monitor._read.decoder import Decoder
from monitor._read.files.rows import Rows, Text
from monitor._stream.engine import Engine
from monitor._stream.step import Output, Step
from monitor._tally.ordering import TimeSorter
from monitor._tally.seen import SeenIds
from monitor._tally.watermarks import Watermarks

_LAG_FADING = 0.3
_SEALED = Fault(Reason.LATE, "`update` had already closed its day")


class IntakeState(State):
    lag: FadingMean
    """How long after their event time records arrive, in seconds."""
    sealed: int | None = None
    """The end of the last day that ``update`` has closed."""


class Decoded(NamedTuple):
    """Some rows that have been read, and not yet counted."""

    batch: Batch
    faults: Faults
    """Of the rows that cannot be read."""
    text: Text


class Intake:
    def __init__(
        self,
        plan: Plan,
        decoder: Decoder,
        engine: Engine,
        states: States,
        counters: Counters,
        clock: Clock,
        output: Output,
    ) -> None:
        self._plan = plan
        self._window = plan.config.window
        self.decoder = decoder
        self._engine = engine
        self._counters = counters
        self._clock = clock
        self._output = output
        self.state = states.keep("intake", IntakeState(FadingMean(_LAG_FADING)))
        states.keep("times", decoder.times.state)
        self.decisions = states.keep("decisions", DecisionCheck())
        self.watermarks = Watermarks(plan.name, plan.config.source, clock, states)
        self._seen = SeenIds(plan.config.unique_ids, states) if plan.config.unique_ids else None
        self._sorter: TimeSorter | None = None
        self._silence: tuple[int, int] | None = None
        """The wall time and the event time at which the source fell silent."""
        self._moving: set[str] = set()

    def decode(self, rows: Rows) -> Decoded:
        return Decoded(*self.decoder.batch(rows, self._clock.now()), rows.text)

    def take(self, decoded: Decoded, partition: str | None = None) -> Fates:
        """Count records, or put them by while ``sorting``. It says which rows were left out."""
        if self._sorter:
            batch, fates = self.check(decoded)
            self._sorter.add(batch)
            return fates
        batch, fates = self._new_and_open(decoded)
        return fates.beside(self._count(decoded._replace(batch=batch), partition))

    def check(self, decoded: Decoded) -> tuple[Batch, Fates]:
        """Note the rows that are left out, and give the good records without counting them."""
        batch, fates = self._new_and_open(decoded)
        return self._reject(decoded._replace(batch=batch)), fates.beside(decoded.faults)

    @contextmanager
    def sorting(self) -> Iterator[None]:
        """For input that comes to an end: count it at that end, in order of time, so that no record
        makes another late. Count windows take records as they come."""
        if not self._window.size.is_time:
            yield
            return
        with tempfile.TemporaryFile() as spill:
            sorter = self._sorter = TimeSorter(spill)
            try:
                yield
            finally:
                self._sorter = None
            for batch in sorter.batches():
                if faults := self._count(Decoded(batch, {}, lambda _: ""), is_sorted=True):
                    self._output(Step(faults=faults))

    def label(self, rows: Rows) -> tuple[Faults, LabelRemarks]:
        labels, faults = self.decoder.labels(rows)
        remarks = self._engine.label(labels)
        self._counters.labels[LabelOutcome.REJECTED] += len(faults)
        self._counters.note_faults(faults, rows.text, self._clock.now())
        return faults, remarks

    def tick(self, is_silent: bool) -> None:
        """Move event time on: when a slow partition no longer holds it back, and with
        ``idle_timeout``, by the clock on a connected, silent source."""
        timeline = self._engine.timeline.state
        if not self._window.size.is_time or (highest := timeline.highest) is None:
            return
        ceiling = self.watermarks.ceiling()
        moment = highest if ceiling is None else min(highest, ceiling)
        if is_silent and self._window.idle_timeout:
            now = self._clock.now()
            self._silence = self._silence or (now, max(highest, timeline.newest or 0))
            since, event_time = self._silence
            if now - since >= self._window.idle_timeout:
                moment = min(event_time + now - since, now)
        else:
            self._silence = None
        if timeline.newest is None or moment > timeline.newest:
            self._send(self._engine.advance(moment))

    def close_before(self, moment: int) -> None:
        """Make the records from before this time late. A stream that has had no record stays open,
        so that its history can still be loaded."""
        if self._engine.timeline.state.highest is None:
            return
        if self._plan.config.needs_times:
            self.state.sealed = moment
        self._engine.edited()
        self._send(self._engine.advance(moment + self._window.lateness))

    def finish(self) -> None:
        """End the input, and close what it leaves open."""
        self._send(self._engine.finish())
        self._engine.end_periods()

    def settle(self) -> Step:
        """Bring what readers see up to all that has come. A run of calls must end with this."""
        self._send(step := self._engine.settle())
        return step

    def _send(self, step: Step) -> None:
        self._output(step)
        while step.has_more:
            self._output(step := self._engine.go_on())

    def _new_and_open(self, decoded: Decoded) -> tuple[Batch, Fates]:
        """Leave out the records that have come before, and those of days that are sealed."""
        batch = decoded.batch
        repeated = []
        if self._seen:
            is_new = self._seen.are_new(batch)
            repeated = batch.rows[~is_new].tolist()
            self._counters.repeated += len(repeated)
            batch = (batch if self._plan.config.audit else replace(batch, ids=None)).where(is_new)
        late = Faults()
        if self.state.sealed is not None and (is_late := batch.ts < self.state.sealed).any():
            late = dict.fromkeys(batch.rows[is_late].tolist(), _SEALED)
            self._counters.rejected[Reason.LATE.value] += len(late)
            self._counters.note_faults(late, decoded.text, self._clock.now())
            batch = batch[~is_late]
        return batch, Fates(late, repeated)

    def _count(
        self, decoded: Decoded, partition: str | None = None, is_sorted: bool = False
    ) -> Faults:
        """Place records in time and count them. It gives the faults of all that are not counted."""
        now = self._clock.now()
        marks = self.watermarks
        marks.tick()
        self.follow_clock(now)
        ceiling = marks.ceiling(but=partition)
        admitted = self._engine.timeline.admit(
            decoded.batch, now, ceiling, not partition, is_sorted
        )
        faults = decoded.faults | admitted.faults
        self._counters.note_batch(len(admitted.batch), len(faults))
        batch = self._reject(Decoded(admitted.batch, faults, decoded.text))
        if joiner := self._engine.labels.joiner:
            batch = joiner.attach(batch)
        if len(batch):
            self.note_arrival(len(batch), int(batch.ts.max()), now)
        if partition and admitted.reached is not None and marks.reach(partition, admitted.reached):
            self._moving.add(partition)
        of_main = batch if batch.version is None else batch[batch.version == 0]
        if warning := self.decisions.update(self._plan.model, of_main):
            log(WARNING, "decision_rule", warning, stream=self._plan.name)
        self._send(self._engine.count(replace(admitted, batch=batch), now))
        return faults

    def _reject(self, decoded: Decoded) -> Batch:
        """Count the rejected rows. Each goes to the window of the next good record."""
        good, faults, text = decoded
        counters = self._counters
        if not (faults or counters.rejected_since):
            return good
        counters.rejected.update(fault.reason.value for fault in faults.values())
        counters.note_faults(faults, text, self._clock.now())
        before = np.searchsorted(sorted(faults), good.rows)
        gaps = np.diff(before, prepend=-counters.rejected_since, append=len(faults))
        counters.rejected_since = int(gaps[-1])
        earlier = 0 if good.rejected_before is None else np.nan_to_num(good.rejected_before)
        return replace(good, rejected_before=1.0 * gaps[:-1] + earlier)

    def note_arrival(self, records: int, event_time: int, now: int) -> None:
        counters = self._counters
        counters.accepted += records
        counters.last_record = now
        counters.waiting_since = min(counters.waiting_since or now, now)
        self.state.lag.update(max(now - event_time, 0) / SECOND)

    def follow_clock(self, now: int) -> None:
        """Open the latest windows again, if the clock has been put back."""
        if self._engine.timeline.is_ahead_of(now):
            message = (
                "this machine's clock has been put back, so the windows from now on are open again"
            )
            log(WARNING, "clock", message, stream=self._plan.name)
            self._engine.rewind(now)
            self.watermarks.rewind(now)

    def take_moving(self) -> set[str]:
        """The partitions whose times have moved on since the last call."""
        moving = self._moving
        self._moving = set()
        return moving

    def ahead(self, panes: int) -> list[str]:
        """The partitions that are this far ahead of the slowest."""
        window = self._window
        return self.watermarks.ahead(panes * window.stride.amount) if window.size.is_time else []
