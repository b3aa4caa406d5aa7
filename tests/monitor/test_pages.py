import numpy as np
import pytest

from tests.support.browser import Tab, chromium
from tests.support.commands import assert_same, cli, refusal, replay
from tests.support.data import draw, write_csv, write_jsonl
from tests.support.processes import Daemon

NASTY = ("ham", "<script>")
REGION = "</script><img src=x onerror=alert(1)>"
PHONE = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nasty")
    cli("fit", write_csv(folder / "r", draw(3000, classes=NASTY).table()), "-o", folder / "m")
    return folder / "m"


def traffic(n, share, seed):
    data = draw(n, (1 - share, share), seed, classes=NASTY)
    return data.records("proba", "label", region=["eu", REGION] * (n // 2))


def test_the_live_page_tells_the_story_as_it_happens(tmp_path, browser, nasty):
    many = draw(3000, [0.02] * 50, separation=4)
    cli("fit", write_csv(tmp_path / "r", many.table()), "-o", tmp_path / "many")
    streams = {
        "mail": {"model": nasty, "window": {"size": 2000, "step": 500}, "segment_by": ["region"]},
        "many": {"model": "many", "window": {"size": 1000}},
    }
    with Daemon(tmp_path, streams) as daemon:
        tab = Tab(browser, daemon.url)
        tab.shows("No records yet")
        daemon.post([*traffic(100, 0.2, 1), {"pred": REGION}])
        tab.shows("Warming up")
        tab.shows(REGION, "#rejections")
        daemon.post(traffic(5900, 0.2, 2))
        share = daemon.state()["windows"][0]["estimates"]["wmm"]["<script>"]
        tab.shows(f"{share:.1%} “<script>”", "#answers")
        tab.shows("No drift seen")
        assert tab.page.locator("canvas").count() == 2
        daemon.post(traffic(3000, 0.5, 3))
        tab.shows("Yes, “<script>” is up")
        tab.page.locator("#segments").get_by_text(REGION).click()
        tab.shows(f"mail / {REGION}", "h1")
        tab.shows("in the segment", "#events")
        tab.assert_clean()

        daemon.post(many.records(), "many")
        tab = Tab(browser, f"{daemon.url}/#stream=many", **PHONE)
        tab.page.get_by_text("Show all 50").click()
        assert tab.page.locator("#classes tbody tr").count() == 50
        tab.assert_clean()
        tab = Tab(browser, daemon.url)
        tab.shows("Has it moved?")
    tab.shows("The monitor does not answer")
    tab.page.close()


def test_the_live_page_asks_for_the_read_token(tmp_path, browser, model):
    (tmp_path / "token").write_text("t" * 20)
    tokens = dict.fromkeys(("read", "write"), {"file": "token"})  # noqa: RUF024
    with Daemon(tmp_path, {"s": {"model": model, "window": {"size": 9}}}, tokens=tokens) as daemon:
        tab = Tab(browser, daemon.url)
        tab.page.get_by_label("Token").fill("t" * 20)
        tab.page.keyboard.press("Enter")
        tab.shows("No records yet")
        tab.page.close()


def test_the_report_is_one_file_with_alerts_and_errors(tmp_path, browser, nasty):
    records = traffic(6000, 0.2, 1) + traffic(4000, 0.5, 2)
    file, report = write_jsonl(tmp_path / "<b>.jsonl", records), tmp_path / "report.html"
    windows = replay(file, nasty, 2000, "--segment-by", "region", "--report", report).windows
    truth = np.array([r["label"] == "<script>" for r in records]).reshape(5, -1).mean(axis=1)
    naive = [w["estimates"]["cc"]["<script>"] for w in windows if not w["segment"]]
    for options in ({}, PHONE):
        tab = Tab(browser, report.as_uri(), **options)
        tab.shows("The first came at record 8,000: “<script>” was up")
        tab.shows(f"{100 * np.abs(naive - truth).mean():.2f}", "#scorecard")
        assert tab.page.locator("canvas").count() == 2
        tab.page.get_by_label("Segment").select_option(label=REGION)
        tab.shows(f"<b>.jsonl / {REGION}", "h1")
        tab.assert_clean()


def test_a_report_changes_no_result_and_overwrites_no_data(tmp_path, model):
    file = write_jsonl(tmp_path / "s.jsonl", [{"pred": "ham", "label": "unsure"}] * 20)
    with_report = replay(file, model, 10, "--report", tmp_path / "r.html").windows
    assert_same(with_report, replay(file, model, 10).windows)
    assert "exists" in refusal("replay", file, "--model", model, "--window", 9, "--report", file)
