"""The page names the right cause of a move, and its commands do what it says."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import monitor
from harness.browser import PHONE, Tab
from harness.commands import refusal
from harness.data import START, draw
from harness.processes import Daemon, shell, write_config
from harness.sessions import Stored

BY_REGION = {"window": {"size": 3000}, "segment_by": ["region"]}


def traffic(seed, **regions):
    """Each region has a number of records, and a share of spam."""
    records = [
        record
        for i, (region, (n, share)) in enumerate(regions.items())
        for record in draw(n, (1 - share, share), 10 * seed + i + 1).records(
            "proba", region=[region] * n
        )
    ]
    return np.random.default_rng(seed).permutation(records).tolist()


def even(seed, **shares):
    return traffic(seed, **{region: (3000 // len(shares), x) for region, x in shares.items()})


@pytest.mark.long
def test_a_segment_whose_traffic_grew_is_named_even_on_a_phone(tmp_path, browser, model):
    stream = {"model": model, **BY_REGION, "alerts": {"baseline": "learn", "tolerance": 0.05}}
    with Daemon(tmp_path, {"s": stream}) as daemon:
        for seed in range(3):
            daemon.post(traffic(seed, eu=(1350, 0.1), us=(1350, 0.2), asia=(300, 0.7)))
        for seed in range(3, 5):
            daemon.post(traffic(seed, eu=(600, 0.1), us=(600, 0.2), asia=(1800, 0.7)))
        tab = Tab(browser, daemon.url, **PHONE)
        for within in ("#answers", "#segments"):
            tab.shows("asia went from 10.0% to 60.0% of the traffic", within)
        first = tab.page.locator("#segments tbody tr").first
        expect(first.get_by_role("link")).to_have_text("asia")
        expect(first.get_by_text("10.0% → 60.0%")).to_be_visible()
        assert first.locator("td:visible").count() == 6
        # Half of the traffic has gone from a share of 0.15 to one of 0.7.
        assert daemon.get("/-/view").json()["move"]["mix"] == pytest.approx(0.275, abs=0.03)
        (moved,) = daemon.state()["incidents"][0]["traffic"]
        assert (moved["segment"], moved["now"]) == ({"region": "asia"}, 0.6)
        tab.assert_accessible()
        tab.assert_clean()


def test_a_segment_that_has_gone_is_named_until_that_is_accepted(tmp_path, model):
    stream = Stored(model, tmp_path / "s", **BY_REGION, alerts={"baseline": "learn"})
    for seed in range(3):
        stream.send(even(seed, eu=0.1, us=0.1, asia=0.7))
    stream.restart()
    stream.send(even(3, eu=0.1, us=0.1))
    assert "asia went from 33.3% to 0.0% of the traffic" in stream.view()["move"]["text"]
    stream.accept()
    assert [row["traffic"] for row in stream.view()["segments"] if row["figure"]] == [[0.5] * 2] * 2


def test_a_segment_that_was_accepted_alone_is_still_the_cause(tmp_path, model):
    stream = Stored(model, tmp_path / "s", **BY_REGION)
    stream.send(even(0, eu=0.2, us=0.2, asia=0.2) + even(1, eu=0.8, us=0.2, asia=0.2))
    stream.accept(region="eu")
    stream.restart()
    view = stream.view()
    assert "Most of it is in eu" in view["cards"][1]["text"]
    assert view["move"]["mix"] == pytest.approx(0)
    assert view["segments"][0]["own"] == pytest.approx(0.6 / 3, abs=0.03)
    assert view["steps"][0]["command"].endswith("--incident")


def test_an_incident_that_was_accepted_in_parts_lists_them_all(model):
    stream = Stored(model, **BY_REGION)
    moved = {"eu": 0.8, "us": 0.8, "asia": 0.8, "a": 0.2, "b": 0.2, "c": 0.2}
    stream.send(even(0, **moved))
    stream.accept(region="eu")
    stream.send(even(1, **moved))
    (ended,) = stream.accept(only_incident=True)["ended"]
    assert {segment["region"] for segment in ended["segments"]} == {"eu", "us", "asia"}


def faulty(seed):
    records = even(seed, eu=0.7, us=0.7)
    return [x if i % 3 else x | {"proba": [0.5, 0.5]} for i, x in enumerate(records)]


@pytest.mark.long
def test_the_anomalys_command_leaves_the_shift_to_be_judged(tmp_path, browser, model):
    with Daemon(tmp_path, {"s": {"model": model, **BY_REGION}}) as daemon:
        daemon.post(even(0, eu=0.2, us=0.2) + faulty(1) + faulty(2))
        baseline = daemon.state()["baseline"]
        tab = Tab(browser, daemon.url)
        commands = tab.page.locator("#steps pre")
        tab.shows("The shift stays, to be judged", "#steps")
        assert "shift incident is still open" in shell(commands.first.inner_text(), tmp_path)
        daemon.post(faulty(3))
        state = daemon.state()
        assert ([x["kind"] for x in state["incidents"]], state["baseline"]) == (["shift"], baseline)
        expect(commands).to_have_count(1)
        shell(commands.inner_text(), tmp_path)
        assert daemon.state()["incidents"] == []
        tab.assert_clean()


def test_broken_scores_do_not_end_a_shift(model):
    def kinds():
        return sorted(x["kind"] for x in stream.state()["incidents"])

    stream = Stored(model, window={"size": 2000, "step": 500})
    stream.send(draw(8000, seed=1).records("proba") + draw(6000, (0.62, 0.38), 2).records("proba"))
    assert kinds() == ["shift"]
    records = draw(8000, (0.62, 0.38), 3).records("proba")
    stream.send([x if i % 3 else x | {"proba": [0.7, 0.3]} for i, x in enumerate(records)])
    assert (kinds(), stream.state()["past_incidents"]) == (["anomaly", "shift"], [])
    stream.send(draw(16_000, seed=4).records("proba"))
    assert kinds() == []


def test_only_an_anomaly_that_fires_can_be_accepted_as_one(tmp_path, model):
    config = write_config(tmp_path, {"s": {"model": model, **BY_REGION}}, state_dir=".")
    stream = Stored(model, tmp_path / "s.sqlite", **BY_REGION)
    stream.send(even(0, eu=0.7, us=0.7))
    stream.session.close()
    assert "no anomaly is firing" in refusal("accept", config, "--anomaly")
    assert "only baselines can be undone" in refusal("accept", config, "--anomaly", "--undo")


def test_an_early_warning_that_has_lapsed_is_not_about_now(model):
    stream = Stored(model, window={"size": 2000, "step": 1000})
    for seed, (n, share) in enumerate([(20_000, 0.2), (20_000, 0.5), (2000, 0.2)], 1):
        stream.send(draw(n, (1 - share, share), seed).records())
    card = stream.view()["cards"][1]
    assert card["name"] == "change"
    assert "The latest estimate of its share" in card["text"]
    stream.send(draw(6000, seed=4).records())
    assert stream.firing("change")  # it is held for Prometheus
    view = stream.view()
    assert (view["cards"][1]["name"], view["alerts"]) == ("steady", [])


@pytest.mark.long
def test_a_change_between_weeks_is_split_by_each_field(tmp_path, browser, model):
    n = 12_000
    rng = np.random.default_rng(0)
    week = np.arange(n) * 2 // n
    region = np.where(rng.random(n) < np.where(week, 0.6, 0.2), "eu", "us")
    app = rng.choice(["web", "phone"], n)
    is_spam = rng.random(n) < np.where(region == "eu", 0.5, 0.1) + 0.1 * week * (app == "web")
    ts = START + 86_400 * (5 + np.arange(n) * 14.01 / n)
    frame = pd.DataFrame({"ts": ts, "region": region, "app": app, "pred": "ham"})
    frame["label"] = np.where(is_spam, "spam", "ham")
    options = {"periods": ["week"], "segment_by": ["region", "app"], "audit": True}
    monitor.replay(frame, model, "1d", **options).report(tmp_path / "r.html")
    tab = Tab(browser, (tmp_path / "r.html").as_uri())
    by_region, by_app = (tab.page.locator(".parts").nth(i) for i in (0, 1))
    expect(by_region).to_contain_text("The mix of traffic is a cause: eu went from")
    expect(by_app).to_contain_text("web is up")
    tab.assert_clean()


@pytest.mark.long
def test_many_classes_and_segments_make_a_short_card_and_rows_about_one_class(tmp_path, browser):
    kinds = ("coarse_pocket", "deer", "grasshopper", "harvest", "kangaroo", "house", "silky_pocket")
    classes = tuple(f"{kind}_mouse" for kind in kinds)
    table = draw(7000, [1 / 7] * 7, separation=4, classes=classes).table()
    model = monitor.fit(pd.DataFrame(table))
    records = []
    for i in range(10):
        mix = np.roll([0.64, *[0.06] * 6], i % 4)
        segment = {"plot": [f"long_term_krat_exclosure_{i // 2}"] * 700, "sex": [f"s{i % 2}"] * 700}
        records += draw(700, mix, i + 1, separation=4, classes=classes).records("proba", **segment)
    result = monitor.replay(records, model, 7000, segment_by=["plot", "sex"])
    result.report(tmp_path / "r.html")
    (incident,) = result.incidents
    name = incident["class"]
    shares = {
        " / ".join(x["segment"].values()): x["estimates"]["blend"][name] for x in result.windows
    }
    for screen in ({}, PHONE):
        tab = Tab(browser, (tmp_path / "r.html").as_uri(), **screen)
        tab.shows(f"the move of “{name}”", "#segments")
        for row in tab.page.locator("#segments tbody tr").all():
            share = shares[row.get_by_role("link").text_content()]
            expect(row.locator("td b")).to_contain_text(f"{share:.1%}"[:3])
            assert all(name in text for text in row.locator(".badge.bad").all_inner_texts())
        card = tab.page.locator("#answers .panel").nth(1).locator("p.quiet").all_inner_texts()
        assert max(map(len, card)) < 160
        assert tab.page.evaluate(_BROKEN_WORDS) == []
        tab.assert_clean()


_BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const broken = [];
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[a-z]+/gi)) {
      const range = new Range();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""
