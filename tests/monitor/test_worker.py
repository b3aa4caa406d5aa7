import pytest

from monitor._daemon import worker
from monitor._daemon.instruments import Instruments
from monitor._daemon.live import LiveStream
from tests.support.data import draw, write_jsonl
from tests.support.processes import until
from tests.support.streams import Driver


@pytest.mark.parametrize(("failures", "expected"), [(2, (50, {})), (3, (0, {"dropped": 50}))])
def test_what_was_read_before_a_failure_is_retried_or_counted(
    tmp_path, model, monkeypatch, failures, expected
):
    consume, left = LiveStream.consume, [MemoryError()] * failures

    def failing(*arguments):
        faults = consume(*arguments)
        if left:
            raise left.pop()
        return faults

    monkeypatch.setattr(LiveStream, "consume", failing)
    monkeypatch.setattr(worker, "_RETRY_SECONDS", 0.01)
    source = {"type": "file", "path": write_jsonl(tmp_path / "log", draw(50).records())}
    plan = Driver(model, source=source).plan
    thread = worker.Worker(plan, tmp_path / "state", Instruments().of_stream("s"), list)
    thread.start()
    try:
        until(
            lambda: (
                (thread.snapshot.counters.accepted, thread.snapshot.counters.rejected) == expected
            )
        )
        assert (left, thread.snapshot.problem) == ([], None)
    finally:
        thread.stop()
        thread.join()
