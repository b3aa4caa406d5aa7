"""`anomaly`, `catch`, `season` and learnt baselines."""

import re

import numpy as np
import pandas as pd
import pytest

import monitor
from harness.commands import assert_same, cli
from harness.data import START, draw, write_csv, write_jsonl
from harness.processes import write_config
from harness.sessions import Stored
from harness.streams import Driver


def timed(share, hours, per_hour=600):
    """``share`` gives the share of spam at each hour."""
    parts = []
    for hour in range(hours):
        ts = (START + 3600 * (hour + np.arange(per_hour) / per_hour)).tolist()
        data = draw(per_hour, (1 - share(hour), share(hour)), seed=hour + 1)
        parts += data.records("proba", ts=ts)
    return parts


def fired(driver, kind):
    return sorted({end for state, k, *_, end in driver.events if (state, k) == ("firing", kind)})


def hours(times):
    return [(time / 1e6 - START) / 3600 for time in times]


def faulty(n, seed):
    data = draw(n, seed=seed)
    data.proba[::6] = 0.5
    return data.records()


def test_anomaly_does_not_learn_a_fault_and_clears_after_it(model):
    records = draw(10_000, seed=1).records() + faulty(60_000, 2) + draw(4000, seed=3).records()
    driver = Driver(model, 2000).feed(records)
    found = [(state, end) for state, kind, *_, end in driver.events if kind == "anomaly"]
    assert found == [("firing", 12_000), ("cleared", 72_000)]
    assert {a["since"] for w in driver.windows for a in w["alerts"] if a["kind"] == "anomaly"} == {
        12_000
    }


def test_no_change_of_mix_is_an_anomaly(model):
    parts = (draw(6000, (1 - p, p), seed=i) for i, p in enumerate((0.2, 1, 0, 0.5, 0.99), 1))
    driver = Driver(model, 2000, 500).feed([r for part in parts for r in part.records()])
    assert fired(driver, "shift")
    assert fired(driver, "anomaly") == []


def test_an_accepted_anomaly_is_the_new_normal(model):
    stream = Stored(model, window={"size": 2000})
    stream.send(draw(6000, seed=1).records() + faulty(2000, 2))
    assert stream.firing("anomaly")
    stream.accept(force=True)
    stream.send(faulty(10_000, 3))
    assert stream.firing("anomaly") == []


@pytest.mark.parametrize(("share", "pages"), [(0.3, True), (0.22, False)])
def test_catch_gathers_evidence_over_windows_too_small_to_show_the_move(model, share, pages):
    records = draw(10_000, seed=1).records() + draw(30_000, (1 - share, share), seed=2).records()
    driver = Driver(model, 250, alerts={"catch": 0.1, "baseline": "learn"}).feed(records)
    assert [10_000 < end < 20_000 for end in fired(driver, "shift")] == [True] * pages


def test_a_learnt_baseline_weighs_a_first_window_by_its_few_records(model):
    stray = draw(20, (0.1, 0.9)).records("proba", ts=[START - 1] * 20)
    driver = Driver(model, "1h", alerts={"baseline": "learn"})
    driver.feed(stray + timed(lambda hour: 0.2 + 0.2 * (hour >= 4), 6, 3000))
    assert driver.windows[-1]["baseline"]["spam"] == pytest.approx(0.2, abs=0.02)
    assert hours(fired(driver, "shift")) == [5]


def swing(hour):
    return 0.3 + 0.25 * np.sin(hour * np.pi / 12) + 0.3 * (hour >= 24 * 5)


@pytest.mark.long
def test_a_season_quiets_a_cycle_but_not_a_step_on_top_of_it(tmp_path, model):
    records = timed(swing, 24 * 5 + 5)
    assert len(fired(Driver(model, "2h").feed(records), "shift")) > 5
    driver = Driver(model, "2h", alerts={"season": "1d"}).feed(records)
    assert hours(fired(driver, "shift")) == [122]
    assert all(hour > 120 for hour in hours(fired(driver, "change")))

    stored = Stored(model, tmp_path / "s", window={"size": "2h"}, alerts={"season": "1d"})
    stored.send(records[:40_000])
    stored.restart()
    stored.send(records[40_000:])
    assert_same(stored.window()["baseline"], driver.windows[-1]["baseline"])


def test_a_season_keeps_to_local_time_when_the_clocks_change(model):
    spring = pd.Timestamp("2025-03-27", tz="Europe/Berlin")
    records = []
    for hour in range(24 * 5):
        time = spring + pd.Timedelta(hours=hour)
        share = 0.7 if time.hour == 9 else 0.2
        records += draw(500, (1 - share, share), hour + 1).records(
            "proba", ts=[time.timestamp()] * 500
        )
    local, utc = (
        Driver(model, "1h", alerts={"season": "1d"}, timezone=zone).feed(records)
        for zone in ("Europe/Berlin", "UTC")
    )
    assert (bool(fired(local, "shift")), bool(fired(utc, "shift"))) == (False, True)


def test_init_suggests_a_season_only_for_a_cycle(tmp_path, reference):
    table = write_csv(tmp_path / "r.csv", reference.table())
    for name, share in (("cycle", swing), ("flat", lambda _: 0.2)):
        sample = write_jsonl(tmp_path / "s.jsonl", timed(share, 24 * 3, 500))
        cli("init", table, sample, "-o", tmp_path / name, "--classes", "ham,spam")
        assert ('season: "1d"' in (tmp_path / name).read_text()) == (name == "cycle")


@pytest.mark.long
def test_check_foretells_how_long_a_move_takes_to_page(tmp_path, model):
    alerts = {"catch": 0.1, "baseline": "learn"}
    config = write_config(
        tmp_path, {"s": {"model": model, "window": {"size": 250}, "alerts": alerts}}
    )
    told = re.search(r"spam .* up .* 10 +([\d,]+) records", cli("check", config).out)
    delays = []
    for seed in range(1, 10):
        records = draw(5000, seed=seed).records() + draw(8000, (0.7, 0.3), seed=10 + seed).records()
        delays.append(fired(Driver(model, 250, alerts=alerts).feed(records), "shift")[0] - 5000)
    assert 0.5 < np.median(delays) / int(told[1].replace(",", "")) < 2


def test_coarse_scores_that_come_and_go_are_no_anomaly(tmp_path):
    """A weak classifier with four scores, whose mean moves further than any mix could take it."""

    def coarse(n, seed, frequencies):
        rng = np.random.default_rng(seed)
        scores = rng.choice([0.35, 0.45, 0.55, 0.65], n, p=frequencies).tolist()
        return [
            {"proba": [1 - x, x], "label": "spam" if rng.random() < x else "ham"} for x in scores
        ]

    monitor.fit(coarse(8000, 0, [0.25] * 4), tmp_path / "m", classes=["ham", "spam"])
    records = coarse(2000, 1, [0.25] * 4) + coarse(6000, 2, [0, 0.1, 0.3, 0.6])
    driver = Driver(tmp_path / "m", 1000).feed(records)
    assert any(alert["kind"] == "misfit" for alert in driver.windows[-1]["alerts"])
    assert fired(driver, "anomaly") == []
