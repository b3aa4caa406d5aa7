"""A stream with its database, in this process."""

import json
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from monitor._base.clock import SECOND, SYSTEM, Clock
from monitor._config.stream import StreamConfig
from monitor._jobs.daemon.worker import Worker
from monitor._jobs.stored.session import Session
from monitor._outputs.metrics.instruments import Instruments
from monitor._outputs.pages import status
from monitor._planning import make_plan
from monitor._read.formats.deliveries import Delivery
from tests.support.data import jsonl
from tests.support.streams import Driver


class ManualClock(Clock):
    """It stands still, at the time of its making, until it is moved."""

    def __init__(self):
        self.time = SYSTEM.now()
        self.seconds = 1000.0

    def now(self):
        return self.time

    def elapsed(self):
        return self.seconds

    def wait(self, seconds):
        self.time += round(seconds * SECOND)
        self.seconds += seconds


class Stored:
    def __init__(self, model, path=None, **settings):
        self._settings = {"model": model, "window": {"size": 100}} | settings
        self._path = path
        self.clock = ManualClock()
        self._instruments = Instruments().of_stream("s")
        self.session = Session(self._plan({}), path, self._instruments, self.clock)

    def _plan(self, changes):
        self._settings |= changes
        return replace(make_plan("s", StreamConfig.model_validate(self._settings)), is_live=True)

    def restart(self, **changes):
        self.session.close()
        self.session = Session(self._plan(changes), self._path, self._instruments, self.clock)

    def reload(self, **changes):
        self.session.reconfigure(self._plan(changes))

    def send(self, body, **options):
        body = body if isinstance(body, str | bytes) else jsonl(body)
        delivery = Delivery(body.encode() if isinstance(body, str) else body, **options)
        with self.session.transaction():
            return self.session.take([delivery])[0]

    def command(self, task, **options):
        if isinstance(answer := self.session.command(partial(task, **options)), Exception):
            raise answer
        return answer

    def snapshot(self):
        return self.session.stream.snapshot()

    def state(self):
        return json.loads(json.dumps(status.stream_document(self.snapshot(), self.clock.now())))

    def view(self):
        return status.view([self.snapshot()], "s", (), self.clock.now())

    def window(self):
        return self.state()["windows"][0]

    def firing(self, kind="shift"):
        alerts = self.state()["alerts"]
        return [(a.get("class"), a.get("direction")) for a in alerts if a["kind"] == kind]


@contextmanager
def working(folder, model, **settings):
    """A stream's thread, which reads its source."""
    plan = replace(Driver(model, **settings).plan, is_live=True)
    thread = Worker(plan, folder / "state", Instruments().of_stream("s"), list)
    thread.start()
    try:
        yield thread
    finally:
        thread.stop()
        thread.join()
