import sqlite3
from contextlib import contextmanager

import pytest

from harness.data import draw, write_jsonl
from harness.processes import Daemon, until
from harness.sessions import Stored, working
from monitor._jobs.daemon import worker
from monitor._jobs.stored.receiver import Receiver
from monitor._jobs.stored.session import Session
from monitor._read.formats.deliveries import Delivery


def running(folder, model, monkeypatch):
    monkeypatch.setattr(worker, "_RETRY_SECONDS", 0.01)
    source = {"type": "file", "path": write_jsonl(folder / "log", draw(50).records())}
    return working(folder, model, source=source)


@pytest.mark.parametrize(("failures", "expected"), [(2, (50, {})), (3, (0, {"dropped": 50}))])
def test_what_was_read_before_a_failure_is_retried_or_counted(
    tmp_path, model, monkeypatch, failures, expected
):
    consume = Receiver.take
    left = [MemoryError()] * failures

    def failing(*arguments):
        faults = consume(*arguments)
        if left:
            raise left.pop()
        return faults

    monkeypatch.setattr(Receiver, "take", failing)
    with running(tmp_path, model, monkeypatch) as thread:
        until(lambda: thread.snapshot.counters.accepted or thread.snapshot.counters.rejected)
        assert (thread.snapshot.counters.accepted, thread.snapshot.counters.rejected) == expected
        assert (left, thread.snapshot.problem) == ([], None)


def test_a_commit_that_failed_but_reached_the_disk_is_not_repeated(tmp_path, model, monkeypatch):
    transaction = Session.transaction
    left = [sqlite3.OperationalError("disk I/O error")]

    @contextmanager
    def failing(session):
        with transaction(session):
            yield
        if left:
            raise left.pop()

    monkeypatch.setattr(Session, "transaction", failing)
    with running(tmp_path, model, monkeypatch) as thread:
        assert until(lambda: thread.snapshot.counters.accepted) == 50
        assert left == []


@pytest.mark.long
def test_a_dead_worker_ends_the_process(tmp_path, model):
    prelude = "import time; from monitor._jobs.daemon.worker import Worker; "
    prelude += "Worker._next_jobs = lambda _: time.sleep(1) or 1 / 0"
    with Daemon(tmp_path, {"s": {"model": model, "window": {"size": 9}}}, prelude) as daemon:
        assert daemon.process.wait(20) == 1
        assert "the thread of 's' has ended" in daemon.log.read_text()


def test_without_a_state_dir_a_failed_request_is_not_left_counted(model):
    stream = Stored(model)
    with pytest.raises(OSError, match="full"), stream.session.transaction():  # noqa: PT012
        stream.session.receiver.take([Delivery(b'{"pred": "ham"}', key="k")])
        raise OSError("full")
    stream.session.recover(stream.session.plan)
    stream.send([{"pred": "ham"}], key="k")
    assert stream.state()["accepted"] == 1
