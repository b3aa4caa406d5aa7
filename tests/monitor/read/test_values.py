"""The kinds of value that users bring, each with its right result."""

import json
import time

import numpy as np
import pytest

from harness.commands import cli, refusal, replay
from harness.data import START, draw, write_csv, write_jsonl
from harness.streams import Driver


def fitted(tmp_path, table):
    said = cli("fit", write_csv(tmp_path / "r", table), "-o", tmp_path / "m").err
    return tmp_path / "m", said


def estimates(model, records):
    driver = Driver(model, len(records)).feed(records)
    assert driver.faults == []
    return driver.windows[0]["estimates"]


def test_a_class_that_is_never_predicted_is_reported(model):
    found = estimates(model, [{"proba": [0.9, 0.1]}] * 20)
    assert found["cc"] == {"ham": 1, "spam": 0}
    assert all(list(shares) == ["ham", "spam"] for shares in found.values())


@pytest.mark.parametrize(
    ("classes", "spellings"),
    [
        (("spam", "101"), [101, "101", 101.0, "101.0"]),
        (("ham", "spam"), ["Spam", " spam ", "SPAM"]),
        (("spam", "Spam"), ["Spam", " Spam"]),
        (("ham", "café"), ["cafe\u0301", "CAFÉ"]),
        (("false", "true"), [True, "True", "true", 1]),
        (("0", "1"), [1, "1", 1.0, True]),
        (("ham", '=1+1 <script>a"b\n'), ['=1+1 <script>a"b\n']),
    ],
)
def test_one_class_for_each_meaning(tmp_path, classes, spellings):
    model, _ = fitted(tmp_path, draw(200, classes=classes).table())
    assert estimates(model, [{"pred": s} for s in spellings])["cc"] == {
        classes[0]: 0,
        classes[1]: 1,
    }


def test_columns_are_matched_by_name_and_not_by_order(tmp_path):
    table = draw(1000, [0.05] * 20).table()
    model, _ = fitted(tmp_path, table)
    shuffled = write_csv(tmp_path / "s", dict(sorted(table.items())))
    found = replay(shuffled, model, 1000).windows[0]["estimates"]["pcc"]
    assert list(found) == list(map(str, range(20)))
    assert found == pytest.approx({c: np.mean(table[f"proba_{c}"]) for c in found})


def test_rounded_posteriors_are_renormalised(tmp_path, model):
    found = estimates(model, [{"proba": [0.5, 0.49999994]}])["pcc"]
    assert found["ham"] == pytest.approx(0.5 / 0.99999994, abs=1e-12)
    three, _ = fitted(tmp_path, draw(300, (0.4, 0.3, 0.3)).table())
    assert estimates(three, [{"proba": [0.33] * 3}])["pcc"]["scam"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("record", "reason", "words"),
    [
        ('{"pred": "eggs"}', "unknown_class", "'ham', 'spam'"),
        ('{"proba": [0.9, 0.8]}', "bad_proba", "multi-label"),
        ('{"proba": [2.1, -0.3]}', "bad_proba", "logits"),
        ('{"proba": [83, 17]}', "bad_proba", "percentages"),
        ('{"proba": [0.2, 0.3, 0.5]}', "bad_proba", "3 values for the 2 classes"),
        *((f'{{"proba": [{x}, 1]}}', "bad_proba", "missing") for x in ("NaN", "Infinity", "null")),
        ('{"proba_ham": "", "proba_spam": "1"}', "bad_proba", "missing"),
        ('{"pred": "ham", "ts": "soon"}', "bad_timestamp", "cannot be read"),
        ('{"pred": "ham", "ts": "01/09/2018"}', "bad_timestamp", "day-first"),
    ],
)
def test_a_bad_record_is_rejected_alone(model, record, reason, words):
    good = {"proba": [0.25, 0.75]}
    driver = Driver(model, 2, audit=True).feed([good, record.encode(), good])
    ((row, found, message, _),) = driver.faults
    assert (row, found, words in message) == (1, reason, True)
    assert driver.windows[0]["estimates"]["pcc"]["spam"] == 0.75


def test_posteriors_of_exactly_0_and_1_suit_every_method(tmp_path):
    data = draw(1000)
    data.proba = data.proba.round()
    model, _ = fitted(tmp_path, data.table())
    methods = "cc,pcc,gacc,gpacc,wmm,acc,tac,tx,tmax,t50,ms,ms2,dys,hdy"
    (window,) = replay(tmp_path / "r", model, 1000, "--methods", methods).windows
    assert len(window["estimates"]) == 14
    assert all(abs(e["spam"] - data.labels.mean()) < 0.08 for e in window["estimates"].values())


@pytest.mark.parametrize(
    ("ts", "zone"),
    [
        *(((START + 97445) * 10**power, "UTC") for power in (0, 3, 6, 9)),
        (START + 97445.0, "UTC"),
        (str(START + 97445), "UTC"),
        ("2025-01-02T05:34:05+02:30", "UTC"),
        ("2025-01-02T03:04:05.123456789Z", "Asia/Tokyo"),
        ("2025-01-02 03:04:05", "UTC"),
        ("2025-01-02 12:04:05", "Asia/Tokyo"),
    ],
)
def test_every_spelling_of_a_time_is_the_same_instant(model, ts, zone):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/Denver")
        time.tzset()
        driver = Driver(model, "1s", timezone=zone).feed([{"pred": "ham", "ts": ts}]).finish()
    time.tzset()
    assert driver.windows[0]["start"] == "2025-01-02T03:04:05Z"


@pytest.mark.parametrize("now", [START, time.time() - 60], ids=["backlog", "live"])
def test_one_time_years_ahead_makes_nothing_late(model, now):
    times = [now, now + 4e7, now + 1, now + 2]
    driver = Driver(model, "1s").feed([{"pred": "ham", "ts": ts} for ts in times])
    assert [fault[:2] for fault in driver.faults] == [(1, "future_timestamp")]


def test_classes_that_cannot_be_told_apart_get_a_warning_and_wide_intervals(tmp_path):
    data = draw(3000, (0.4, 0.3, 0.3))
    data.proba[:, 1:] = data.proba[:, 1:].mean(axis=1, keepdims=True)
    data.labels[data.labels > 0] = np.arange(np.count_nonzero(data.labels)) % 2 + 1
    model, said = fitted(tmp_path, data.table())
    assert all(name in said for name in ("'spam'", "'scam'"))
    (window,) = replay(tmp_path / "r", model, 3000).windows
    for key, intervals in window["intervals"].items():
        shares = list(window["estimates"][key].values())
        assert (min(shares) >= 0, sum(shares)) == (True, pytest.approx(1))
        assert np.ptp(intervals["spam"]) > 0.25


@pytest.mark.parametrize("n", [0, 1, 3])
def test_a_class_with_few_reference_records_is_named(tmp_path, n):
    data = draw(300, (0.5, 0.5, 0))
    data.labels[:n] = 2
    if n < 2:
        file = write_csv(tmp_path / "r", data.table())
        assert f"'scam' has {n} labelled" in refusal("fit", file, "-o", tmp_path / "m")
        return
    model, said = fitted(tmp_path, data.table())
    (window,) = replay(tmp_path / "r", model, 300).windows
    assert "'scam'" in said
    assert "null" not in json.dumps([window["estimates"], window["intervals"]])


def test_half_a_point_on_a_million_records_is_no_shift(tmp_path):
    model, _ = fitted(tmp_path, {"label": [0, 1] * 50_000, "pred": [0, 1] * 50_000})
    (file := tmp_path / "s").write_bytes((b'{"pred":0}\n' * 99 + b'{"pred":1}\n' * 101) * 5000)
    (window,) = replay(file, model, 10**6).windows
    assert (window["estimates"]["gacc"]["1"], window["alerts"]) == (pytest.approx(0.505), [])


def test_a_tiny_reference_gives_wide_intervals_and_no_alert(tmp_path):
    model, _ = fitted(tmp_path, draw(100, seed=6).table())
    stream = write_jsonl(tmp_path / "s", draw(30_000, seed=7).records())
    for window in replay(stream, model, 10_000).windows:
        assert window["alerts"] == []
        assert np.ptp(window["intervals"]["wmm"]["spam"]) > 0.08


def test_a_new_segment_on_every_record_is_capped_and_expires(model):
    driver = Driver(model, 50, segment_by=["user"], max_segments=10)
    driver.feed([{"pred": "ham", "user": i} for i in range(50)])
    records = {w["segment"].get("user"): w["records"] for w in driver.windows}
    assert records == {None: 50, "__other__": 40} | {str(i): 1 for i in range(10)}
    assert driver.pipeline.counters.overflowed == 40
    driver.feed([{"pred": "ham", "user": "new"}] * 600)
    assert [w["segment"] for w in driver.windows[-2:]] == [{}, {"user": "new"}]
