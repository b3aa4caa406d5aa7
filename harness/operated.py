"""One stream as it is operated, by `run` or by `update`, in this process and by a made-up clock."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest

import monitor
from harness.data import jsonl
from harness.processes import write_config
from monitor._base.clock import SYSTEM
from monitor._base.errors import Refusal
from monitor._jobs.daemon.worker import Job, Reload, Worker
from monitor._jobs.stored.session import Session, pipeline_as_stored
from monitor._jobs.update import write_sink
from monitor._outputs.metrics.instruments import Instruments
from monitor._plan.making import load_plans
from monitor._read.formats.deliveries import Delivery
from monitor._sources import Sources
from monitor._store import backups


class Operated:
    """The config is read from its file, and the state is in its default place."""

    def __init__(self, folder, settings):
        self.folder = folder
        self.state = folder / "monitor.state" / "s.sqlite"
        self.configure(settings)

    def configure(self, settings):
        self.config = write_config(self.folder, {"s": settings})
        self.plan = load_plans(self.config)[1]["s"]

    def sink(self, table):
        name = self.plan.config.sink.prefix + table
        with closing(sqlite3.connect(self.folder / "sink.db")) as db:
            db.row_factory = sqlite3.Row
            return list(map(dict, db.execute(f"select * from {name}")))


class Running(Operated):
    """A daemon's worker, whose turns are taken here. Records are posted, and so can be lost."""

    rereads = False
    source = labels = {"type": "http"}
    _worker = None

    def change(self, settings, by_restart):
        self.configure(settings)
        if by_restart or not self._worker:
            self.stop()
            self.step()
        else:
            self._ask(Reload(self.plan, Sources(self.plan, SYSTEM, self._worker.sources)))

    def stop(self):
        if self._worker:
            self._worker.close()
        self._worker = None

    def _ask(self, *tasks):
        if not self._worker:
            with backups.holding(self.state.parent):
                instruments = Instruments().of_stream("s")
                self._worker = Worker(self.plan, self.state, instruments, self._note)
        self._replies = []
        self._worker._next_sweep = 0
        self._worker._writer = None  # `step` writes the sink, without a thread
        self._worker._work([Job(task, None) for task in tasks])
        return self._replies

    def _note(self, results):
        self._replies += [reply for _, reply in results]

    def step(self, records=(), labels=()):
        """Hand it some input, and let it do whatever is due. It gives the time of the first record
        that it has put by for later."""
        for kind, rows in (("labels", labels), ("records", records)):
            if rows:
                (receipt,) = self._ask(Delivery(jsonl(rows).encode(), kind=kind))
                assert all(error["reason"] == "late" for error in receipt.errors), receipt
        self._ask()
        self._ask(write_sink)
        return float("inf")

    def fail(self, wrong, records):
        """Start it with wrong settings, and stop it before anything has come."""
        right = self.config.read_text()
        self.change(wrong, by_restart=False)
        self.stop()
        self.config.write_text(right)
        self.plan = load_plans(self.config)[1]["s"]
        return records

    def read(self, task):
        (reply,) = self._ask(partial(Session.read, task=task))
        assert not isinstance(reply, Refusal), reply
        return reply


class Nightly(Operated):
    """`update`, on two files."""

    rereads = True
    source = {"type": "file", "path": "records.jsonl"}
    labels = {"type": "file", "path": "labels.jsonl"}

    def __init__(self, folder, settings):
        super().__init__(folder, settings)
        self.append([], [])

    def change(self, settings, by_restart):
        self.configure(settings)

    def stop(self):
        self._copy = None

    def append(self, records, labels):
        for source, rows in ((self.source, records), (self.labels, labels)):
            with (self.folder / source["path"]).open("a") as file:
                file.write(jsonl(rows))

    def step(self, records=(), labels=()):
        self.append(records, labels)
        done = monitor.update(self.config)["s"]
        assert not done.rejected, done
        self._copy = None
        sealed = self.read(lambda pipeline: pipeline.intake.state.sealed)
        return (sealed or 0) / 1e6

    def fail(self, wrong, records):
        """Run it with wrong settings. It gives the records that are yet to be handed to it."""
        right = self.config.read_text()
        self.append(records, [])
        self.configure(wrong)
        with pytest.raises(monitor.InputError, match="othing was changed"):
            monitor.update(self.config)
        self.config.write_text(right)
        self.plan = load_plans(self.config)[1]["s"]
        return []

    def read(self, task):
        self._copy = self._copy or pipeline_as_stored(self.plan, self.state)
        return task(self._copy)

    def configure(self, settings):
        super().configure(settings)
        self._copy = None
