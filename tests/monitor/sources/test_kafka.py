import signal
import subprocess
import sys
import time

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness.commands import assert_same, replay
from harness.data import START, draw, write_jsonl
from harness.kafka import QUICK, Cluster
from harness.processes import Daemon, Process, until

WINDOW = {"size": "1000s", "step": "100s"}
RECORDS = draw(2001, seed=2).records("proba", ts=range(START, START + 2001))


def test_uneven_partitions_and_a_rebalance_give_the_windows_of_a_replay(tmp_path, model):
    cluster = Cluster()
    for partition in range(4):  # each is a whole backlog, so all but one would seem late
        cluster.send(RECORDS[partition:1000:4], partition)
    source = cluster.source(group="g", partition_idle="1s")
    with Daemon(tmp_path, {"default": {"model": model, "window": WINDOW, "source": source}}) as d:
        d.await_accepted(1000)
        other = Consumer({"bootstrap.servers": cluster.address, "group.id": "g", **QUICK})
        other.subscribe(["predictions"], lambda c, taken: (c.assign(taken), c.pause(taken)))
        until(lambda: other.poll(0.05) is None and other.assignment())
        until(lambda: len(d.events("partitions")[-1]["partitions"]) == 2)
        for partition in range(4):
            cluster.send(RECORDS[1000 + partition :: 4], partition)
        d.await_accepted(1500)
        other.close()
        d.await_accepted(2001)
        expected = replay(write_jsonl(tmp_path / "s", RECORDS), model, "1000s", "--step", "100s")
        until(lambda: d.state()["windows"][0]["end"] == expected.windows[-2]["end"])
        assert_same(d.state()["windows"], expected.windows[-2:-1])
        assert (d.state()["accepted"], d.state()["rejected"]) == (2001, {})
        event = {"ce_type": "org.kubeflow.serving.inference.response", "ce_id": "1"}
        event["ce_time"] = "2025-01-01T00:33:21Z"
        cluster.send([{"predictions": ["ham", "ham"]}] * 2, 0, headers=event)
        until(lambda: d.value("duplicates_total") == 1)
        assert d.state()["accepted"] == 2003
        until(lambda: d.value("source_lag_messages") == 0)
        assert d.stop() == 0
    reader = Consumer({"bootstrap.servers": cluster.address, "group.id": "g"})
    offsets = reader.committed([TopicPartition("predictions", p) for p in range(4)], 10)
    reader.close()
    assert sum(partition.offset for partition in offsets) == 2003


BROKER = """
import sys
from harness.kafka import Cluster
cluster = Cluster()
print(cluster.address, flush=True)
for line in sys.stdin:
    cluster.send([line], 0)
"""


@pytest.mark.long
def test_it_recovers_when_the_broker_comes_back_and_logs_no_secret(tmp_path, model, monkeypatch):
    monkeypatch.setenv("TEST_KAFKA_SECRET", "hunter2hunter2")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with Process([sys.executable, "-c", BROKER], tmp_path / "broker.log", **pipes) as broker:
        timeouts = {"socket.timeout.ms": 1100, "socket.connection.setup.timeout.ms": 1000}
        source = {
            "type": "kafka",
            "brokers": broker.process.stdout.readline().strip(),
            "topic": "predictions",
            "settings": QUICK | timeouts | {"reconnect.backoff.max.ms": 200},
            "secrets": {"sasl.password": "TEST_KAFKA_SECRET"},
        }
        with Daemon(tmp_path, {"s": {"model": model, "window": WINDOW, "source": source}}) as d:
            broker.process.stdin.write('{"pred": "ham"}\n')
            d.await_accepted(1)
            until(lambda: d.value("source_connected") == 1)
            broker.process.send_signal(signal.SIGSTOP)
            until(lambda: d.value("source_connected") == 0)
            broker.process.send_signal(signal.SIGCONT)
            broker.process.stdin.write('{"pred": "spam"}\n')
            assert d.await_accepted(2)["accepted"] == 2
            until(lambda: d.value("source_connected") == 1)
        broker.process.stdout.close()
    assert "hunter2" not in d.log.read_text()


@pytest.mark.long
def test_a_restart_and_a_partition_of_junk_make_nothing_late_and_stall_nothing(tmp_path, model):
    cluster = Cluster()
    source = cluster.source(partition_idle="2s", settings=QUICK | {"group.instance.id": "one"})
    streams = {"s": {"model": model, "window": WINDOW, "source": source}}
    cluster.send(RECORDS[:10], 0)
    cluster.send(RECORDS[1000:], 1)
    with Daemon(tmp_path, streams, state_dir="state") as daemon:
        daemon.await_accepted(1011)
    cluster.send(RECORDS[10:1000], 0)
    with Daemon(tmp_path, streams, state_dir="state") as daemon:

        def closed_while_junk_comes():
            cluster.send(["junk"], 2)
            return [w for w in daemon.state()["windows"] if w["end"] == "2025-01-01T00:33:20Z"]

        assert until(closed_while_junk_comes)[0]["records"] == 1000
        assert (daemon.state()["accepted"], [*daemon.state()["rejected"]]) == (2001, ["malformed"])


@pytest.mark.long
def test_framed_messages_a_late_start_and_a_quick_stop(tmp_path, model):
    cluster = Cluster()
    frame = b"\0\0\0\0\x2a"
    cluster.send([{"pred": "spam"}] * 5, 0)
    stream = {"model": model, "window": {"size": 2}, "source": cluster.source(start="end")}
    with Daemon(tmp_path, {"s": stream}) as daemon:
        until(lambda: daemon.events("partitions"))
        time.sleep(2)
        cluster.send([frame + b'{"pred": "ham"}'] * 2 + [frame + b"\x06ham"], 0)
        (rejection,) = until(lambda: daemon.state()["rejections"])
        assert "Avro or Protobuf" in rejection["message"]
        assert (
            daemon.state()["accepted"],
            daemon.state()["windows"][0]["estimates"]["cc"]["ham"],
        ) == (2, 1)
        del cluster
        daemon.process.terminate()
        assert daemon.process.wait(10) == 0
