"""The one intake. Every job hands its rows, labels and ticks in here, and gets steps out."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from logging import WARNING
from typing import NamedTuple

import numpy as np

from mlquantify.typing import Ints
from monitor._base.arrays import numbered
from monitor._base.clock import SECOND
from monitor._base.logs import log
from monitor._base.running import FadingMean
from monitor._base.state import State, States
from monitor._data.answers import LabelOutcome, LabelRemarks
from monitor._data.batch import Batch
from monitor._data.counters import Counters
from monitor._data.faults import Fates, Faults, Origin, Origins, Reason, records_by_reason
from monitor._model.model import DecisionCheck
from monitor._plan.plan import Plan
from monitor._read.decoder import Decoder
from monitor._read.files.rows import Rows, Text
from monitor._stream.clock import StreamClock
from monitor._stream.engine import Engine
from monitor._stream.step import Output, Step
from monitor._tally.ordering import TimeSorter
from monitor._tally.seen import SeenIds
from monitor._tally.timeline import time_faults
from monitor._tally.watermarks import Watermarks

_LAG_FADING = 0.3
_LATE = "its window had already closed; a longer `lateness` would have kept it"
_TOO_LATE = "its periods no longer take records; raise the stream's `settle`, or use `recompute`"


class IntakeState(State):
    lag: FadingMean
    """How long after their event time records arrive, in seconds."""
    sealed: int | None = None
    """The end of the last day that ``update`` has closed."""
    last_time: int | None = None
    """That of the last good record. A rejected row without a time is put down to its day."""


class Decoded(NamedTuple):
    """Some rows that have been read, and not yet counted."""

    batch: Batch
    faults: Faults
    """Of the rows that cannot be read."""
    text: Text
    origins: Mapping[int, Origin] = {}
    """Of the same rows, where the stream has periods."""


class Intake:
    def __init__(
        self,
        plan: Plan,
        decoder: Decoder,
        engine: Engine,
        states: States,
        counters: Counters,
        clock: StreamClock,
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
        self._silence: tuple[float, int] | None = None
        """The elapsed time and the event time at which the source fell silent."""
        self._moving: set[str] = set()

    def decode(self, rows: Rows) -> Decoded:
        now = self._clock.now()
        batch, faults, origins = self.decoder.batch(rows, now)
        if len(batch):
            is_stated = batch.ts != now
            self._engine.alerts.rate.note_times(bool(is_stated.any()))
            if self._plan.config.needs_times and is_stated.any():
                self._clock.note_records(int(batch.ts[is_stated].max()))
            if self._seen and batch.ids is not None:
                times = np.where(is_stated, batch.ts, 0)
                batch = replace(batch, id_hashes=self._seen.hashes(batch.ids, times))
        return Decoded(batch, faults, rows.text, self._dated(origins, batch))

    def _dated(self, origins: Origins, good: Batch) -> Origins:
        """Give each rejected row that has no time that of the good record before it."""
        if not self._plan.config.periods:
            return {}
        state = self.state
        times = [state.last_time, *good.ts.tolist()] if origins else []
        dated = {}
        for (row, origin), at in zip(
            origins.items(), np.searchsorted(good.rows, list(origins)).tolist(), strict=True
        ):
            near = times[at] if times[at] is not None or not len(good) else times[1]
            dated[row] = origin._replace(ts=near) if origin.ts is None else origin
        if len(good):
            state.last_time = int(good.ts[-1])
        return dated

    def take(self, decoded: Decoded, partition: str | None = None) -> Fates:
        """Count records, or put them by while ``sorting``. It says which rows were left out."""
        if self._sorter:
            batch, fates = self.check(decoded)
            if self._plan.config.audit:
                self._engine.labels.arrivals.foresee(batch)
            self._sorter.add(batch)
            return fates
        batch, repeated = self._new(decoded.batch)
        return self._count(decoded._replace(batch=batch), partition)._replace(repeated=repeated)

    def take_again(self, chunks: Iterable[Rows], start: int, end: int) -> tuple[int, int]:
        """Count the records between two times, whose days have been emptied for them. It gives how
        many were good, and how many were rejected."""
        unique_ids = self._plan.config.unique_ids
        seen = SeenIds(unique_ids, States()) if unique_ids else None
        good = 0
        bad = 0
        self.state.last_time = None
        for batch, faults, _, origins in map(self.decode, chunks):
            origins = {row: x for row, x in origins.items() if start <= (x.ts or end) < end}
            self.leave_out_rejected(faults, origins)
            bad += sum(faults[row].records for row in origins)
            batch = batch.where((batch.ts >= start) & (batch.ts < end))
            if batch.ids is not None and len(batch):
                self._engine.periods.note_counted(batch.ids)
                if seen and self._seen and batch.id_hashes is not None:
                    self._seen.are_new(batch.id_hashes)
                    batch = batch.where(seen.are_new(batch.id_hashes))
            if len(batch):
                now = self._clock.now()
                self._engine.count_late(self._with_answers(batch, now), now, is_again=True)
                good += batch.records
        return good, bad

    def check(self, decoded: Decoded) -> tuple[Batch, Fates]:
        """Note the rows that are left out, and give the good records without counting them."""
        batch, repeated = self._new(decoded.batch)
        return self._reject(decoded._replace(batch=batch)), Fates(decoded.faults, repeated)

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
                if faults := self._count(Decoded(batch, {}, lambda _: ""), is_sorted=True).faults:
                    self._output(Step(faults=faults))

    def label(self, rows: Rows, is_posted: bool = False) -> tuple[Faults, LabelRemarks]:
        labels, faults = self.decoder.labels(rows, self._clock.now())
        remarks = self._engine.label(labels, is_posted)
        self._counters.labels[LabelOutcome.REJECTED] += len(faults)
        self._counters.note_faults(faults, rows.text, self._clock.now())
        return faults, remarks

    def label_records(self, rows: Rows) -> None:
        """Take the labels of records that have come before."""
        now = self._clock.now()
        batch, _, _ = self.decoder.batch_again(rows, now)
        self._take_labels_on(batch, now)

    def _take_labels_on(self, batch: Batch, given_at: int | None) -> None:
        if labels := self._engine.labels.arrivals.labels_on(batch, given_at):
            self._engine.label(labels, is_posted=False)

    def tick(self, is_silent: bool, complete_until: int | None = None) -> None:
        """Move event time on: when a slow partition no longer holds it back, as far as the source
        knows that it is complete, or with ``idle_timeout``, by the clock on a silent source."""
        timeline = self._engine.timeline.state
        if not self._window.size.is_time or (highest := timeline.highest) is None:
            return
        ceiling = self.watermarks.ceiling()
        moment = highest if ceiling is None else min(highest, ceiling)
        if complete_until:
            moment = max(moment, complete_until)
        elif is_silent and self._window.idle_timeout:
            now = self._clock.now()
            self._silence = self._silence or (
                self._clock.elapsed(),
                max(highest, timeline.newest or 0),
            )
            since, event_time = self._silence
            if (
                silence := round((self._clock.elapsed() - since) * SECOND)
            ) >= self._window.idle_timeout:
                moment = min(event_time + silence, now)
        else:
            self._silence = None
        if timeline.newest is None or moment > timeline.newest:
            self._send(self._engine.advance(moment))

    def close_before(self, moment: int) -> None:
        """Close the windows and periods that end by this time. A stream that has had no record
        stays open, so that its history can still be loaded."""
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

    def _new(self, batch: Batch) -> tuple[Batch, list[int]]:
        """Leave out the records that have come before, and give their rows."""
        if batch.ids is None or not len(batch):
            return batch, []
        if self._plan.config.periods:
            self._engine.periods.note_counted(batch.ids)
        if not self._seen or batch.id_hashes is None:
            return batch, []
        is_new = self._seen.are_new(batch.id_hashes)
        repeated = batch.rows[~is_new].tolist()
        self._counters.repeated += int(batch.counts[~is_new].sum())
        if repeated and self._plan.config.audit and batch.label is not None:
            self._take_labels_on(batch[~is_new], None)
        ids = batch.ids if self._plan.config.audit else None
        return replace(batch, ids=ids).where(is_new), repeated

    def _count(
        self, decoded: Decoded, partition: str | None = None, is_sorted: bool = False
    ) -> Fates:
        """Place records in time and count them."""
        now = self._clock.now()
        marks = self.watermarks
        marks.tick()
        self.follow_clock(now)
        ceiling = marks.ceiling(but=partition)
        given = decoded.batch
        admitted = self._engine.timeline.admit(given, now, ceiling, not partition, is_sorted)
        late, untimely = self._count_late(admitted.late, now)
        untimely |= admitted.faults
        if untimely and self._seen and given.id_hashes is not None:
            self._seen.forget(given.id_hashes[np.isin(given.rows, list(untimely))])
        faults = decoded.faults | untimely
        good = admitted.batch.records + sum(late.values())
        self._counters.note_batch(good, records_by_reason(faults).total())
        batch = self._reject(decoded._replace(batch=admitted.batch, faults=faults), late)
        batch = self._with_answers(batch, now)
        if len(batch):
            self.note_arrival(batch.records, int(batch.ts.max()), now)
        if partition and admitted.reached is not None and marks.reach(partition, admitted.reached):
            self._moving.add(partition)
        of_main = batch if batch.version is None else batch[batch.version == 0]
        if warning := self.decisions.update(self._plan.model, of_main):
            log(WARNING, "decision_rule", warning, stream=self._plan.name)
        self._send(self._engine.count(replace(admitted, batch=batch), now))
        return Fates(faults, late=list(late))

    def _with_answers(self, batch: Batch, now: int) -> Batch:
        """The id of a counted row names no record, so no label is joined to it."""
        if batch.count is not None:
            batch = replace(batch, ids=None)
        return self._engine.labels.arrivals.attach(batch, now) if self._plan.config.audit else batch

    def _count_late(self, late: Batch | None, now: int) -> tuple[dict[int, int], Faults]:
        """Count records whose windows have closed in the periods that still take them. It gives
        the records of each such row, and the faults of the others."""
        if late is None:
            return {}, {}
        if not self._plan.config.periods:
            return {}, time_faults(late, Reason.LATE, _LATE)
        is_taken = self._engine.periods.take_records(late.ts)
        taken = late.where(is_taken)
        lost = late[~is_taken]
        if len(taken):
            self._counters.note_late(taken.records)
            self._engine.count_late(self._with_answers(taken, now), now)
        self.leave_out(Reason.LATE, lost.ts, lost.count)
        records = dict(zip(taken.rows.tolist(), taken.counts.tolist(), strict=True))
        return records, time_faults(lost, Reason.LATE, _TOO_LATE)

    def leave_out(self, reason: str, ts: Ints, records: Ints | None = None) -> None:
        """Tell the periods of records from these times, or of that many each, that they lack."""
        periods = self._engine.periods
        if self._plan.config.periods and len(ts):
            days, positions = numbered(periods.calendar.days(ts))
            for day, count in zip(
                days.tolist(), np.bincount(positions, records).tolist(), strict=True
            ):
                periods.note_left_out(day, reason, round(count))

    def leave_out_rejected(self, faults: Faults, origins: Mapping[int, Origin]) -> None:
        dated = [
            (row, origins[row]) for row in faults.keys() & origins if origins[row].ts is not None
        ]
        if not dated:
            return
        periods = self._engine.periods
        days = periods.calendar.days(np.array([origin.ts for _, origin in dated])).tolist()
        rows = defaultdict[tuple[int, Reason], list[int]](list)
        for day, (row, _) in zip(days, dated, strict=True):
            rows[day, faults[row].reason].append(row)
        for (day, reason), of_day in rows.items():
            records = sum(faults[row].records for row in of_day)
            ids = (origins[row].id for row in of_day if faults[row].records == 1)
            periods.note_left_out(day, reason, records, filter(None, ids))

    def _reject(self, decoded: Decoded, late: Mapping[int, int] = {}) -> Batch:
        """Count the rejected rows. Each goes to the window of the next good record, as does each
        ``late`` one."""
        good, faults, text, origins = decoded
        counters = self._counters
        if not (faults or late or counters.rejected_since):
            return good
        counters.rejected.update(records_by_reason(faults))
        counters.note_faults(faults, text, self._clock.now())
        self.leave_out_rejected(faults, origins)
        records = {**{row: fault.records for row, fault in faults.items()}, **late}
        rows = sorted(records)
        so_far = np.cumsum([0, *map(records.__getitem__, rows)])
        before = so_far[np.searchsorted(rows, good.rows)]
        gaps = np.diff(before, prepend=-counters.rejected_since, append=so_far[-1])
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
            self.state.sealed = None

    def take_moving(self) -> set[str]:
        """The partitions whose times have moved on since the last call."""
        moving = self._moving
        self._moving = set()
        return moving

    def ahead(self, panes: int) -> list[str]:
        """The partitions that are this far ahead of the slowest."""
        window = self._window
        return self.watermarks.ahead(panes * window.stride.amount) if window.size.is_time else []
