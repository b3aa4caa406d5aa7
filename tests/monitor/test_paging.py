"""From a record to a webhook, through the shipped rules and Alertmanager config."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.data import draw
from tests.support.processes import Daemon, Process, Prometheus, free_port, program, until

CONFIG = Path(__file__).parents[2] / "config" / "prometheus"


@pytest.fixture
def webhook():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.extend((self.path, alert["labels"]) for alert in body["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port, received
        server.shutdown()


@pytest.mark.parametrize(
    "command",
    [
        ("test", "rules", "rules.test.yml"),
        ("check", "config", "prometheus.yml"),
        ("check", "config", "../docker/prometheus.yml"),
    ],
)
def test_promtool_passes(command):
    subprocess.run([program("promtool"), *command], cwd=CONFIG, check=True)


def test_a_misfit_inhibits_only_its_own_segments_shift(tmp_path, model, webhook):
    port, received = webhook
    settings = (CONFIG / "alertmanager.yml").read_text().replace("5001", str(port))
    (tmp_path / "am.yml").write_text(settings.replace("30s", "3s"))
    address = f"127.0.0.1:{free_port()}"
    manager = [
        program("prometheus-alertmanager"),
        f"--config.file={tmp_path / 'am.yml'}",
        f"--storage.path={tmp_path / 'am'}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    broken = draw(2000, (0.5, 0.5), seed=2)
    broken.proba[::3] = 0.5
    stream = {"model": model, "window": {"size": 4000, "step": 500}, "segment_by": ["region"]}
    wiring = {
        "rule_files": [str(CONFIG / "rules.yml")],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
    }
    with Process(manager, tmp_path / "am.log"), Daemon(tmp_path, {"s": stream}) as daemon:
        daemon.post(draw(8000, seed=3).records("proba", region=["us"] * 8000))
        daemon.post(broken.records("proba", region=["eu"] * 2000))
        daemon.post(draw(2000, (0.5, 0.5), seed=1).records("proba", region=["us"] * 2000))
        assert daemon.value("segment_alert", kind="shift", region="eu", class_="spam") == 1
        with Prometheus(tmp_path, daemon.url, **wiring):
            until(lambda: len({labels["alertname"] for _, labels in received}) == 3, 60)
        logged = daemon.events("alert_firing")
    routes = {(path, labels["kind"], labels.get("region")) for path, labels in received}
    assert {("/pager", "misfit", "eu"), ("/pager", "shift", "us")} <= routes
    assert ("/pager", "shift", "eu") not in routes
    assert {path for path, kind, _ in routes if kind == "change"} == {"/team"}
    assert {entry["kind"] for entry in logged} == {"shift", "change", "misfit"}
