"""A stream in wall time: its latest results, its silences, and what it logs."""

import sqlite3
import time
from collections import Counter
from dataclasses import replace
from logging import INFO, WARNING
from typing import Any

import numpy as np

from monitor._alerts.board import Alert, Event, Subject
from monitor._audit.join import JoinStore, Outcome
from monitor._daemon.rejections import RejectionLog
from monitor._daemon.snapshot import Counters, Results
from monitor._daemon.watermarks import Watermarks
from monitor._decode.assemble import Assembler
from monitor._decode.labels import LabelReader
from monitor._decode.rows import Rows
from monitor._engine.engine import Window
from monitor._engine.table import ONLY_WHOLE
from monitor._logs import log
from monitor._plan import Plan
from monitor._records import clock
from monitor._records.batch import Faults, Reason
from monitor._stream import Stream
from monitor._views.documents import alert_document
from monitor._views.history import Happening, History


class LiveStream:
    def __init__(self, plan: Plan, db: sqlite3.Connection) -> None:
        joins = JoinStore(db, plan.config.audit) if plan.config.audit else None
        self.plan, self.stream = plan, Stream(plan, joins, live=True)
        self.stream.engine.sink = self._publish
        self.history = History(plan.config.window.panes)
        self.watermarks = Watermarks(plan.name, plan.config.source)
        self.rejections = RejectionLog(plan.name, plan.config.dead_letter)
        self.labels = joins.outcomes if joins else Counter[str]()
        self.last_record: int | None = None
        self.duplicates = self.resets = self.commits = 0
        self.positions: dict[str, Any] = {}
        """Where each source stands."""
        self.speaking: set[str] = set()
        """The partitions that have lately given records with a usable time."""
        self.held: dict[Subject, tuple[Alert, int]] = {}
        """Each recent ``change``, and the wall time until which a scrape must see it."""
        self._silence: tuple[int, int] | None = None
        """The wall time and the event time at which the source fell silent."""
        self._edits, self._summarised = 0, (0, 0)
        self._window: Window | None = None
        self._primary, self._outdated = plan.ranked[0], False
        self._results: Results | None = None

    @property
    def revision(self) -> tuple[int, int]:
        """It differs whenever the results may."""
        return self.stream.engine.timeline.frontier, self._edits

    def resume(self) -> None:
        """Called once the stored state is in place."""
        if self.stream.desk:
            self.stream.desk.generation = self.resets
        self.watermarks.resume()
        self.stream.engine.resume()
        self.edited()

    def edited(self) -> None:
        """Something other than a closing pane has changed the results."""
        self._edits, self._outdated = self._edits + 1, True

    def consume(self, rows: Rows, assembler: Assembler, partition: str | None) -> Faults:
        now, marks = clock.now(), self.watermarks
        marks.tick(time.monotonic())
        outcome = self.stream.ingest(rows, assembler, now, marks.ceiling(but=partition))
        if outcome.newest is not None:
            self.last_record = now
            if partition:
                marks.reach(partition, min(outcome.newest, now))
        late = any(fault.reason is Reason.LATE for fault in outcome.faults.values())
        if partition and (late or outcome.newest is not None):
            self.speaking.add(partition)
        self.rejections.add("record", outcome.faults, rows.text, self.stream.rejected)
        return outcome.faults

    def label(self, rows: Rows, reader: LabelReader, _: str | None) -> Faults:
        assert self.stream.desk
        (labels, faults), now = reader.read(rows), clock.now()
        self.stream.desk.join(labels, now)
        self.stream.note(rows, faults, now)
        self.labels[Outcome.REJECTED] += len(faults)
        self.rejections.add("label", faults, rows.text, {})
        self._outdated = True
        return faults

    def tick(self, silent: bool) -> None:
        """Moves event time on: when a slow partition no longer holds it back, and with
        ``idle_timeout``, by the clock on a connected, silent source."""
        engine, window = self.stream.engine, self.plan.config.window
        if not window.size.is_time or (highest := engine.timeline.highest) is None:
            return
        ceiling = self.watermarks.ceiling()
        moment = highest if ceiling is None else min(highest, ceiling)
        if silent and window.idle_timeout:
            now, start = clock.now(), max(highest, engine.timeline.newest or 0)
            since, event_time = self._silence = self._silence or (now, start)
            if now - since >= window.idle_timeout:
                moment = min(event_time + now - since, now)
        else:
            self._silence = None
        if engine.timeline.newest is None or moment > engine.timeline.newest:
            engine.advance(moment)

    def _publish(self, windows: list[Window]) -> None:
        for window in windows:
            self.history.add(window)
            for event in window.events:
                self._announce(event)
            self._window = window

    def results(self) -> Results:
        if self._results is None or self._outdated or self._summarised != self.revision:
            self._results, self._summarised = self._summarise(), self.revision
        return self._results

    def counters(self) -> Counters:
        stream, engine = self.stream, self.stream.engine
        return Counters(
            accepted=stream.accepted,
            rejected=dict(stream.rejected),
            rejections=tuple(stream.recent),
            labels=dict(self.labels),
            overflowed=engine.slots.overflowed,
            duplicates=self.duplicates,
            resets=self.resets,
            senders=self.watermarks.senders,
            last_record=self.last_record,
            lag=engine.lag.seconds,
            rule_differs=stream.rule_differs,
        )

    def _summarise(self) -> Results:
        engine, now = self.stream.engine, clock.now()
        board, baseline = engine.alerts.board, engine.alerts.baselines.shares(ONLY_WHOLE)[0]
        if self._outdated:
            self._window, self._outdated = engine.latest(), False
        window = self._window and replace(self._window, alerts=board.firing())
        for event in board.take_events():  # of alerts that ended between windows
            end = window.step.end if window else 0
            self.history.happenings.append(Happening(event.state, end, now, event.alert))
            self._announce(event)
        self._primary = (window and window.step.estimates.primary_of(0)) or self._primary
        self.held = {subject: held for subject, held in self.held.items() if held[1] > now}
        return Results(
            window=window if window and window.complete else None,
            firing=board.firing(),
            held=tuple(self.held.values()),
            alert_totals=dict(board.totals),
            primary=self._primary,
            trend=engine.trend.get(),
            baseline=None if np.isnan(baseline[0]) else baseline.tolist(),
            audit_biased=bool(engine.auditor and engine.auditor.check.biased),
            history=self.history.points(),
            happenings=tuple(self.history.happenings),
        )

    def _announce(self, event: Event) -> None:
        alert, config = event.alert, self.plan.config
        fields = alert_document(alert)
        message = fields.pop("message")
        fields |= {"segment": self.plan.named(alert.segment), "stream": self.plan.name}
        if event.state == "cleared":
            about = " ".join(filter(None, alert.subject[1:]))
            log(INFO, "alert_cleared", f"The alert has cleared: {about}.", **fields)
            return
        log(WARNING, "alert_firing", message, **fields)
        if alert.subject.kind == "change":
            self.held[alert.subject] = (alert, clock.now() + config.alerts.change_hold)
