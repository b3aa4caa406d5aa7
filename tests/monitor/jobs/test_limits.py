"""Each limit at its edge, and far past it."""

import gzip
import json
import resource
import socket
import time
from contextlib import ExitStack

import pytest

from harness.commands import cli, refusal
from harness.data import draw, write_csv, write_jsonl
from harness.processes import Daemon, until, write_config
from harness.sessions import Stored
from monitor._base.clock import SYSTEM
from monitor._base.errors import Refusal
from monitor._base.state import States
from monitor._config.sources import HttpSource
from monitor._jobs.daemon import limits
from monitor._tally.watermarks import Watermarks

LIMITS = "from monitor._jobs.daemon import limits"
RECORD = b'{"pred":"ham"}'
POST = "POST /v1/streams/flooded/records HTTP/1.1\r\nHost: x\r\nContent-Length: {}\r\n\r\n"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, model):
    stream = {"model": model, "window": {"size": 100}}
    with Daemon(tmp_path_factory.mktemp("limits"), {"s": stream, "flooded": stream}) as daemon:
        yield daemon


def connect(daemon, data=b""):
    found = socket.create_connection(("127.0.0.1", int(daemon.url.rpartition(":")[2])), 30)
    found.sendall(data.encode() if isinstance(data, str) else data)
    return found


def padded(size):
    return RECORD + b"\n" + b" " * (size - len(RECORD) - 1)


def assert_refused(answer, status, words):
    assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text


def test_the_size_of_a_body(daemon):
    assert daemon.post(padded(limits.BODY_BYTES)).json()["accepted"] == 1
    assert_refused(daemon.post(padded(limits.BODY_BYTES + 1)), 413, "32 MiB")
    with connect(daemon, POST.format(10**12)) as client:
        assert b" 413 " in client.recv(999)


def test_the_size_after_decompression(daemon):
    zipped = {"headers": {"Content-Encoding": "gzip"}}
    full = gzip.compress(padded(limits.BODY_BYTES), 1)
    assert daemon.post(full, **zipped).json()["accepted"] == 1
    for body in (full + gzip.compress(b" "), full * 100):
        assert_refused(daemon.post(body, **zipped), 413, "decompressed body")
    assert_refused(daemon.post(full[:-99], **zipped), 400, "cut short")
    assert_refused(daemon.post(RECORD, headers={"Content-Encoding": "br"}), 415, "not gzip")


def test_the_lines_and_values_of_a_body(daemon):
    assert daemon.post(RECORD + b"\n" * limits.BODY_LINES).status_code == 200
    assert_refused(daemon.post(RECORD + b"\n" * (limits.BODY_LINES + 1)), 413, "1,000,000 lines")
    assert daemon.post(RECORD + b"\n" + b"," * limits.BODY_VALUES).status_code == 200
    for n in (limits.BODY_VALUES + 1, 3 * limits.BODY_VALUES):
        assert_refused(daemon.post(b"[" + b"0," * n + b"0]"), 413, "5,000,000 values")


def test_the_length_of_a_line_and_its_nesting(daemon):
    def long(size):
        return b'{"pred":"ham","x":"%s"}' % (b"a" * (size - 21))

    def deep(levels):
        return b'{"pred":"ham","x":%s%s}' % (b"[" * (levels - 1), b"]" * (levels - 1))

    for make, limit, words in ((long, 1 << 20, "1 MiB"), (deep, 100, "100 levels")):
        assert daemon.post(make(limit)).status_code == 200
        for size in (limit + 1, 20 * limit):
            answer = daemon.post(make(size))
            assert (answer.status_code, words in answer.text) == (422, True)


def test_the_size_of_the_headers(daemon):
    start = "GET /-/ready HTTP/1.1\r\nHost: x\r\nX: "
    room = limits.HEADER_BYTES - len(start) - 4
    for size, status in ((room, b" 200 "), (room + 1, b" 431 "), (50 * room, b" 431 ")):
        with connect(daemon, start + "a" * size + "\r\n\r\n") as client:
            assert status in client.recv(999)


def test_a_flooded_stream_is_refused_and_the_others_go_on(daemon):
    with ExitStack() as held:
        for _ in range(2):
            held.enter_context(connect(daemon, POST.format(32 << 20) + " " * ((32 << 20) - 7)))
        until(lambda: daemon.value("queue_bytes", stream="flooded") == limits.QUEUE_BYTES - 14)
        assert daemon.post(RECORD, "flooded").status_code == 200
        answer = daemon.post(RECORD + b"\n", "flooded")
        assert_refused(answer, 429, "64 MiB")
        assert answer.headers["Retry-After"] == "1"
        assert daemon.post(RECORD + b"\n").status_code == 200
    until(lambda: daemon.value("queue_bytes", stream="flooded") == 0)
    assert daemon.value("refused_requests_total", code="429") == 1


def test_waiting_requests_and_connections(tmp_path, model):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 2 * limits.CONNECTIONS:
        pytest.skip("needs a higher limit on open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * limits.CONNECTIONS), hard))
    stream = {"model": model, "window": {"size": 100}}
    streams = {"s": stream, "flooded": stream}
    patient = f"{LIMITS}; limits.HEADER_SECONDS = 99"
    with Daemon(tmp_path, streams, patient) as daemon, ExitStack() as held:
        for n, status in ((limits.QUEUE_REQUESTS - 1, 200), (1, 429)):
            for _ in range(n):
                held.enter_context(connect(daemon, POST.format(9)))
            wanted = limits.QUEUE_REQUESTS - (status == 200)
            until(lambda: daemon.value("queue_requests", stream="flooded") == wanted)  # noqa: B023
            assert daemon.post(RECORD, "flooded").status_code == status
        for _ in range(limits.CONNECTIONS - limits.QUEUE_REQUESTS - 2):  # less ours and the next
            held.enter_context(connect(daemon))
        ready = "GET /-/ready HTTP/1.1\r\nHost: x\r\n\r\n"
        assert b" 200 " in held.enter_context(connect(daemon, ready)).recv(999)
        for _ in range(200):
            assert b"limit of 4,096 connections" in held.enter_context(connect(daemon)).recv(999)
        assert daemon.post(RECORD).status_code == 200


@pytest.mark.long
def test_slow_clients(tmp_path, model):
    hasty = f"{LIMITS}; limits.HEADER_SECONDS = limits.REQUEST_SECONDS = 2"
    with Daemon(tmp_path, {"flooded": {"model": model, "window": {"size": 9}}}, hasty) as daemon:
        request = POST.format(len(RECORD)).encode() + RECORD
        with ExitStack() as held:
            clients = [held.enter_context(connect(daemon, request[:n])) for n in (9, -1, 9, -1)]
            time.sleep(0.8)
            for client, n in zip(clients, (9, -1), strict=False):
                client.sendall(request[n:])
                assert b" 200 " in client.recv(999)
            assert b"the header took over the limit of 2 seconds" in clients[2].recv(999)
            assert b"the body took over the limit of 2 seconds" in clients[3].recv(999)
            until(lambda: daemon.value("queue_requests") == 0)
        assert daemon.state()["accepted"] == 2


@pytest.mark.parametrize(("excess", "fits"), [(0, True), (1, False), (10**5, False)])
def test_the_length_of_an_id_and_of_a_segments_value(model, excess, fits):
    stream = Stored(model, window={"size": 1}, audit=True, segment_by=["shop"])
    assert stream.send([{"pred": "ham", "id": "a" * (256 + excess)}]).accepted == fits
    stream.send([{"pred": "ham", "shop": (shop := "a" * (200 + excess))}])
    assert stream.state()["windows"][1]["segment"] == {"shop": shop if fits else "__other__"}


def test_senders():
    marks = Watermarks("s", HttpSource(), SYSTEM, States())
    for sender in [*range(10_000), 0]:
        marks.hear(str(sender), 1)
    with pytest.raises(Refusal, match="10,000 senders"):
        marks.hear("one more", 1)


@pytest.mark.parametrize(
    ("make", "limit", "words"),
    [
        (lambda n: {"window": {"size": n, "step": 1}}, 100_000, "100,000 steps"),
        (lambda n: {"window": {"size": 9}, "max_segments": n}, 10_000, "10000"),
    ],
)
def test_panes_and_segments(tmp_path, model, make, limit, words):
    cli("check", write_config(tmp_path, {"s": {"model": model} | make(limit)}))
    for n in (limit + 1, 10**9):
        assert words in refusal("check", write_config(tmp_path, {"s": {"model": model} | make(n)}))


@pytest.mark.long
def test_classes_and_features(tmp_path):
    def classes(k):
        return write_csv(tmp_path / "r", {"label": [*range(k)] * 2, "pred": [*range(k)] * 2})

    def features(d):
        records = [{"label": i % 2, "features": [i] * d} for i in range(4)]
        return write_jsonl(tmp_path / "r", records)

    for make, limit in ((classes, 200), (features, 4096)):
        cli("fit", make(limit), "-o", tmp_path / str(limit))
        for n in (limit + 1, 25 * limit):
            assert f"over the limit of {limit}" in refusal("fit", make(n), "-o", tmp_path / "m")


def test_the_dead_letter_file_is_bounded_and_keeps_the_newest(tmp_path, model, caplog):
    stream = Stored(model, dead_letter={"path": tmp_path / "dead", "max_bytes": "8KB"})
    stream.send(draw(5).records() + [{"pred": f"x{i}"} for i in range(500)])
    stream.send([{"pred": "last"}])
    assert 4000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 8000
    entry = json.loads((tmp_path / "dead").read_text().splitlines()[-1])
    assert (entry["reason"], entry["record"]) == ("unknown_class", '{"pred": "last"}')
    assert stream.state()["rejections"][0]["record"] == '{"pred": "last"}'
    assert caplog.text.count("rejected a record") == 1
