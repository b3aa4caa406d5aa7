"""Histograms of scores, as services export them."""

import struct
from collections import defaultdict
from math import inf

import numpy as np
import pyarrow as pa

from harness.processes import Process, free_port, http, program, until

ADVISED = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5]
ADVISED += [0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999, 1]
"""The bounds that the tutorial gives."""


class Scraped:
    """What Prometheus would have stored of some processes, and what they really counted."""

    def __init__(self):
        self.samples = defaultdict(list)
        """By name and labels: pairs of a time in seconds and a value, or a native histogram."""

    def add(self, name, labels, time, value):
        self.samples[name, tuple(sorted(labels.items()))].append((time, value))

    def process(self, times, scores, bounds=ADVISED, created=None, name="score", **labels):
        """``scores`` has the scores that came before each scrape, since the one before."""
        below = np.zeros(len(bounds) + 1)
        for time, new in zip(times, scores, strict=True):
            below += np.bincount(np.searchsorted(bounds, new), minlength=len(below)).cumsum()
            for bound, count in zip([*map(repr, bounds), "+Inf"], below.tolist(), strict=True):
                self.add(f"{name}_bucket", labels | {"le": bound}, time, count)
            if created:
                self.add(f"{name}_created", labels, time, created)
        return self

    def native(self, times, scores, schemas, name="score", **labels):
        for i, (time, schema) in enumerate(zip(times, schemas, strict=True)):
            so_far = np.concatenate(scores[: i + 1])
            indices = np.ceil(np.log2(so_far) * 2.0**schema).astype(int)
            counts = np.bincount(indices - indices.min())
            self.add(name, labels, time, (schema, int(indices.min()), counts.tolist()))
        return self


def _varint(n):
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + _varint(n >> 7)


def _zigzag(n):
    return 2 * n if n >= 0 else -2 * n - 1


def _field(number, value):
    """One field of a Protocol Buffers message."""
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _named(name, labels):
    pairs = sorted([("__name__", name), *labels])
    return b"".join(_field(1, _field(1, k.encode()) + _field(2, v.encode())) for k, v in pairs)


def whole_series(name, labels, times, values):
    """Many samples in one message, which is far quicker to make than one for each."""
    samples = np.zeros(len(times), [("head", "S3"), ("value", "<f8"), ("tag", "u1"), ("ms", "6u1")])
    samples["head"] = b"\x12\x10\x09"
    samples["value"] = values
    samples["tag"] = 16
    samples["ms"] = (1000 * times[:, None] >> 7 * np.arange(6)) & 127 | [128, 128, 128, 128, 128, 0]
    return _field(1, _named(name, labels.items()) + samples.tobytes())


def _series(name, labels, time, value):
    named = _named(name, labels)
    moment = round(1000 * time)
    if not isinstance(value, tuple):
        return _field(1, named + _field(2, _field(1, float(value)) + _field(2, moment)))
    schema, offset, counts = value
    deltas = b"".join(_varint(_zigzag(x)) for x in np.diff(counts, prepend=0).tolist())
    span = _field(1, _zigzag(offset)) + _field(2, len(counts))
    histogram = _field(1, sum(counts)) + _field(4, _zigzag(schema)) + _field(6, 0)
    histogram += _field(11, span) + _field(12, deltas) + _field(15, moment)
    return _field(1, named + _field(4, histogram))


class Store(Process):
    """A real Prometheus that scrapes nothing, and is written to."""

    def __init__(self, folder, *options, port=None):
        config = folder / "store.yml"
        config.write_text("storage: {tsdb: {out_of_order_time_window: 30d}}")
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [
            program("prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'store'}",
            "--storage.tsdb.retention.time=1y",
            f"--web.listen-address=127.0.0.1:{self.port}",
            "--web.enable-remote-write-receiver",
            "--enable-feature=native-histograms",
            *options,
        ]
        super().__init__(command, folder / "store.log")
        until(lambda: http.get(f"{self.url}/-/ready").is_success)

    def write(self, scraped, after=-inf, through=inf):
        samples = [
            (time, _series(name, labels, time, value))
            for (name, labels), pairs in scraped.samples.items()
            for time, value in pairs
            if after < time <= through
        ]
        samples.sort(key=lambda pair: pair[0])
        for part in range(0, len(samples), 20_000):
            self.send(message for _, message in samples[part : part + 20_000])

    def send(self, messages):
        content = pa.compress(b"".join(messages), "snappy", asbytes=True)
        answer = http.post(f"{self.url}/api/v1/write", content=content)
        assert answer.is_success, answer.text
