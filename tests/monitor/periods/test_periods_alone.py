"""Someone who only publishes periods needs no window, and hears of none."""

import json
import time

import pytest
import yaml
from playwright.sync_api import expect

import monitor
from harness.browser import Tab
from harness.commands import assert_same, cli, refusal
from harness.data import draw, write_csv, write_jsonl
from harness.processes import Daemon, http, write_config

DAY = 86_400


@pytest.fixture
def log(tmp_path):
    """Ten days up to yesterday. The share trebles on the sixth."""
    first = int(time.time()) // DAY * DAY - 10 * DAY
    mixes = [(0.8, 0.2)] * 5 + [(0.4, 0.6)] * 5
    days = (
        draw(900, mix, i).records("proba", ts=[first + i * DAY] * 900)
        for i, mix in enumerate(mixes)
    )
    return write_jsonl(tmp_path / "log.jsonl", [record for day in days for record in day])


def test_no_command_speaks_of_windows_or_alerts(tmp_path, model, log):
    stream = {"model": model, "periods": ["day"], "source": {"type": "file", "path": log}}
    config = write_config(tmp_path, {"default": stream})
    runs = [cli("check", config), cli("update", config), cli("replay", log, "--config", config)]
    said = "".join(run.out + run.err for run in runs).replace(str(tmp_path), "")
    assert not [word for word in ("window", "alert", "incident", "warning") if word in said]
    assert "9,000 counted" in said
    watched = monitor.replay(log, model, "1d", periods=["day"])
    assert_same(monitor.replay(log, config=config).periods, watched.periods)
    assert watched.pages == 1


def test_alerts_that_are_asked_for_go_by_days(tmp_path, model, log):
    config = write_config(tmp_path, {"s": {"model": model, "periods": ["week"], "alerts": {}}})
    assert monitor.replay(log, config=config).pages == 1


def test_a_stream_needs_one_or_the_other(tmp_path, model):
    config = write_config(tmp_path, {"s": {"model": model}})
    assert "a `window` to watch, as in {size: 1h}, or `periods`" in refusal("check", config)


def test_init_can_write_such_a_config(tmp_path, log):
    reference = write_csv(tmp_path / "reference.csv", draw(3000).table())
    config = tmp_path / "monitor.yml"
    cli("init", reference, log, "--periods=day,week", "--classes=ham,spam", "-o", config)
    stream = yaml.safe_load(config.read_text())["streams"]["default"]
    assert (stream["periods"], stream.keys() & {"window", "alerts"}) == (["day", "week"], set())


def test_no_page_or_metric_speaks_of_windows(tmp_path, browser, model, log):
    lines = log.read_text().splitlines()
    streams = {name: {"model": model, "periods": ["day"]} for name in ("a", "b")}
    with Daemon(tmp_path, streams) as daemon:
        daemon.post([json.loads(line) for line in lines[900:]], "a")
        daemon.post([json.loads(line) for line in lines[:900]], "a")
        tab = Tab(browser, daemon.url)
        tab.shows("2 streams")
        expect(tab.page.locator("tbody tr", has_text="% spam")).to_contain_text("Periods only")
        tab.page.get_by_role("link", name="a", exact=True).click()
        tab.shows("9,000 records counted")
        expect(tab.page.locator("#periods")).to_contain_text("Each day")
        assert "window" not in tab.page.locator("body").inner_text().lower()
        expect(tab.page.locator("#notice")).to_be_hidden()
        tab.assert_clean()
        metrics = http.get(f"{daemon.url}/metrics").text
        state = http.get(f"{daemon.url}/v1/streams/a").json()
    assert 'prevalence_rejected_records_total{reason="late",stream="a"} 0.0' in metrics
    assert "\nprevalence_period_estimate_ratio{" in metrics
    assert "\nprevalence_estimate_ratio{" not in metrics
    assert (state["status"], state["window"], state["windows"]) == ("ok", None, [])

    config = write_config(tmp_path, {"s": streams["a"]})
    monitor.replay(log, config=config).report(tmp_path / "report.html")
    tab = Tab(browser, (tmp_path / "report.html").as_uri())
    expect(tab.page.locator("#periods")).to_contain_text("Each day")
    assert "window" not in tab.page.locator("body").inner_text().lower()
    tab.assert_clean()
