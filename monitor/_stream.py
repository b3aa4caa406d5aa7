"""The one stream: records, labels, tallies and ticks go in, and windows come out."""

import sqlite3
import weakref
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from logging import INFO, WARNING
from typing import Any, Self

import msgspec
import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._accepting import Accepting, Choice
from monitor._base.clock import SECOND, SYSTEM, Clock, rfc3339
from monitor._base.errors import InputError
from monitor._base.logs import log
from monitor._base.state import Parts
from monitor._config.stream import NATIVE, AuditConfig
from monitor._data.answers import LabelOutcome
from monitor._data.batch import Batch
from monitor._data.faults import Fates, Fault, Faults, Reason
from monitor._engine.framing import Framing
from monitor._engine.history import History
from monitor._engine.multilabel import framing_of
from monitor._engine.periods.calendar import days_between
from monitor._engine.periods.calendars import Calendars
from monitor._engine.plan import Plan
from monitor._engine.problems import Problems
from monitor._engine.running import faded
from monitor._engine.tally.layout import REJECTED
from monitor._engine.tally.seen import SeenIds
from monitor._engine.tally.watermarks import Watermarks
from monitor._engine.windows import Document, Window, window_documents
from monitor._loop import Decoded, Taken, read
from monitor._model.model import DecisionCheck, Model
from monitor._planning import decoder_for, plan_from_options
from monitor._publisher import Publisher
from monitor._read.files.inputs import inputs_of
from monitor._read.files.opening import Input
from monitor._read.files.rows import Chunk, Rows, Selection, Text
from monitor._read.formats.deliveries import Receipt
from monitor._read.formats.tallies import MILLISECOND, receive
from monitor._snapshot import RECENT_REJECTIONS, Counters, Rejection, Snapshot
from monitor._store import database
from monitor._store.identity import identities
from monitor._store.join import JoinStore
from monitor._store.label_export import LabelExport
from monitor._store.label_rows import LabelStore
from monitor._store.labels import LabelJoiner, Remarks
from monitor._store.restore import ProblemState, StreamState, restore, stored_model
from monitor._store.retries import Sequences
from monitor._store.state import Store

_LAG_FADING = 0.3
_LATE = Fault(
    Reason.LATE, "its window had already closed; raise `lateness`, `senders` or `sender_timeout`"
)
_SEALED = Fault(Reason.LATE, "`update` had already closed its day")
_FUTURE = Fault(Reason.FUTURE_TIMESTAMP, "it is more than max_future ahead of this machine's clock")


class Stream:
    """Estimates class shares in windows over the records that it is fed.

    Parameters
    ----------
    model : path, or what :func:`monitor.fit` gave
        Or a dict of those, by ``model_version``. Or None, with a list of ``classes``.
    window : int or str
        Records (10000), a duration ("1h"), or "all".
    **options
        Any key of a stream's config, or of its ``window``, ``alerts`` or ``audit``. With
        ``config=PATH`` and ``stream=NAME``, they override that stream's settings.

    ``feed``, ``label``, ``finish``, ``review``, ``reviewers``, ``periods``, ``compare``,
    ``labels``, ``accepted`` and ``rejected`` are public. The other members are how the daemon and
    ``replay`` drive it, and may change.
    """

    def __init__(self, model: Any = None, window: Any = None, **options: Any) -> None:
        plan = plan_from_options(model, {"window": window, **options})
        self._start(framing_of(plan), None, True, SYSTEM)

    @classmethod
    def of(
        cls,
        plan: Plan,
        db: sqlite3.Connection | None = None,
        remembers: bool = True,
        clock: Clock = SYSTEM,
        framing: Framing | None = None,
    ) -> Self:
        """Unless it ``remembers`` records, their labels must come first."""
        stream = cls.__new__(cls)
        stream._start(framing or framing_of(plan), db, remembers, clock)
        return stream

    def _start(
        self, framing: Framing, db: sqlite3.Connection | None, remembers: bool, clock: Clock
    ) -> None:
        plan = framing.plan
        self._clock = clock
        if db is None:
            weakref.finalize(self, (db := database.temporary()).close)
        self._db = db
        self._old_models: dict[str, Model | None] = {}
        self.plan = plan
        self.decoder = decoder_for(plan)
        counters = Counters()
        self._problems = Problems(plan, framing)
        self._history = History(plan.config.window.panes)
        self._watermarks = Watermarks(plan.name, plan.config.source, clock)
        self._sequences = Sequences(db)
        self._seen = SeenIds(plan.config.unique_ids) if plan.config.unique_ids else None
        self._joins = JoinStore(db, plan.config.audit or AuditConfig(), counters, plan.is_job)
        self._label_rows = LabelStore(db)
        self._joiner = None
        if plan.config.audit:
            self._joiner = LabelJoiner(
                plan, self._joins, self._label_rows, self._problems, remembers
            )
        self._remembers = remembers
        self._publisher = Publisher(plan, self._problems, self._history, counters, clock)
        identity, *others = identities(framing)
        engines = self._problems.engines
        self.state = StreamState(
            identity,
            counters,
            self.decoder.times.state,
            DecisionCheck(),
            self._watermarks.state,
            engines[0].state,
            self._history.state,
            self._publisher.incidents.state,
            self._seen.state if self._seen else None,
            Parts(
                (own.classes[1], ProblemState(own, engine.state))
                for own, engine in zip(others, engines[1:], strict=True)
            ),
        )
        self._has_asked = False
        self._silence: tuple[int, int] | None = None
        """The wall time and the event time at which the source fell silent."""
        self._moving: set[str] = set()

    def feed(self, records: Any) -> list[Document]:
        """Take a DataFrame, an Arrow table, dicts or a path, and give the windows that closed."""
        found = self._documents(read(self, self._chunks(records)))
        self._publisher.settle()
        return found

    def label(self, labels: Any) -> None:
        """Take true labels, each with the ``id`` of a record. It needs ``audit=True``."""
        if not (audit := self.plan.config.audit):
            raise InputError("this stream takes no labels; make it with audit=True")
        for rows in self._rows(inputs_of(labels, audit.fields), NATIVE):
            self._warn("label", self.take_labels(rows))
        for entry in self.label_remarks().unmatched[:1]:
            message = f"the label for {entry['id']!r} found no record: {entry['why']}"
            log(INFO, "label_unmatched", message, stream=self.plan.name)
        self._publisher.settle()

    def finish(self) -> list[Document]:
        """The windows that were held back for lateness, and then the unfinished one."""
        return self._documents(self.end())

    def review(self, limit: int | None = None, reviewer: str | None = None) -> list[Document]:
        """The records to label next: those that nobody has answered, or one ``reviewer``'s. It
        needs ``review={"budget": 300, "per": "1d"}``, or a gold reviewer with a budget."""
        audit = self.plan.config.audit
        if not (self._joiner and audit and (audit.review or audit.gold_budget)):
            raise InputError("this stream chooses no records to label; set its `audit.review`")
        entries = self._joiner.reviewing.entries(reviewer, limit, self._clock.now())
        if reviewer and audit.gold_budget:
            self._publisher.labels_changed()
        return [
            {"id": id_, "ts": rfc3339(ts), "audit_probability": chance}
            | ({"reviewer": reviewer} if reviewer else {})
            | {field: carried.get(field) for field in audit.carry}
            for id_, ts, chance, carried in entries
        ]

    def reviewers(self) -> dict[str, Document]:
        """Each one's backlog and answers, and error rates against the gold labels."""
        found = self._problems.reviewers()
        backlogs = self._joiner.reviewing.backlogs() if self._joiner else {}
        return found | {name: found[name] | {"backlog": n} for name, n in backlogs.items()}

    def periods(self, start: Any = None, end: Any = None) -> list[Document]:
        """The calendar's figures so far. It needs ``periods=["week"]``, or others. With dates, it
        gives those that start from ``start`` on, and before ``end``."""
        reader = self.calendar()
        chosen = reader.first.chosen(self.plan.config.periods, days=days_between(start, end))
        return [found for period, span in chosen for found in reader.documents(period, span)]

    def compare(self, a: Any, b: Any, by: Any = None) -> Document:
        """How side ``b`` differs from ``a``. A side is ``{"from": DATE, "to": DATE}``, and may add
        a ``segment`` or a ``model_version``. ``by`` names segment fields to split that by."""
        return self.whole_calendar().compare(a, b, by)

    def whole_calendar(self) -> Calendars:
        """With the models of all its days, and not only of those that may still change."""
        found = self.calendar()
        readers = []
        for engine, reader in zip(self._problems.engines, found.readers, strict=True):
            for name in engine.periods.state.models.keys() - reader.models.keys():
                self._old_models[name] = self._old_models.get(name) or stored_model(self._db, name)
            old = {name: model for name, model in self._old_models.items() if model}
            readers.append(replace(reader, models={**old, **reader.models}))
        return replace(found, readers=readers)

    def labels(self, start: Any = None, end: Any = None) -> Document:
        """The label rows of the records from the date ``start`` on, and before ``end``."""
        return self.label_export(days_between(start, end)).document()

    def label_export(self, days: range) -> LabelExport:
        return LabelExport.of(self._problems, self._label_rows, days)

    def calendar(self) -> Calendars:
        if not self.plan.config.periods:
            raise InputError("this stream keeps no calendar; set its `periods`, as in [day, week]")
        return self._publisher.settle()

    def label_remarks(self) -> Remarks:
        """Those since the last call."""
        assert self._joiner
        found = self._joiner.remarks
        self._joiner.remarks = Remarks([], [])
        return found

    @property
    def overruled_labels(self) -> int:
        return self._joiner.overruled if self._joiner else 0

    @property
    def accepted(self) -> int:
        return self.state.counters.accepted

    @property
    def rejected(self) -> dict[str, int]:
        """The records that were left out, by reason."""
        return dict(self.state.counters.rejected)

    def _rows(self, inputs: list[Input], format: str) -> Iterator[Rows]:
        for source in inputs:
            with source.open(lambda _: self.decoder.translator(format)) as contents:
                yield from contents.keyed(False, self.decoder.rows_at_once)

    def _chunks(self, records: Any) -> Iterator[Chunk]:
        config = self.plan.config
        decoder = self.decoder
        inputs = inputs_of(records, config.fields, records_at=config.records_at)
        for rows in self._rows(inputs, config.format):
            decoder.reader(rows.keys, rows.is_table).check_columns(rows)
            if not decoder.plan:
                decoder.follow(decoder.look(rows, partial(self._rows, inputs, config.format)))
            yield Chunk(rows, lambda fates: self._warn("record", fates.faults))
            if decoder.question:
                raise decoder.question

    def _documents(self, windows: Iterable[Window]) -> list[Document]:
        return [document for window in windows for document in window_documents(self.plan, window)]

    def _warn(self, what: str, faults: Faults) -> None:
        if faults:
            message = (
                f"rejected {len(faults):,} of the {what}s; first: {faults[min(faults)].message}"
            )
            log(WARNING, f"{what}_rejected", message, stream=self.plan.name)

    def decode(self, rows: Rows, select: Selection | None) -> Decoded:
        batch, faults = self.decoder.batch(rows, self._clock.now())
        if select:
            batch, faults = select(batch, faults)
        counters = self.state.counters
        repeated = []
        if self._seen:
            is_new = self._seen.are_new(batch)
            repeated = batch.rows[~is_new].tolist()
            counters.repeated += len(repeated)
            batch = (batch if self._joiner else replace(batch, ids=None)).where(is_new)
        late = Faults()
        if self.state.sealed is not None and (is_late := batch.ts < self.state.sealed).any():
            late = dict.fromkeys(batch.rows[is_late].tolist(), _SEALED)
            counters.rejected[Reason.LATE.value] += len(late)
            self._note(late, rows.text)
            batch = batch[~is_late]
        return Decoded(batch, faults, Fates(late, repeated))

    def count(
        self, batch: Batch, faults: Faults, text: Text, partition: str | None = None
    ) -> Taken:
        """``faults`` are those of the rows that are not in the batch."""
        now = self._clock.now()
        marks = self._watermarks
        state = self.state
        marks.tick()
        self._follow_clock(now)
        admitted = self._problems.admit(batch, now, marks.ceiling(but=partition), partition is None)
        state.counters.note_batch(len(admitted.batch), len(faults := faults | admitted.faults))
        counted = self.reject(faults, text, admitted.batch)
        counted = self._joiner.attach(counted) if self._joiner else counted
        if self.plan.with_truth:
            counted = replace(counted, truth_weight=counted.weight)
        if self.plan.sampling and self.plan.sampling[0] < 1:
            rate, seed = self.plan.sampling
            draws = np.random.Generator(np.random.PCG64(seed).advance(state.drawn)).random(
                len(counted)
            )
            counted = replace(counted, weight=counted.weights * (draws < rate))
            state.drawn += len(counted)
        if len(counted):
            self._arrived(len(counted), int(counted.ts.max()), now)
        if partition and admitted.reached is not None and marks.reach(partition, admitted.reached):
            self._moving.add(partition)
        if (question := self.decoder.question) and self.plan.is_live and not self._has_asked:
            self._has_asked = True
            log(WARNING, "question", str(question), stream=self.plan.name)
        first = counted if counted.version is None else counted[counted.version == 0]
        if warning := state.decisions.update(self.plan.model, first):
            log(WARNING, "decision_rule", warning, stream=self.plan.name)

        def keep(records: Batch) -> None:
            assert self._joiner
            self._joiner.remember(records, now)

        windows = self._problems.count(replace(admitted, batch=counted), now, keep)
        return Taken(faults, self._publisher.publish(windows))

    def take_labels(self, rows: Rows) -> Faults:
        assert self._joiner
        labels, faults = self.decoder.labels(rows)
        counters = self.state.counters
        self._publisher.settle()  # since a period that has become final takes no label
        self._joiner.join(labels, self._clock.now())
        self._publisher.labels_changed()
        counters.labels[LabelOutcome.REJECTED] += len(faults)
        self._note(faults, rows.text)
        return faults

    def take_tallies(self, body: bytes) -> tuple[Receipt, Faults, Text]:
        """Nothing closes until the next tick. Raises Refusal for a message that does not suit."""
        plan = self.plan
        now = self._clock.now()
        counters = self.state.counters
        plans = self._problems.framing.plans
        models = [[own.model for own in problem.versions.values()] for problem in plans]
        found = receive(body, models, plan.config, sum(own.row.width for own in plans))
        message = found.message
        starts = found.starts
        records = found.records.tolist()
        receipt = Receipt(sum(records), 0, [])
        faults = Faults()

        def text(i: int) -> str:
            return f"{records[i]:,} records at {rfc3339(int(starts[i]))} from {message.sender}"

        self._follow_clock(now)
        horizon = now + plan.config.window.max_future
        step = plan.config.window.stride.amount
        sane = starts <= horizon
        kept = np.zeros(len(starts), dtype=bool)
        high = None if message.watermark is None else message.watermark * MILLISECOND
        if high is None or high > horizon:
            high = int(starts[sane].max()) if sane.any() else None
        is_timely = high is not None and high // step >= self._problems.timeline.frontier
        self._watermarks.hear(message.sender, high if is_timely else None)
        if self._sequences.is_new(message.sender, message.seq, found.signature, now):
            segments = found.segments[sane] if found.segments else None
            rows = [
                own.row.placed(found.records, part)[sane]
                for own, part in zip(plans, found.parts, strict=True)
            ]
            rejected = self._spread(sum(message.rejected.values()), found.records[sane])
            for own in rows:
                own[:, REJECTED] = rejected
            kept[sane] = self._problems.merge(starts[sane], segments, rows)
            good = int(found.records[kept].sum())
            counters.note_batch(good, sum(records) - good + sum(message.rejected.values()))
            for i in np.flatnonzero(~kept).tolist():
                faults[i] = _LATE if sane[i] else _FUTURE
                receipt.reject(i + 1, faults[i], records[i])
                counters.rejected[faults[i].reason.value] += records[i]
            self._note(faults, text)
            counters.rejected.update({reason.value: n for reason, n in message.rejected.items()})
            if kept.any():
                self._arrived(
                    receipt.accepted, int(starts[kept].max()) + message.step * MILLISECOND, now
                )
            if high is not None:
                self._watermarks.reach(message.sender, min(high, now))
                self._problems.timeline.reach(min(high, now))
        else:
            counters.duplicates += 1
            receipt.duplicate = True
        if message.final:
            self._watermarks.leave(message.sender)
        return receipt, faults, text

    def _spread(self, rejected: int, records: Ints) -> Floats:
        """A sender's rejections have no time, so its panes share them by their records. Those
        of a message without panes wait for the next."""
        rejected += self.state.skipped
        self.state.skipped = 0 if len(records) else rejected
        so_far = np.cumsum(records, dtype=float)
        return np.diff(np.ceil(rejected * (so_far / so_far[-1:])), prepend=0)

    def _follow_clock(self, now: int) -> None:
        if self._problems.timeline.is_ahead_of(now):
            message = (
                "this machine's clock has been put back, so the windows from now on are open again"
            )
            log(WARNING, "clock", message, stream=self.plan.name)
            self._problems.rewind(now)
            self._watermarks.rewind(now)
            if self.plan.config.window.size.is_time:
                self._history.rewind(self._problems.timeline.frontier)
            self._publisher.edited()

    def wait_for(self, partitions: Collection[str]) -> None:
        """Event time does not pass the slowest of these."""
        self._watermarks.wait_for(partitions)

    def moving(self) -> set[str]:
        """The partitions whose times have moved on since the last call."""
        found = self._moving
        self._moving = set()
        return found

    def ahead(self, panes: int) -> list[str]:
        """The partitions that are this far ahead of the slowest."""
        window = self.plan.config.window
        return self._watermarks.ahead(panes * window.stride.amount) if window.size.is_time else []

    def tick(self, silent: bool) -> Iterator[Window]:
        """Moves event time on: when a slow partition no longer holds it back, and with
        ``idle_timeout``, by the clock on a connected, silent source."""
        timeline = self._problems.timeline.state
        window = self.plan.config.window
        if not window.size.is_time or (highest := timeline.highest) is None:
            return
        ceiling = self._watermarks.ceiling()
        moment = highest if ceiling is None else min(highest, ceiling)
        if silent and window.idle_timeout:
            now = self._clock.now()
            start = max(highest, timeline.newest or 0)
            since, event_time = self._silence = self._silence or (now, start)
            if now - since >= window.idle_timeout:
                moment = min(event_time + now - since, now)
        else:
            self._silence = None
        if timeline.newest is None or moment > timeline.newest:
            yield from self._publisher.publish(self._problems.advance(moment))

    @property
    def newest(self) -> int | None:
        """The latest event time so far."""
        return self._problems.timeline.state.highest

    def midnight(self, day: int) -> int:
        """The time at which a day starts."""
        return self._problems.first.periods.calendar.start(day)

    def close_before(self, moment: int) -> Iterator[Window]:
        """From now on, records from before this time are late. A stream that has had no record
        stays open, so that its history can still be loaded."""
        self._joins.sweep(self._clock.now(), has_read_all=True)
        if self.newest is None:
            return
        if self.plan.config.needs_times:
            self.state.sealed = moment
        self._publisher.edited()
        yield from self._publisher.publish(
            self._problems.advance(moment + self.plan.config.window.lateness)
        )

    def end(self) -> Iterator[Window]:
        yield from self._publisher.publish(self._problems.finish())
        moment = self._problems.timeline.state.newest or 0
        self._problems.settle(moment, self._clock.now(), has_ended=not self._remembers)

    def reject(self, faults: Faults, text: Text, good: Batch) -> Batch:
        """Each rejected row is put down to the next good record, and so to its window."""
        if not (faults or self.state.skipped):
            return good
        self.state.counters.rejected.update(fault.reason.value for fault in faults.values())
        self._note(faults, text)
        before = np.searchsorted(sorted(faults), good.rows)
        skipped, left = np.split(
            np.diff(before, prepend=-self.state.skipped, append=len(faults)), [-1]
        )
        self.state.skipped = int(left[0])
        earlier = 0 if good.skipped is None else np.nan_to_num(good.skipped)
        return replace(good, skipped=1.0 * skipped + earlier)

    def _note(self, faults: Faults, text: Text) -> None:
        counters = self.state.counters
        now = self._clock.now()
        new = (Rejection.of(now, faults[i], text(i)) for i in sorted(faults)[-RECENT_REJECTIONS:])
        counters.rejections = (*counters.rejections, *new)[-RECENT_REJECTIONS:]

    def _arrived(self, records: int, event_time: int, now: int) -> None:
        counters = self.state.counters
        counters.accepted = counters.accepted + records
        counters.last_record = now
        counters.waiting_since = min(counters.waiting_since or now, now)
        counters.lag = faded(counters.lag, max(now - event_time, 0) / SECOND, _LAG_FADING)

    def accept(self, choice: Choice, force: bool) -> Document:
        """Makes the latest mix the baseline of the chosen segments."""
        window = self.snapshot().window(self._clock.now())
        return Accepting(self.plan, self._problems, self._publisher).accept(window, choice, force)

    def reset(self, choice: Choice) -> Document:
        """Goes back to the config's baseline."""
        return Accepting(self.plan, self._problems, self._publisher).reset(choice)

    @property
    def has_expired(self) -> bool:
        """Whether something has waited too long for its label or its record."""
        return bool(self._joiner) and self._joins.has_expired(self._clock.now())

    def expire(self) -> None:
        self._joins.sweep(self._clock.now())

    def restore(self, store: Store, in_use: list[list[str]]) -> list[str]:
        """Takes up what was stored. Returns what has changed, if it must start afresh."""
        changes = restore(store, self.state, self._problems, self._joins, in_use)
        self._watermarks.resume()
        self._problems.resume()
        generation = self.state.counters.resets
        unchanged = np.zeros(0, dtype=np.int64)
        self._problems.recount(self._label_rows.all_rows(generation), unchanged)
        if self._joiner:
            self._joiner.reviewing.resume(self._clock.now())
        self._publisher.edited()
        return changes

    @property
    def revision(self) -> tuple[int, ...]:
        return self._publisher.revision

    def snapshot(self) -> Snapshot:
        results = self._publisher.results()
        state = self.state
        counters = self.state.counters
        frozen = msgspec.structs.replace(
            counters,
            rejected=counters.rejected.copy(),
            labels=counters.labels.copy(),
            reviews=counters.reviews.copy(),
        )
        figures = state.engine.overflowed, self._watermarks.senders, state.decisions.rule_differs
        return Snapshot(
            self.plan,
            results,
            frozen,
            *figures,
            str(self.decoder.question or "") or None,
            counters.rejected_in_a_row if self.plan.is_live else state.skipped,
            reviewers=self.reviewers(),
            gold_labels=self._problems.gold_labels.tolist(),
            sealed=state.sealed,
        )
