"""The manifests that `export` writes, in a real API server, and the daemon that they describe."""

import base64
import json
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
import yaml

from harness.cluster import NAMESPACE, api_server
from harness.commands import cli
from harness.data import draw, jsonl, write_csv
from harness.processes import Process, free_port, given, http, until

NAME = "prevalence-monitor"
TEAMS = "abc"
OPERATORS = ("ServiceMonitor", "PrometheusRule")
# Fields that the operator's models do not know are lost on the way through them.
THROUGH_THE_OPERATORS_MODELS = """
import json, sys
from cloudcoil.models.prometheus_operator import v1
found = json.load(sys.stdin)
spec = getattr(v1, found["kind"]).model_validate(found).spec
print(spec.model_dump_json(by_alias=True, exclude_unset=True))
"""


def write_team(folder, team, model):
    """Ten streams, each with a model file of its own."""
    folder.mkdir()
    streams = {f"{team}{i}": {"model": f"{i}.model"} for i in range(10)}
    for stream in streams.values():
        shutil.copy(model, folder / stream["model"])
    content = {"defaults": {"metric_labels": {"team": team}}, "streams": streams}
    (folder / "streams.yml").write_text(yaml.safe_dump(content))
    return folder


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, model):
    programs = given("KUBERNETES") / "bin"
    folder = tmp_path_factory.mktemp("cluster")
    cli("export", folder)
    shutil.copy(model, folder / "default.model")
    reference = write_csv(folder / "r.csv", draw(1500).table(features=True))
    cli("fit", reference, "-o", folder / "team.model")
    assert 30 * (folder / "team.model").stat().st_size > 1 << 20
    with api_server(programs, folder) as found:
        for kind in OPERATORS:
            found.declare("monitoring.coreos.com", kind)
        found("create", "configmap", f"{NAME}-models", f"--from-file={folder / 'default.model'}")
        for team in TEAMS:
            files = write_team(folder / team, team, folder / "team.model")
            found("create", "configmap", f"{NAME}-team-{team}", f"--from-file={files}")
        found("apply", "--validate=strict", "--warnings-as-errors", "-f", folder / "kubernetes")
        yield found


@pytest.mark.parametrize("kind", OPERATORS)
def test_the_operators_objects_fit_its_schemas(kubectl, kind):
    stored = kubectl.get(kind.lower(), NAME)
    command = [given("OTHER_TOOLS") / "bin/python", "-c", THROUGH_THE_OPERATORS_MODELS]
    kept = subprocess.check_output(command, input=json.dumps(stored), text=True)
    assert json.loads(kept) == stored["spec"]


def mount(kubectl, pod, root):
    """As a kubelet would, but under another root."""
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for point in pod["containers"][0]["volumeMounts"]:
        (folder := Path(f"{root}{point['mountPath']}")).mkdir(parents=True)
        if source := volumes.get(point["name"], {}).get("configMap"):
            found = kubectl.get("configmap", source["name"])
            for name, text in found.get("data", {}).items():
                (folder / name).write_text(text)
            for name, data in found.get("binaryData", {}).items():
                (folder / name).write_bytes(base64.b64decode(data))


def test_the_pods_daemon_runs_thirty_teams_models_and_answers_under_each_of_its_names(
    tmp_path, kubectl
):
    pod = kubectl.get("statefulset", NAME)["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    mount(kubectl, pod, tmp_path)
    verb, path = container["args"]
    config = Path(f"{tmp_path}{path}")
    port = container["ports"][0]["containerPort"]
    listen = f"127.0.0.1:{free_port()}"
    text = config.read_text().replace(": /", f": {tmp_path}/").replace(f"0.0.0.0:{port}", listen)
    config.write_text(text)
    assert yaml.safe_load(text)["listen"] == listen

    service = kubectl.get("service", NAME)
    hosts = [
        "10.244.0.7",
        service["spec"]["clusterIP"],
        f"10-244-0-7.{NAMESPACE}.pod.cluster.local",
    ]
    hosts.append(f"{NAME}-0")
    for name in (NAME, f"{NAME}-0.{NAME}"):
        hosts += [name, *(f"{name}.{NAMESPACE}{end}" for end in ("", ".svc", ".svc.cluster.local"))]
    probes = [
        container[f"{x}Probe"]["httpGet"]["path"] for x in ("startup", "liveness", "readiness")
    ]

    def ask(host, route, **options):
        method = "POST" if options else "GET"
        headers = {"Host": f"{host}:{port}"}
        return http.request(method, f"http://{listen}{route}", headers=headers, **options)

    with Process([sys.executable, "-m", "monitor", verb, config], tmp_path / "log"):
        until(lambda: ask(hosts[0], probes[0]).is_success)
        for host in hosts:
            body = jsonl([*draw(1000).records(), {"proba": "private"}])
            assert ask(host, "/v1/streams/default/records", content=body).json()["accepted"] == 1000
            assert all(ask(host, route).is_success for route in (*probes, "/metrics", "/runbook"))
            assert "private" in ask(host, "/v1/streams/default").text
        metrics = ask(hosts[0], "/metrics").text
        assert "prevalence_estimate_ratio{" in metrics
        for team, i in product(TEAMS, range(10)):
            assert f'prevalence_records_total{{stream="{team}{i}",team="{team}"}}' in metrics
        assert ask("elsewhere.example", "/metrics").status_code == 403
    assert list(tmp_path.glob("var/lib/*/default.sqlite"))
