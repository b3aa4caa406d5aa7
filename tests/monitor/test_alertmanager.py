"""From a record to a webhook, through the shipped rules and Alertmanager config."""

import json
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.data import START, draw
from tests.support.processes import Daemon, Process, Prometheus, free_port, http, program, until

CONFIG = Path(__file__).parents[2] / "config" / "prometheus"


@pytest.fixture
def webhook():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.path, body["alerts"]))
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


def test_one_incident_is_one_page_that_outlasts_a_restart(tmp_path, model, webhook):
    port, received = webhook
    settings = (CONFIG / "alertmanager.yml").read_text().replace("5001", str(port))
    (tmp_path / "am.yml").write_text(settings.replace("30s", "1s\n  group_interval: 1s"))
    address = f"127.0.0.1:{free_port()}"
    listens = [f"127.0.0.1:{free_port()}" for _ in "ab"]
    manager = [
        program("prometheus-alertmanager"),
        f"--config.file={tmp_path / 'am.yml'}",
        f"--storage.path={tmp_path / 'am'}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    wiring = {
        "rule_files": [str(CONFIG / "rules.yml")],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
    }

    def replica(i):
        (tmp_path / str(i)).mkdir(exist_ok=True)
        stream = {"model": model, "window": {"size": 6000}, "segment_by": ["region"]}
        return Daemon(tmp_path / str(i), {"s": stream}, listen=listens[i], state_dir="state")

    def traffic(share):
        parts = {"eu": share, "us": 0.2, "asia": 0.2}.items()
        return [
            record
            for seed, (region, p) in enumerate(parts, 1)
            for record in draw(2000, (1 - p, p), seed).records(
                "proba", region=[region] * 2000, ts=[START] * 2000
            )
        ]

    def pages():
        return [alerts for path, alerts in received if path == "/pager"]

    with Process(manager, tmp_path / "am.log"), replica(0) as a, replica(1) as b:
        for daemon in (a, b):
            daemon.post(traffic(0.2) + traffic(0.7))
        assert len([x for x in a.state()["alerts"] if x["kind"] == "shift"]) == 4
        with Prometheus(tmp_path, *listens, **wiring) as server:
            ((page,),) = until(pages, 60)
            share = a.state()["windows"][0]["estimates"]["blend"]["spam"]
            assert re.fullmatch(
                r"Since 2025-01-01 00:00:00 \+0000 UTC\. Mostly in region=eu\.\s+"
                rf"The share of spam is up, at {100 * share:.4g}% \([\d.]+% to [\d.]+%\), "
                r"against a baseline of [\d.]+%\.",
                page["annotations"]["description"],
            )
            url, _, anchor = page["annotations"]["runbook_url"].partition("#")
            assert f'id="{anchor}"' in http.get(url).text

            a.kill()
            b.kill()
            until(lambda: server.query("sum(up) == 0"))
            time.sleep(3)
            with replica(0) as a:
                until(lambda: server.query("sum(up) == 1"))
                time.sleep(2)
                assert len(pages()) == 1
                a.post(traffic(0.2))
                ((last,),) = until(lambda: pages()[1:])
    assert (page["status"], last["status"], last["startsAt"]) == (
        "firing",
        "resolved",
        page["startsAt"],
    )
