import json
import socket
import time

import pytest

from harness.commands import assert_same, refusal, replay
from harness.data import START, draw, jsonl, write_csv, write_jsonl
from harness.processes import Daemon, until, write_config

WINDOW = {"size": 200, "step": 100}
RECORDS = draw(500, seed=1).records()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("daemon")


@pytest.fixture(scope="module")
def daemon(folder, model):
    streams = {
        "http": {},
        "shapes": {},
        "bad": {},
        "empty": {},
        "pipe": {"source": {"type": "stdin"}},
        "log": {"source": {"type": "file", "path": "log.jsonl"}},
        "csv": {"source": {"type": "file", "path": "log.csv"}},
        "stale": {"window": {"size": 2000, "max_age": "1s"}},
        "idle": {"window": {"size": "1s", "idle_timeout": "200ms"}},
        "patient": {"window": {"size": "1s"}},
        "trend": {"window": {"size": 20}, "methods": ["cc"]},
    }
    with Daemon(
        folder, {n: {"model": model, "window": WINDOW} | s for n, s in streams.items()}
    ) as d:
        yield d


@pytest.fixture
def expected(tmp_path, model):
    return replay(write_jsonl(tmp_path / "s", RECORDS), model, 200, "--step", 100).windows[-1]


def test_posted_records_give_the_windows_of_a_replay(daemon, expected):
    for part in (RECORDS[:7], RECORDS[7:333], RECORDS[333:]):
        assert daemon.post(part).json() == {"accepted": len(part), "rejected": 0, "errors": []}
    assert_same(daemon.state()["windows"], [expected | {"stream": "http"}])
    assert daemon.value("records_total", stream="http") == 500
    assert daemon.value("window_records", stream="http") == 200
    assert daemon.value("primary_info", stream="http", method=expected["primary"]) == 1
    end = daemon.value("window_end_timestamp_seconds", stream="http")
    assert end == pytest.approx(time.time(), abs=60)


def test_standard_input_is_a_source(daemon, expected):
    daemon.process.stdin.write(jsonl(RECORDS).rstrip().encode())
    daemon.process.stdin.close()
    assert_same(daemon.await_accepted(500, "pipe")["windows"], [expected | {"stream": "pipe"}])


def test_a_followed_file_may_be_absent_and_end_in_half_a_line(daemon, folder, expected):
    text = jsonl(RECORDS)
    (folder / "log.jsonl").write_text(text[:-20])
    assert daemon.await_accepted(499, "log")["rejected"] == {}
    with (folder / "log.jsonl").open("a") as file:
        file.write(text[-20:])
    assert_same(daemon.await_accepted(500, "log")["windows"], [expected | {"stream": "log"}])
    assert daemon.post(RECORDS, "log").status_code == 409


def test_a_followed_file_may_be_a_table(daemon, folder, expected):
    write_csv(folder / "log.csv", draw(500, seed=1).table())
    assert_same(daemon.await_accepted(500, "csv")["windows"], [expected | {"stream": "csv"}])


@pytest.mark.parametrize(
    ("body", "n"),
    [
        (json.dumps(RECORDS[:3]), 3),
        (json.dumps(RECORDS[:3], indent=2), 3),
        (json.dumps(RECORDS[0], indent=2), 1),
        ("id;pred\r\n1;ham\r\n2;spam", 2),
        ("\ufeff" + jsonl(RECORDS[:3]).replace("\n", "\r\n\r\n"), 3),
    ],
)
def test_a_body_is_lines_an_array_or_one_object(daemon, body, n):
    assert daemon.post(body, "shapes").json() == {"accepted": n, "rejected": 0, "errors": []}


def test_a_bad_record_is_rejected_alone_and_counted_by_reason(daemon):
    answer = daemon.post('{"pred":"ham"}\n{"pred":\n{"pred":"eggs"}\n{"proba":[0.5,0.5]}', "bad")
    assert (answer.status_code, answer.json()["accepted"]) == (200, 2)
    errors = [(error["record"], error["reason"]) for error in answer.json()["errors"]]
    assert errors == [(2, "malformed"), (3, "unknown_class")]
    assert daemon.post([{"pred": "eggs"}], "bad").status_code == 422
    assert daemon.post("", "bad").status_code == 400
    assert daemon.value("rejected_records_total", stream="bad", reason="unknown_class") == 2
    assert daemon.value("records_total", stream="bad") == 2


def test_a_stream_without_a_window_has_no_estimate(daemon):
    assert daemon.samples("estimate_ratio", stream="empty") == []
    assert daemon.value("records_total", stream="empty") == 0
    assert daemon.get("/-/ready").status_code == daemon.get("/-/healthy").status_code == 200
    assert daemon.post(RECORDS, "absent").status_code == 404
    assert len(daemon.get("/v1/streams").json()["streams"]) == 11


def test_a_silent_stream_loses_its_estimates_and_keeps_its_alerts(daemon):
    daemon.post(draw(2000, (0.3, 0.7)).records(), "stale")
    assert daemon.samples("estimate_ratio", stream="stale")
    until(lambda: not daemon.samples("estimate_ratio", stream="stale"))
    assert daemon.state("stale")["status"] == "silent"
    assert daemon.value("alert", stream="stale", kind="shift", class_="spam", direction="up") == 1


def test_silence_closes_windows_only_with_idle_timeout(daemon):
    for stream in ("patient", "idle"):
        daemon.post([{"pred": "ham", "ts": START}] * 20, stream)
    assert until(lambda: daemon.state("idle")["windows"])[0]["records"] == 20
    assert daemon.state("patient")["windows"] == []
    assert daemon.post([{"pred": "ham", "ts": START}], "patient").json()["accepted"] == 1


def test_the_trend_the_variability_and_the_lag_are_exported(daemon):
    daemon.post(
        [{"pred": c, "ts": time.time() - 100} for c in ["ham"] * 20 + ["spam"] * 20], "trend"
    )
    weight = 1 - 0.5 ** (1 / 3)
    assert daemon.value("trend_ratio", stream="trend", class_="spam") == pytest.approx(weight)
    spread = daemon.value("stddev_ratio", stream="trend", class_="spam")
    assert spread == pytest.approx((weight * (1 - weight)) ** 0.5)
    assert daemon.value("lag_seconds", stream="trend") == pytest.approx(100, abs=20)


def test_sigterm_ends_it_cleanly(tmp_path, model):
    with Daemon(tmp_path, {"a": {"model": model, "window": WINDOW, "source": "stdin"}}) as daemon:
        assert daemon.stop() == 0
        assert daemon.events("stopped")


def test_a_port_in_use_is_a_clear_error(tmp_path, model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        config = write_config(tmp_path, {"a": {"model": model, "window": WINDOW}}, listen=listen)
        assert f"cannot listen on {listen}" in refusal("run", config)
