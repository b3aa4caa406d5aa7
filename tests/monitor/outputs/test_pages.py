import re
import signal
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import monitor
from harness.browser import PHONE, Tab
from harness.commands import assert_same, cli, refusal, replay
from harness.data import START, draw, drifted, write_csv, write_jsonl
from harness.processes import Daemon, until
from monitor._base.shares import move_text, share_text

NASTY = ("ham", "<script>")
REGION = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nasty")
    cli("fit", write_csv(folder / "r", draw(3000, classes=NASTY).table()), "-o", folder / "m")
    return folder / "m"


def traffic(n, share, seed):
    data = draw(n, (1 - share, share), seed, classes=NASTY)
    return data.records("proba", "label", region=["eu", REGION] * (n // 2))


@pytest.mark.long
def test_the_live_page_tells_the_story_as_it_happens(tmp_path, browser, nasty):
    many = draw(3000, [0.02] * 50, separation=4)
    cli("fit", write_csv(tmp_path / "r", many.table()), "-o", tmp_path / "many")
    streams = {
        "mail": {"model": nasty, "window": {"size": 2000, "step": 500}, "segment_by": ["region"]},
        "many": {"model": "many", "window": {"size": 1000}},
    }
    with Daemon(tmp_path, streams) as daemon:
        tab = Tab(browser, f"{daemon.url}/#stream=mail")
        tab.shows("No records yet")
        daemon.post([*traffic(100, 0.2, 1), {"pred": REGION}])
        tab.shows("Warming up")
        tab.shows(REGION, "#rejections")
        daemon.post(traffic(5900, 0.2, 2))
        share = daemon.state()["windows"][0]["estimates"]["blend"]["<script>"]
        tab.shows(f"{share:.1%} “<script>”", "#answers")
        tab.shows("No drift seen")
        assert tab.page.locator("canvas").count() == 2
        daemon.post(traffic(3000, 0.5, 3))
        tab.shows("“<script>” is up", "#answers")
        tab.page.locator("#segments").get_by_text(REGION).click()
        tab.shows(f"mail / {REGION}", "h1")
        tab.shows("in the segment", "#events")
        tab.assert_clean()

        daemon.post(many.records(), "many")
        tab = Tab(browser, f"{daemon.url}/#stream=many", **PHONE)
        tab.page.get_by_text("Show all 50").click()
        rows = tab.page.locator("#classes tbody tr")
        expect(rows).to_have_count(50)
        expect(rows.last).to_contain_text(re.compile(r"\d% to \d"), use_inner_text=True)
        tab.assert_clean()


@pytest.mark.long
def test_every_token_gets_an_answer_and_a_rotated_one_hides_the_figures(tmp_path, browser, model):
    (tmp_path / "token").write_text("t" * 20)
    tokens = dict.fromkeys(("read", "write"), {"file": "token"})  # noqa: RUF024
    headers = {"Authorization": f"Bearer {'t' * 20}"}
    stream = {"model": model, "window": {"size": 5000}}
    with Daemon(tmp_path, {"s": stream}, tokens=tokens) as daemon:
        daemon.post(draw(5000, seed=1).records(), headers=headers)
        tab = Tab(browser, daemon.url)
        for token, answer in (("wrong", "(try 1)"), ("wrong", "(try 2)"), ("t" * 20, "Steady")):
            tab.page.get_by_label("Token").fill(token)
            tab.page.keyboard.press("Enter")
            tab.shows(answer)
        (tmp_path / "token").write_text("u" * 20)
        daemon.process.send_signal(signal.SIGHUP)
        tab.shows("no longer accepted")
        assert "%" not in tab.page.inner_text("body")
        tab.assert_nothing_green()
        tab.page.close()


@pytest.mark.long
def test_a_link_restores_the_view_and_a_dead_monitor_shows_nothing(tmp_path, browser, nasty):
    stream = {"model": nasty, "window": {"size": 2000, "step": 500}, "segment_by": ["region"]}
    with Daemon(tmp_path, {"a": stream, "b": stream}) as daemon:
        daemon.post(traffic(8000, 0.2, 1), "b")
        tab = Tab(browser, f"{daemon.url}/#stream=c", viewport={"width": 1100, "height": 600})
        tab.shows("There is no stream “c”")
        tab.page.get_by_role("link", name="b", exact=True).click()
        tab.page.locator("#segments").get_by_role("link", name="eu").click()
        tab.shows("b / eu", "h1")
        assert tab.page.evaluate("() => scrollY") == 0
        zoomed = zoom_in(tab)
        daemon.post(traffic(500, 0.2, 2), "b")
        tab.shows("8,500 records counted")
        again = Tab(browser, tab.page.url)
        again.shows("b / eu", "h1")
        assert tab.x_range() == again.x_range() == zoomed
        again.page.locator(".u-over").first.dblclick()
        until(lambda: again.x_range() == [2000, 8500])
        again.assert_clean()
    tab.shows("The monitor does not answer")
    for change in ("stream=b", "stream=b&segment=eu&all=events"):
        tab.page.evaluate("hash => { location.hash = hash; redraw(); }", change)
        assert "%" not in tab.page.inner_text("body")
        tab.assert_nothing_green()
    tab.page.close()


def zoom_in(tab):
    before = tab.x_range()
    plot = tab.page.locator(".u-over").first
    plot.hover(position={"x": 100, "y": 50})
    tab.page.mouse.down()
    plot.hover(position={"x": 250, "y": 50})
    tab.page.mouse.up()
    until(lambda: tab.x_range() != before)
    found = tab.x_range()
    assert before[0] < found[0] < found[1] < before[1]
    return found


def report_of(tmp_path, browser, records, model, window, **options):
    monitor.replay(records, model, window, **options).report(tmp_path / "r.html")
    return Tab(browser, (tmp_path / "r.html").as_uri())


def test_the_report_keeps_every_alerting_segment_and_its_links(tmp_path, browser, model):
    """Half rise and half fall, and then they stop, so the whole stream never moves."""
    mixes = {
        f"r{i}": (0.55, 0.45) if i < 16 else (1, 0) if i < 40 else (0.8, 0.2) for i in range(50)
    }
    parts = [
        draw(1500, mix, seed=i).records("proba", region=[name] * 1500, ts=[START] * 1500)
        for i, (name, mix) in enumerate(mixes.items())
    ]
    later = [r | {"ts": START + 60 * at} for at in (1, 2, 3) for r in parts[-at]]
    tab = report_of(tmp_path, browser, [*chain(*parts), *later], model, "1m", segment_by="region")
    tab.shows("“spam” is up in ", "#answers")
    tab.shows(" more.", "#answers")
    tab.shows("Also, “spam” is down in ", "#answers")
    tab.page.locator("#segments").get_by_text("Show all").click()
    expect(tab.page.locator("#segments .badge", has_text="shift")).to_have_count(40)
    zoomed = zoom_in(tab)
    again = Tab(browser, tab.page.url)
    assert (again.x_range(), again.page.locator("#segments .badge", has_text="shift").count()) == (
        zoomed,
        40,
    )
    again.page.get_by_role("link", name="r39").click()
    again.page.reload()
    again.shows("/ r39", "h1")
    assert again.tones()[1] == "bad"
    again.assert_clean(), tab.assert_clean()


def test_a_report_of_a_partial_window_judges_nothing(tmp_path, browser, model):
    tab = report_of(tmp_path, browser, draw(3000, (0.3, 0.7)).records(), model, 10_000)
    tab.shows("Not judged", "#answers")
    tab.assert_nothing_green()
    tab.assert_clean()


def test_a_report_does_not_hide_how_its_file_ends(tmp_path, browser, model):
    calm = draw(20_000, seed=1).records()
    for end, words in (
        ([{"proba": [80, 20]}] * 900, "were all rejected"),
        (draw(9000, (0.2, 0.8)).records(), "has moved"),
    ):
        tab = report_of(tmp_path, browser, calm + end, model, 10_000)
        tab.shows(words, "#state")
        tab.assert_clean()


def test_a_report_opens_with_the_method_to_believe(tmp_path, browser):
    model = monitor.fit(pd.DataFrame(draw(4000, separation=1).table()), classes=["ham", "spam"])
    records = drifted(20_000).records("proba", "label", ts=START + 20 * np.arange(20_000))
    tab = report_of(
        tmp_path, browser, pd.DataFrame(records), model, 2000, method="gpacc", periods=["day"]
    )
    first = tab.page.locator("#notice .panel").first
    expect(first).to_contain_text(re.compile("Believe (blend|pcc).*The method in use, gpacc"))
    assert tab.tones()[2] == "bad"
    advised = first.locator("h2").inner_text().split()[1].strip(",")
    tab.shows(f"By {advised}, which the labels favour", "#answers")
    tab.shows(f"{advised}, as advised", "#key")
    tab.shows("2025-01-02", "#periods table")
    tab.assert_clean()


def test_a_report_does_not_doubt_the_method_that_it_says_to_believe(tmp_path, browser):
    model = monitor.fit(pd.DataFrame(draw(4000, separation=1).table()), classes=["ham", "spam"])
    records = drifted(20_000).records("proba", "label")
    options = {"method": "pcc", "methods": ["pcc", "wmm"]}
    tab = report_of(tmp_path, browser, pd.DataFrame(records), model, 2000, **options)
    tab.shows("Believe pcc", "#notice")
    assert "no longer suits" not in tab.page.inner_text("body")
    tab.assert_clean()


def test_the_page_writes_shares_and_moves_as_python_does(tmp_path, browser, model):
    rng = np.random.default_rng(0)
    small = [*10 ** rng.uniform(-12, 0, 2000), *np.arange(2001) / 2000, *np.arange(200) / 20_000]
    shares = [*small, *(1 - share for share in small)]
    tab = report_of(tmp_path, browser, draw(100).records(), model, 50)
    written = tab.page.evaluate("all => all.map(x => [percent(x), points(x - 0.5)])", shares)
    assert written == [[share_text(x), move_text(x - 0.5).replace("-", "−")] for x in shares]  # noqa: RUF001
    assert not [
        pair for pair in written if re.search(r"e|^\W0\.0*$", pair[0] + "\n" + pair[1], re.M)
    ]
    tab.assert_clean()


def test_a_report_can_be_explored_in_a_notebook(browser, nasty):
    page = browser.new_page()
    page.set_content(
        monitor.replay(traffic(4000, 0.2, 1), nasty, 1000, segment_by="region")._repr_html_()
    )
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="eu").click()
    expect(frame.locator("h1")).to_contain_text("/ eu")
    page.close()


def test_the_report_is_one_file_with_alerts_and_errors(tmp_path, browser, nasty):
    records = traffic(6000, 0.2, 1) + traffic(4000, 0.5, 2)
    file = write_jsonl(tmp_path / "<b>.jsonl", records)
    report = tmp_path / "report.html"
    windows = replay(file, nasty, 2000, "--segment-by", "region", "--report", report).windows
    truth = np.array([r["label"] == "<script>" for r in records]).reshape(5, -1).mean(axis=1)
    naive = [w["estimates"]["cc"]["<script>"] for w in windows if not w["segment"]]
    for options in ({}, PHONE):
        tab = Tab(browser, report.as_uri(), **options)
        tab.shows("It began at record 8,000. The latest estimate of its share is")
        tab.shows(f"{100 * np.abs(naive - truth).mean():.1f}", "#scorecard")
        assert "averages its probabilities" not in tab.page.locator("#scorecard").inner_text()
        tab.page.locator("#scorecard").get_by_role("link").click()
        tab.shows("averages its probabilities", "#scorecard")
        assert tab.page.locator("canvas").count() == 2
        tab.shows("Believe ", "#notice")
        tab.page.get_by_label("Segment").select_option(label=REGION)
        tab.shows(f"<b>.jsonl / {REGION}", "h1")
        tab.assert_clean()


def test_a_report_changes_no_result_and_overwrites_no_data(tmp_path, model):
    file = write_jsonl(tmp_path / "s.jsonl", [{"pred": "ham", "label": "unsure"}] * 20)
    with_report = replay(file, model, 10, "--report", tmp_path / "r.html").windows
    assert_same(with_report, replay(file, model, 10).windows)
    assert "exists" in refusal("replay", file, "--model", model, "--window", 9, "--report", file)
