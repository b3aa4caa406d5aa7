"""Late records count, a period says what it lacks, and a final one stays."""

import pytest

from harness.ledger import DAY, Live, spam_in
from monitor._outputs.documents import figure_documents
from monitor._periods.calendar import days_between


@pytest.fixture
def stream(model, tmp_path):
    """Its first week has closed, and all of its sample has been answered."""
    live = Live(model, tmp_path / "s")
    live.sent = live.play(0, 2100, days=7)
    live.play(7)
    live.answer()
    return live


def test_a_late_load_revises_its_periods_and_is_sampled(stream):
    before = stream.period()
    late = stream.play(2, 2100, spam=0.6)
    assert (stream.receipt.accepted, stream.receipt.late) == (2100, 2100)
    assert {x["id"] for x in stream.review()} < {x["id"] for x in late}
    stream.answer()
    week = stream.period()
    _, lower, upper = spam_in(week)
    assert (week["records"], week["evidence"], week["left_out"]) == (4200, "labels", {})
    assert week["revision"] > before["revision"]
    assert lower < stream.traffic.share(stream.sent + late) < upper < lower + 0.12
    assert stream.window()["records"] == 75


def test_each_revision_can_be_read_as_it_stood(stream):
    before = stream.period()
    stream.play(2, 500, spam=0.6)
    stream.restart()
    (old,) = stream.pipeline.revisions(["week"], None, days_between(), before["revision"])
    assert figure_documents(old)[0] == before
    assert stream.pipeline.revisions(["week"], None, days_between(), 99) == []


def test_a_final_period_only_counts_what_comes_too_late(stream):
    stream.play(8, 2400, days=8)
    before = stream.period()
    stream.play(2, 50)
    assert before["final"]
    assert stream.receipt.rejected == 50
    assert stream.period() == before | {"left_out": {"late": 50}}


def test_a_final_day_stays_while_its_month_takes_the_record(model):
    stream = Live(model, periods=["day", "month"])
    stream.play(0, days=2)
    stream.play(2, days=9)
    day = stream.period("day")
    stream.play(0, 40)
    assert stream.period("day") == day | {"left_out": {"late": 40}}
    assert stream.period("month")["records"] == 640


def test_rejected_records_widen_the_interval_until_they_are_mended(model):
    stream = Live(model, audit=None)
    good = stream.play(0, 600, spam=0.05)
    bad = stream.traffic.records(0, 400, spam=0.9)
    stream.send([x | {"proba": {"ham": 7, "spam": "x"}} for x in bad])
    stream.play(1)
    day = stream.period("day")
    assert sum(day["left_out"].values()) == 400
    assert spam_in(day)[2] > stream.traffic.share(good + bad)
    stream.send(bad)
    day = stream.period("day")
    assert (day["records"], day["left_out"], "missing_part" in day) == (1000, {}, False)


def test_a_load_that_never_came_shows_in_covers(model):
    stream = Live(model, audit=None)
    stream.play(0, 2700, days=9)
    stream.play(11, 1200, days=4)
    week = stream.period(number=1)
    assert week["covers"] == pytest.approx(5 / 7, abs=0.02)
    assert spam_in(week)[2] > spam_in(stream.period())[2] + 0.15


def test_quiet_weekends_are_no_gap(model):
    stream = Live(model, audit=None)
    for week in range(4):
        stream.play(7 * week, 1500, days=5)
    assert [x for x in stream.periods() if "covers" in x] == []


def test_junk_segments_keep_no_real_one_out_of_a_later_day(model):
    stream = Live(model, segment_by=["region"], max_segments=3)
    stream.play(0, region=[f"junk{i}" for i in range(300)])
    stream.play(1, region=["eu", "us"])
    day = [x["segment"] for x in stream.periods() if x["start"].startswith("2025-01-07")]
    assert day == [{}, {"region": "eu"}, {"region": "us"}]


@pytest.mark.long
def test_a_final_month_outlives_its_days(model, tmp_path):
    stream = Live(model, tmp_path / "s", window={"size": "1d"}, periods=["week", "month"])
    stream.play(0, 900, days=30)
    stream.answer()
    stream.play(30, 120, days=10)
    before = [x for x in stream.periods() if x["final"]]
    for start in range(40, 500, 115):
        stream.play(start, 1380, days=115, spam=0.6)
    stream.restart()
    assert {x["period"] for x in before} == {"week", "month"}
    assert stream.pipeline.periods().dropped_before > 20_150
    assert [x for x in before if x not in stream.periods()] == []


@pytest.mark.parametrize("days", [365, -365])
def test_a_clock_that_is_wrong_for_a_while_does_no_harm(stream, days):
    stream.play(8)
    listed = stream.review()
    stream.clock.time += days * DAY * 10**6
    stream.restart()
    assert not any(x["final"] for x in stream.periods())
    stream.clock.time -= days * DAY * 10**6
    stream.play(9)
    assert stream.receipt.accepted == 300
    assert stream.answer(listed) == {"joined": len(listed)}


def test_a_long_silence_is_believed_once_it_has_stood_for_a_day(stream):
    stream.clock.time += 10 * DAY * 10**6
    stream.restart()
    assert not stream.period()["final"]
    stream.clock.wait(DAY)
    assert stream.period()["final"]
