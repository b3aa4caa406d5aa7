import gzip
import json
import re
from itertools import starmap
from pathlib import Path

import pandas as pd
import pytest
import yaml

import monitor
from harness.commands import cli, replay
from harness.data import START, draw, write_csv
from harness.processes import Daemon, write_config
from harness.sessions import Stored

DOCS = Path(__file__).parents[3] / "docs"
PAGES = "".join((DOCS / x).read_text(encoding="utf-8") for x in ("producers.md", "operations.md"))
RECIPES = [
    pytest.param(yaml.safe_load(settings), payload, id=f"{section.splitlines()[0]} {i}")
    for section in PAGES.split("\n## ")
    for settings in re.findall(r"```yaml\n(.*?)```", section, re.DOTALL)
    for i, payload in enumerate(re.findall(r"```json\n(.*?)```", section, re.DOTALL))
]
EVENT = {
    "Ce-Specversion": "1.0",
    "Ce-Type": "org.kubeflow.serving.inference.response",
    "Ce-Source": "http://localhost:9081/",
    "Ce-Id": "7",
    "Ce-Time": "2025-01-01T00:00:00.123456789Z",
    "Ce-Endpoint": "canary",
}


@pytest.fixture(scope="module")
def scored(tmp_path_factory, reference):
    folder = tmp_path_factory.mktemp("scored")
    cli("fit", write_csv(folder / "r", reference.table()), "-o", folder / "m", "--positive", "spam")
    return folder / "m"


@pytest.mark.parametrize(("settings", "payload"), RECIPES)
def test_the_recipes_in_the_docs(tmp_path, scored, settings, payload):
    if "models" in settings:
        settings = {"models": dict.fromkeys(settings["models"], scored)}
        scored = None
    stream = Stored(scored, window={"size": 2}, **settings)
    receipt = stream.send(payload)
    assert (receipt.accepted, receipt.errors) == (2, [])
    estimates = stream.window()["estimates"]
    assert estimates["cc"]["spam"] == 1
    if "0." in payload or "BASE64" in payload:
        assert estimates["pcc"]["spam"] == pytest.approx(0.7)
    config = write_config(tmp_path, {"s": {"model": scored, "window": {"size": 2}} | settings})
    for text in (payload, json.dumps(json.loads(payload)) + "\n"):
        (file := tmp_path / "log").write_text(text)
        (window,) = cli("replay", file, "--config", config, "--output=jsonl").windows
        assert window["estimates"] == estimates
    if "format" in settings and '"results"' not in payload:
        assert replay(file, scored, 2).windows[0]["estimates"] == estimates


def tensor(name, shape, data):
    return {"name": name, "datatype": "FP32", "shape": shape, "data": data}


def capture(data, encoding):
    return {"captureData": {"endpointOutput": {"data": data, "encoding": encoding}}}


@pytest.mark.parametrize(
    ("name", "message", "accepted", "problem"),
    [
        ("tfserving", '{"predictions": [[0.2, 0.8], [NaN, NaN]]}', 1, "NaN"),
        ("tfserving", {"error": "out of memory"}, 0, 'no "predictions"'),
        ("tfserving", {"predictions": [[2.1, -0.3]]}, 0, "logits"),
        ("mlflow", {"predictions": ["ham", "eggs"]}, 1, "unknown class"),
        ("kserve", {"outputs": [tensor("p", [2, 2], [0.9, 0.1, 0.3])]}, 0, "3 values"),
        ("kserve", {"outputs": [tensor(n, [1, 2], [0.9, 0.1]) for n in "ab"]}, 0, "`fields`"),
        ("sagemaker", capture('{"predictions": [{"score": 0.9}]}', "JSON"), 1, None),
        ("sagemaker", capture("spam,0.9", "CSV"), 1, None),
        ("sagemaker", {"captureData": {"endpointInput": {}}}, 0, "capture the responses"),
        ("huggingface", [{"label": "LABEL_1", "score": 0.9}], 0, "the classes are"),
    ],
)
def test_each_formats_traps(scored, name, message, accepted, problem):
    body = message if isinstance(message, str) else json.dumps(message)
    receipt = Stored(scored, format=name).send(body)
    assert receipt.accepted == accepted
    assert problem in receipt.errors[0]["message"] if problem else not receipt.errors


def test_numbered_classes_and_a_top_class_among_three(tmp_path):
    table = draw(600, (0.4, 0.3, 0.3), classes=("0", "1", "2")).table()
    cli("fit", write_csv(tmp_path / "r", table), "-o", tmp_path / "m")
    top = [{"label": "2", "score": 0.7}, {"label": "1", "score": 0.4}]
    for name, message in (("mlflow", {"predictions": [2, 1.0]}), ("huggingface", top)):
        stream = Stored(tmp_path / "m", format=name, window={"size": 2})
        stream.send(json.dumps(message))
        assert stream.window()["estimates"]["cc"] == {"0": 0, "1": 0.5, "2": 0.5}
        assert "pcc" not in stream.window()["estimates"]


def test_a_kserve_logger_needs_only_the_url(tmp_path, model):
    stream = {"model": model, "window": {"size": 2}, "segment_by": ["endpoint"]}
    with Daemon(tmp_path, {"s": stream}) as daemon:
        request = EVENT | {"Ce-Type": "org.kubeflow.serving.inference.request"}
        answer = daemon.post('{"instances": [[1, 2]]}', headers=request)
        assert (answer.status_code, answer.json()["skipped"]) == (200, True)
        body = gzip.compress(b'{"predictions": [[0.2, 0.8], [0.4, 0.6]]}')
        for duplicate in (None, True):
            assert daemon.post(body, headers=EVENT).json().get("duplicate") == duplicate
        state = daemon.state()
        assert (state["accepted"], state["rejected"]) == (2, {})
        assert state["windows"][1]["segment"] == {"endpoint": "canary"}
        assert daemon.value("window_end_timestamp_seconds") == pytest.approx(
            START + 0.123, abs=1e-3
        )
        assert daemon.value("duplicates_total") == 1
        event = {key[3:].lower(): value for key, value in EVENT.items()}
        event |= {"id": "8", "data": {"predictions": ["ham"]}}
        whole = {"Content-Type": "application/cloudevents+json"}
        assert daemon.post(json.dumps(event), headers=whole).json()["accepted"] == 1


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    path = tmp_path_factory.mktemp("binary") / "m"
    monitor.fit(pd.DataFrame(draw(2000, classes=("0", "1")).table()), path)
    return path


def triton(data, shape):
    return {"outputs": [{"name": "out", "datatype": "BYTES", "shape": shape, "data": data}]}


@pytest.mark.parametrize(
    ("name", "messages", "method", "share"),
    [
        ("tfserving", [{"predictions": [[0.0], [1.0], [0.4], [0.2]]}], "pcc", 0.4),
        ("tfserving", [{"predictions": [x]} for x in (0.0, 0.4, 1, 0.2)], "pcc", 0.4),
        ("sagemaker", [capture("0.0\n1.0\n0.4\n0.2", "CSV")], "pcc", 0.4),
        ("mlflow", [{"predictions": [{"0": x} for x in (1, 0, 0, 0)]}], "cc", 0.25),
        ("kserve", [{"outputs": [tensor("p", [2], [0.97, 0.03])]}] * 4, "pcc", 0.03),
        ("kserve", [triton(["0.8:1", "0.2:0"], [2])] * 4, "pcc", 0.8),
        ("kserve", [triton(["0.7:0:0"] * 4, [4, 1])], "pcc", 0.3),
        ("kserve", [triton(['{"label": "LABEL_1", "score": 0.9}'] * 4, [4, 1])], "pcc", 0.9),
        (
            "kserve",
            [{"name": "m", "ready": True}, {"predictions": [{"0": 0.2, "1": 0.8}] * 4}],
            "pcc",
            0.8,
        ),
        ("tfserving", [{"results": [[["", 0.2], ["", 0.8]]] * 4}], "pcc", 0.8),
    ],
)
def test_outputs_are_read_for_what_they_are(binary, name, messages, method, share):
    stream = Stored(binary, format=name, window={"size": 4})
    for message in messages:
        assert stream.send([message]).rejected == 0
    assert (stream.state()["accepted"], stream.window()["method_records"][method]) == (4, 4)
    assert stream.window()["estimates"][method]["1"] == pytest.approx(share)


def test_events_count_once_however_they_come_and_a_reused_id_counts_again(tmp_path, scored):
    def event(id_, score):
        return {
            "specversion": "1.0",
            "id": id_,
            "source": "s",
            "type": "mine",
            "data": {"score": score},
        }

    batch = {"Content-Type": "application/cloudevents-batch+json"}
    with Daemon(tmp_path, {"s": {"model": scored, "window": {"size": 9}}}) as daemon:
        for events in ([("a", 0.1), ("b", 0.1)], [("b", 0.1), ("c", 0.1)], [("a", 0.7)], []):
            assert (
                daemon.post(json.dumps(list(starmap(event, events))), headers=batch).status_code
                == 200
            )
        assert (daemon.state()["accepted"], daemon.value("duplicates_total")) == (4, 1)
        answer = daemon.post('{"predictions": [0.8]}', headers=EVENT | {"Prefer": "reply"})
        assert (answer.status_code, answer.content) == (202, b"")
        offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
        assert daemon.post('{"score": 0.8}', headers=offer).json()["accepted"] == 1
