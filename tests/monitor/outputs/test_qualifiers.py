"""What qualifies a figure is said wherever the figure is shown."""

import io
import re
import time

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from harness import topics
from harness.browser import Tab
from harness.commands import cli
from harness.data import draw
from harness.posts import answers, posts, public
from harness.processes import Daemon, shell
from harness.sessions import Stored
from monitor._outputs.terminal.comparison import comparison_text
from monitor._periods.comparing import compare

FIRST = "2025-01-06"
SECOND = "2025-01-13"
SIDES = ("--a", f"{FIRST}..{SECOND}", "--b", f"{SECOND}..2025-01-20")
WEEKLY = {"window": {"size": "1d", "max_age": "3650d"}, "periods": ["week"]}
JUDGED = {"reviewers": {"judge": {}, "expert": {"gold": True}}}


def downloaded(tab):
    with tab.page.expect_download() as download:
        tab.page.get_by_role("button", name="Download CSV").click()
    return download.value.path().read_text()


def row_of(text, start, name="spam"):
    table = pd.read_csv(io.StringIO(text), keep_default_na=False)
    rows = table[table.start.str.startswith(start) & table.primary & (table["class"] == name)]
    return rows.iloc[0]


def places(tab, start):
    """The headline, and that week in the list and in the chart."""
    view = tab.page.locator("#periods")
    return [
        view.locator(".headline h3"),
        view.locator(".list tbody tr", has_text=f"{start} to"),
        view.locator(f".mark[data-start='{start}'] title"),
    ]


@pytest.mark.long
def test_an_idle_streams_week_becomes_final_on_the_open_page(tmp_path, browser, model):
    stream = {"model": model, **WEEKLY, "settle": "0s", "audit": {"retention": "1h"}}
    clock = (
        "import pathlib, time; real = time.time_ns; steady = time.monotonic; "
        "ahead = lambda: 7200 * pathlib.Path('later').exists(); "
        "time.time_ns = lambda: real() + 10**9 * ahead(); "
        "time.monotonic = lambda: steady() + ahead()"
    )
    with Daemon(tmp_path, {"s": stream}, prelude=clock) as daemon:
        daemon.post(public(posts(15, 100)))
        tab = Tab(browser, daemon.url)
        for place in places(tab, SECOND):
            expect(place).to_contain_text("not final")
        assert row_of(downloaded(tab), SECOND).qualifiers == "not_final"
        (tmp_path / "later").touch()
        tab.shows("It is final", ".headline")
        for place in places(tab, SECOND):
            expect(place).not_to_contain_text("not final")
        week = row_of(downloaded(tab), SECOND)
        assert (week.final, week.qualifiers) == (True, "")
        tab.page.close()


@pytest.mark.long
def test_a_judges_verdicts_are_counted_and_called_uncorrected(tmp_path, browser):
    frame = posts(15, 100, share=0.02, errs=0.03)
    stream = {"classes": ["ham", "spam"], **WEEKLY, "audit": JUDGED}
    with Daemon(tmp_path, {"s": stream}) as daemon:
        daemon.post(public(frame))
        assert "Uncorrected figures cannot show" in cli("compare", daemon.config, *SIDES).out
        daemon.post(answers(frame, "verdict", "judge"), route="labels")
        tab = Tab(browser, daemon.url)
        tab.shows("700 records, 700 verdicts, 0 gold labels", ".headline")
        for place in places(tab, SECOND):
            expect(place).to_contain_text("uncorrected")
        assert "confidence" not in tab.page.inner_text("main")
        week = row_of(downloaded(tab), SECOND)
        assert (week.verdicts, week.labels, week.qualifiers) == (700, 0, "not_final uncorrected")
        compared = cli("compare", daemon.config, *SIDES).out
        assert "700 verdicts" in compared
        assert not re.search(r"\d%? to ", compared)
        tab.assert_clean()


@pytest.mark.long
def test_skipped_and_rejected_records_are_told_of_everywhere(tmp_path, browser, model):
    frame = posts(15, 300).assign(region=lambda x: np.resize(["eu", "us"], len(x)))
    records = public(frame)
    for record in records[2200:2400]:
        record["proba_spam"] = 7
    sample = frame[::3].drop(frame.index[2200:2400], errors="ignore")
    given = sample.assign(answer=sample.truth.mask((sample.day >= 7) & (sample.ts % 5 < 2), "gone"))
    stream = {"model": model, **WEEKLY, "audit": True, "segment_by": ["region"]}
    with Daemon(tmp_path, {"s": stream}) as daemon:
        daemon.post(records)
        daemon.post(answers(given, "answer"), route="labels")
        tab = Tab(browser, daemon.url)
        compared = cli("compare", daemon.config, *SIDES).out
        for words in ("many skipped", "records left out"):
            for place in places(tab, SECOND):
                expect(place).to_contain_text(words)
            assert words in compared
        expect(tab.page.locator(".mark.doubtful.current")).to_have_attribute("data-start", SECOND)
        expect(tab.page.locator(f".mark.doubtful[data-start='{FIRST}']")).to_have_count(0)
        table = downloaded(tab)
        assert table == daemon.get("/v1/streams/s/periods?period=week&format=csv").text
        assert {"skipped", "left_out"} <= set(row_of(table, SECOND).qualifiers.split())
        sentences = re.findall(r"(?:So many|The stream left).*", tab.page.inner_text(".headline"))
        assert "left out 200 records" in sentences[1]

        revisions = tab.page.locator(".revisions tbody tr")
        expect(revisions.first).to_contain_text("many skipped")
        expect(revisions.last).to_contain_text(re.compile("as it closed.* 0 labels"))
        tab.assert_accessible()
        printed = shell(tab.page.inner_text(".publish pre"), tmp_path)
        tab.shows("It is final", ".headline")
        daemon.post([x | {"id": f"late {x['id']}"} for x in records[2500:2530]])
        tab.shows("No figure allows for 30 records since it became final.", ".headline")
        tab.assert_clean()
    published = Tab(browser, (tmp_path / f"s-week-{SECOND}" / "report.html").as_uri())
    for sentence in sentences:
        assert sentence in compared
        assert sentence in printed
        published.shows(sentence)
    published.shows("many skipped", "table >> nth=1")
    published.assert_accessible()
    published.page.close()


@pytest.mark.long
def test_each_label_has_its_own_evidence_counts_and_notes(tmp_path, browser, labels_model):
    frame = pd.concat(
        [
            topics.topics(2000, seed=1, days=7),
            topics.topics(2200, topics.SHARES | {"spam": 0.1}, seed=2, days=8, first_day=7),
        ]
    )
    sample = frame[::2].set_index("id")
    given = [{"id": id_, "labels": {"spam": bool(x)}} for id_, x in sample.label_spam.items()]
    in_second = sample.ts.between(topics.MONDAY + 7 * 86_400, topics.MONDAY + 14 * 86_400).sum()
    with Daemon(tmp_path, {"s": {"model": labels_model, **WEEKLY, "audit": True}}) as daemon:
        daemon.post(topics.unlabelled(frame).to_dict("records"))
        daemon.post(given, route="labels")
        tab = Tab(browser, f"{daemon.url}/#of=spam")
        headline = tab.page.locator(".headline")
        for words in ("It rests on true labels", f", {in_second:,} labels", "It is lower"):
            expect(headline).to_contain_text(words)
        expect(headline).not_to_contain_text(re.compile("no labels|uncorrected"))
        tab.page.get_by_label("Class").select_option("hate")
        for words in (" 0 labels", "It rests on no labels"):
            expect(headline).to_contain_text(words)
        table = downloaded(tab)
        assert [row_of(table, SECOND, x).labels for x in ("spam", "hate")] == [in_second, 0]
        tab.assert_clean()


@pytest.mark.long
def test_a_judges_worst_error_rates_of_both_kinds_come_first(tmp_path, browser):
    shares = dict.fromkeys("abcdefg", 0.2) | {"rare": 0.03}
    frame = topics.topics(1500, shares, usual=shares)
    slips = [[*({*truth, "b"} - {"rare"})] for truth in frame.truth]
    stream = {"classes": list(shares), "multi_label": True, **WEEKLY, "audit": JUDGED}
    with Daemon(tmp_path, {"s": stream}) as daemon:
        daemon.post(topics.unlabelled(frame).to_dict("records"))
        ids = frame[["id"]].to_dict("records")
        daemon.post(
            topics.answers(frame.assign(truth=slips), ids, reviewer="judge"), route="labels"
        )
        daemon.post(topics.answers(frame, ids, reviewer="expert"), route="labels")
        tab = Tab(browser, daemon.url)
        tab.shows("misses “rare”: 100.0%", "#reviewers")
        tab.shows("wrongly gives “b”: 100.0%", "#reviewers")
        tab.page.locator("#reviewers").get_by_text("Show all 18").click()
        expect(tab.page.locator("#reviewers .interval")).to_have_count(18)
        tab.assert_clean()


def test_a_time_window_has_an_age_and_is_not_green_once_records_pause(model):
    stream = Stored(
        model, start=round(time.time() // 120 * 120 + 20) * 10**6, window={"size": "2m"}
    )
    now = stream.clock.now() / 1e6
    stream.send(draw(6000).records("proba", ts=np.linspace(now - 400, now, 6000).tolist()))
    view = stream.view()
    assert view["state"]["tone"] == "good"
    assert "Its newest record is 20 seconds old" in view["cards"][0]["text"]
    stream.clock.wait(150)
    view = stream.view()
    card = view["cards"][0]
    assert (view["state"]["name"], card["title"][:6]) == ("paused", "It was")
    for figure in (card["figure"], *(row["figure"] for row in view["shares"])):
        assert [qualifier["label"] for qualifier in figure["qualifiers"]] == ["3 minutes old"]


def test_a_comparison_gives_each_segments_own_share_and_says_what_it_adjusts(model):
    frame = posts(15, 300).assign(region=lambda x: np.resize(["eu", "eu", "us"], len(x)))
    stream = Stored(model, **WEEKLY, segment_by=["region"], audit=JUDGED)
    stream.send(public(frame))
    stream.send(answers(frame[::2], "verdict", "judge"), kind="labels")
    stream.send(answers(frame[::10], "truth", "expert"), kind="labels")
    own = [x["estimates"][x["primary"]]["spam"] for x in stream.periods() if x["segment"]]
    before, now = own[1], own[3]
    (split,) = stream.view()["calendar"]["kinds"]["week"][1]["classes"]["spam"]["splits"]
    (row,) = [row for row in split["rows"] if row["segment"] == ["us"]]
    assert [figure["share"] for figure in row["figures"]] == [before, now] != row["adjusted"]
    sides = ({"from": FIRST, "to": SECOND}, {"from": SECOND, "to": "2025-01-20"})
    text = comparison_text(compare(stream.pipeline.periods(), *sides, "region"), "spam")
    assert f"{before:.1%} to {now:.1%}" in text
    assert split["adjusted"] in text


def test_a_reports_csv_has_every_period_and_segment(tmp_path, browser, model):
    frame = posts(40, 40).assign(region=lambda x: np.resize(["eu", "us"], len(x)))
    frame.drop(columns=["truth", "verdict"]).to_csv(tmp_path / "log.csv", index=False)
    options = ("--window", "1d", "--period", "day", "--segment-by", "region", "--output", "csv")
    report = tmp_path / "r.html"
    printed = cli("replay", tmp_path / "log.csv", "--model", model, *options, "--report", report)
    tab = Tab(browser, f"{report.as_uri()}#segment=eu")
    assert downloaded(tab) == printed.out
    tab.assert_clean()
