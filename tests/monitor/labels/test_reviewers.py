"""Fallible reviewers, gold ones, and answers that are no class."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import monitor
from harness.auditor import recomputed
from harness.browser import Tab
from harness.commands import assert_same, cli
from harness.data import draw
from harness.posts import REVIEWERS, answers, holds, posts, public, share_of
from harness.processes import Daemon, write_config
from harness.sessions import Stored
from monitor import InputError, Stream
from monitor._outputs.pages.health import of_records

EVEN = {"judge": {}, "expert": {"gold": True}}


def stream_of(model, **audit):
    return Stream(model, "1d", periods=["week"], audit=audit)


def reviewed(model, frame, reviewers=REVIEWERS):
    stream = stream_of(model, review={"budget": 300}, reviewers=reviewers)
    for _, day in frame.groupby("day"):
        stream.feed(public(day))
        stream.label(answers(frame, "verdict", "judge", stream.review(reviewer="judge")))
        stream.label(answers(frame, "truth", "expert", stream.review(reviewer="expert")))
    return stream


def test_gold_labels_correct_a_judge_and_an_auditor_can_follow(model):
    frame = posts(7)
    stream = reviewed(model, frame)
    (week,) = stream.periods()
    lower, upper = week["intervals"]["blend"]["spam"]
    assert (week["evidence"], week["labels"]) == ("labels", pytest.approx(276, abs=4))
    assert lower < share_of(frame) < upper < 0.14 < (frame.verdict == "spam").mean()
    share, *bounds = recomputed(week, week, stream.labels()["labels"], "spam")
    assert [share, *bounds] == pytest.approx([week["estimates"]["blend"]["spam"], lower, upper])
    for estimate, lowest, highest in stream.reviewers()["judge"]["error_rates"].values():
        assert lowest < min(estimate, 0.1) < 0.1 + 1e-9 < highest < 0.5


def test_verdicts_narrow_a_window_and_a_period(model):
    frame = posts(1, 4000, errs=0.02)
    widths = []
    for verdicts in ([], answers(frame, "verdict", "judge")):
        stream = Stream(model, 4000, periods=["day"], reviewers=EVEN)
        stream.label([*verdicts, *answers(frame[::40], "truth", "expert")])
        found = [*stream.feed(public(frame)), *stream.periods()]
        assert all(
            x["evidence"] == "labels" and holds(x["intervals"]["blend"], frame) for x in found
        )
        widths.append([np.ptp(x["intervals"]["blend"]["spam"]) for x in found])
    assert all(np.less(widths[1], 0.85 * np.array(widths[0])))


@pytest.mark.parametrize("reviewers", [{}, EVEN])
def test_the_order_of_arrival_never_matters(model, reviewers):
    frame = posts(2, 300)
    labels = [*answers(frame, "verdict", "judge"), *answers(frame[::2], "truth", "crowd")]
    labels += answers(frame[::5], "truth", "expert")
    found = []
    for seed in range(3):
        stream = Stream(model, "7d", periods=["week"], audit={"reviewers": reviewers})
        early, *late = np.array_split(np.random.default_rng(seed).permutation(labels), 4)
        stream.label(early.tolist())
        stream.feed(public(frame))
        for part in late:
            stream.label(part.tolist())
        found.append([stream.periods(), stream.reviewers()])
    assert found[0][0][0]["evidence"] == "labels"
    assert_same(found[1], found[0])
    assert_same(found[2], found[0])


def test_each_reviewers_latest_answer_stands_and_a_tie_is_unsure(model):
    stream = Stored(model, audit={"reviewers": EVEN})
    stream.send(public(posts(1, 1)))

    def say(reviewer, **answer):
        receipt = stream.send([{"id": "p0", "rater": reviewer, **answer}], kind="labels")
        (row,) = stream.labels()["labels"]
        return *receipt.outcomes, row["label"], row["skipped"]

    assert say("Judge", label="spam") == ("joined", None, None)
    assert say("expert/ann", skipped="gone") == ("joined", None, "gone")
    assert say("expert/bob", label="ham") == ("joined", "ham", None)
    assert say("expert/ann", label="spam") == ("corrected", None, "unsure")
    assert say(None, label="spam") == ("joined", "spam", None)
    assert say(None, retract=True) == ("retracted", None, "unsure")
    assert say(None, retract=True) == ("repeated", None, "unsure")
    assert say("expert/ann", retract=True) == ("retracted", "ham", None)
    assert stream.state()["reviewers"]["judge"]["error_rates"]["ham"][0] == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"label": "ham", "skipped": "gone"}, "only one"),
        ({"skipped": "bored"}, "unsure or gone"),
        ({"retract": "perhaps"}, "true or false"),
        ({"label": "ham", "reviewer": ["a"]}, "one name"),
        ({"reviewer": "a"}, "an id and a label"),
    ],
)
def test_an_answer_in_doubt_is_rejected(model, fields, words):
    receipt = Stored(model, audit=True).send([{"id": 1, **fields}], kind="labels")
    assert words in receipt.errors[0]["message"]


@pytest.mark.long
def test_unchecked_verdicts_are_called_so_everywhere_and_never_page(tmp_path, model, browser):
    frame = posts(3, share=0.2, errs=0.3)
    settings = {"model": model, "window": {"size": "1d", "max_age": "3650d"}, "periods": ["day"]}
    settings |= {"audit": {"reviewers": EVEN}, "alerts": {"tolerance": 0.08}}
    with Daemon(tmp_path, {"s": settings}) as daemon:
        daemon.post(
            [x | {"label": frame.verdict[x["id"]], "rater": "judge"} for x in public(frame)]
        )
        (window,) = daemon.state()["windows"]
        day = daemon.get("/v1/streams/s/periods").json()["periods"][1]
        own = frame[frame.day == 1]
        for found in (window, day):
            assert found["evidence"] == "uncorrected"
            assert found["estimates"]["blend"]["spam"] == pytest.approx(
                (own.verdict == "spam").mean()
            )
            assert holds(found["intervals"]["blend"], own)
        assert not [alert for alert in daemon.state()["alerts"] if alert["kind"] == "shift"]
        table = csv.DictReader(io.StringIO(daemon.get("/v1/streams/s/periods?format=csv").text))
        assert {row["evidence"] for row in table} == {"uncorrected"}
        assert daemon.value("evidence_info", evidence="uncorrected") == 1
        assert daemon.value("period_evidence_info", evidence="uncorrected") == 1
        tab = Tab(browser, daemon.url)
        tab.shows("It is uncorrected", "#answers")
        tab.shows("uncorrected", "#periods")
        daemon.post(answers(frame[::10], "truth", "expert"), route="labels")
        tab.shows("true labels", "#periods")
        rate = daemon.value("reviewer_error_ratio", reviewer="judge", class_="ham")
        tab.shows(f"{rate:.1%}", "#reviewers")
        tab.assert_clean()
        assert daemon.value("reviewer_answers", reviewer="expert", answer="class") == 300


@pytest.mark.parametrize("pieces", [1, 40])
def test_the_gold_list_keeps_its_budget_and_goes_where_the_doubt_is(model, pieces):
    frame = posts(4, 1500, share=0.03, errs=0.03)
    stream = stream_of(model, review={"budget": 200}, reviewers=REVIEWERS)
    for day, own in frame.groupby("day"):
        stream.feed(public(own))
        verdicts = answers(frame, "verdict", "judge", stream.review(reviewer="judge"))
        for part in np.array_split(verdicts, pieces):
            stream.label(part.tolist())
        assert stream.reviewers()["expert"]["backlog"] == pytest.approx(40 * (day + 1), abs=8)
    queue = stream.review(reviewer="expert")
    assert queue[0].keys() == {"id", "ts", "reviewer"}
    stream.label(answers(frame, "verdict", "expert", queue))
    rows = [row for row in stream.labels()["labels"] if row["label"]]
    chances = pd.Series({row["id"]: row["audit_probability"] for row in rows})
    is_flagged = frame.verdict[chances.index] == "spam"
    assert chances[is_flagged].median() > 2 * chances[~is_flagged].median()
    assert (1 / chances).sum() == pytest.approx(len(frame), rel=0.2)


def test_the_gold_draw_from_inline_verdicts_does_not_depend_on_batches(model):
    frame = posts(3, 400)
    records = [x | {"label": frame.verdict[x["id"]], "reviewer": "judge"} for x in public(frame)]
    lists = []
    for pieces in (1, 17):
        stream = stream_of(model, reviewers=REVIEWERS)
        for part in np.array_split(records, pieces):
            stream.feed(part.tolist())
        lists.append(stream.review(reviewer="expert"))
    assert len(lists[0]) == pytest.approx(120, abs=10)
    assert_same(*lists)


def test_every_judge_gets_the_list_and_experts_divide_theirs(model):
    reviewers = {
        "a": {},
        "b": {},
        "x": {"gold": True, "budget": 30},
        "y": {"gold": True, "budget": 10},
    }
    frame = posts(1)
    stream = stream_of(model, review={"budget": 200}, reviewers=reviewers)
    stream.feed(public(frame))
    first = stream.review()
    stream.label(answers(frame, "verdict", "a", first))
    assert (stream.review(), stream.review(reviewer="a")) == ([], [])
    assert [entry["id"] for entry in stream.review(reviewer="b")] == [x["id"] for x in first]
    drawn = stream.review(reviewer="x")
    stream.label(answers(frame, "verdict", "b", first))
    assert stream.review(reviewer="x") == drawn
    x, y = ({entry["id"] for entry in stream.review(reviewer=name)} for name in "xy")
    assert (len(x | y), x & y) == (pytest.approx(40, abs=1), set())
    assert len(x) > len(y) > 0
    with pytest.raises(InputError, match="no reviewer 'z'"):
        stream.review(reviewer="z")


@pytest.mark.parametrize("reviewers", [EVEN, REVIEWERS])
def test_escalations_are_not_taken_for_a_random_sample(model, reviewers):
    frame = posts(2, errs=0.2)
    stream = stream_of(model, reviewers=reviewers)
    stream.feed(public(frame))
    stream.label(answers(frame, "verdict", "judge"))
    stream.label(answers(frame[frame.verdict == "spam"], "truth", "expert"))
    (week,) = stream.periods()
    if reviewers is EVEN:
        assert (week["evidence"], week.get("labels_biased")) == ("uncorrected", True)
    else:  # the rest of the expert's list was passed over
        assert week["skips_matter"]
        assert holds(week["intervals"]["blend"], frame)


@pytest.mark.parametrize("column", ["verdict", "truth"])
def test_the_range_holds_the_truth_when_harmful_posts_are_gone(model, column):
    frame = posts(7)
    is_gone = (frame.truth == "spam") & (np.arange(len(frame)) % 4 > 0)
    (week,) = reviewed(
        model, frame.assign(**{column: frame[column].mask(is_gone, "gone")})
    ).periods()
    assert (week["evidence"], week["skips_matter"]) == ("labels", True)
    assert week["skipped"]["gone"] > 30
    assert week["skipped_part"] == pytest.approx(is_gone.mean(), rel=0.6)
    assert holds(week["range"], frame)
    assert week["estimates"]["blend"]["spam"] < (frame.truth == "spam").mean() - 0.01


def test_with_everything_answered_the_range_is_exact(model):
    frame = posts(1, 200)
    stream = stream_of(model)
    stream.feed(public(frame))
    stream.label(
        [*answers(frame[20:], "truth"), *({"id": x, "skipped": "unsure"} for x in frame.id[:20])]
    )
    (week,) = stream.periods()
    least = (frame.truth[20:] == "spam").sum() / 200
    lower, upper = week["range"]["spam"]
    assert (week["skipped"], week["skipped_part"]) == (
        {"unsure": 20, "gone": 0},
        pytest.approx(0.1, abs=0.02),
    )
    assert least - 0.05 < lower <= least < least + 0.1 <= upper < least + 0.15


def test_check_says_what_a_split_buys(tmp_path, model):
    audit = {"review": {"budget": 300}, "reviewers": REVIEWERS}
    config = write_config(
        tmp_path, {"s": {"model": model, "window": {"size": "1d"}, "audit": audit}}
    )
    lines = [line.split() for line in cli("check", config).out.splitlines()]
    table = {
        " ".join(x[:3]): list(map(float, x[3:]))
        for x in lines
        if x[1:2] == ["and"] and x[2].isdigit()
    }
    assert table["300 and 40"] == sorted(table["300 and 40"])
    assert table["300 and 80"][0] < table["300 and 40"][0] < table["none and 40"][0]


def test_raters_in_a_reference_are_one_record(tmp_path):
    data = pd.DataFrame(draw(600).table(id=range(600)))
    wrong = data.assign(label=data.label.map({"ham": "spam", "spam": "ham"}))
    rows = pd.concat([data.assign(rater="a"), data.assign(rater="b"), wrong.assign(rater="c")])
    assert monitor.fit(rows).counts == monitor.fit(data).counts
    with pytest.warns(UserWarning, match="left out 10 records whose raters are tied"):
        assert sum(monitor.fit(rows[10:]).counts) == 590
    with pytest.warns(UserWarning, match="600 labels disagree"):
        assert sum(monitor.fit(rows.drop(columns="rater")).counts) == 1800


def test_raters_in_a_file_of_labels(tmp_path, model):
    frame = posts(1, 400, errs=0.1)
    pd.DataFrame(public(frame)).to_csv(tmp_path / "log", index=False)
    labels = pd.DataFrame([x for name in "ab" for x in answers(frame, "truth", name)])
    labels = pd.concat([labels, pd.DataFrame(answers(frame, "verdict", "c"))])

    def run(table, *options):
        table.to_csv(tmp_path / "labels", index=False)
        given = (
            "--model",
            model,
            "--period=day",
            "--output=jsonl",
            "--labels",
            tmp_path / "labels",
        )
        result = cli("replay", tmp_path / "log", *given, *options)
        return result.windows[0]["estimates"]["audited"]["spam"], "disagree" in result.err

    judged = pytest.approx((frame.verdict == "spam").mean())
    assert run(labels) == (pytest.approx(share_of(frame)), False)
    assert run(labels, "--gold=c") == (judged, False)
    assert run(labels.drop(columns="reviewer")) == (judged, True)


def test_a_windows_interval_allows_for_skips(model):
    frame = posts(3, share=0.15)
    is_gone = (frame.truth == "spam") & (np.arange(len(frame)) % 3 > 0)
    window = {"size": "1d", "step": "12h", "max_age": "3650d"}
    stream = Stored(model, window=window, periods=["day"], audit=True)
    stream.send(public(frame))
    stream.send(
        answers(frame.assign(truth=frame.truth.mask(is_gone, "gone"))[::2], "truth"), kind="labels"
    )
    lower, upper = stream.window()["intervals"]["audited"]["spam"]
    assert stream.window()["estimates"]["audited"]["spam"] < 0.1 < 0.15 < upper < 0.25 > lower
    assert "skipped" in [finding.name for finding in of_records(stream.snapshot())]


def test_a_verdict_without_its_reviewer_is_warned_of(model):
    frame = posts(1, 100)
    stream = Stored(model, audit={"review": {"budget": 50}, "reviewers": REVIEWERS})
    stream.send(public(frame))
    *others, last = stream.review()
    assert stream.send(answers(frame, "verdict", "judge", others), kind="labels").warnings == []
    (warning,) = stream.send(answers(frame, "verdict", None, [last]), kind="labels").warnings
    assert "taken as gold" in warning
