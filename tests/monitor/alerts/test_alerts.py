import numpy as np
import pytest

from harness.commands import cli, refusal
from harness.data import START, draw, write_csv
from harness.processes import write_config
from harness.streams import Driver
from monitor._alerts.budget import chance_per_record


def traffic(*phases, fields=(), **options):
    """Each phase is a number of records and their share of spam."""
    parts = (draw(n, (1 - p, p), seed=i + 1, **options) for i, (n, p) in enumerate(phases))
    return [record for part in parts for record in part.records(*fields)]


def events(driver, kind, name="spam"):
    return [(e[0], e[3], e[4]) for e in driver.events if e[1] == kind and e[2] in (name, "")]


def fitted(folder, outputs):
    result = cli("fit", write_csv(folder / "r.csv", outputs.table()), "-o", folder / "m")
    return folder / "m", result


def test_a_quiet_stream_raises_nothing(model):
    assert Driver(model, 1000, 100).feed(traffic((60_000, 0.2))).events == []


def test_shift_fires_once_and_clears_when_the_share_returns(model):
    driver = Driver(model, 2000, 200).feed(traffic((6000, 0.2), (20_000, 0.31), (6000, 0.2)))
    (state, direction, at), cleared = events(driver, "shift")
    assert (state, direction) == ("firing", "up")
    assert 6000 < at < 12_000
    assert cleared[0] == "cleared"
    assert 26_000 < cleared[2] <= 28_000
    assert events(driver, "misfit") == []


def test_a_certain_but_small_move_is_no_shift(model):
    assert events(Driver(model, 100_000).feed(traffic((100_000, 0.22))), "shift") == []


def test_a_small_reference_gives_wide_intervals_and_no_alert(tmp_path):
    small, result = fitted(tmp_path, draw(100, separation=1.0))
    driver = Driver(small, 10_000).feed(traffic((40_000, 0.2), separation=1.0))
    low, high = driver.windows[-1]["intervals"]["wmm"]["spam"]
    assert high - low > 0.15
    assert driver.events == []
    assert "too small for `misfit`" in result.err


@pytest.mark.parametrize(
    ("alerts", "fires"),
    [
        ({}, True),
        ({"tolerance": 0.05}, False),
        ({"classes": {"spam": {"tolerance": "2x"}}}, True),
        ({"classes": {"spam": {"tolerance": "2x", "direction": "down"}}}, False),
    ],
)
def test_a_rare_class_can_have_a_relative_one_sided_tolerance(tmp_path, alerts, fires):
    rare, _ = fitted(tmp_path, draw(20_000, (0.995, 0.005), separation=3.5))
    driver = Driver(rare, 20_000, alerts=alerts).feed(traffic((20_000, 0.02), separation=3.5))
    assert bool(events(driver, "shift")) == fires


@pytest.mark.parametrize("baseline", ["learn", {"ham": 0.5, "spam": 0.5}])
def test_the_baseline_need_not_be_the_references_mix(model, baseline):
    driver = Driver(model, 2000, alerts={"baseline": baseline})
    driver.feed(traffic((10_000, 0.5), (2000, 0.2)))
    assert events(driver, "shift") == [("firing", "down", 12_000)]
    assert driver.windows[-1]["baseline"]["spam"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("detector", ["shiryaev_roberts", "adwin", "page_hinkley"])
@pytest.mark.parametrize("field", ["proba", "pred"])
def test_change_reports_a_step_once_and_adopts_the_new_level(model, detector, field):
    driver = Driver(model, 1000, 100, alerts={"detector": detector})
    driver.feed(traffic((10_000, 0.2), (15_000, 0.32), fields=[field]))
    fired, cleared = events(driver, "change")
    assert (fired[:2], cleared[0]) == (("firing", "up"), "cleared")
    assert 10_000 < fired[2] <= 11_500
    alert = next(a for w in driver.windows for a in w["alerts"] if a["kind"] == "change")
    assert alert["onset"] == pytest.approx(10_000, abs=400)
    assert alert["size"] == pytest.approx(0.12, abs=0.06)


def test_change_learns_that_a_stream_is_bursty(model):
    shares = np.random.default_rng(0).uniform(0.1, 0.3, 300)
    driver = Driver(model, 1000, 200).feed(traffic(*((200, share) for share in shares)))
    assert [at for state, _, at in events(driver, "change") if at > 10_000] == []


def test_a_budget_in_time_follows_the_streams_rate(model):
    records = draw(2000).records("proba", ts=[START + i for i in range(2000)])
    driver = Driver(model, "100s", alerts={"false_alarm_every": "1000s"}).feed(records)
    assert chance_per_record(
        driver.plan, driver.pipeline.engine.alerts._context.rate.gap
    ) == pytest.approx(1e-3)


@pytest.mark.parametrize("fault", ["constant", "temperature"])
def test_misfit_fires_on_a_fault_and_clears_after_it(model, fault):
    broken = draw(4000, seed=9)
    if fault == "constant":
        broken.proba[::7] = 0.5
    else:
        broken.proba = broken.proba**0.5 / (broken.proba**0.5).sum(axis=1, keepdims=True)
    records = traffic((2000, 0.2), (2000, 0.95)) + broken.records() + traffic((2000, 0.2))
    driver = Driver(model, 2000).feed(records)
    assert events(driver, "misfit") == [("firing", "", 6000), ("cleared", "", 10_000)]
    assert [w["misfit"] > 1 for w in driver.windows] == [False, False, True, True, False]


def test_hard_labels_leave_misfit_untested(model):
    (window,) = Driver(model, 500).feed(traffic((500, 0.2), fields=["pred"])).windows
    assert (window["primary"], window["evidence"], window["misfit"]) == ("blend", "unchecked", None)


def test_check_warns_only_when_a_move_would_take_long_to_page(tmp_path, model):
    def config(size):
        return write_config(tmp_path, {"s": {"model": model, "window": {"size": size}}})

    large = cli("check", config(100_000), "--strict")
    up = float(next(line for line in large.out.splitlines() if " spam  " in line).split()[3])
    assert 5 < up < 8
    assert "over 30 windows to page" in cli("check", config(10)).err
    assert "1 warning" in refusal("check", config(10), "--strict")
