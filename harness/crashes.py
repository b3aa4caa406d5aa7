"""Feeds a daemon by HTTP, three files at a time and four Kafka partitions, while killing it at
random moments. A multi-label stream gets the same records by HTTP."""

import random
import threading
import time

import httpx
import numpy as np

import monitor
from harness.combinations import with_twin
from harness.data import START, draw, jsonl
from harness.kafka import QUICK, Cluster
from harness.processes import Daemon, free_port, until

PART = 200
SOURCES = ("http", "file", "kafka", "labels")


def parts(n):
    """The mix swings, the scores break now and then, and 1% of the records are bad."""
    for i in range(n):
        data = draw(PART, (0.8, 0.2) if i // 20 % 2 == 0 else (0.45, 0.55), seed=i)
        data.proba[:: 2 if i % 70 > 55 else PART] = 0.5
        data.proba[1::100] = 7
        ts = (START + i + np.arange(PART) / PART).tolist()
        region = [f"r{j % 3 + i // 50}" for j in range(PART)]
        records = data.records("proba", ts=ts, region=region)
        for j in range(2, PART, 10):
            records[j]["label"] = data.classes[data.labels[j]]
        for record in records:
            record["proba"] = [round(p, 3) for p in record["proba"]]
        yield records


class Trial:
    def __init__(self, folder, model, n):
        self._folder = folder
        self._parts = list(parts(n))
        self._cluster = Cluster()
        self._listen = f"127.0.0.1:{free_port()}"
        alerts = {"change_hold": 0}
        shared = {"model": model, "segment_by": ["region"], "audit": True, "alerts": alerts}
        timed = {"window": {"size": "10s", "step": "2s", "lateness": "2s"}}
        self._streams = {
            "http": shared | {"window": {"size": 2000, "step": 500}},
            "file": shared
            | timed
            | {"source": {"type": "file", "path": "logs/*.jsonl", "partition_idle": "200ms"}},
            "kafka": shared | timed,
        }
        self._allowed = dict.fromkeys(SOURCES, 0)
        (folder / "logs").mkdir(parents=True)
        reference = list(map(with_twin, draw(2000).records("proba", "label")))
        monitor.fit(reference, folder / "labels.model", multi_label=True)
        self._streams["labels"] = self._streams["http"] | {"model": "labels.model"}

    def run(self, kills, seed=0):
        """Each stream's final state, and its counters."""
        rng = random.Random(seed)
        n = len(self._parts)
        senders = [threading.Thread(target=self._feed, args=[s], daemon=True) for s in SOURCES]
        for sender in senders:
            sender.start()
        for life in range(kills):
            with self._start() as daemon:
                until(lambda: daemon.events("partitions"), 60)
                before = daemon.state("kafka")["accepted"]
                self._allowed = dict.fromkeys(SOURCES, (life + 1) * n // (kills + 1))
                if rng.random() < 0.9:
                    until(lambda: daemon.state("kafka")["accepted"] > before, 60)  # noqa: B023
                time.sleep(rng.uniform(0, 0.25))
        self._allowed = dict.fromkeys(SOURCES, n)
        with self._start() as daemon:
            for sender in senders:
                sender.join()
            total = n * PART
            for s in SOURCES:
                until(lambda: _seen(daemon.state(s)) >= total, 120)  # noqa: B023
            time.sleep(1)  # anything that would be counted twice, and idle partitions
            return {s: self._outcome(daemon, s) for s in SOURCES}

    def _start(self):
        # A new member of a group waits for the dead one's session to end, unless it is the same.
        settings = QUICK | {"group.instance.id": "monitor"}
        source = self._cluster.source(partition_idle="200ms", settings=settings)
        self._streams["kafka"]["source"] = source
        return Daemon(self._folder, self._streams, listen=self._listen, state_dir="state")

    def _feed(self, source):
        with httpx.Client(trust_env=False) as client:
            for i, records in enumerate(self._parts):
                while i >= self._allowed[source]:
                    time.sleep(0.005)
                if source == "kafka":
                    for partition in range(4):
                        own = records[partition::4]
                        self._cluster.send([jsonl(own[:25]), jsonl(own[25:])], partition)
                elif source == "file":
                    for j in range(3):
                        path = self._folder / "logs" / f"{i // 25:05}-{j}.jsonl"
                        self._append(path, jsonl(records[j::3]))
                else:
                    own = map(with_twin, records) if source == "labels" else records
                    self._post(client, source, i, jsonl(own))
                time.sleep(0.01)

    def _append(self, path, text):
        for half in (text[:999], text[999:]):
            with path.open("a") as file:
                file.write(half)

    def _post(self, client, stream, key, body):
        url = f"http://{self._listen}/v1/streams/{stream}/records"
        while True:
            try:
                answer = client.post(url, content=body, headers={"Idempotency-Key": str(key)})
                if answer.is_success:
                    return
            except httpx.TransportError:
                time.sleep(0.02)

    def _outcome(self, daemon, stream):
        state = daemon.state(stream)
        state["rejections"] = len(state["rejections"])  # their order depends on the sources' turns
        for name in ("alerts_total", "segment_alerts_total", "trend_ratio", "stddev_ratio"):
            samples = daemon.samples(name, stream=stream)
            state[name] = {" ".join(s.labels.values()): float(s.value) for s in samples}
        return state


def _seen(state):
    return state["accepted"] + sum(state["rejected"].values())
