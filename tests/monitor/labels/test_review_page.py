"""The page on which reviewers answer, and its links."""

import csv
import io
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from harness.browser import PHONE, Tab
from harness.commands import cli, refusal
from harness.processes import Daemon, Process, free_port, http, until
from harness.reviewing import WEEK, Seat, last_week, link_for, stream

TEAMS = {"judge": {}, "expert": {"gold": True, "budget": 10}}
TOKEN = {"Authorization": f"Bearer {'t' * 20}"}
HOSTILE = "<img src=x onerror=alert(1)></script><script>alert(2)</script> javascript:alert(3)"


def week_of(daemon):
    return daemon.get("/v1/streams/s/periods", params={"period": "week"}).json()["periods"][0]


def width_of(week):
    lower, upper = week["intervals"][week["primary"]]["spam"]
    return upper - lower


def listed(daemon, reviewer=""):
    return daemon.get("/v1/streams/s/review", params={"reviewer": reviewer}).json()["records"]


def label_rows(daemon):
    return {row["id"]: row for row in daemon.get("/v1/streams/s/labels").json()["labels"]}


@pytest.mark.long
def test_people_share_a_list_and_it_buys_what_it_said(tmp_path):
    with Daemon(tmp_path, {"s": stream(40)}) as daemon:
        daemon.post(last_week())
        order = [x["id"] for x in listed(daemon)]
        ann, bob, cy = (Seat(link_for(daemon, name)) for name in ("ann", "bob", "cy"))
        assert [seat.turn()["id"] for seat in (ann, bob)] == order[:2]
        assert (ann.view["left"], ann.view["gain"]["now"]) == (len(order), None)
        assert bob.work(80) == order[1:81]
        assert "skipped" not in week_of(daemon)
        promise = bob.view["gain"]
        assert (promise["start"], promise["now"]) == (
            WEEK,
            pytest.approx(width_of(week_of(daemon))),
        )
        assert not re.search("score|chance|probab|estimate|share", json.dumps(bob.view))
        ann.turn(is_leaving=True)
        bob.turn(is_leaving=True)
        assert cy.work() == [order[0], *order[81:]]
        assert width_of(week_of(daemon)) == pytest.approx(promise["when_done"], rel=0.3)
        assert promise["when_done"] < 0.6 * promise["now"]


def test_an_undone_answer_is_gone_and_its_record_is_back_with_its_text(tmp_path):
    with Daemon(tmp_path, {"s": stream()}) as daemon:
        daemon.post(last_week())
        ann = Seat(link_for(daemon, "ann"))
        first = ann.turn()
        for _ in range(2):  # as when a response was lost
            ann.answer("spam", record=first)
        assert week_of(daemon)["labels"] == 1
        assert ann.answer(record=first, action="undo") == first
        ann.turn(is_leaving=True)
        assert week_of(daemon)["labels"] == 0
        assert {x["id"]: x["text"] for x in listed(daemon)}[first["id"]] == first["fields"][0][1]


def test_a_link_opens_nothing_else_and_no_other_origin_can_post(tmp_path):
    (tmp_path / "token").write_text("t" * 20)
    tokens = {verb: {"file": "token"} for verb in ("read", "write")}
    streams = {"s": stream(reviewers=TEAMS), "other": stream()}
    with Daemon(tmp_path, streams, tokens=tokens) as daemon:
        for name in streams:
            daemon.post(last_week(), name, headers=TOKEN)
        judge = Seat(link_for(daemon, "judge/jo", headers=TOKEN))
        expert = Seat(link_for(daemon, "expert/ann", headers=TOKEN))
        record = judge.turn()
        assert expert.turn() is None
        bearer = {"Authorization": f"Bearer {judge.secret}"}
        reads = ["/metrics", "/-/view", "/v1/streams", "/v1/streams/s"]
        reads += [f"/v1/streams/s/{x}" for x in ("review", "labels", "periods")]
        writes = [f"/v1/streams/s/{x}" for x in ("labels", "records", "baseline", "publish")]
        writes += ["/v1/streams/s/links?reviewer=expert", "/-/reload", "/review/other"]
        responses = [daemon.get(path, headers=bearer) for path in reads]
        responses += [http.post(daemon.url + x, json={"seat": "x"}, headers=bearer) for x in writes]
        assert {response.status_code for response in responses} == {401}
        reply = {"record": record, "classes": ["ham"]}
        assert expert.post(reply=reply).status_code == 403
        assert judge.post(reply=reply | {"record": record | {"id": "m0"}}).status_code == 403
        assert judge.post(reply=reply | {"classes": ["eggs"]}).status_code == 422
        own = {"Origin": daemon.url}
        for foreign in ({"Origin": "http://127.0.0.1:1"}, own | {"Sec-Fetch-Site": "same-site"}):
            assert judge.post(foreign, reply=reply).status_code == 403
        assert daemon.post("{}", route="labels", headers=own | TOKEN).status_code == 403
        assert daemon.get("/v1/streams/s/labels", headers=TOKEN).json()["labels"] == []
        assert judge.post(own, reply=reply).is_success
        assert judge.secret not in daemon.log.read_text()
    assert not any(judge.secret.encode() in x.read_bytes() for x in tmp_path.rglob("s.sqlite*"))


@pytest.mark.long
def test_a_link_lasts_through_changes_until_it_expires_or_is_withdrawn(tmp_path):
    settings = {"listen": f"127.0.0.1:{free_port()}"}
    with Daemon(tmp_path, {"s": stream(reviewers=TEAMS)}, **settings) as daemon:
        daemon.post(last_week())
        review = ("review", daemon.config, "--reviewer")
        jo = Seat(cli(*review, "judge/jo", "--link").out.strip())
        brief = Seat(link_for(daemon, "judge/al", expires="1s"))
        held = jo.turn()
        assert "there is no reviewer 'jugde'" in refusal(*review, "jugde", "--link")
        assert "a duration" in refusal(*review, "judge", "--link", "--expires=soon")
    offline = Seat(cli(*review, "judge/kim", "--link").out.strip())
    changed = stream(reviewers=TEAMS) | {"window": {"size": "2d"}}
    with Daemon(tmp_path, {"s": changed}, **settings):
        assert offline.turn() != held
        jo.answer("ham")
        until(lambda: brief.post().status_code == 401)
        assert "Withdrew 1 link" in cli(*review, "judge/jo", "--withdraw").err
        assert (jo.post().status_code, offline.post().status_code) == (401, 200)
        cli(*review, "judge", "--withdraw")
        assert offline.post().status_code == 401


@pytest.mark.long
def test_a_restore_brings_no_withdrawn_link_back(tmp_path):
    listen = f"127.0.0.1:{free_port()}"
    with Daemon(tmp_path, {"s": stream()}, listen=listen) as daemon:
        daemon.post(last_week())
        ann, bob = (Seat(link_for(daemon, name)) for name in ("ann", "bob"))
        cli("backup", daemon.config, tmp_path / "backup")
        cli("review", daemon.config, "--reviewer=ann", "--withdraw")
    cli("restore", daemon.config, tmp_path / "backup")
    with Daemon(tmp_path, {"s": stream()}, listen=listen):
        assert (ann.post().status_code, bob.post().status_code) == (401, 200)


def test_the_gain_names_its_class_and_is_never_of_a_published_week(tmp_path):
    with Daemon(tmp_path, {"s": stream() | {"periods": ["week", "month"]}}) as daemon:
        daemon.post(last_week())
        ann = Seat(link_for(daemon, "ann"))
        ann.turn()
        assert (ann.view["gain"]["start"], ann.view["gain"]["name"]) == (WEEK, "spam")
        http.post(f"{daemon.url}/v1/streams/s/publish?period=week&start={WEEK}").raise_for_status()
        ann.turn()
        assert (ann.view["gain"] or {}).get("start") != WEEK


@pytest.mark.long
def test_a_double_tap_answers_one_record(tmp_path, browser):
    with Daemon(tmp_path, {"s": stream()}) as daemon:
        daemon.post(last_week())
        tab = Tab(browser, link_for(daemon, "ann"), **PHONE)
        shown(tab)
        tab.page.clock.install()
        tab.page.clock.pause_at(time.time() + 1)
        for _ in range(2):
            tab.page.get_by_role("button", name="spam").dispatch_event("click")
            tab.shows("Saved")
        tab.page.clock.resume()
        shown(tab)
        assert len(label_rows(daemon)) == 1
        tab.assert_clean()


def errs_at_times(truth, id_):
    return {"ham": "spam", "spam": "ham"}[truth] if int(id_[1:]) % 5 == 0 else truth


@pytest.mark.long
def test_the_lead_settles_disagreements_and_a_gold_list_hints_at_no_verdict(tmp_path):
    with Daemon(tmp_path, {"s": stream(40, reviewers=TEAMS, lead="maria")}) as daemon:
        daemon.post(last_week())
        verdicts = [
            {
                "id": x["id"],
                "reviewer": "judge",
                "label": errs_at_times(x["text"].split()[0], x["id"]),
            }
            for x in listed(daemon, "judge")
        ]
        daemon.post(verdicts, route="labels")
        assert all("audit_probability" not in x for x in listed(daemon, "expert"))
        table = daemon.get("/v1/streams/s/review?reviewer=expert&format=csv").text
        assert table.startswith("id,ts,queue,text,reviewer,label\n")
        rows = list(csv.reader(io.StringIO(table)))
        rows[1][-1] = "unsure"
        receipt = daemon.post("\n".join(map(",".join, rows)), route="labels").json()
        assert (receipt["rejected"], receipt["outcomes"]) == (0, {"joined": 1})
        checked = Seat(link_for(daemon, "expert/ann")).work()
        disputed = {rows[1][0], *(x for x in checked if errs_at_times("ham", x) == "spam")}
        assert {x["id"] for x in listed(daemon, "maria")} == disputed
        maria = Seat(link_for(daemon, "maria"))
        maria.turn()
        assert {name.partition("/")[0] for name, _ in maria.view["answers"]} == {"judge", "expert"}
        assert set(maria.work(says=lambda *_: "spam")) == disputed
        assert {label_rows(daemon)[x]["label"] for x in disputed} == {"spam"}
        assert "skipped" not in week_of(daemon)
        said = cli("check", daemon.config, "--mix=ham=0.8,spam=0.2").out
        rate = daemon.state()["reviewers"]["judge"]["error_rates"]["spam"][0]
    assert f"They err on {rate:.1%} of 'spam'" in said
    reach = float(re.search(r"40 and 10 +([\d.]+)", said)[1])
    change = float(re.search(r"As measured, a change of ([\d.]+) points from a week", said)[1])
    assert change == pytest.approx(2**0.5 * reach * (1.96 + 0.84) / 1.96, rel=0.01)


@pytest.mark.long
def test_a_new_lead_gets_the_earlier_ties(tmp_path):
    with Daemon(tmp_path, {"s": stream()}) as daemon:
        daemon.post(last_week())
        first, second = (x["id"] for x in listed(daemon)[:2])
        answers = [(first, "ann", "ham"), (first, "bob", "spam"), (second, "ann", "ham")]
        keys = ("id", "reviewer", "label")
        daemon.post([dict(zip(keys, x, strict=True)) for x in answers], route="labels")
    with Daemon(tmp_path, {"s": stream(lead="maria")}) as daemon:
        maria = Seat(link_for(daemon, "maria"))
        assert maria.turn()["id"] == first
        assert maria.answer("spam") is None
    with Daemon(tmp_path, {"s": stream()}) as daemon:
        assert label_rows(daemon)[first]["label"] == "spam"


def shown(tab):
    """The record's id and its true class, once the page is ready for an answer."""
    expect(tab.page.locator("#unsure")).to_have_attribute("aria-disabled", "false")
    words = tab.page.locator("#record").inner_text().split()
    return (words[1], words[3]) if words[0] == "Record" else (None, None)


@pytest.mark.long
def test_two_people_go_from_no_labels_to_a_published_week_through_a_restart(tmp_path, browser):
    settings = {"listen": f"127.0.0.1:{free_port()}"}
    answered = []

    def by_keyboard():
        id_, truth = shown(ann)
        if id_:
            ann.page.keyboard.press("1" if truth == "ham" else "2")
            answered.append(id_)
        return id_

    def by_touch():
        id_, truth = shown(bob)
        if id_:
            bob.page.get_by_role("button", name=truth).tap()
            answered.append(id_)
        return id_

    with Daemon(tmp_path, {"s": stream()}, **settings) as daemon:
        daemon.post(records := last_week())
        chosen = [x["id"] for x in listed(daemon)]
        links = [
            cli("review", daemon.config, "--reviewer", x, "--link").out for x in ("ann", "bob")
        ]
        ann = Tab(browser, links[0].strip())
        bob = Tab(browser, links[1].strip(), has_touch=True, **PHONE)
        first, truth = shown(ann)
        ann.page.keyboard.press("2" if truth == "ham" else "1")
        ann.shows(f"Saved {first}")
        shown(ann)
        ann.page.keyboard.press("z")
        ann.shows("is withdrawn")
        assert shown(ann)[0] == first
        for _ in range(20):
            by_keyboard()
            by_touch()
        shown(ann)
        shown(bob)
        ann.shows("points wide. With its", "#gain")
        ann.assert_accessible()
        bob.assert_accessible()
    waiting = [by_keyboard(), by_touch()]
    for tab, id_ in zip((ann, bob), waiting, strict=True):
        tab.shows("Your answer is kept")
        assert id_ in tab.page.inner_text("#heading")
    bob.page.goto("about:blank")
    with Daemon(tmp_path, {"s": stream()}, **settings) as daemon:
        bob.page.goto(links[1].strip())
        shown(bob)
        while any([by_keyboard(), by_touch()]):
            pass
        assert sorted(answered) == sorted(chosen)
        truth = {x["id"]: x["text"].split()[0] for x in records}
        rows = label_rows(daemon)
        assert {x: row["label"] for x, row in rows.items()} == {x: truth[x] for x in chosen}
        assert {len(row["answers"]) for row in rows.values()} == {1}
        cli("publish", daemon.config, "--period=week", "--start", WEEK, "-o", tmp_path / "week")
    cli("verify", tmp_path / "week")
    assert json.loads((tmp_path / "week" / "figure.json").read_text())["evidence"] == "labels"
    ann.page.close()
    bob.page.close()


@pytest.mark.long
def test_hostile_text_stays_text_and_nothing_is_fetched_until_it_is_asked_for(tmp_path, browser):
    fetched = []

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append((self.path, self.headers["Referer"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/post.png"
        text = f"{HOSTILE} data:text/html,x {address}."
        with Daemon(tmp_path, {"s": stream(review={"instructions": HOSTILE})}) as daemon:
            daemon.post(last_week(text=text))
            link = link_for(daemon, "<b>ann</b>")
            tab = Tab(browser, link, **PHONE)
            expect(tab.page.locator("dd")).to_have_text(text)
            expect(tab.page.locator("#instructions")).to_have_text(HOSTILE)
            tab.shows("<b>ann</b>", "h1")
            assert [x.get_attribute("href") for x in tab.page.locator("a").all()] == [address]
            tab.page.locator("a").hover()
            assert fetched == []
            with tab.page.context.expect_page() as opened:
                tab.page.locator("a").click()
            other = opened.value
            other.wait_for_load_state()
            assert (fetched[0], other.evaluate("opener")) == (("/post.png", None), None)
            seat = Seat(link)
            turn = {"seat": "x", "reply": {"record": seat.turn(), "classes": ["ham"]}}
            attempt = """([url, secret, body]) => fetch(url, {
                method: "POST", body, headers: {Authorization: `Bearer ${secret}`}
            }).then(() => "sent", () => "refused")"""
            assert other.evaluate(attempt, [seat.url, seat.secret, json.dumps(turn)]) == "refused"
            assert label_rows(daemon) == {}
            tab.assert_clean()
        server.shutdown()


@pytest.mark.long
def test_several_labels_are_ticked_and_a_withdrawn_link_shows_nothing(tmp_path, browser):
    labels = ["hate", "spam", "fraud"]
    config = stream() | {"classes": labels, "multi_label": True, "positive": None}
    records = [x | {"score": dict.fromkeys(labels, x["score"])} for x in last_week()]
    with Daemon(tmp_path, {"s": config}) as daemon:
        daemon.post(records)
        tab = Tab(browser, link_for(daemon, "ann"))
        ids = []
        for keys in (["1", "2", "3", "2", "Enter"], ["Enter"], ["u"], ["g"]):
            ids.append(shown(tab)[0])
            for key in keys:
                tab.page.keyboard.press(key)
        shown(tab)
        tab.assert_accessible()
        answers = [label_rows(daemon)[x]["answers"]["ann"] for x in ids]
        expected = [[True, False, True], [False] * 3, ["unsure"] * 3, ["gone"] * 3]
        assert [[answer[name] for name in labels] for answer in answers] == expected
        http.delete(f"{daemon.url}/v1/streams/s/links?reviewer=ann")
        tab.page.keyboard.press("Enter")
        tab.shows("expired or been withdrawn")
        assert "number" not in tab.page.inner_text("body")
        tab.assert_accessible()
        tab.page.goto(link_for(daemon, "ann"))
        until(lambda: len(label_rows(daemon)) == 5)
        tab.page.close()


@pytest.mark.long
def test_the_demo_lets_a_newcomer_narrow_an_interval(tmp_path):
    command = [sys.executable, "-u", "-m", "monitor", "demo", "--review", "--port", "0"]
    with (
        (tmp_path / "out").open("w") as out,
        Process(command, tmp_path / "log", stdout=out) as demo,
    ):
        said = (tmp_path / "out").read_text
        you = Seat(until(lambda: re.search(r"http://\S+", said()))[0])
        record = you.turn()
        for done in range(1, 81):
            is_spam = re.search("WON|password|fee|gift", record["fields"][0][1])
            record = you.answer("spam" if is_spam else "ham")
            if done in (20, 80):
                until(lambda: f"{done} answers" in said())  # noqa: B023
        assert demo.stop() == 0
    first, last = (int(re.search(rf"{n} answers.* (\d+) points", said())[1]) for n in (20, 80))
    assert last < 0.7 * first
