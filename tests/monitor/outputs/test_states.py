"""No screen looks healthier than its stream. Each state is seen in a browser and in the metrics."""

import time

import msgspec
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import monitor
from harness.browser import PHONE, Tab
from harness.data import START, draw, drifted
from harness.kafka import Cluster
from harness.processes import Daemon, until
from harness.sessions import Stored
from monitor._outputs.metrics.instruments import Instruments
from monitor._outputs.metrics.scraper import Scraper
from monitor._outputs.pages import status

TONES = ["good", "unknown", "warn", "bad"]
COUNTED = {"size": 5000, "step": 1000}
BY_REGION = {"segment_by": ["region"]}
STREAMS = {
    "fine": {},
    "refused": {},
    "broken": {},
    "gone": BY_REGION,
    "woken": {"window": COUNTED | {"max_age": "1s"}},
    "behind": {"window": {"size": "1h", "step": "10m"}},
    "shifted": BY_REGION | {"window": COUNTED | {"max_age": "3s"}},
    "misfit": BY_REGION,
    "faulty": {},
    "unwatched": {"alerts": {"direction": "none"}},
    "crumbs": BY_REGION,
    "leaking": {},
    "noisy": BY_REGION | {"model": "sharp"},
    "canary": {"model": None, "models": {"v1": "plain", "v2": "plain"}},
    "labelled": {"window": {"size": 1000}, "audit": True},
    "vague": {"model": "weak", "window": {"size": 300}},
    "tenfold": {"model": "rare", "alerts": {"tolerance": 0.05}},
    "crowd": BY_REGION | {"window": {"size": 25_000}},
    "turned": {"window": {"size": 20_000, "step": 1000}},
    "three": BY_REGION
    | {
        "model": "three",
        "window": {"size": 10_000},
        "alerts": {"classes": {"ham": {"tolerance": 0.6}, "spam": {"tolerance": 0.6}}},
    },
    "new": {
        "model": None,
        "models": {"v1": "plain", "v2": "plain"},
        "window": {"size": "12h"},
        "periods": ["day"],
        "alerts": {"season": "1d"},
        "audit": {"review": {"budget": 100}},
    },
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("states")
    references = {
        "plain": draw(4000),
        "sharp": draw(8000, separation=3),
        "weak": draw(300, separation=0.4),
        "rare": draw(20_000, (0.997, 0.003), separation=4),
        "three": draw(6000, (0.6, 0.35, 0.05), separation=3),
    }
    for name, data in references.items():
        monitor.fit(pd.DataFrame(data.table()), folder / name, classes=list(data.classes))
    streams = {name: {"model": "plain", "window": COUNTED} | own for name, own in STREAMS.items()}
    with Daemon(folder, streams) as found:
        yield found


def usual(n=5000, mix=(0.8, 0.2), regions=("eu",), seed=1, **options):
    return draw(n, mix, seed, **options).records("proba", region=np.resize(regions, n).tolist())


def shuffled(records):
    return np.random.default_rng(0).permutation(records).tolist()


@pytest.fixture
def look(browser, daemon):
    """Opens a stream, and checks that the page and the metric give one state."""
    tabs = []

    def opened(stream, finding, **options):
        tabs.append(tab := Tab(browser, f"{daemon.url}/#stream={stream}", **options))
        (state,) = daemon.samples("verdict", stream=stream, question="state")
        assert state.labels["finding"] == finding
        expect(tab.page.locator("#state .pill")).to_have_class(f"pill {TONES[int(state.value)]}")
        return tab

    yield opened
    for tab in tabs:
        tab.assert_clean()


@pytest.mark.long
def test_a_stream_that_is_fine_is_green(daemon, look):
    daemon.post(usual(), "fine")
    tab = look("fine", "steady")
    assert tab.tones() == ["plain", "good", "good"]
    tab.shows("Its newest record is", "#answers")


@pytest.mark.parametrize(("stream", "before"), [("refused", []), ("broken", usual())])
def test_a_stream_whose_records_are_all_rejected(daemon, look, stream, before):
    bad = [{"proba": [83, 17]}] * 30
    daemon.post(before + bad, stream)
    assert bool(daemon.samples("verdict", stream=stream, finding="rejecting")) != bool(before)
    daemon.post(bad, stream)
    tab = look(stream, "rejecting")
    expect(tab.page.get_by_text("None of the latest records")).to_be_in_viewport()
    assert "No records yet" not in tab.page.inner_text("body")
    tab.assert_nothing_green()


def test_a_segment_that_stopped_sending(daemon, look):
    daemon.post(usual(regions=("eu", "us")) + usual(7000, seed=2), "gone")
    tab = look("gone", "segments_stopped")
    tab.page.locator("#segments").get_by_role("link", name="us").click()
    tab.shows("no record since record 5,000")
    tab.shows("No estimate", "#answers")
    tab.assert_nothing_green()


@pytest.mark.long
def test_one_record_after_a_silence_does_not_make_the_estimate_new(daemon, look):
    daemon.post(usual(), "woken")
    until(lambda: daemon.state("woken")["status"] == "silent")
    tab = look("woken", "silent")
    banner = tab.page.locator("#notice").get_by_text("The estimate is old")
    until(lambda: daemon.post(usual(1), "woken") and not time.sleep(0.2) and banner.count())
    tab.shows("It was", "#answers")
    tab.assert_nothing_green()


def test_event_time_that_is_days_behind(daemon, look):
    times = time.time() - 3 * 86_400 + np.arange(5000)
    daemon.post(draw(5000).records("proba", ts=times.tolist()), "behind")
    tab = look("behind", "old")
    tab.shows("Records arrive 3 days after")
    tab.assert_nothing_green()


@pytest.mark.long
def test_a_segments_shift_shows_on_its_stream_and_outlasts_a_silence(daemon, look):
    daemon.post(shuffled(usual(4700) + usual(300, (0.2, 0.8), ["us"])), "shifted")
    tab = look("shifted", "shift")
    for words in ("“spam” is up in us", "The stream is silent", "no current estimate of its share"):
        tab.shows(words)
    tab.shows("shift: spam up", "#segments")
    tab.shows("us", "#alerts")


def test_a_segments_misfit(daemon, look):
    odd = drifted(1500, separation=2, lean=6).records("proba", region=["us"] * 1500)
    daemon.post(shuffled(usual(3500) + odd), "misfit")
    kinds = {alert["kind"] for alert in daemon.state("misfit")["alerts"] if alert["segment"]}
    assert "misfit" in kinds
    (state,) = daemon.samples("verdict", stream="misfit", question="state")
    tab = look("misfit", state.labels["finding"])
    assert tab.tones()[2] in ("warn", "bad")
    tab.shows("misfit", "#segments")


def test_an_anomaly(daemon, look):
    daemon.post(
        usual(20_000) + shuffled(usual(3500, seed=2) + [{"proba": [0.5, 0.5]}] * 1500), "faulty"
    )
    tab = look("faulty", "anomaly")
    assert tab.tones()[::2] == ["warn", "bad"]
    tab.shows("anomaly alert", "#key")


@pytest.mark.long
def test_labels_that_have_stopped(daemon, look):
    daemon.post(draw(3000, seed=1).records("proba", "label"), "labelled")
    look("labelled", "steady").shows("It rests on true labels", "#answers")
    daemon.post(usual(30_000, seed=2), "labelled")
    assert look("labelled", "labels_stopped").tones()[2] == "warn"


def test_an_interval_that_says_nothing(daemon, look):
    daemon.post(usual(300, (0.1, 0.9), separation=0.4), "vague")
    tab = look("vague", "wide")
    tab.shows("Perhaps", "#answers")
    tab.assert_nothing_green()


def test_a_rare_class_that_rose_tenfold_inside_the_tolerance(daemon, look):
    daemon.post(usual(5000, (0.97, 0.03), separation=4), "tenfold")
    tab = look("tenfold", "moving")
    tab.shows("inside the tolerance", "#answers")
    assert tab.tones()[1] == "warn"


@pytest.mark.parametrize(
    ("stream", "finding", "records"),
    [
        ("unwatched", "unwatched", usual(5000, (0.2, 0.8))),
        ("crumbs", "unsure_segments", usual(4993) + usual(7, regions=["us"])),
        ("leaking", "some_rejected", shuffled(usual(5500) + [{}] * 100)),
        (
            "canary",
            "versions_disagree",
            [r | {"model_version": "v2"} for r in usual(250, (0.3, 0.7))]
            + [r | {"model_version": "v1"} for r in usual(4750)],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_no_alert_covers_is_not_green_either(daemon, look, stream, finding, records):
    daemon.post(records, stream)
    look(stream, finding)


@pytest.mark.long
def test_the_noise_of_many_segments_is_no_move(daemon):
    for seed in range(1, 21):
        daemon.post(usual(5000, regions=range(20), seed=seed, separation=3), "noisy")
        assert not daemon.samples("verdict", stream="noisy", finding="moving")


@pytest.mark.long
def test_an_alert_keeps_its_start_through_a_crowd_of_others(daemon, look):
    regions = [f"r{i}" for i in range(50)]
    for seed, share in enumerate([0.2] * 4 + [0.95, 0.2] * 4):
        big = usual(12_500, (0.8, 0.2) if seed < 2 else (0.3, 0.7), ["big"], 20 + seed)
        daemon.post(big + usual(12_500, (1 - share, share), regions, seed), "crowd")
    assert (
        sum(s.value for s in daemon.samples("segment_alerts_total", stream="crowd")) > 200
    )  # more than the history keeps
    tab = look("crowd", "shift")
    spans = tab.page.evaluate("() => [...charts.values()][0].chart.spans")
    assert [(span["from"], span["to"]) for span in spans] == [(75_000, None)]


def test_the_early_warning_is_the_newest(daemon, look):
    daemon.post(
        usual(30_000) + usual(4000, (0.65, 0.35), seed=2) + usual(4000, (0.85, 0.15), seed=3),
        "turned",
    )
    assert [a["direction"] for a in daemon.state("turned")["alerts"]] == ["down", "up"]
    look("turned", "change").shows("“spam” moved down", "#answers")


def test_a_badge_stands_beside_the_class_that_fired_even_on_a_phone(daemon, look):
    moved = usual(3000, (0.2, 0.6, 0.2), ["us"], separation=3)
    daemon.post(shuffled(moved + usual(7000, (0.6, 0.35, 0.05), separation=3)), "three")
    tab = look("three", "shift", **PHONE)
    tab.shows("the move of “scam”", "#segments")
    expect(tab.page.locator("#segments .badge.bad")).to_have_text("shift: scam up")
    tab.page.get_by_label("Segment").select_option(label="us")
    expect(tab.page.locator("#classes tr", has=tab.page.locator(".badge:visible"))).to_contain_text(
        "scam"
    )


def test_versions_periods_the_season_and_the_review_queue_are_shown(daemon, look):
    n = 6000
    versions = ["v1"] * 9 + ["v2"]
    columns = {
        "ts": (START + 60 * np.arange(n)).tolist(),
        "id": range(n),
        "model_version": versions * 600,
    }
    daemon.post(draw(n, seed=1).records("proba", **columns), "new")
    tab = look("new", "old")
    tab.shows("10.0%", "#versions")
    tab.shows("2025-01-03", "#periods table")
    tab.shows(str(daemon.state("new")["review"]["backlog"]), "#review")
    for words in ("naive count", "textbook correction", "baseline for the time of day"):
        tab.shows(words, "#key")


@pytest.mark.long
def test_the_front_page_tells_of_a_silence_beside_an_alert_and_of_its_cause(
    tmp_path, browser, model
):
    (tmp_path / "token").write_text("t" * 20)
    stream = {"model": model, "window": {"size": 5000, "max_age": "1s"}}
    tokens = {"write": {"file": "token"}}
    with Daemon(tmp_path, {"a": stream, "b": stream}, tokens=tokens, allowed_hosts=[]) as daemon:
        daemon.post(usual(mix=(0.4, 0.6)), headers={"Authorization": f"Bearer {'t' * 20}"})
        daemon.post(usual(1), "a")
        for _ in range(3):
            daemon.post(usual(1), "b", headers={"Host": "monitor.example"})
        tab = Tab(browser, daemon.url)
        rows = tab.page.locator("#overview tbody tr")
        for words in ("“spam” is up", "The stream is silent", "refused with 401", " old"):
            expect(rows.first).to_contain_text(words)
        expect(rows.last).to_contain_text("refused with 403")
        rows.last.get_by_role("link", name="b").click()
        tab.shows("'monitor.example' is not among this monitor's allowed_hosts", "#notice")
        (logged,) = daemon.events("host_refused")
        assert "add it to `allowed_hosts`" in logged["message"]
        tab.assert_clean()


@pytest.mark.long
def test_the_review_queue_of_an_idle_stream_is_given_up_on_time(tmp_path, model):
    audit = {"review": {"budget": 50, "per": 1000}, "retention": "1s"}
    with Daemon(tmp_path, {"s": {"model": model, "window": COUNTED, "audit": audit}}) as daemon:
        daemon.post(draw(1000).records("proba", id=range(1000)))
        until(lambda: daemon.value("review_backlog_records") == 0)
        counts = daemon.state()["review"]
        assert counts["chosen"] == counts["unlabelled"] > 20


@pytest.mark.long
def test_a_kafka_outage(tmp_path, browser, model):
    cluster = Cluster()
    with Daemon(
        tmp_path, {"s": {"model": model, "window": COUNTED, "source": cluster.source()}}
    ) as daemon:
        cluster.send(usual(), 0)
        tab = Tab(browser, daemon.url)
        tab.shows("Steady", "#state")
        del cluster
        tab.shows("Kafka cannot be reached")
        tab.assert_nothing_green()
        assert daemon.value("verdict", question="state", finding="disconnected") == 3
        tab.assert_clean()


@pytest.mark.long
def test_the_overview_lists_a_hundred_streams_worst_first(tmp_path, browser, model):
    stream = {"model": model, "window": COUNTED, "methods": ["blend", "cc"], **BY_REGION}
    with Daemon(tmp_path, {f"s{i:02}": stream for i in range(100)}) as daemon:
        daemon.post(usual(8000), "s00")
        daemon.post(usual(8000, (0.5, 0.5)), "s71")
        daemon.post([{}], "s90")
        for options in ({}, PHONE):
            tab = Tab(browser, daemon.url, **options)
            rows = tab.page.locator("#overview tbody tr")
            expect(rows).to_have_count(100)
            names = [rows.nth(i).locator("a").first.inner_text() for i in (0, 1, 2, 99)]
            assert names == ["s90", "s71", "s01", "s00"]
            for words in ("shift: spam up", "in eu since 20", "scores that fit", "old", "% to "):
                expect(rows.nth(1)).to_contain_text(words)
            assert rows.nth(1).locator("svg path").count() == 2
            assert tab.page.locator(".good").count() == 1
            tab.assert_clean()


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        (("pred",), {}),
        (("proba",), {"methods": ["cc"], "alerts": {"baseline": "learn"}}),
        (("proba",), {"audit": True, "alerts": {"method": "audited"}}),
        (("proba", "label"), {"audit": True, "alerts": {"method": "wmm", "kinds": []}}),
        (("proba",), {"weight_by": "amount", "periods": ["week"], "alerts": {"catch": "2x"}}),
        (("features",), {}),
    ],
)
@pytest.mark.parametrize("window", [{"size": 300, "step": 100}, {"size": "20s", "step": "10s"}])
def test_every_view_can_be_made_whatever_the_settings(model, fields, settings, window):
    stream = Stored(model, window=window, segment_by=["region"], **settings)
    scraper = Scraper(Instruments().registry)
    states = set()
    for i, n in enumerate([3, 400, 1, 400, 400, 2, 400, 400]):
        columns = {
            "ts": [time.time() - 300 + 25 * i] * n,
            "region": [i // 3] * n,
            "amount": [i % 4] * n,
        }
        stream.send(draw(n, (0.8, 0.2) if i < 4 else (0.1, 0.9), i).records(*fields, **columns))
        views = [
            status.view([stream.snapshot()], "s", key, stream.clock.now())
            for key in ((), ("0",), ("none",))
        ]
        (row,) = status.view([stream.snapshot()], "other", (), stream.clock.now())["overview"]
        assert row["state"] == views[0]["state"]
        assert views[2]["state"]["tone"] != "good"
        assert row["state"]["name"].encode() in b"".join(scraper.page([stream.snapshot()], "")[0])
        assert "nan%" not in msgspec.json.encode(views).decode()
        states.add(row["state"]["name"])
    assert len(states) > 1
