"""The dashboard's and the rules' queries, against a real Prometheus."""

import json
import re
import sys
from pathlib import Path

import pytest
import yaml

from monitor._server.catalogue import OWN, full_names
from tests.support.commands import cli, refusal
from tests.support.data import draw
from tests.support.processes import Daemon, Process, Prometheus, free_port, until

CONFIG = Path(__file__).parents[2] / "config"
TEXT = (CONFIG / "grafana" / "dashboards" / "prevalence.json").read_text()
BOARD = json.loads(TEXT)
QUERIES = [t["expr"] for panel in BOARD["panels"] for t in panel.get("targets", ())]
QUERIES += [annotation["expr"] for annotation in BOARD["annotations"]["list"]]


def filled(query, stream, name):
    values = {"stream": stream, "class": name, "method": "wmm", "__rate_interval": "1m"}
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], query)


@pytest.mark.parametrize(
    "text", [TEXT, (CONFIG / "prometheus" / "rules.yml").read_text()], ids=["dashboard", "rules"]
)
def test_only_metrics_that_exist_are_named(text):
    named = set(re.findall(r"prevalence_\w+", text))
    assert len(named) > 5
    assert named <= {*full_names(), *(f"prevalence_{name}" for name in OWN)}


def test_every_query_has_data(tmp_path, model):
    """The demo has no segments, labels or bad records, so a second daemon has those."""
    port = free_port()
    demo = [sys.executable, "-m", "monitor", "demo", "--keep", "--fast", "--port", port]
    stream = {"model": model, "window": {"size": 2000}, "segment_by": ["region"], "audit": True}
    records = draw(2000, (0.4, 0.6)).records("proba", "label", region=["eu", "us"] * 1000)
    with Process(demo, tmp_path / "demo.log") as show, Daemon(tmp_path, {"mail": stream}) as daemon:
        try:
            with Prometheus(tmp_path, daemon.url, f"http://127.0.0.1:{port}") as server:
                until(lambda: server.query('prevalence_records_total{stream="mail"}'))
                daemon.post([*records, {}])
                for query in QUERIES:
                    extra = (
                        re.search("audit|rejected|segment_estimate", query) and " or " not in query
                    )
                    query = filled(query, *(("mail", "spam") if extra else ("pages", "phishing")))
                    until(lambda: server.query(f"last_over_time(({query})[1m:100ms])"), 60)  # noqa: B023
                verdicts = []
                for panel in BOARD["panels"][1:3]:
                    (series,) = server.query(filled(panel["targets"][0]["expr"], "mail", "spam"))
                    (words,) = panel["fieldConfig"]["defaults"]["mappings"]
                    verdicts.append(words["options"][series["value"][1]]["text"])
                assert verdicts == ["Yes", "No fault seen"]
                methods = BOARD["templating"]["list"][-1]["query"].removeprefix("query_result")
                assert server.query(filled(methods, "mail", ""))[0]["metric"] == {"method": "blend"}
        finally:
            show.stop()  # so that it stops its own daemon


def test_export_writes_the_files_and_keeps_edits(tmp_path):
    cli("export", tmp_path)
    assert (tmp_path / "grafana/dashboards/prevalence.json").read_text() == TEXT
    (tmp_path / "prometheus/rules.yml").write_text("mine")
    assert "--force" in refusal("export", tmp_path)
    assert (tmp_path / "prometheus/rules.yml").read_text() == "mine"


def test_the_compose_file_mounts_files_that_exist():
    services = yaml.safe_load((CONFIG / "docker" / "compose.yml").read_text())["services"]
    mounts = [v.split(":")[0] for service in services.values() for v in service["volumes"]]
    assert [m for m in mounts if m.startswith(".") and not (CONFIG / "docker" / m).exists()] == []
