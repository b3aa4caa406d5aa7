"""The pages can be used by keyboard, by touch, on a phone, and behind a token and a proxy."""

import pytest
from playwright.sync_api import expect

import monitor
from harness.browser import PHONE, Tab
from harness.data import draw
from harness.posts import posts, public
from harness.processes import Daemon, until
from harness.proxy import behind_a_prefix

TOKEN = "t" * 20
COUNTED = {"window": {"size": 1000}, "segment_by": ["region"]}


def traffic(n, share=0.2, seed=1):
    return draw(n, (1 - share, share), seed).records("proba", region=["eu", "us"] * (n // 2))


@pytest.mark.long
def test_focus_stays_through_refreshes_even_as_rows_change_places(tmp_path, browser, model):
    with Daemon(tmp_path, {name: {"model": model, **COUNTED} for name in "abcd"}) as daemon:
        tab = Tab(browser, daemon.url)
        keyboard = tab.page.keyboard
        tab.shows("4 streams")
        for name in "abcd":
            daemon.post(traffic(1000), name)
        expect(tab.page.locator("tbody tr", has_text="%")).to_have_count(4)
        for name in "abcd":
            keyboard.press("Tab")
            daemon.post(traffic(1000), name)
            link = tab.page.get_by_role("link", name=name, exact=True)
            expect(tab.page.locator("tr", has=link).get_by_role("img")).to_be_visible()
            expect(link).to_be_focused()
        tab.assert_accessible()
        daemon.post(traffic(3000, 0.7), "d")
        expect(tab.page.locator("tbody tr").first).to_contain_text("is up")
        keyboard.press("Enter")
        expect(tab.page.locator("h1")).to_have_text("d")

        tab.page.get_by_label("Segment").focus()
        for total, segment in ((6000, "eu"), (7000, "us")):
            keyboard.press("ArrowDown")
            expect(tab.page.locator("h1")).to_have_text(f"d / {segment}")
            daemon.post(traffic(1000, 0.7), "d")
            tab.shows(f"{total:,} records counted")
            expect(tab.page.get_by_label("Segment")).to_be_focused()
        tab.assert_accessible()
        tab.assert_clean()


@pytest.fixture(scope="module")
def report(tmp_path_factory, model):
    path = tmp_path_factory.mktemp("report") / "r.html"
    frame = posts(60, 200).assign(label=lambda x: x.truth)
    monitor.replay(public(frame), model, 1000, periods=["week"]).report(path)
    return path.as_uri()


def test_a_chart_is_read_and_zoomed_by_keyboard(browser, report):
    tab = Tab(browser, report)
    chart = tab.page.locator("#plots figure").first
    for key, end in (("ArrowLeft", "12,000"), ("ArrowLeft", "11,000"), ("Home", "1,000")):
        chart.press(key)
        expect(chart.get_by_role("status")).to_contain_text(f"record {end}: ")
    tab.page.keyboard.press("+")
    until(lambda: tab.x_range() == [1000, 6500])
    tab.page.keyboard.press("End")
    until(lambda: tab.x_range() == [6500, 12_000])
    expect(chart.get_by_role("status")).to_contain_text("record 12,000: ")
    tab.page.keyboard.press("0")
    until(lambda: tab.x_range() == [1000, 12_000])
    weeks = tab.page.locator("figure.periods")
    weeks.focus()
    for start in ("2025-02-17", "2025-02-10"):
        tab.page.keyboard.press("ArrowLeft")
        tab.shows(f"The week from {start}", ".headline")
    tab.assert_clean()


def test_a_phone_reads_and_zooms_by_touch_and_shows_the_week_that_was_tapped(browser, report):
    tab = Tab(browser, report, **PHONE, has_touch=True)
    plot = tab.page.locator(".u-over").first
    plot.tap(position={"x": 2, "y": 50})
    tab.shows("record 1,000: ", "#plots")
    box = plot.bounding_box()
    screen = tab.page.context.new_cdp_session(tab.page)
    for kind, parts in (("Start", [0.25]), ("Move", [0.5]), ("Move", [0.75]), ("End", [])):
        fingers = [{"x": box["x"] + part * box["width"], "y": box["y"] + 50} for part in parts]
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    until(lambda: tab.x_range() == pytest.approx([3750, 9250], abs=100))
    tab.page.get_by_role("button", name="Zoom out").click()
    until(lambda: tab.x_range() == pytest.approx([1000, 12_000], abs=200))
    tab.page.get_by_role("link", name="2025-01-06 to").click()
    tab.shows("The week from 2025-01-06", ".headline")
    expect(tab.page.locator(".headline .verdict")).to_be_in_viewport()
    tab.assert_clean()


@pytest.mark.long
@pytest.mark.parametrize("screen", [{}, PHONE])
def test_the_report_is_accessible(browser, report, screen):
    tab = Tab(browser, report, **screen)
    tab.assert_accessible()
    tab.assert_clean()


@pytest.mark.long
def test_the_token_of_the_status_page_serves_its_runbook_and_its_csv(tmp_path, browser, model):
    (tmp_path / "token").write_text(TOKEN)
    tokens = {"read": {"file": "token"}, "write": {"file": "token"}}
    stream = {"model": model, **COUNTED, "periods": ["day"]}
    with (
        Daemon(tmp_path, {"s": stream}, tokens=tokens) as daemon,
        behind_a_prefix(daemon.url) as outer,
    ):
        daemon.post(traffic(3000, 0.7), headers={"Authorization": f"Bearer {TOKEN}"})
        tab = Tab(browser, outer)
        tab.shows("This monitor needs its read token")
        tab.assert_accessible()
        tab.page.get_by_label("Token").fill(TOKEN)
        tab.page.keyboard.press("Enter")
        command = tab.page.inner_text("#steps pre")
        with tab.page.expect_download() as download:
            tab.page.get_by_text("Download CSV").click()
        assert download.value.path().read_text().startswith("stream,start,end,region")
        tab.page.locator("#steps").get_by_role("link", name="Runbook").click()
        expect(tab.page.locator(":target + aside pre")).to_have_text(command)
        tab.assert_accessible()
        tab.page.goto(f"{outer}/runbook/#prevalenceshift")
        expect(tab.page).to_have_url(f"{outer}/runbook#prevalenceshift")
        assert daemon.get("/-/view/s/revisions?period=day&start=2025-01-06").status_code == 401
        assert daemon.get("/runbooks").status_code == 404
        tab.page.get_by_role("link", name="Status page").click()
        tab.shows("“spam” is up", "#answers")
        tab.page.close()
