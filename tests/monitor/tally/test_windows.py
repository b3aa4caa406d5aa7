"""Windows equal a recomputation from the records, however those were cut into batches."""

from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.commands import assert_same
from harness.data import START, draw
from harness.streams import Driver
from mlquantify.counting import CC, GACC, GPACC, PCC

CUTS = st.lists(st.integers(0, 150), max_size=12)
METHODS = ["cc", "pcc", "gacc", "gpacc"]


@pytest.fixture(scope="module")
def brute_force(reference):
    makers = {
        "cc": CC(),
        "pcc": PCC(),
        "gacc": GACC(solver="exact"),
        "gpacc": GPACC(solver="exact"),
    }
    fitted = {key: q.fit_outputs(reference.proba, reference.labels) for key, q in makers.items()}

    def estimates(records):
        proba = [record["proba"] for record in records]
        return {
            key: dict(zip(reference.classes, q.aggregate(proba).values(), strict=True))
            for key, q in fitted.items()
            if records
        }

    return estimates


def seconds(text):
    return datetime.fromisoformat(text).timestamp() - START


@given(n=st.integers(1, 150), step=st.integers(1, 30), panes=st.integers(1, 4), cuts=CUTS)
def test_count_windows(model, brute_force, n, step, panes, cuts):
    records = draw(n, seed=n).records()
    size = step * panes
    driver = Driver(model, size, step, methods=METHODS).feed(records, cuts).finish()
    expected = [(end - size, end, False) for end in range(size, n + 1, step)]
    if not expected or expected[-1][1] < n:
        expected.append((expected[-1][0] + step if expected else 0, n, True))
    assert [(w["start"], w["end"], "partial" in w) for w in driver.windows] == expected
    for window in driver.windows:
        assert window["records"] == window["end"] - window["start"]
        assert_same(window["estimates"], brute_force(records[window["start"] : window["end"]]))


@given(
    gaps=st.lists(st.sampled_from([0, 1, 1, 2, 7, 90]), min_size=1, max_size=80),
    panes=st.integers(1, 3),
    lateness=st.integers(0, 25),
    cuts=CUTS,
    seed=st.integers(0, 99),
)
def test_time_windows_under_any_disorder_within_lateness(
    model, brute_force, gaps, panes, lateness, cuts, seed
):
    rng = np.random.default_rng(seed)
    times = np.cumsum(gaps)
    times = times[np.argsort(times + rng.uniform(0, lateness, len(times)), kind="stable")]
    regions = rng.choice(["eu", "us", "asia"], len(times)).tolist()
    records = draw(len(times), seed=seed).records(ts=(START + times).tolist(), region=regions)
    window = {"lateness": f"{lateness}s"}
    driver = Driver(model, f"{10 * panes}s", "10s", window, methods=METHODS, segment_by="region")
    driver.feed(records, cuts).finish()

    assert driver.faults == []
    expected = {}
    for end in range(10, times.max() + 11, 10):
        inside = [r for r in records if end - 10 * panes <= r["ts"] - START < end]
        for region in (None, "asia", "eu", "us"):
            if chosen := [r for r in inside if region in (None, r["region"])]:
                expected[end, region] = brute_force(chosen)
    found = {(seconds(w["end"]), w["segment"].get("region")): w for w in driver.windows}
    assert len(found) == len(driver.windows)
    assert_same({key: w["estimates"] for key, w in found.items() if w["records"]}, expected)


@given(
    times=st.lists(st.integers(0, 2000), min_size=1, max_size=150),
    cuts=CUTS,
    size=st.sampled_from(["2s", 2]),
)
@pytest.mark.long
def test_late_records_and_segment_churn_do_not_depend_on_the_cut(model, times, cuts, size):
    times = np.array(sorted(times)) - np.arange(len(times)) % 3 * 9
    users = [f"u{t // 40 + i % 3}" for i, t in enumerate(times)]
    records = draw(len(times)).records(ts=(START + times).tolist(), user=users)
    whole, cut = (
        Driver(model, size, segment_by="user", max_segments=3).feed(records, c).finish()
        for c in ((), cuts)
    )
    assert whole.faults == cut.faults
    assert_same(cut.windows, whole.windows)


def at(*offsets):
    return [{"pred": "ham", "ts": START + offset} for offset in offsets]


def test_a_record_whose_window_has_closed_is_late_and_left_out(model):
    driver = Driver(model, "10s", window={"lateness": "5s"}).feed(at(1, 14, 2, 15, 3, 10))
    assert [fault[:2] for fault in driver.faults] == [(4, "late")]
    assert [w["records"] for w in driver.finish().windows] == [2, 3]


def test_time_windows_are_half_open_and_aligned_to_the_epoch(model):
    windows = Driver(model, "1m").feed(at(7, 59.999999, 60)).finish().windows
    assert [(w["start"], w["end"], w["records"]) for w in windows] == [
        ("2025-01-01T00:00:00Z", "2025-01-01T00:01:00Z", 2),
        ("2025-01-01T00:01:00Z", "2025-01-01T00:02:00Z", 1),
    ]


def test_a_long_gap_gives_one_empty_window(model):
    windows = Driver(model, "1s").feed(at(0, 20_000_000, 20_000_001)).windows
    assert [(w["records"], bool(w["estimates"])) for w in windows] == [(1, 1), (0, 0), (1, 1)]


@pytest.mark.parametrize("years", [1.2, 30])
def test_one_time_far_ahead_is_rejected_and_makes_nothing_late(model, years):
    driver = Driver(model, "10s").feed(at(1, years * 365 * 86400, 2, 11))
    assert [fault[:2] for fault in driver.faults] == [(1, "future_timestamp")]
    assert [w["records"] for w in driver.windows] == [2]


def test_a_leap_that_the_stream_keeps_to_is_believed(model):
    driver = Driver(model, "10s").feed(at(1, *[400 * 86400] * 30)).finish()
    assert driver.windows[-1]["records"] == 21


def test_too_few_records_give_no_estimate(model):
    driver = Driver(model, "10s", window={"min_records": 3}).feed(at(1, 2, 11, 12, 13, 21))
    assert [list(w["estimates"]) for w in driver.windows] == [[], ["cc", "gacc", "blend"]]


def test_each_method_counts_the_records_that_it_can_use(model):
    data = draw(10)
    records = data.records("pred")[:6] + data.records()[6:9] + data.records("features")[9:]
    (window,) = Driver(model, 10, methods=[*METHODS, "pwk"]).feed(records).windows
    assert window["method_records"] == {"cc": 9, "pcc": 3, "gacc": 9, "gpacc": 3, "pwk": 1}
    assert window["primary"] == "gacc"
    assert window["estimates"]["pcc"]["spam"] == pytest.approx(data.proba[6:9, 1].mean())
