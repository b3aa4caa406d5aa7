"""Real daemon and Prometheus processes, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from harness.data import jsonl

http = httpx.Client(trust_env=False, timeout=60)


def program(name):
    path = shutil.which(name)
    if path is None and os.environ.get("CI"):
        pytest.fail(f"{name} must be installed in CI")
    return path or pytest.skip(f"needs the program {name}")


def module(name):
    return import_module(name) if os.environ.get("CI") else pytest.importorskip(name)


def given(variable):
    """A folder of programs that only .ci/run installs."""
    if variable not in os.environ and not os.environ.get("CI"):
        pytest.skip(f"needs {variable}, as in .ci/run")
    return Path(os.environ[variable])


ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
"""As a user's is, once the virtual environment has been activated."""


def shell(commands, folder):
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", commands],
        cwd=folder,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, (commands, done.stdout, done.stderr)
    return done.stdout


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := condition():
                return result
        except httpx.TransportError:
            pass
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Process:
    def __init__(self, command, log, **options):
        self.log = log
        with log.open("wb") as sink:
            self.process = subprocess.Popen(list(map(str, command)), stderr=sink, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        if self.process.stdin:
            self.process.stdin.close()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


def write_config(folder, streams, **settings):
    path = folder / "monitor.yml"
    config = {"listen": "127.0.0.1:0", **settings, "streams": streams}
    path.write_text(yaml.safe_dump(json.loads(json.dumps(config, default=str)), sort_keys=False))
    return path


class Daemon(Process):
    def __init__(self, folder, streams, prelude=None, python=sys.executable, **settings):
        self.config = write_config(folder, streams, **settings)
        self.first = next(iter(streams), None)
        start = ["-c", f"{prelude}; from monitor.__main__ import main; main()"]
        command = [python, *(start if prelude else ["-m", "monitor"]), "run", self.config]
        super().__init__(command, folder / "daemon.log", stdin=subprocess.PIPE, cwd=folder)
        try:
            until(lambda: self.events("listening") or self.process.poll() is not None)
            assert self.process.poll() is None, self.log.read_text()
        except AssertionError:
            self.kill()
            raise
        self.url = self.events("listening")[0]["url"]

    def events(self, name):
        lines = [x for x in self.log.read_text().split("\n")[:-1] if x.startswith("{")]
        return [entry for entry in map(json.loads, lines) if entry["event"] == name]

    def get(self, path, **options):
        return http.get(self.url + path, **options)

    def post(self, records, stream=None, route="records", **options):
        body = records if isinstance(records, str | bytes) else jsonl(records)
        url = f"{self.url}/v1/streams/{stream or self.first}/{route}"
        return http.post(url, content=body, **options)

    def state(self, stream=None):
        return self.get(f"/v1/streams/{stream or self.first}").json()

    def await_accepted(self, n, stream=None):
        until(lambda: self.state(stream)["accepted"] >= n)
        return self.state(stream)

    def samples(self, name, **labels):
        labels = {key.removesuffix("_"): value for key, value in labels.items()}
        families = text_string_to_metric_families(self.get("/metrics").text)
        found = [sample for family in families for sample in family.samples]
        return [
            s
            for s in found
            if s.name == f"prevalence_{name}" and labels.items() <= s.labels.items()
        ]

    def value(self, name, **labels):
        (sample,) = self.samples(name, **labels)
        return sample.value


class Prometheus(Process):
    def __init__(self, folder, *targets, **settings):
        hosts = [target.removeprefix("http://") for target in targets]
        job = {"job_name": "prevalence-monitor", "static_configs": [{"targets": hosts}]}
        timing = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config = folder / "prometheus.yml"
        config.write_text(yaml.safe_dump({"global": timing, "scrape_configs": [job], **settings}))
        self.url = f"http://127.0.0.1:{free_port()}"
        command = [
            program("prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
            f"--web.listen-address={self.url[7:]}",
        ]
        super().__init__(command, folder / "prometheus.log")

    def query(self, expression):
        answer = http.get(f"{self.url}/api/v1/query", params={"query": expression})
        if answer.status_code == 503:
            return []
        assert answer.status_code == 200, answer.text
        return answer.json()["data"]["result"]
