"""From a record to a webhook, through the shipped rules and Alertmanager config."""

import itertools
import json
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from harness.browser import PHONE, Tab
from harness.commands import cli
from harness.data import START, draw, write_csv
from harness.processes import Daemon, Process, Prometheus, free_port, program, shell, until
from harness.proxy import behind_a_prefix

CONFIG = Path(__file__).parents[3] / "config" / "prometheus"
LAST_SEEN = "instance_stream:prevalence_records_total:last_seen"


class Pager:
    """Alertmanager with the shipped config, and the notifications that it sends to the pager."""

    def __init__(self, address):
        self.pages = []
        self.wiring = {
            "rule_files": [str(CONFIG / "rules.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
        }


@pytest.fixture
def pager(tmp_path):
    found = Pager(address := f"127.0.0.1:{free_port()}")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/pager":
                found.pages.append(body["alerts"])
            self.send_response(200)
            self.end_headers()

    manager = [
        program("prometheus-alertmanager"),
        f"--config.file={tmp_path / 'am.yml'}",
        f"--storage.path={tmp_path / 'am'}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        settings = (
            (CONFIG / "alertmanager.yml").read_text().replace("5001", str(server.server_port))
        )
        (tmp_path / "am.yml").write_text(settings.replace("30s", "1s\n  group_interval: 1s"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with Process(manager, tmp_path / "am.log"):
            yield found
        server.shutdown()


def traffic(each=2000, **shares):
    return [
        record
        for seed, (region, p) in enumerate(shares.items(), 1)
        for record in draw(each, (1 - p, p), seed).records(
            "proba", region=[region] * each, ts=[START] * each
        )
    ]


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


@pytest.mark.long
def test_one_incident_is_one_page_that_outlasts_a_restart(tmp_path, model, pager):
    listens = [f"127.0.0.1:{free_port()}" for _ in "ab"]
    calm = traffic(eu=0.2, us=0.2, asia=0.2)

    def replica(i):
        (tmp_path / str(i)).mkdir(exist_ok=True)
        stream = {"model": model, "window": {"size": 6000}, "segment_by": ["region"]}
        return Daemon(tmp_path / str(i), {"s": stream}, listen=listens[i], state_dir="state")

    with Prometheus(tmp_path, *listens, **pager.wiring) as server, replica(0) as a, replica(1) as b:
        for daemon in (a, b):
            daemon.post(calm + traffic(eu=0.7, us=0.2, asia=0.2))
        assert len([x for x in a.state()["alerts"] if x["kind"] == "shift"]) == 4
        ((page,),) = until(lambda: pager.pages)
        share = a.state()["windows"][0]["estimates"]["blend"]["spam"]
        assert re.fullmatch(
            r"Since 2025-01-01 00:00:00 \+0000 UTC\. Seen in region=eu\.\s+"
            rf"The share of spam is up, at {round(100 * share, 1):g}% \([\d.]+% to [\d.]+%\), "
            r"against a baseline of [\d.]+%\.",
            page["annotations"]["description"],
        )
        a.kill()
        b.kill()
        until(lambda: server.query("sum(up) == 0"))
        with replica(0) as a:
            until(lambda: server.query("sum(up) == 1"))
            time.sleep(2)
            assert len(pager.pages) == 1
            a.post(calm)
            ((last,),) = until(lambda: pager.pages[1:])
    assert (page["status"], last["status"]) == ("firing", "resolved")
    assert last["startsAt"] == page["startsAt"]


@pytest.mark.long
def test_from_the_page_by_the_runbook_to_an_incident_that_is_accepted(
    tmp_path, model, pager, browser
):
    listen = f"127.0.0.1:{free_port()}"
    stream = {"model": model, "window": {"size": 6000}, "segment_by": ["region"]}
    folder = tmp_path / "the team's folder"
    folder.mkdir()
    with (
        Prometheus(tmp_path, listen, **pager.wiring),
        Daemon(
            folder, {"calm": stream, "mail": stream}, listen=listen, state_dir="state"
        ) as daemon,
    ):
        daemon.post(traffic(eu=0.7, us=0.2, asia=0.7), "mail")
        daemon.post(traffic(3000, eu=0.7, us=0.2), "mail")
        state = daemon.state("mail")
        assert {"region": "asia"} in [alert["segment"] for alert in state["alerts"]]
        assert {"region": "asia"} not in [window["segment"] for window in state["windows"]]
        ((page,),) = until(lambda: pager.pages)

        runbook = Tab(browser, page["annotations"]["runbook_url"]).page
        box = runbook.locator(":target + aside")
        expect(box).to_contain_text("Open now in mail. “spam” is up")
        command = box.locator("pre").inner_text()
        box.get_by_role("link", name="mail").click()
        expect(runbook.locator("#steps pre")).to_have_text(command)
        done = shell(command, tmp_path)
        assert "asia: the latest window has no estimate" in done
        assert "The shift incident has ended" in done

        until(lambda: pager.pages[-1][0]["status"] == "resolved")
        expect(runbook.locator("#incidents td").nth(1)).to_have_text("accepted")
        expect(runbook.locator("#steps")).to_be_hidden()
        assert not [x for x in daemon.state("mail")["alerts"] if x["kind"] == "shift"]
        assert daemon.state("mail")["windows"][2]["baseline"] == state["windows"][2]["baseline"]
        assert [entry["ending"] for entry in daemon.events("incident_ended")] == ["accepted"]
        runbook.close()


@pytest.mark.long
def test_a_pages_link_leads_through_a_prefix_and_a_read_token(tmp_path, model, pager, browser):
    listen = f"127.0.0.1:{free_port()}"
    token = "t" * 20
    (tmp_path / "token").write_text(token)
    tokens = {"read": {"file": "token"}, "write": {"file": "token"}}
    job = {
        "job_name": "prevalence-monitor",
        "authorization": {"credentials": token},
        "static_configs": [{"targets": [listen]}],
    }
    stream = {"model": model, "window": {"size": 6000}}
    with ExitStack() as stack:
        daemon = stack.enter_context(Daemon(tmp_path, {"s": stream}, listen=listen, tokens=tokens))
        outer = stack.enter_context(behind_a_prefix(daemon.url))
        cli("export", tmp_path / "shipped", "--runbook-url", f"{outer}/runbook")
        wiring = pager.wiring | {"rule_files": [str(tmp_path / "shipped/prometheus/rules.yml")]}
        stack.enter_context(Prometheus(tmp_path, scrape_configs=[job], **wiring))
        daemon.post(traffic(6000, eu=0.7), headers={"Authorization": f"Bearer {token}"})
        ((page,),) = until(lambda: pager.pages)

        tab = Tab(browser, page["annotations"]["runbook_url"], **PHONE)
        field = tab.page.get_by_label("Read token")
        expect(field).to_be_in_viewport()
        assert "spam" not in tab.page.content()
        tab.assert_accessible()
        for given, answer in (("wrong", "not accepted"), (token, "Open now in s")):
            field.fill(given)
            field.press("Enter")
            tab.shows(answer)
        box = tab.page.locator(":target + aside")
        expect(box).to_be_in_viewport()
        command = box.locator("pre").inner_text()
        box.get_by_role("link", name="s").click()
        expect(tab.page).to_have_url(f"{outer}/#stream=s")
        expect(tab.page.locator("#steps pre")).to_have_text(command)
        assert "The shift incident has ended" in shell(command, tmp_path)
        assert tab.errors == []
        tab.page.close()


@pytest.mark.long
def test_one_accept_resolves_the_page_of_two_replicas_for_good(tmp_path, model, pager):
    listens = [f"127.0.0.1:{free_port()}" for _ in "ab"]
    stream = {"model": model, "window": {"size": 6000}, "segment_by": ["region"]}
    stream["metric_labels"] = {"team": "mail & co"}
    moved = traffic(eu=0.7, us=0.2, asia=0.2)

    def replica(i):
        (tmp_path / str(i)).mkdir(exist_ok=True)
        replicas = [f"http://{listen}" for listen in listens]
        return Daemon(tmp_path / str(i), {"s": stream}, listen=listens[i], replicas=replicas)

    def await_verdicts(records):
        """Until the rules have been evaluated on a scrape of both, with all their records."""
        until(lambda: server.query(f"sum(prevalence_records_total) == {records}"))
        now = time.time()
        until(lambda: server.query(f"min(timestamp({LAST_SEEN})) > {now + 1}"))

    with Prometheus(tmp_path, *listens, **pager.wiring) as server, ExitStack() as stack:
        daemons = [stack.enter_context(replica(i)) for i in (0, 1)]
        for daemon in daemons:
            daemon.post(traffic(eu=0.2, us=0.2, asia=0.2) + moved)
        await_verdicts(24_000)
        ((page,),) = until(lambda: pager.pages)
        assert (page["status"], page["labels"]["team"]) == ("firing", "mail & co")

        said = cli("accept", daemons[0].config, "--incident").out
        assert f"The replica {daemons[1].url} has the same baselines." in said
        until(lambda: pager.pages[-1][0]["status"] == "resolved")
        baselines = [window["baseline"] for window in daemons[0].state()["windows"]]

        for i, is_emptied in ((0, False), (1, False), (1, True), (0, True)):
            daemons[i].kill()
            if is_emptied:
                shutil.rmtree(tmp_path / str(i) / "monitor.state")
            daemons[i] = stack.enter_context(replica(i))
            for daemon in daemons:
                daemon.post(moved * 2)
            states = [daemon.state() for daemon in daemons]
            await_verdicts(sum(state["accepted"] for state in states))
            for state in states:
                assert [window["baseline"] for window in state["windows"]] == baselines
                assert state["incidents"] == []
        assert not server.query('ALERTS{severity="page", alertstate="firing"}')
    assert [alert["status"] for (alert,) in pager.pages] == ["firing", "resolved"]


SERVICE = """
import sys
from prometheus_client import Histogram, start_http_server
scores = Histogram("score", "", buckets=[0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1])
start_http_server(int(sys.argv[1]), "127.0.0.1")
for line in sys.stdin:
    for score in line.split():
        scores.observe(float(score))
"""


@pytest.mark.long
def test_a_services_own_histogram_pages_its_team_through_a_restart(tmp_path, pager):
    ports = [free_port(), free_port()]
    listen = f"127.0.0.1:{free_port()}"
    seeds = itertools.count(1)

    def serve(port):
        command = [sys.executable, "-c", SERVICE, port]
        process = Process(command, tmp_path / f"{port}.log", stdin=subprocess.PIPE, bufsize=0)
        return servers.enter_context(process)

    def score(service, n, share):
        scores = draw(n, (1 - share, share), next(seeds)).proba[:, 1]
        service.process.stdin.write(f"{' '.join(map(str, scores))}\n".encode())

    def await_scraped(total):
        until(lambda: [x["value"][1] for x in prometheus.query("sum(score_count)")] == [str(total)])

    with ExitStack() as servers:
        steady, restarting = map(serve, ports)
        targets = {"prevalence-monitor": [listen], "filter": [f"127.0.0.1:{x}" for x in ports]}
        jobs = [{"job_name": k, "static_configs": [{"targets": v}]} for k, v in targets.items()]
        prometheus = servers.enter_context(
            Prometheus(tmp_path, scrape_configs=jobs, **pager.wiring)
        )
        for turn in (1, 2):
            score(steady, 3000, 0.2)
            score(restarting, 2000, 0.2)
            await_scraped(5000 * turn)
        write_csv(tmp_path / "reference.csv", draw(5000).table())
        init = f"init reference.csv {prometheus.url} --metric score --positive spam"
        shell(f"prevalence-monitor {init}", tmp_path)
        streams = yaml.safe_load((tmp_path / "monitor.yml").read_text())["streams"]
        defaults = {"metric_labels": {"team": "trust"}}
        daemon = servers.enter_context(Daemon(tmp_path, streams, listen=listen, defaults=defaults))
        restarting.kill()
        restarting = serve(ports[1])
        score(restarting, 5000, 0.2)
        await_scraped(11_000)
        assert daemon.await_accepted(15_000)["incidents"] == []
        sent = 15_000
        deadline = time.monotonic() + 240
        while not (shifts := [x for page in pager.pages for x in page if "kind" in x["labels"]]):
            assert time.monotonic() < deadline
            score(steady, 500, 0.6)
            score(restarting, 500, 0.6)
            sent += 1000
            time.sleep(0.5)
        state = daemon.await_accepted(sent)
    assert (state["accepted"], state["rejected"]) == (sent, {})
    assert {(x["labels"]["alertname"], x["labels"]["team"]) for x in shifts} == {
        ("PrevalenceShift", "trust")
    }
