"""The daemon as a service manager and the shipped configs run it."""

import os
import signal
import sys
from pathlib import Path

import pytest
import yaml

from harness.commands import cli
from harness.data import draw, write_csv
from harness.processes import Daemon, Process, until, write_config
from monitor._config.load import load_config
from monitor._jobs.daemon.access import Access

CONFIG = Path(__file__).parents[2] / "config"


def test_a_hangup_during_the_start_is_a_reload_once_it_is_up(tmp_path, model):
    config = write_config(tmp_path, {"s": {"model": model, "window": {"size": 100}}})
    text = config.read_text()
    config.unlink()
    os.mkfifo(config)  # so that it is certain to be in the middle of its start
    command = [Path(sys.executable).with_name("prevalence-monitor"), "run", config]
    with Process(command, tmp_path / "log") as daemon:
        with config.open("w") as pipe:
            daemon.process.send_signal(signal.SIGHUP)
            pipe.write(text)
            config.unlink()
            config.write_text(text.replace("  s:", "  renamed:"))
        until(lambda: '"reloaded"' in daemon.log.read_text() or daemon.process.poll())
        assert '"streams": ["renamed"]' in daemon.log.read_text()
        assert daemon.stop() == 0


def test_metrics_are_compressed_for_those_who_ask(tmp_path, model):
    stream = {"model": model, "window": {"size": 6000}, "segment_by": ["region"]}
    with Daemon(tmp_path, {"s": stream}) as daemon:
        daemon.post(draw(6000).records("proba", region=[*range(600)] * 10))
        plain = daemon.get("/metrics", headers={"Accept-Encoding": "identity"})
        packed = daemon.get("/metrics", headers={"Accept-Encoding": "gzip"})
    assert "content-encoding" not in plain.headers
    assert packed.num_bytes_downloaded < plain.num_bytes_downloaded / 4 > 250_000
    assert (
        packed.text.split("prevalence_segment_", 1)[1]
        == plain.text.split("prevalence_segment_", 1)[1]
    )


@pytest.mark.parametrize(
    "host",
    ["monitor", "prevalence-monitor", "prevalence-monitor.a.svc", "10-0-0-7.a.pod.cluster.local"],
)
def test_the_config_of_init_answers_under_the_shipped_deployments_names(tmp_path, host):
    cli("init", write_csv(tmp_path / "r.csv", draw(500).table()), "-o", tmp_path / "m.yml")
    assert Access(load_config(tmp_path / "m.yml")).knows_host({b"host": f"{host}:9931".encode()})


def test_the_compose_files_prometheus_uses_a_name_that_its_monitor_knows():
    scraping = yaml.safe_load((CONFIG / "docker/prometheus.yml").read_text())
    (target,) = scraping["scrape_configs"][0]["static_configs"][0]["targets"]
    access = Access(load_config(CONFIG / "docker/monitor/monitor.yml", offline=True))
    assert access.knows_host({b"host": target.encode()})


def test_each_set_of_rules_has_the_severities_that_its_alertmanager_routes():
    def severities(groups):
        return [rule["labels"]["severity"] for rule in groups[0]["rules"] if "alert" in rule]

    plain = yaml.safe_load((CONFIG / "prometheus/rules.yml").read_text())["groups"]
    theirs = yaml.safe_load((CONFIG / "kubernetes/rules.yml").read_text())["spec"]["groups"]
    pairs = set(zip(severities(plain), severities(theirs), strict=True))
    assert pairs == {("page", "critical"), ("ticket", "warning"), ("info", "info")}
