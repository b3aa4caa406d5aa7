"""No source's backlog or bad clock costs another its records, or stops the windows."""

import numpy as np
import pandas as pd
import pytest

import monitor
from harness.commands import assert_same
from harness.data import START, draw, jsonl
from harness.processes import until
from harness.sessions import Stored, working
from harness.streams import Driver
from monitor._base import clock as clock

WINDOW = {"size": "10m", "step": "1m", "lateness": "30s"}


def at(times):
    return [{"pred": "ham", "ts": t} for t in times]


def following(folder, model):
    source = {"type": "file", "path": folder / "*.log", "partition_idle": "100ms"}
    return working(folder, model, window=WINDOW, source=source)


@pytest.mark.parametrize("seed", range(4))
def test_skewed_clocks_outages_and_restarts_lose_no_good_record(tmp_path, model, seed):
    """While the monitor is down, each source writes on. One has a few fast records among its own,
    one is always fast, one is stuck in 1970, and the good ones are a little out of order."""
    rng = np.random.default_rng(seed)
    now = START
    good = 0
    total = 0
    for life in range(3):
        span = int(rng.integers(600, 3000))
        for name in rng.permutation(["a", "b", "mixed", "fast", "stuck"]):
            times = now + np.sort(rng.random(int(rng.integers(1000, 4000)))) * span
            times += {"fast": 900, "stuck": -times + 5}.get(name, -20 * rng.random(len(times)))
            if name == "mixed":
                times[50:] += 300 * (rng.random(len(times) - 50) < 0.01)
            if life or name != "stuck":
                with (tmp_path / f"{name}.log").open("a") as log:
                    log.write(jsonl(at(times.tolist())))
                good = good + len(times) * (name != "stuck")
                total = total + len(times)
        now += span
        with following(tmp_path, model) as thread:
            until(lambda: thread.snapshot.counters.accepted >= good)  # noqa: B023
            until(lambda: (w := thread.snapshot.results.window) and w.end_time / 1e6 > now - 120)  # noqa: B023
            until(lambda: thread.snapshot.counters.rejected.total() == total - good)  # noqa: B023
            assert thread.snapshot.counters.accepted == good
        now += 900  # the fast clock was the last to be heard from


@pytest.mark.parametrize("run", [1, 200])
def test_fast_records_in_a_backlog_make_no_other_late(model, run):
    times = START + np.arange(36_000) / 20
    times[(np.arange(36_000) // run) % 100 == 37] += 300
    assert (
        Driver(model, window=WINDOW).feed(at(times.tolist()), range(0, 36_000, 9000)).faults == []
    )


def test_a_clock_that_was_briefly_fast_wedges_nothing(tmp_path, model):
    stream = Stored(model, tmp_path / "s", window=WINDOW)
    real = stream.clock.now()
    for offset in (clock.DAY, 0, 2 * clock.MINUTE):
        stream.clock.time = real + offset
        assert stream.send([{"pred": "ham"}] * 20).accepted == 20
        stream.restart()
    assert stream.window()["records"] == 20


@pytest.mark.parametrize("clock_of", [lambda t: t + 7200, lambda t: t / 1000, lambda _: START])
def test_a_sender_with_a_bad_clock_stops_no_window(model, clock_of):
    stream = Stored(model, window={"size": "10s"}, source={"type": "http", "sender_timeout": "30s"})
    fingerprint = stream.state()["model"]
    for t in range(START, START + 100, 5):
        stream.clock.time = t * clock.SECOND
        stream.clock.seconds = 1000 + t - START
        for sender, seconds in (("bad", clock_of(t)), ("good", t)):
            pane = {"start": int(1000 * seconds), "records": 10, "tallies": {"cc": [10, 5, 5]}}
            message = {"version": 1, "model": fingerprint, "sender": sender, "seq": t, "step": 1}
            answer = stream.send([message | {"panes": [pane]}], kind="tallies")
        assert answer.accepted == 10
    assert stream.snapshot().results.window.end_time == (START + 90) * clock.SECOND
    pane["tallies"]["cc"] = [10, 4, 6]
    assert "other tallies" in str(stream.send([message | {"panes": [pane]}], kind="tallies"))


def test_records_that_close_no_window_show_as_stalled(model):
    stream = Stored(model, window=WINDOW)
    real = stream.clock.now()
    for minutes, ts, stalled in ((0, START, False), (10, START, True), (11, START + 100, False)):
        stream.clock.time = real + minutes * clock.MINUTE
        stream.send(at([ts]))
        assert stream.snapshot().is_stalled == stalled


def test_a_file_in_any_order_gives_the_sorted_files_result(model):
    log = pd.DataFrame(draw(70_000).table(ts=START + np.arange(70_000)))
    expected = monitor.replay(log, model, "2h").windows
    for other in (log[::-1], log.sample(frac=1, random_state=0), pd.concat([log[::2], log[1::2]])):
        assert_same(monitor.replay(other, model, "2h").windows, expected)
