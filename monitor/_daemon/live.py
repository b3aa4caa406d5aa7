"""A stream in wall time: its latest results, its silences, and what it logs."""

from logging import INFO, WARNING

import numpy as np

from monitor._alerts.board import Alert, Event, Subject
from monitor._daemon.snapshot import Results, Snapshot
from monitor._decode.assemble import Assembler
from monitor._decode.rows import Rows
from monitor._engine.engine import Window
from monitor._logs import log
from monitor._plan import Plan
from monitor._records import clock
from monitor._records.batch import Faults
from monitor._stream import Stream
from monitor._views.documents import alert_document

_REJECTION_LOG_INTERVAL = clock.MINUTE


class LiveStream:
    def __init__(self, plan: Plan) -> None:
        self._plan, self.stream = plan, Stream(plan)
        self.last_record: int | None = None
        self._silence: tuple[int, int] | None = None
        """The wall time and the event time at which the source fell silent."""
        self.held: dict[Subject, tuple[Alert, int]] = {}
        """Each recent ``change``, and the wall time until which a scrape must see it."""
        self._logged: dict[str, int] = {}
        self._results = self._summarise(None, plan.ranked[0])

    def consume(self, rows: Rows, assembler: Assembler) -> Faults:
        now = clock.now()
        outcome = self.stream.ingest(rows, assembler, now)
        if len(outcome.faults) < len(rows):
            self.last_record = now
        self._log_rejections(rows, outcome.faults, now)
        self._publish(outcome.windows)
        return outcome.faults

    def tick(self, silent: bool) -> None:
        """With ``idle_timeout``, event time follows the clock on a connected, silent source."""
        engine, timeout = self.stream.engine, self._plan.config.window.idle_timeout
        if not (silent and timeout) or engine.timeline.newest is None:
            self._silence = None
            return
        now = clock.now()
        since, event_time = self._silence = self._silence or (now, engine.timeline.newest)
        if now - since >= timeout:
            self._publish(engine.advance(min(event_time + now - since, now)))

    def snapshot(self, connected: bool) -> Snapshot:
        stream = self.stream
        return Snapshot(
            plan=self._plan,
            results=self._results,
            accepted=stream.accepted,
            rejected=dict(stream.rejected),
            rejections=tuple(stream.recent),
            overflowed=stream.engine.slots.overflowed,
            last_record=self.last_record,
            lag=stream.engine.lag.seconds,
            connected=connected,
            rule_differs=stream.rule_differs,
        )

    def _publish(self, windows: list[Window]) -> None:
        for window in windows:
            for event in window.events:
                self._log_alert(event)
                if event.state == "firing" and event.alert.subject.kind == "change":
                    until = clock.now() + self._plan.config.alerts.change_hold
                    self.held[event.alert.subject] = (event.alert, until)
        if windows:
            primary = windows[-1].step.estimates.primary_of(0) or self._results.primary
            self._results = self._summarise(windows[-1] if windows[-1].complete else None, primary)

    def _summarise(self, window: Window | None, primary: str) -> Results:
        engine, now = self.stream.engine, clock.now()
        board, baseline = engine.alerts.board, engine.alerts.baselines.shares(np.array([0]))[0]
        self.held = {subject: held for subject, held in self.held.items() if held[1] > now}
        return Results(
            window=window,
            firing=board.firing(),
            held=tuple(self.held.values()),
            alert_totals=dict(board.totals),
            primary=primary,
            trend=engine.trend.get(),
            baseline=None if np.isnan(baseline[0]) else baseline.tolist(),
        )

    def _log_alert(self, event: Event) -> None:
        fields = alert_document(event.alert)
        message = fields.pop("message")
        fields["segment"] = dict(
            zip(self._plan.config.segment_by, event.alert.segment, strict=False)
        )
        if event.state == "firing":
            log(WARNING, "alert_firing", message, stream=self._plan.name, **fields)
        else:
            about = " ".join(filter(None, event.alert.subject[1:]))
            message = f"The alert has cleared: {about}."
            log(INFO, "alert_cleared", message, stream=self._plan.name, **fields)

    def _log_rejections(self, rows: Rows, faults: Faults, now: int) -> None:
        for row, (reason, problem) in faults.items():
            if now - self._logged.get(reason, 0) >= _REJECTION_LOG_INTERVAL:
                self._logged[reason] = now
                total = self.stream.rejected[reason]
                log(
                    WARNING,
                    "record_rejected",
                    f"rejected a record: {problem} ({total:,} so far for this reason)",
                    stream=self._plan.name,
                    reason=reason,
                    example=rows.text(row)[:300],
                )
