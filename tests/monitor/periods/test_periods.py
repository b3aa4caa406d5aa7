"""Calendar periods, and shares by amount."""

import numpy as np
import pandas as pd
import pytest

import monitor
from harness.commands import assert_same
from harness.data import START, draw
from harness.processes import Daemon
from harness.sessions import Stored


def hourly(start, end, per_hour=20, zone="Europe/Berlin"):
    times = pd.date_range(start, end, freq=f"{3600 // per_hour}s", tz=zone, inclusive="left")
    data = draw(len(times), seed=1)
    return pd.DataFrame(
        data.table(ts=times, region=np.where(np.arange(len(times)) % 4, "eu", "us"))
    )


@pytest.mark.parametrize("window", ["7d", 777])
def test_periods_follow_the_local_calendar_whatever_the_window(model, window):
    log = hourly("2025-03-20", "2025-04-02 12:00")
    options = {
        "timezone": "Europe/Berlin",
        "segment_by": "region",
        "periods": ["day", "week", "month"],
    }
    found = monitor.replay(log, model, window, **options).periods
    whole = {(p["period"], p["start"]): p for p in found if not p["segment"]}
    assert whole["day", "2025-03-30T00:00:00+01:00"]["records"] == 23 * 20
    week = whole["week", "2025-03-24T00:00:00+01:00"]
    assert (week["end"], week["records"], week["open"]) == (
        "2025-03-31T00:00:00+02:00",
        167 * 20,
        False,
    )
    assert [(p["days"], p["open"]) for (kind, _), p in whole.items() if kind == "month"] == [
        (12, False),
        (2, True),
    ]
    inside = log[(log.ts >= week["start"]) & (log.ts < week["end"])]
    assert week["estimates"]["pcc"]["spam"] == pytest.approx(inside.proba_spam.mean())
    lower, upper = week["counts"]["spam"][1:]
    assert lower < (inside.label == "spam").sum() < upper
    (us,) = (
        p
        for p in found
        if p["segment"] == {"region": "us"} and (p["period"], p["start"]) == ("week", week["start"])
    )
    assert us["estimates"]["pcc"]["spam"] == pytest.approx(
        inside[inside.region == "us"].proba_spam.mean()
    )


def as_records(frame):
    return frame.assign(ts=frame.ts.astype(str)).to_dict("records")


def test_periods_outlive_changes_of_window_and_model(tmp_path, model):
    other = tmp_path / "other"
    monitor.fit(pd.DataFrame(draw(3000, seed=7).table()), other)
    log = hourly("2025-01-06", "2025-01-13 02:00", zone="UTC")
    stream = Stored(model, tmp_path / "s", window={"size": "1h"}, periods=["week"])
    changes = (
        {"window": {"size": 500}},
        {"model": other},
        {"audit": True},
        {"segment_by": ["region"]},
        {},
    )
    for rows, change in zip(np.array_split(np.arange(len(log)), 5), changes, strict=True):
        stream.send(as_records(log.iloc[rows]))
        stream.restart(**change)
    week = stream.periods()[0]
    assert (week["records"], week["open"]) == (168 * 20, False)
    assert week["estimates"]["pcc"]["spam"] == pytest.approx(log.proba_spam[: 168 * 20].mean())


def priced(n, seed):
    """Spam is a fifth of the records, and nearly half of the money."""
    data = draw(n, seed=seed)
    amounts = np.random.default_rng(seed).lognormal(1.2 * data.labels)
    return pd.DataFrame(data.table(amount=amounts, ts=START + np.arange(n)))


def share_of_money(frame):
    return (frame.amount * (frame.label == "spam")).sum() / frame.amount.sum()


@pytest.mark.parametrize("audit", [None, 0.2])
@pytest.mark.long
def test_shares_by_amount_are_covered_and_quiet(audit):
    covered = []
    for seed in range(10):
        model = monitor.fit(priced(4000, seed), weight_by="amount")
        log = priced(10_000, 100 + seed)
        for window in monitor.replay(log, model, 1000, weight_by="amount", audit=audit).windows:
            part = log[window["start"] : window["end"]]
            lower, upper = window["intervals"]["blend"]["spam"]
            covered.append(lower <= share_of_money(part) <= upper)
            assert window["weight"] == pytest.approx(part.amount.sum())
            assert window["counts"]["spam"][2] == pytest.approx(upper * part.amount.sum())
            assert window["method_records"]["wmm"] == 1000
            assert [a for a in window["alerts"] if a["kind"] in ("shift", "anomaly")] == []
    assert np.mean(covered) >= 0.92


def test_a_column_counts_only_when_named_and_equal_weights_change_nothing(model):
    log = priced(3000, 1)
    plain = monitor.replay(log.drop(columns="amount"), model, 1000).windows
    assert_same(monitor.replay(log.assign(weight=log.amount), model, 1000).windows, plain)
    equal = monitor.replay(log.assign(amount=7), model, 1000, weight_by="amount").windows
    for a, b in zip(equal, plain, strict=True):
        assert a["intervals"]["blend"]["spam"] == pytest.approx(b["intervals"]["blend"]["spam"])


def test_a_bad_weight_rejects_its_record(model):
    stream = Stored(model, weight_by="amount", window={"size": 2})
    amounts = ("-1", "null", "NaN", "Infinity", '"x"', '"1,234"', "0", "2")
    stream.send("".join(f'{{"pred": "ham", "amount": {x}}}\n' for x in amounts) + '{"pred": "ham"}')
    assert (stream.state()["accepted"], stream.state()["rejected"]) == (2, {"bad_field": 7})


def test_the_client_sends_weights(tmp_path):
    monitor.fit(priced(4000, 0), tmp_path / "m", weight_by="amount")
    log = priced(1001, 1)
    stream = {"model": "m", "window": {"size": "1000s"}, "weight_by": "amount"}
    log["ts"] += 1000 - START % 1000
    with Daemon(tmp_path, {"s": stream}) as daemon:
        with monitor.Client(daemon.url, "s", tmp_path / "m", weight_by="amount") as client:
            client.observe(log[["proba_ham", "proba_spam"]], ts=log.ts, weight=log.amount)
        sent = daemon.state()["windows"][0]
    replayed = monitor.replay(log, tmp_path / "m", "1000s", weight_by="amount").windows[0]
    assert_same(*([window[key] for key in ("intervals", "weight")] for window in (sent, replayed)))
