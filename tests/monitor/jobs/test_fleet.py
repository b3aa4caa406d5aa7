"""A daemon that several teams share."""

import json
import shutil

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from harness.browser import Tab
from harness.commands import cli, refusal
from harness.data import draw
from harness.processes import Daemon, free_port, http

RECORDS = draw(100).records("proba", region=["eu"] * 100)
SETTINGS = {"include": "teams/*.yml", "defaults": {"window": {"size": 100}}, "reload_route": True}


def write_team(folder, team, model, **settings):
    """Its one stream has its name."""
    (folder / "teams").mkdir(exist_ok=True)
    shutil.copy(model, folder / f"teams/{team}.model")
    stream = {"model": f"{team}.model", "metric_labels": {"team": team}, **settings}
    (folder / f"teams/{team}.yml").write_text(json.dumps({"streams": {team: stream}}))


def broken(daemon):
    return {(x.labels["stream"], x.labels.get("team")) for x in daemon.samples("stream_broken")}


def test_a_broken_team_stops_only_itself_and_loses_nothing(tmp_path, model):
    teams = ("sound", "model", "file", "state")
    for team in teams:
        write_team(tmp_path, team, model, segment_by="region")
    with Daemon(tmp_path, {}, **SETTINGS) as daemon:
        for team in teams:
            daemon.post(RECORDS, team)
        families = text_string_to_metric_families(daemon.get("/metrics").text)
        labels = [x.labels for family in families for x in family.samples if "stream" in x.labels]
        assert {(x["stream"], x.get("team")) for x in labels} == {(team, team) for team in teams}

        (tmp_path / "teams/model.model").write_text("cut")
        (tmp_path / "teams/file.yml").write_text("streams: {")
        write_team(tmp_path, "new", model)
        reply = http.post(f"{daemon.url}/-/reload").json()
        assert set(reply["streams"]) == {*teams, "new"}
        assert broken(daemon) == {("model", "model"), ("file", "file"), ("", None)}
        assert http.post(f"{daemon.url}/-/reload").json() == reply
        for team in (*teams, "new"):
            assert daemon.post(RECORDS, team).status_code == 200
        assert daemon.stop() == 0

    state = tmp_path / "monitor.state/state.sqlite"
    kept = state.read_bytes()
    state.write_bytes(b"damaged" * 1000)
    with Daemon(tmp_path, {}, **SETTINGS) as daemon:
        assert daemon.get("/-/ready").status_code == 200
        assert daemon.post(RECORDS, "sound").status_code == 200
        assert broken(daemon) == {("model", "model"), ("state", "state"), ("", None)}
        causes = {"model": "model.model", "file": "not valid YAML", "state": "state.sqlite"}
        for team, cause in causes.items():
            answer = daemon.post(RECORDS, team)
            assert (answer.status_code, cause in answer.json()["error"]) == (503, True)
        assert "state.sqlite is damaged" in refusal("backup", daemon.config, tmp_path / "backup")
        copied = {x.stem for x in (tmp_path / "backup").glob("*.sqlite")}
        assert copied == {"sound", "model", "new"}

        state.write_bytes(kept)
        for team in teams:
            write_team(tmp_path, team, model, segment_by="region")
        assert http.post(f"{daemon.url}/-/reload").json()["broken"] == []
        assert broken(daemon) == set()
        assert [daemon.state(team)["accepted"] for team in teams] == [300, 200, 200, 200]


def test_a_streams_tokens_serve_for_it_alone(tmp_path, model):
    def tokens(owner, folder):
        for verb in ("read", "write"):
            (folder / f"{owner}.{verb}").write_text(f"{owner}-{verb}-secret" * 2)
        return {verb: {"file": f"{owner}.{verb}"} for verb in ("read", "write")}

    def bearer(owner, verb):
        return {"Authorization": "Bearer " + f"{owner}-{verb}-secret" * 2}

    (tmp_path / "teams").mkdir()
    for team in ("mail", "web", "faulty"):
        write_team(tmp_path, team, model, tokens=tokens(team, tmp_path / "teams"))
    (tmp_path / "teams/faulty.model").unlink()
    settings = SETTINGS | {"tokens": tokens("all", tmp_path), "listen": f"127.0.0.1:{free_port()}"}
    with Daemon(tmp_path, {}, **settings) as daemon:
        for owner, status in (("mail", 200), ("all", 200), ("web", 401)):
            write = bearer(owner, "write")
            assert daemon.post(RECORDS, "mail", headers=write).status_code == status
            assert daemon.post("", "mail", "baseline", headers=write).status_code == status
            read = bearer(owner, "read")
            assert daemon.get("/v1/streams/mail", headers=read).status_code == status
        assert daemon.post(RECORDS, "mail", headers=bearer("mail", "read")).status_code == 401
        assert (
            daemon.post("", "mail", "baseline", headers=bearer("mail", "read")).status_code == 401
        )
        assert (
            http.post(f"{daemon.url}/-/reload", headers=bearer("mail", "write")).status_code == 401
        )
        assert daemon.get("/metrics", headers=bearer("mail", "read")).status_code == 401
        assert daemon.get("/v1/streams").status_code == 401
        for route in ("/v1/streams", "/-/view", "/-/view?stream=mail"):
            seen = daemon.get(route, headers=bearer("web", "read")).json()
            seen.pop("missing", None)
            assert [x for x in ("mail", "web", "faulty") if f'"{x}' in json.dumps(seen)] == ["web"]
        for owner in ("faulty", "mail"):
            answer = daemon.post(RECORDS, "faulty", headers=bearer(owner, "write"))
            assert (answer.status_code, "faulty.model" in answer.text) == (503, owner == "faulty")
        assert "baseline is now" in cli("accept", daemon.config, "--stream", "mail").out
    assert "-secret" not in daemon.log.read_text()


def test_a_stream_may_have_a_token_where_the_daemon_has_none(tmp_path, model):
    write_team(tmp_path, "open", model)
    write_team(tmp_path, "closed", model, tokens={"write": {"file": "token"}})
    (tmp_path / "teams/token").write_text("t" * 16)
    with Daemon(tmp_path, {}, **SETTINGS) as daemon:
        assert [daemon.post(RECORDS, x).status_code for x in ("open", "closed")] == [200, 401]
        token = {"Authorization": f"Bearer {'t' * 16}"}
        assert daemon.post(RECORDS, "closed", headers=token).status_code == 200
        assert cli("accept", daemon.config, "--stream=closed", "--url", daemon.url).out


@pytest.mark.long
def test_the_status_page_tells_of_a_broken_stream(tmp_path, model, browser):
    write_team(tmp_path, "a", model)
    write_team(tmp_path, "b", model)
    write_team(tmp_path, "c", model, **{"<b>bold</b>": 1})
    with Daemon(tmp_path, {}, **SETTINGS) as daemon:
        page = Tab(browser, daemon.url).page
        expect(page.locator("#notice")).to_contain_text("c is not running")
        expect(page.locator("#notice")).to_contain_text("<b>bold</b>")
        page.close()
