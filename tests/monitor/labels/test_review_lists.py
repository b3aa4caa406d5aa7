"""The list that people work from, in a spreadsheet and in Label Studio."""

import csv
import io
import json
import os
import signal
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from harness.commands import cli
from harness.posts import REVIEWERS, answers, posts, public, share_of
from harness.processes import Daemon, Process, free_port, given, http, until
from harness.sessions import Stored
from monitor._outputs.review_list import review_csv

EVERYTHING = {"budget": 100_000, "carry": ["text"]}


def test_carried_fields_are_kept_for_chosen_records_while_someone_owes_an_answer(tmp_path, model):
    review = {"budget": 100, "carry": ["text", "meta.url", "absent"], "max_carried": 100}
    stream = Stored(model, tmp_path / "s", audit={"review": review, "reviewers": REVIEWERS})
    frame = posts(1)
    stream.send([x | {"meta": {"url": "é" * 500}} for x in public(frame)])

    def kept():
        with closing(sqlite3.connect(tmp_path / "s")) as db:
            db.execute("pragma wal_checkpoint(truncate)")
        content = (tmp_path / "s").read_bytes()
        return {id_ for id_, text in frame.text.items() if text.encode() in content}

    queue = stream.review()
    entry = queue[0]
    assert (entry["text"], entry["absent"]) == (frame.text[entry["id"]], None)
    assert entry["meta.url"].endswith("é…")
    assert len((entry["meta.url"] + entry["text"]).encode()) <= 100
    assert kept() == {entry["id"] for entry in queue}
    stream.send(answers(frame, "verdict", "judge", queue), kind="labels")
    stream.restart()
    gold = stream.review(reviewer="expert")
    assert kept() == {entry["id"] for entry in gold if entry["text"]} != set()
    stream.clock.wait(8 * 86_400)
    assert (stream.review(reviewer="expert"), kept()) == ([], set())


def test_the_list_survives_a_spreadsheet(model):
    ids = ["007", "7", "12345678901234567890", "1e5"]
    texts = ['=HYPERLINK("x")', 'a,"b"\nc', "+1 call", "@all"]
    stream = Stored(model, audit={"review": EVERYTHING})
    stream.send([{"id": i, "text": x, "pred": "ham"} for i, x in zip(ids, texts, strict=True)])
    text = review_csv(stream.pipeline.review(), None, stream.snapshot().plan.config.audit)
    shown = {row["id"]: row["text"] for row in csv.DictReader(io.StringIO(text))}
    assert [shown[id_] for id_ in ids] == [f"'{texts[0]}", texts[1], "'+1 call", "'@all"]
    sheet = pd.read_csv(io.StringIO(text), dtype={"id": float}).assign(label="spam")
    receipt = stream.send(sheet.to_csv(index=False, float_format="%.5G"), kind="labels")
    assert receipt.outcomes == {"joined": 4}
    assert {row["id"] for row in stream.labels()["labels"]} == set(ids)


def test_labels_that_match_nothing_say_why(model):
    stream = Stored(model, audit={"review": EVERYTHING})
    stream.send([{"id": id_, "pred": "ham"} for id_ in ("0042", "old")])
    reasons = {"42": "'0042'", "1.23457E+19": "rounded", "other": "chosen for review"}
    receipt = stream.send([{"id": id_, "label": "ham"} for id_ in reasons], kind="labels")
    assert [reasons[x["id"]] in x["why"] for x in receipt.unmatched] == [True] * 3
    stream.clock.wait(8 * 86_400)
    stream.review()
    (late,) = stream.send([{"id": "old", "label": "ham"}], kind="labels").unmatched
    assert "retention" in late["why"]


def annotation(number, user, *choices, **others):
    value = {"from_name": "label", "type": "choices", "value": {"choices": choices}}
    return {
        "id": number,
        "task": 9,
        "completed_by": user,
        "result": [value] * bool(choices),
        **others,
    }


def test_label_studios_shapes(model):
    stream = Stored(model, audit=True)
    stream.send([{"id": id_, "pred": "ham"} for id_ in ("01", "02", "03")])

    def post(body):
        receipt = stream.send(body if isinstance(body, str) else json.dumps(body), kind="labels")
        rows = stream.labels()["labels"]
        return {row["id"]: row["answers"] for row in rows}, [x["message"] for x in receipt.errors]

    given = [annotation(1, 1, "spam"), annotation(2, {"id": 2}, "ham", was_cancelled=True)]
    tasks = [
        {"id": 9, "data": {"record_id": "01"}, "annotations": given, "drafts": [given[0]]},
        {"id": 10, "data": {"record_id": "02"}, "annotations": [], "predictions": [given[0]]},
    ]
    assert post(tasks) == ({"01": {"1": "spam", "2": "unsure"}}, [])
    hook = {"action": "ANNOTATION_UPDATED", "project": {"id": 1}, "task": tasks[0]}
    assert post(hook | {"annotation": annotation(2, 2, "ham")})[0] == {
        "01": {"1": "spam", "2": "ham"}
    }
    deleted = {"action": "ANNOTATIONS_DELETED", "project": {"id": 1}, "annotations": [{"id": 1}]}
    assert post(deleted)[0] == {"01": {"2": "ham"}}
    assert post({"action": "PROJECT_UPDATED", "project": {"id": 1}})[1] == []
    flat = {"id": 10, "record_id": "02", "queue": "expert", "annotator": 1, "annotation_id": 3}
    assert post([flat | {"label": "spam"}])[0]["02"] == {"expert/1": "spam"}
    assert "several" in post([flat | {"label": {"choices": ["ham", "spam"]}}])[1][0]
    assert "record_id" in post([flat | {"record_id": None, "label": "ham"}])[1][0]
    table = "annotation_id,annotator,id,label,record_id,updated_at\n"
    table += "5,1,11,ham,03,2026-01-02\n4,1,11,spam,03,2026-01-01\n,,12,,04,\n"
    found, errors = post(table)
    assert (found["03"], errors) == ({"1": "ham"}, [])


SETUP = """<View><Text name="text" value="$text"/><Choices name="label" toName="text">
<Choice value="ham"/><Choice value="spam"/></Choices></View>"""
TOKEN = "a-token-for-this-test"


@pytest.fixture
def label_studio(tmp_path):
    """Calls its API."""
    home = given("LABEL_STUDIO")
    port = free_port()
    command = [home / "bin/label-studio", "start", "--no-browser", "--port", port]
    command += ["--internal-host", "127.0.0.1", "--data-dir", tmp_path / "label-studio"]
    command += ["--username", "tester@example.com", "--password", TOKEN, "--user-token", TOKEN]
    command += ["--enable-legacy-api-token"]
    quiet = dict.fromkeys(("COLLECT_ANALYTICS", "LATEST_VERSION_CHECK"), "false")
    quiet |= {"SSRF_PROTECTION_ENABLED": "false"}  # since its webhook goes to this test's daemon
    quiet |= {"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": "", "HOME": str(tmp_path)}

    def call(method, route, body=None):
        url = f"http://127.0.0.1:{port}/api/{route}"
        answer = http.request(method, url, json=body, headers={"Authorization": f"Token {TOKEN}"})
        assert answer.is_success, answer.text
        return answer

    log = tmp_path / "label-studio.log"
    with Process(command, log, env=os.environ | quiet, start_new_session=True) as server:
        try:
            until(lambda: http.get(f"http://127.0.0.1:{port}/health").is_success, 600)
            yield call
        finally:
            os.killpg(server.process.pid, signal.SIGKILL)


def test_tasks_go_through_a_real_label_studio(tmp_path, model, label_studio):
    frame = posts(1, 36).assign(id=[f"{i:04}" for i in range(36)]).set_index("id", drop=False)
    audit = {"review": EVERYTHING, "reviewers": {"expert": {"gold": True}}}
    settings = {"model": model, "window": {"size": "1d"}, "periods": ["day"], "audit": audit}
    routes = ("hooked", "JSON", "JSON_MIN", "CSV")
    with Daemon(tmp_path, dict.fromkeys(routes, settings)) as daemon:
        for name in routes:
            daemon.post(public(frame), name)
        options = ("--stream=hooked", "--reviewer=expert", "--format=label-studio")
        tasks = json.loads(cli("review", daemon.config, *options, "--url", daemon.url).out)
        project = label_studio(
            "POST", "projects", {"title": "posts", "label_config": SETUP}
        ).json()["id"]
        label_studio(
            "POST",
            "webhooks/",
            {"project": project, "url": f"{daemon.url}/v1/streams/hooked/labels"},
        )
        label_studio("POST", f"projects/{project}/import", tasks)
        for task in label_studio("GET", f"tasks?project={project}&page_size=100").json()["tasks"]:
            value = {"choices": [frame.truth[task["data"]["record_id"]]]}
            result = [{"from_name": "label", "to_name": "text", "type": "choices", "value": value}]
            last = label_studio(
                "POST", f"tasks/{task['id']}/annotations/", {"result": result}
            ).json()
        for name in routes[1:]:
            export = label_studio("GET", f"projects/{project}/export?exportType={name}")
            daemon.post(export.content, name, "labels")
        until(lambda: daemon.state("hooked")["labels"].get("joined") == 36)
        for name in routes:
            (day,) = daemon.get(f"/v1/streams/{name}/periods").json()["periods"]
            assert (day["evidence"], day["labels"]) == ("labels", 36)
            assert day["estimates"]["blend"]["spam"] == pytest.approx(share_of(frame))
        label_studio("DELETE", f"annotations/{last['id']}/")
        until(lambda: daemon.state("hooked")["review"]["backlog"] == 1)


def test_of_one_users_annotations_the_newest_that_is_left_stands(model):
    stream = Stored(model, audit=True)
    stream.send([{"id": "a", "pred": "ham"}])
    both = [
        annotation(2, 1, "spam", updated_at="2026-02"),
        annotation(1, 1, "ham", updated_at="2026-01"),
    ]
    export = {"data": {"record_id": "a"}, "annotations": [*both, annotation(3, 2, "ham", "spam")]}
    deleted = {"action": "ANNOTATIONS_DELETED", "project": {"id": 1}, "annotations": [{"id": 2}]}
    for body, label in ((export, "spam"), (deleted, "ham"), (export, "ham")):
        stream.send([body], kind="labels")
        assert stream.labels()["labels"][0]["answers"] == {"1": label}
