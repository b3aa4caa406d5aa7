"""Drives a stream in memory, and notes all that comes out."""

import json
from itertools import pairwise

from monitor._config.stream import StreamConfig
from monitor._outputs.documents import figure_documents
from monitor._plan.decoding import decoder_for
from monitor._plan.making import make_plan
from monitor._read.files.json_rows import JsonRows
from monitor._stream.pipeline import Pipeline


class Driver:
    def __init__(self, model, size=100, step=None, window=None, **settings):
        window = {"size": size, "step": step, "min_records": 1} | (window or {})
        config = StreamConfig.model_validate({"model": model, "window": window, **settings})
        self.plan = make_plan("default", config)
        self.pipeline = Pipeline(self.plan, decoder_for(self.plan), self._note)
        self.windows = []
        self.events = []
        self.faults = []

    def feed(self, records, cuts=()):
        intake = self.pipeline.intake
        lines = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]
        edges = sorted({0, len(lines), *(min(cut, len(lines)) for cut in cuts)})
        for a, b in pairwise(edges):
            fates = intake.take(intake.decode(JsonRows(lines[a:b], range(a, b))))
            self.faults += [(a + row, *fault) for row, fault in sorted(fates.faults.items())]
        intake.settle()
        return self

    def finish(self):
        self.pipeline.intake.finish()
        return self

    def _note(self, step):
        for figures in step.closed:
            self.windows += json.loads(json.dumps(figure_documents(figures)))
            events = figures.window.events
            self.events += [(e.state, *e.alert.subject[1:], figures.moment.end) for e in events]
