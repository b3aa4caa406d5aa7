"""The dashboard's and the rules' queries, against a real Prometheus."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

from harness.commands import cli, refusal
from harness.data import START, draw
from harness.posts import answers, posts, public
from harness.processes import Daemon, Prometheus, program, until
from monitor._outputs.metrics.catalogue import OWN, full_names

CONFIG = Path(__file__).parents[3] / "config"
TEXT = (CONFIG / "grafana" / "dashboards" / "prevalence.json").read_text()
BOARD = json.loads(TEXT)
QUERIES = [t["expr"] for panel in BOARD["panels"] for t in panel.get("targets", ())]
QUERIES += [annotation["expr"] for annotation in BOARD["annotations"]["list"]]
STATS = [panel for panel in BOARD["panels"] if panel["type"] == "stat"]
GRAFANA = Path(__file__).parents[3] / "harness" / "grafana"


def filled(query, stream, name):
    values = {"stream": stream, "class": name, "method": "blend", "__rate_interval": "1m"}
    values["__range"] = "6h"
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], query)


@pytest.mark.parametrize(
    "text", [TEXT, (CONFIG / "prometheus" / "rules.yml").read_text()], ids=["dashboard", "rules"]
)
def test_only_metrics_that_exist_are_named(text):
    named = set(re.findall(r"prevalence_\w+", text))
    assert len(named) > 5
    assert named <= {*full_names(), *(f"prevalence_{name}" for name in OWN)}


def operator_job(url):
    """The scrape config that prometheus-operator makes of our ServiceMonitor."""
    *_, watcher = yaml.safe_load_all((CONFIG / "kubernetes" / "monitor.yml").read_text())
    (endpoint,) = watcher["spec"]["endpoints"]
    labels = dict.fromkeys(("namespace", "service", "pod", "container", "endpoint"), "operator")
    return {
        "job_name": "prevalence-monitor",
        "static_configs": [{"targets": [url.removeprefix("http://")], "labels": labels}],
        "relabel_configs": endpoint["relabelings"],
        "metric_relabel_configs": endpoint["metricRelabelings"],
    }


def days(n, first, mix):
    columns = {
        "ts": (START + 86_400 * (first + np.arange(n) / 5000)).tolist(),
        "namespace": ["eu"] * n,
        "service": ["a", "b"] * (n // 2),
        "id": [f"{first}-{i}" for i in range(n)],
        "model_version": ["v1"] * n,
    }
    return draw(n, mix, seed=1 + first).records("proba", **columns)


@pytest.fixture(scope="module")
def seen(tmp_path_factory, model):
    """What each query gives for streams that have everything, and what the stat panels are
    given."""
    folder = tmp_path_factory.mktemp("board")
    tiles = {}
    busy = {"models": {"v1": model}, "window": {"size": 5000, "step": 1000}, "periods": ["day"]}
    busy |= {"segment_by": ["namespace", "service"], "audit": {"review": {"budget": 500}}}
    calm = {"model": model, "window": {"size": 5000}}
    judged = calm | {"periods": ["day"], "audit": {"reviewers": {"expert": {"gold": True}}}}
    with (
        Daemon(folder, {"mail": busy, "calm": calm, "judged": judged}) as daemon,
        Prometheus(folder, scrape_configs=[operator_job(daemon.url)]) as server,
    ):
        until(lambda: server.query("prevalence_records_total"))
        daemon.post(draw(5000, seed=1).records(), "calm")
        frame = posts(2, 200)
        daemon.post(public(frame), "judged")
        daemon.post(
            [*answers(frame, "verdict", "judge"), *answers(frame, "truth")], "judged", "labels"
        )
        daemon.post([*days(20_000, 0, (0.8, 0.2)), {}, *days(5000, 4, (0.4, 0.6))])
        chosen = daemon.get("/v1/streams/mail/review?format=csv").text.splitlines()[1:]
        daemon.post(
            [{"id": row.partition(",")[0], "label": "ham"} for row in chosen[:3]], route="labels"
        )
        faulty = [
            r | {"proba": [0.5, 0.5]} if i % 3 else r
            for i, r in enumerate(days(3000, 5, (0.8, 0.2)))
        ]
        daemon.post(
            [r | {"label": "ham"} if i % 5 else r | {"label": "spam"} for i, r in enumerate(faulty)]
        )
        until(lambda: server.query('prevalence_records_total{stream="mail"} == 28000'))
        time.sleep(1)
        results = {
            query: server.query(filled(query, "mail", "spam"))
            or server.query(filled(query, "judged", "spam"))
            for query in QUERIES
        }
        for stream in ("calm", "mail", "absent"):
            queries = (filled(panel["targets"][0]["expr"], stream, "spam") for panel in STATS)
            tiles[stream] = [
                [(*s["metric"].values(), float(s["value"][1])) for s in server.query(q)]
                for q in queries
            ]
        methods = BOARD["templating"]["list"][-1]["query"].removeprefix("query_result")
        assert server.query(filled(methods, "mail", ""))[0]["metric"] == {"method": "blend"}
        segments = server.query("prevalence_segment_window_records")
        daemon.kill()
        until(lambda: server.query("absent(prevalence_primary_info)"))
        listed = [s["metric"]["method"] for s in server.query(filled(methods, "mail", ""))]
        return results, tiles, segments, listed


@pytest.mark.long
def test_the_methods_can_be_chosen_while_the_monitor_is_down(seen):
    assert seen[3][0] == "blend"
    assert "wmm" in seen[3]


@pytest.mark.long
def test_every_query_has_data_and_no_label_of_the_operators(seen):
    results, _, segments, _ = seen
    for query in (
        target["expr"] for panel in BOARD["panels"] for target in panel.get("targets", ())
    ):
        assert results[query], query
        assert not [s for s in results[query] if "operator" in s["metric"].values()], query
    assert {(s["metric"]["segment_namespace"], s["metric"]["service"]) for s in segments} == {
        ("eu", "a"),
        ("eu", "b"),
    }


@pytest.mark.long
def test_grafana_shows_green_only_for_a_stream_that_is_fine(seen):
    if not (os.environ.get("CI") or (GRAFANA / "node_modules").exists()):
        pytest.skip(f"needs `npm install` in {GRAFANA}")
    shown = {}
    for stream, series in seen[1].items():
        given = json.dumps(list(zip(STATS, series, strict=True)))
        answer = subprocess.check_output(
            [program("node"), GRAFANA / "display.js"], input=given.encode()
        )
        shown[stream] = [(tile["text"], tile["colour"]) for (tile,) in json.loads(answer)]
    share = shown["calm"].pop(1)
    assert (float(share[0].removesuffix("%")), share[1]) == (pytest.approx(20, abs=3), "text")
    assert shown["calm"] == [("Fine", "green"), ("No", "green"), ("Yes", "green")]
    assert shown["mail"][2:] == [("Yes", "red"), ("No", "red")]
    assert shown["mail"][0] == ("Trouble", "red")
    assert shown["absent"] == [
        ("No data", "orange"),
        ("No estimate", "text"),
        *[("No data", "orange")] * 2,
    ]


def test_the_segment_that_falls_most_has_the_longest_bar(tmp_path):
    gauges = [panel for panel in BOARD["panels"] if panel["type"] == "bargauge"]
    assert {panel["fieldConfig"]["defaults"].get("min") for panel in gauges} == {0}
    (query,) = (x for x in QUERIES if "prevalence_segment_traffic_ratio" in x)
    series = {}
    for region, estimate in (("eu", 0.25), ("us", 0.625)):
        labels = f'stream="s", team="x", region="{region}"'
        series[f'estimate_ratio{{{labels}, class="spam", method="blend"}}'] = estimate
        series[f'baseline_ratio{{{labels}, class="spam"}}'] = 0.5
        series[f'traffic_ratio{{{labels}, segment_key="{region}"}}'] = 0.5
    given = [{"series": f"prevalence_segment_{x}", "values": str(y)} for x, y in series.items()]
    bars = [
        {"labels": '{segment_key="eu", class="spam", way="down"}', "value": 0.125},
        {"labels": '{segment_key="us", class="spam", way="up"}', "value": 0.0625},
    ]
    check = {"expr": filled(query, "s", "spam"), "eval_time": "0m", "exp_samples": bars}
    test = {"interval": "1m", "input_series": given, "promql_expr_test": [check]}
    (tmp_path / "t.yml").write_text(yaml.safe_dump({"tests": [test]}))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "t.yml"], check=True)


def test_kube_prometheus_stack_selects_both_of_our_objects():
    found = [
        x
        for file in (CONFIG / "kubernetes").iterdir()
        for x in yaml.safe_load_all(file.read_text())
    ]
    own = [
        x["metadata"]["labels"] for x in found if x["apiVersion"].startswith("monitoring.coreos")
    ]
    assert own == [{"release": "kube-prometheus-stack"}] * 2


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
