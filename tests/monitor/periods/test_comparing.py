"""Differences between sides, their parts, the classifier's quality, and the periods view."""

import json

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import monitor
from harness.browser import PHONE, Tab
from harness.commands import assert_same, cli, refusal
from harness.data import draw
from harness.posts import MONDAY
from harness.processes import Daemon, http
from harness.sessions import Stored
from monitor import InputError

FIRST = {"from": "2025-01-06", "to": "2025-01-13"}
SECOND = {"from": "2025-01-13", "to": "2025-01-20"}
BOTH = {"from": FIRST["from"], "to": SECOND["to"]}
FIELDS = ["language", "surface"]


def weeks(*recipes, labelled=1.0, seed=0):
    """A recipe gives each language's records and share of spam for one week."""
    rng = np.random.default_rng(seed)
    parts = []
    for week, recipe in enumerate(recipes):
        for language, (n, share) in recipe.items():
            data = draw(n, (1 - share, share), int(rng.integers(1 << 30)))
            ts = MONDAY + 7 * 86_400 * (week + rng.random(n))
            parts.append(pd.DataFrame(data.table(ts=ts)).assign(language=language, week=week))
    frame = pd.concat(parts).sort_values("ts", ignore_index=True)
    n = len(frame)
    return frame.assign(
        is_spam=frame.label == "spam",
        label=frame.label.where(rng.random(n) < labelled),
        surface=rng.choice(["feed", "<b>dm"], n),
        model_version=rng.choice(["v1", "v2"], n, p=[0.7, 0.3]),
        amount=rng.lognormal(size=n),
    )


STEADY = {"en": (3000, 0.1), "es": (1000, 0.3)}
WORSE = {"en": (3000, 0.1), "es": (1000, 0.5)}
MORE_SPANISH = {"en": (2000, 0.1), "es": (2000, 0.3)}


def replayed(frame, model, **options):
    options = {"periods": ["week"], "segment_by": FIELDS, "audit": True, "kinds": []} | options
    return monitor.replay(frame, model, "1d", **options)


@pytest.mark.parametrize("weight_by", [None, "amount"])
def test_with_every_label_each_kind_of_side_is_exact(model, weight_by):
    frame = weeks(STEADY, WORSE)
    result = replayed(frame, {"v1": model, "v2": model}, weight_by=weight_by)
    weights = frame.amount if weight_by else frame.week * 0 + 1
    cases = [
        (SECOND, frame.week == 1),
        ({"from": "2025-01-08", "to": "2025-01-10"}, ((frame.ts - MONDAY) // 86_400).isin([2, 3])),
        (BOTH | {"segment": {"language": "es"}}, frame.language == "es"),
        (
            BOTH | {"segment": {"surface": "feed", "language": "en"}},
            (frame.language == "en") & (frame.surface == "feed"),
        ),
        (SECOND | {"model_version": "v2"}, (frame.week == 1) & (frame.model_version == "v2")),
    ]
    before = np.average(frame.is_spam, weights=weights * (frame.week == 0))
    for side, rows in cases:
        found = result.compare(FIRST, side)
        share = np.average(frame.is_spam, weights=weights * rows)
        assert (found["b"]["records"], found["b"]["labels"]) == (rows.sum(), rows.sum())
        assert found["difference"]["spam"] == pytest.approx([share - before] * 3, abs=1e-6)
        assert found["ratio"]["spam"] == pytest.approx([share / before] * 3, abs=1e-5)
        is_flagged = frame.proba_spam > 0.5
        hits = (weights * (rows & frame.is_spam & is_flagged)).sum()
        missed = (weights * (rows & frame.is_spam)).sum() - hits
        expected = [hits / (weights * (rows & is_flagged)).sum(), hits / (hits + missed), missed]
        quality = found["b"]["quality"]["spam"].values()
        assert np.array([*quality]) == pytest.approx(np.outer(expected, [1, 1, 1]), rel=1e-5)


def test_quality_goes_by_a_records_own_pred(model):
    frame = weeks(STEADY, labelled=0.2)
    frame["pred"] = np.where(frame.proba_spam > 0.9, "spam", "ham")
    recall = (frame.pred[frame.is_spam] == "spam").mean()
    _, lower, upper = replayed(frame, model).periods[0]["quality"]["spam"]["recall"]
    assert lower < recall < upper < (frame.proba_spam[frame.is_spam] > 0.5).mean()
    never = replayed(frame.assign(pred="ham"), model).periods[0]["quality"]["spam"]
    assert (never["precision"], never["recall"][0]) == (None, 0)


@pytest.mark.parametrize(("second", "moved"), [(WORSE, {"es"}), (MORE_SPANISH, set())])
@pytest.mark.parametrize("by", ["language", FIELDS])
def test_the_parts_add_up_and_tell_a_segments_move_from_the_mixs(model, second, moved, by):
    found = replayed(weeks(STEADY, second, labelled=0.25), model).compare(FIRST, SECOND, by)
    gap = found["difference"]["spam"][0]
    parts = found["parts"]
    assert found["changed"] == {"ham": "down", "spam": "up"}
    assert sum(x["own"]["spam"][0] + x["mix"]["spam"] for x in parts) == pytest.approx(gap)
    assert {x["segment"]["language"] for x in parts if x["changed"]["spam"]} == moved
    assert found["mix"]["spam"][0] == pytest.approx(0 if moved else 0.05, abs=0.01)


def test_a_segment_that_one_side_lacks_adds_to_the_mix(model):
    result = replayed(weeks({"en": (3000, 0.1)}, STEADY), model)
    found = result.compare(FIRST, SECOND, "language")
    english, spanish = found["parts"]
    assert (spanish["traffic"], spanish["own"]["spam"]) == ([0, 0.25], [0, 0, 0])
    assert spanish["shares"]["spam"][0] is None
    total = english["own"]["spam"][0] + found["mix"]["spam"][0]
    assert total == pytest.approx(found["difference"]["spam"][0])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_shared_records_and_a_shared_reference_cancel(model):
    frame = weeks(STEADY, STEADY, labelled=0.1)

    def width(result, a, b):
        return np.ptp(result.compare(a, b)["difference"]["spam"])

    result = replayed(frame, model)
    assert width(result, FIRST, BOTH) == pytest.approx(width(result, FIRST, SECOND) / 2, rel=0.15)
    assert width(result, FIRST, FIRST) < 0.1 * width(result, FIRST, SECOND)
    small = [monitor.fit(pd.DataFrame(draw(300, seed=seed).table())) for seed in (1, 2)]
    frame = weeks({"en": (30_000, 0.2)}, {"en": (30_000, 0.2)})
    frame["model_version"] = np.where(frame.week, "v2", "v1")
    same, other = (
        replayed(frame, {"v1": small[0], "v2": x}, audit=False, methods=["wmm"]) for x in small
    )
    assert width(same, FIRST, SECOND) < 0.5 * width(other, FIRST, SECOND)
    notes = " ".join(other.compare(FIRST, SECOND)["notes"])
    assert "drift" in notes
    assert "different models" in notes
    assert not same.compare(FIRST, SECOND)["model_changed"]


def test_no_change_is_claimed_from_raw_scores_or_skips():
    frame = weeks(STEADY, WORSE)
    raw = replayed(frame, None, classes=["ham", "spam"], audit=False).compare(FIRST, SECOND, FIELDS)
    assert [x["changed"]["spam"] for x in (raw, *raw["parts"])] == [None] * 5
    frame = weeks(STEADY, STEADY).assign(id=lambda x: x.index)
    labels = frame.label.mask(frame.is_spam & (frame.week == 1) & (frame.id % 2 == 0), "gone")
    labels = frame[["id"]].assign(label=labels)[::3]
    result = replayed(frame.drop(columns="label"), None, classes=["ham", "spam"], labels=labels)
    found = result.compare(FIRST, SECOND, "language")
    truth = frame.groupby("week").is_spam.mean()
    estimate, lower, upper = found["difference"]["spam"]
    assert lower < estimate < -0.01 < truth[1] - truth[0] < upper
    assert found["ratio"]["spam"][1] < truth[1] / truth[0] < found["ratio"]["spam"][2]
    assert ("quality" in found["a"], "quality" in found["b"]) == (True, False)
    assert [x["changed"]["spam"] for x in (found, *found["parts"])] == [None] * 3


def test_rejected_records_make_no_change(model):
    frame = weeks(STEADY, STEADY)
    is_lost = frame.is_spam & (frame.week == 1) & (frame.index % 2 == 0)
    frame["proba_spam"] = frame.proba_spam.mask(is_lost, 83)
    truth = frame.groupby("week").is_spam.mean()
    estimate, lower, upper = replayed(frame, model).compare(FIRST, SECOND)["difference"]["spam"]
    assert estimate - 0.03 < lower < estimate < -0.05
    assert upper == pytest.approx(truth[1] - truth[0])  # all that were lost are spam


def test_closed_weeks_keep_their_confidence(tmp_path, model):
    settings = {"window": {"size": "1d"}, "periods": ["week"]}
    stream = Stored(model, tmp_path / "s.sqlite", **settings)
    stream.send(weeks(STEADY, WORSE, STEADY)[["ts", "proba_ham", "proba_spam"]].to_dict("records"))
    before = stream.view()["calendar"]["kinds"]["week"]
    stream.session.close()
    stream = Stored(model, tmp_path / "s.sqlite", confidence=0.8, **settings)
    after = stream.view()["calendar"]["kinds"]["week"]
    assert [x["confidence"] for x in after[:2]] == [0.95, 0.95]
    assert after[1]["classes"]["spam"]["change"] == before[1]["classes"]["spam"]["change"]


@pytest.mark.parametrize(
    ("side", "by", "words"),
    [
        ({"from": "2025-01-06"}, None, "must be like"),
        ({"from": "2025-01-06", "to": "2025-01-06"}, None, "must be after"),
        (FIRST | {"segmnt": {}}, None, "'segment'"),
        (FIRST | {"segment": {"city": "x"}}, None, "not segmented by 'city'"),
        (FIRST | {"segment": {"language": "fr"}}, None, "no records for .*language=fr"),
        (FIRST | {"model_version": "v1"}, None, "no `models`"),
        ({"from": "2020-01-01", "to": "2020-02-01"}, None, "no records for 2020-01-01"),
        (FIRST, "city", "`by` must be"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(model, side, by, words):
    with pytest.raises(InputError, match=words):
        replayed(weeks({"en": (100, 0.1)}), model).compare(FIRST, side, by)


def test_days_of_a_model_that_is_long_gone_can_be_compared(tmp_path, model):
    monitor.fit(pd.DataFrame(draw(2000, seed=7).table()), tmp_path / "old")
    records = weeks(*[{"en": (100, 0.2)}] * 9).drop(columns="label").to_dict("records")
    stream = Stored(tmp_path / "old", tmp_path / "s", window={"size": "1d"}, periods=["week"])
    stream.send(records[:100])
    stream.restart(model=model)
    stream.send(records[100:])
    stream.restart()
    days = {"from": "2025-01-07", "to": "2025-01-10"}
    assert stream.compare(a=days, b=SECOND)["model_changed"]


@pytest.mark.long
def test_the_daemon_the_command_and_python_agree(tmp_path, model):
    frame = weeks(STEADY, WORSE, {"en": (50, 0.1)}, labelled=0.2)
    frame.to_csv(tmp_path / "log.csv", index=False)
    settings = {"model": model, "window": {"size": "1d"}, "periods": ["week"], "audit": True}
    settings |= {"segment_by": FIELDS}
    (tmp_path / "write").write_text("w" * 16)
    (tmp_path / "read").write_text("r" * 16)
    tokens = {"write": {"file": "write"}, "read": {"file": "read"}}
    reader = {"Authorization": f"Bearer {'r' * 16}"}
    sides = ("--a=2025-01-06..2025-01-13", "--b=2025-01-13..2025-01-20", "--by=language")
    with Daemon(tmp_path, {"s": settings}, state_dir="state", tokens=tokens) as daemon:
        daemon.post(
            (tmp_path / "log.csv").read_text(), headers={"Authorization": f"Bearer {'w' * 16}"}
        )
        url = f"{daemon.url}/v1/streams/s/compare"
        asked = {"a": FIRST, "b": SECOND, "by": "language"}
        served = http.post(url, json=asked, headers=reader).json()
        assert http.post(url, json=asked).status_code == 401
        for body in ("[", "{}", json.dumps(asked | {"by": "city"})):
            assert http.post(url, content=body, headers=reader).status_code == 400
        metrics = daemon.get("/metrics", headers=reader).text
        remote = cli("compare", daemon.config, *sides, "--url", daemon.url, "--output=json")
    recall = served["b"]["quality"]["spam"]["recall"][0]
    assert f'{{class="spam",figure="estimate",period="week",stream="s"}} {recall}' in metrics
    stored = cli("compare", daemon.config, *sides, "--output=json")
    logged = cli(
        "compare", tmp_path / "log.csv", "--config", daemon.config, *sides, "--output=json"
    )
    python = replayed(frame, model).compare(FIRST, SECOND, "language")
    for found in (*(json.loads(x.out) for x in (remote, stored, logged)), python):
        for key in ("difference", "ratio", "parts"):
            assert_same(found[key], served[key])
    text = cli("compare", tmp_path / "log.csv", "--model", model, "--audit=1", *sides).out
    assert "in b is higher than in a" in text
    assert "es is up" in text
    assert "--model or --config" in refusal("compare", tmp_path / "log.csv", *sides)


def test_what_the_segments_add_to_a_windows_move_adds_up(tmp_path):
    monitor.fit(weeks(STEADY, STEADY), tmp_path / "m", segment_by="language")
    stream = Stored(
        tmp_path / "m", window={"size": 4000, "max_age": "3650d"}, segment_by="language"
    )
    stream.send(weeks(MORE_SPANISH, seed=1).drop(columns="label").to_dict("records"))
    view = stream.view()
    window = stream.window()
    move = window["estimates"]["blend"]["spam"] - window["baseline"]["spam"]
    assert sum(view["move"][part] for part in ("own", "mix", "unexplained")) == pytest.approx(move)
    usual = {"en": 0.75, "es": 0.25}
    by_hand = [
        usual[row["segment"][0]] * (row["figure"]["share"] - row["baseline"])
        for row in view["segments"]
    ]
    assert [row["own"] for row in view["segments"]] == pytest.approx(by_hand)
    assert view["move"]["own"] == pytest.approx(sum(by_hand))
    assert view["move"]["mix"] == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("screen", [{}, PHONE])
@pytest.mark.long
def test_the_periods_view_opens_on_last_week(tmp_path, browser, model, screen):
    frame = weeks(STEADY, STEADY, WORSE, {"en": (50, 0.1)}, labelled=0.25)[1000:]
    options = {"periods": ["day", "week"], "timezone": "UTC", "weight_by": "amount"}
    result = replayed(frame, {"v1": model, "v2": model}, **options)
    result.report(tmp_path / "r.html")
    last = {"from": "2025-01-20", "to": "2025-01-27"}
    found = result.compare(SECOND, last)
    tab = Tab(browser, (tmp_path / "r.html").as_uri(), **screen)
    view = tab.page.locator("#periods")
    headline = view.locator(".headline")
    share = found["b"]["estimates"]["blend"]["spam"]
    expect(headline).to_contain_text(f"{share:.1%} “spam”, by amount")
    expect(headline).to_contain_text(
        f"the week before: {100 * found['difference']['spam'][0]:+.1f} points"
    )
    for words in ("2025-01-20 to 2025-01-26", "rests on true labels", "It is final", "UTC"):
        expect(headline).to_contain_text(words)
    for words in ("partial", "<b>dm"):
        expect(view.locator("td").get_by_text(words).first).to_be_visible()
    expect(view.locator("td[data-heading='Missed amount']")).to_be_visible()
    assert view.locator(".mark").count() == 4
    with tab.page.expect_download() as download:
        view.get_by_text("Download CSV").click()
    table = pd.read_csv(download.value.path()).query("primary and language.isna()")
    estimates = table.set_index([table.start.str[:10], "class"]).estimate
    assert estimates["2025-01-20", "spam"] == pytest.approx(share)
    view.locator(".mark[data-start='2025-01-13'] circle").click()
    view.get_by_label("Class").select_option("ham")
    expect(headline).to_contain_text("“ham”")
    expect(tab.page.locator("#versions")).to_contain_text("Share of “ham”")
    again = Tab(browser, tab.page.url, **screen)
    expect(again.page.locator(".headline")).to_have_text(headline.text_content())
    expect(headline).to_contain_text("2025-01-13 to 2025-01-19")
    again.assert_clean()
    tab.assert_clean()


def test_a_share_of_zero_and_missing_days_are_said_plainly(model):
    frame = weeks({"en": (700, 0.0)}, {"en": (700, 0.1)})
    found = replayed(frame[(frame.index < 200) | (frame.week == 1)], model).compare(FIRST, SECOND)
    assert found["ratio"]["spam"] == [None] * 3
    assert any("Side a: It has records on only" in note for note in found["notes"])
