import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from harness.commands import assert_same, cli, replay
from harness.data import START, draw, write_csv, write_jsonl
from harness.processes import Daemon, free_port, http, until, write_config
from monitor import Client, InputError
from monitor._client import sender
from monitor._client.tallier import Tallier
from monitor._model.model import load_model
from monitor._read.files.arrow_rows import ArrowRows

SERVER = """
import json, os, sys
from monitor import Client

url, model, file = sys.argv[1:]
records = list(map(json.loads, open(file)))
client = Client(url, "default", model, segment_by=["region"], interval=0.01)

def serve(part):
    for r in part:
        client.observe(r["proba"], features=r["features"], segment=r, ts=r["ts"])

serve(records[::4])
for worker in (1, 2, 3):
    if os.fork() == 0:
        serve(records[worker::4])
        sys.exit()
sys.exit(max(os.wait()[1] for _ in range(3)))
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, model):
    streams = {
        "default": {
            "window": {"size": "60s", "step": "20s"},
            "source": {"type": "http", "senders": 4},
            "segment_by": ["region"],
        },
        "live": {"window": {"size": "1s"}},
        "counted": {"window": {"size": 100}},
    }
    streams = {name: {"model": model} | stream for name, stream in streams.items()}
    with Daemon(tmp_path_factory.mktemp("client"), streams) as daemon:
        yield daemon


@pytest.mark.long
def test_forked_workers_together_equal_one_stream(tmp_path, model, daemon):
    ts = (START + np.arange(6001) / 20).tolist()
    data = draw(6001, (0.5, 0.5), seed=3)
    file = write_jsonl(
        tmp_path / "s",
        data.records("proba", "features", ts=ts, region=["eu", 7, None] * 2000 + [7]),
    )
    subprocess.run([sys.executable, "-c", SERVER, daemon.url, model, file], check=True, timeout=100)
    expected = replay(file, model, "60s", "--step", "20s", "--segment-by", "region").windows
    assert daemon.state()["accepted"] == 6001
    assert_same(daemon.state()["windows"], [w for w in expected if "partial" not in w][-4:])
    assert "pwk" in expected[0]["estimates"]


def test_any_shape_is_taken_and_nothing_is_raised(model, daemon):
    with Client(daemon.url, "live", model, interval=0.05) as client:
        client.observe(buffer := np.full((3, 2), 0.5, dtype=np.float32))
        buffer[:] = 9
        client.observe(pd.DataFrame([[0.1, 0.9]] * 2), pred=np.array(["spam", "ham"]))
        client.observe({"spam": 0.3, "ham": 0.7})
        client.observe(pred="ham")
        client.observe([])
        for bad in (None, object(), "text", [83, 17], [[0.1], [0.2, 0.8]], [0.2, 0.3, 0.5]):
            client.observe(bad)
        assert client.flush()
        assert (client.sent, client.rejected, client.dropped) == (7, 6, 0)
        assert sum(daemon.state("live")["rejected"].values()) == 6
        time.sleep(1)
        client.flush()  # it has no records, but its clock closes the window
        assert daemon.state("live")["windows"]


def test_a_refusal_is_counted_and_explained(model, daemon, caplog):
    with Client(daemon.url, "counted", model) as client:
        client.observe([0.5, 0.5])
    assert (client.sent, client.dropped) == (0, 1)
    assert "tallies need time windows" in caplog.text
    assert daemon.state("counted")["rejected"] == {"dropped": 1}
    with pytest.raises(InputError, match="must be a duration"):
        Client(daemon.url, "live", model, step="100")


@pytest.mark.long
def test_it_holds_a_bounded_backlog_while_the_monitor_is_down(tmp_path, model, monkeypatch):
    monkeypatch.setattr(sender, "_HELD_NUMBERS", 10_000)
    listen = f"127.0.0.1:{free_port()}"
    with Client(f"http://{listen}", "s", model, interval=0.01) as client:
        client.observe([[0.2, 0.8]] * 1000, ts=START + np.arange(1000))
        until(lambda: client.dropped)
        with Daemon(
            tmp_path, {"s": {"model": model, "window": {"size": "1m"}}}, listen=listen
        ) as d:
            assert client.flush(30)
            assert (100 < client.sent < 300, client.sent + client.dropped) == (True, 1000)
            assert d.state()["accepted"] == client.sent
            assert d.state()["rejected"] == {"dropped": client.dropped}


def test_a_monitor_that_hangs_never_holds_up_the_server(model):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}", "s", model)
        client.observe([0.5, 0.5])
        with silent.accept()[0]:
            for _ in range(100):
                client.observe(np.full((10_000, 2), 0.5))
            assert 0 < client.dropped < 10**6
            client.close(0.1)
            assert (client.sent, client.dropped) == (0, 10**6 + 1)


@pytest.mark.long
def test_clients_that_start_during_an_outage_lose_nothing(tmp_path, model):
    listen = f"127.0.0.1:{free_port()}"
    clients = [Client(f"http://{listen}", "s", model, interval=i) for i in (0.02, 0.5)]
    for client in clients:
        client.observe([0.2, 0.8], ts=START)
        assert not client.flush(0.05)
        client.observe([[0.2, 0.8]] * 49, ts=START + np.arange(1, 50))
    stream = {"model": model, "window": {"size": "1s", "lateness": "5s", "min_records": 1}}
    with Daemon(tmp_path, {"s": stream}, listen=listen) as daemon:
        until(lambda: [w["end"] for w in daemon.state()["windows"]] == ["2025-01-01T00:00:44Z"])
        assert (daemon.state()["accepted"], daemon.state()["rejected"]) == (100, {})
        for client in clients:
            client.close()
            client.observe([0.2, 0.8], ts=START + 50)
            client.close()
            assert client.sent == 51


@pytest.fixture(scope="module")
def new_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    cli("fit", write_csv(folder / "r.csv", draw(1000, seed=9).table()), "-o", folder / "m")
    return folder / "m"


def test_workers_that_get_a_model_before_the_monitor_lose_nothing(tmp_path, model, new_model):
    stream = {"model": model, "window": {"size": "10s"}}
    with Daemon(tmp_path, {"s": stream}, reload_route=True) as daemon:
        old, new = (Client(daemon.url, "s", x, interval=0.02) for x in (model, new_model))
        for client in (new, old):
            client.observe([[0.2, 0.8]] * 100, ts=START + np.arange(100))
            assert client.flush(1 if client is new else 30) == (client is old)
        assert daemon.value("refused_posts_total", stream="s", code="424") > 0
        assert len(daemon.events("model_unknown")) == 1
        write_config(tmp_path, {"s": stream | {"model": new_model}}, reload_route=True)
        assert http.post(f"{daemon.url}/-/reload").is_success
        for client in (new, old):
            client.close(30)
            assert (client.sent, client.rejected, client.dropped) == (100, 0, 0)
        assert (daemon.state()["accepted"], daemon.state()["rejected"]) == (200, {})
        assert daemon.state()["windows"][0]["records"] == 20


def test_what_a_worker_cannot_hold_is_counted_for_its_stream(
    tmp_path, model, new_model, monkeypatch
):
    monkeypatch.setattr(sender, "_HELD_NUMBERS", 10_000)
    with Daemon(tmp_path, {"s": {"model": model, "window": {"size": "1m"}}}) as daemon:
        client = Client(daemon.url, "s", new_model, interval=0.02)
        client.observe([[0.2, 0.8]] * 1000, ts=START + np.arange(1000))
        assert 0 < until(lambda: daemon.state()["rejected"])["dropped"] == client.dropped < 1000
        client.close(1)
        assert daemon.value("rejected_records_total", reason="dropped") == client.dropped == 1000
        assert daemon.value("senders") == 0


def test_each_replica_gets_every_record_although_one_hangs(tmp_path, model):
    streams = {"s": {"model": model, "window": {"size": "1m"}}}
    (tmp_path / "b").mkdir()
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Daemon(tmp_path, streams) as a,
        Daemon(tmp_path / "b", streams) as b,
    ):
        urls = [f"http://127.0.0.1:{silent.getsockname()[1]}", a.url, b.url]
        client = Client(urls, "s", model, interval=0.02)
        client.observe([[0.2, 0.8]] * 50)
        assert [daemon.await_accepted(50)["accepted"] for daemon in (a, b)] == [50, 50]
        until(lambda: client.sent)
        client.close(0.5)
        assert (client.sent, client.dropped) == (50, 0)


def test_a_rejected_row_counts_as_all_its_records(model):
    tallier = Tallier(load_model(model), "1s", is_repeatable=True, fields={"count": "n"})
    table = pa.table({"proba": [[0.5, 0.5], [7.0, 7.0]], "n": [3, 40], "ts": [START] * 2})
    rows = ArrowRows(table, 1)
    rows.keys = tuple(table.column_names)
    assert tallier.tally(rows, START * 10**6).rejected == {"bad_proba": 40}
