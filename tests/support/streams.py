"""Drives a stream in memory, as the daemon does, and notes all that comes out."""

import json
from functools import partial

from monitor._config.stream import StreamConfig
from monitor._engine.windows import window_documents
from monitor._loop import read
from monitor._planning import make_plan
from monitor._read.files.json_rows import JsonRows
from monitor._read.files.rows import Chunk
from monitor._stream import Stream


class Driver:
    def __init__(self, model, size=100, step=None, window=None, **settings):
        window = {"size": size, "step": step, "min_records": 1} | (window or {})
        config = StreamConfig.model_validate({"model": model, "window": window, **settings})
        self.plan = make_plan("default", config)
        self.stream = Stream.of(self.plan)
        self.windows = []
        self.events = []
        self.faults = []

    def feed(self, records, cuts=()):
        lines = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]
        edges = sorted({0, len(lines), *(min(cut, len(lines)) for cut in cuts)})
        for a, b in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            chunk = Chunk(JsonRows(lines[a:b], range(a, b)), partial(self._note, a))
            self.take(read(self.stream, [chunk]))
        return self

    def _note(self, first, fates):
        self.faults += [(first + row, *fault) for row, fault in sorted(fates.faults.items())]

    def finish(self):
        return self.take(self.stream.end())

    def take(self, windows):
        for window in windows:
            self.windows += json.loads(json.dumps(list(window_documents(self.plan, window))))
            self.events += [(e.state, *e.alert.subject[1:], window.end) for e in window.events]
        return self
