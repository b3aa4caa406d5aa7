"""A stream with its database, in this process."""

from contextlib import contextmanager

import msgspec

from harness.data import jsonl
from harness.streams import Driver
from monitor._alerts.accepting import SegmentChoice
from monitor._base.clock import SECOND, SYSTEM, Clock
from monitor._config.stream import StreamConfig
from monitor._jobs.daemon.worker import Worker
from monitor._jobs.stored.session import Session
from monitor._outputs.documents import baseline_document, comparison_document, period_documents
from monitor._outputs.label_export import export_document
from monitor._outputs.metrics.instruments import Instruments
from monitor._outputs.pages import status
from monitor._outputs.review_list import review_documents
from monitor._periods.calendar import days_between
from monitor._periods.comparing import compare
from monitor._plan.making import make_plan
from monitor._read.formats.deliveries import Delivery


class ManualClock(Clock):
    """It stands still, at the time of its making, until it is moved."""

    def __init__(self, start=None):
        self.time = start or SYSTEM.now()
        self.seconds = 1000.0

    def now(self):
        return self.time

    def elapsed(self):
        return self.seconds

    def wait(self, seconds):
        self.time += round(seconds * SECOND)
        self.seconds += seconds


def as_sent(document):
    return msgspec.json.decode(msgspec.json.encode(document))


class Stored:
    def __init__(self, model, path=None, start=None, **settings):
        self._settings = {"model": model, "window": {"size": 100}} | settings
        self._path = path
        self.clock = ManualClock(start)
        self._instruments = Instruments().of_stream("s")
        self.session = Session(self._plan({}), path, self._instruments, self.clock)

    def _plan(self, changes):
        self._settings |= changes
        return make_plan("s", StreamConfig.model_validate(self._settings))

    def restart(self, **changes):
        self.session.close()
        self.session = Session(self._plan(changes), self._path, self._instruments, self.clock)

    def reload(self, **changes):
        self.session.reconfigure(self._plan(changes))

    def send(self, body, **options):
        body = body if isinstance(body, str | bytes) else jsonl(body)
        delivery = Delivery(body.encode() if isinstance(body, str) else body, **options)
        with self.session.transaction():
            (reply,) = self.session.receiver.take([delivery])
            self.session.pipeline.expiry.run()
        return reply

    @property
    def pipeline(self):
        """The stream, after the tick that its thread would have had by now."""
        pipeline = self.session.pipeline
        if pipeline.clock.is_due or pipeline.expiry.is_due() or pipeline.expiry.has_old_text():
            with self.session.transaction():
                pipeline.expiry.run()
        return pipeline

    def _change(self, task):
        if isinstance(change := self.session.change(task), Exception):
            raise change
        return baseline_document(change, self.session.plan)

    def accept(self, force=False, only_incident=False, only_anomaly=False, **segment):
        choice = SegmentChoice.of(segment.items(), only_incident, only_anomaly)
        return self._change(lambda pipeline: pipeline.accept(choice, force))

    def reset(self):
        return self._change(lambda pipeline: pipeline.reset(SegmentChoice()))

    def periods(self):
        return period_documents(self.pipeline.periods())

    def compare(self, a, b, by=None):
        return comparison_document(compare(self.pipeline.periods(with_old_models=True), a, b, by))

    def labels(self):
        return export_document(self.pipeline.label_export(days_between(None, None)))

    def review(self, limit=None, reviewer=None):
        entries = self.pipeline.review(reviewer, limit)
        return review_documents(entries, reviewer, self.session.plan.config.audit)

    def snapshot(self):
        return self.pipeline.snapshot()

    def state(self):
        return as_sent(status.stream_document(self.snapshot(), self.clock.now()))

    def view(self):
        return as_sent(status.view([self.snapshot()], "s", (), self.clock.now()))

    def window(self):
        return self.state()["windows"][0]

    def firing(self, kind="shift"):
        alerts = self.state()["alerts"]
        return [(a.get("class"), a.get("direction")) for a in alerts if a["kind"] == kind]


@contextmanager
def working(folder, model, **settings):
    """A stream's thread, which reads its source."""
    plan = Driver(model, **settings).plan
    thread = Worker(plan, folder / "state", Instruments().of_stream("s"), list)
    thread.start()
    try:
        yield thread
    finally:
        thread.stop()
        thread.join()
