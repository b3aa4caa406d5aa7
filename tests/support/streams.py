"""Drives a stream in memory."""

import json

from monitor._config.stream import StreamConfig
from monitor._plan import make_plan
from monitor._records import clock
from monitor._stream import Stream
from monitor._views.documents import window_documents


class Driver:
    def __init__(self, model, size=100, step=None, window=None, **settings):
        window = {"size": size, "step": step, "min_records": 1} | (window or {})
        config = StreamConfig.model_validate({"model": model, "window": window, **settings})
        self.plan = make_plan("default", config)
        self.stream, self._assembler = Stream(self.plan), self.plan.assembler()
        self.stream.engine.alerts.budget.timed = self.plan.config.window.size.is_time
        self.windows, self.events, self.faults = [], [], []

    def feed(self, records, cuts=()):
        lines = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]
        edges = sorted({0, len(lines), *(min(cut, len(lines)) for cut in cuts)})
        for a, b in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            rows = self._assembler.json.rows(lines[a:b], range(a, b))
            outcome = self.stream.ingest(rows, self._assembler, clock.now())
            self.faults += [(a + row, *fault) for row, fault in sorted(outcome.faults.items())]
            self.take(outcome.windows)
        return self

    def finish(self):
        return self.take(self.stream.engine.finish())

    def take(self, windows):
        for window in windows:
            self.windows += json.loads(json.dumps(list(window_documents(self.plan, window))))
            self.events += [(e.state, *e.alert.subject[1:], window.step.end) for e in window.events]
        return self
